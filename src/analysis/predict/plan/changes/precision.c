/* 16-bit passes under autocast, or a 16-bit model. A snapshot has no types, so they are inferred.
 *
 * Autocast runs products in 16 bits, on casts of their weights and inputs, and norms, softmax,
 * powers and losses in 32. Other operators keep their inputs' type, so the residual stream stays
 * wide. In a 16-bit model all is narrow but what the code itself widens. Masks, indices and a
 * reduction's partial sums never change. */
#include "analysis/predict/plan/change.h"

/* An activation function with this many tensors is written out, and has a power in it. */
enum { FORMULA_TENSORS = 4 };

/* A fused attention kernel makes a result, statistics and seeds, and a copy or two. */
enum { MOST_FUSED_TENSORS = 7 };

enum obstacle obstacle_to_precision(const struct schedule *schedule, double value)
{
    if (schedule->job.precision.value == PRECISION_16)
        return value == TO_BF16 ? OBSTACLE_SAME_WIDTH : OBSTACLE_NARROWER;
    if (schedule->job.precision.value == PRECISION_AUTOCAST && value == TO_AUTOCAST)
        return OBSTACLE_IN_USE;
    return job_uses(&schedule->job, USES_PARTITIONS) ? OBSTACLE_PARTITIONED : OBSTACLE_NONE;
}

static bool is_fixed(const struct tensor *tensor)
{
    return (tensor->roles & (IS_FIXED_TYPE | IS_REDUCTION | IS_LOGITS | IS_MASTER)) ||
           tensor->width == 2 || tensor->category == CATEGORY_WORKSPACE ||
           tensor->category == CATEGORY_UNKNOWN;
}

/* Autocast takes a formula's power in 32 bits. That widens the formula's input and all its terms
 * but two: the first, which comes before the power, and the result, which the next product casts.
 * Returns the end of the formula. */
static struct tensor *mark_formula(struct schedule *schedule, struct tensor *first,
                                   struct map *wide_sizes)
{
    struct tensor *end = first;

    while (end < schedule_end(schedule) && end->op == OP_FORMULA)
        end++;
    if (end - first < FORMULA_TENSORS)
        return end;
    first[-1].roles |= first[-1].bytes == first->bytes ? IS_KEPT_WIDE : 0;
    for (struct tensor *term = first + 1; term < end - 1; term++)
        term->roles |= IS_KEPT_WIDE;
    map_at(wide_sizes, (uint64_t)first->bytes, 0);
    return end;
}

/* The size of k and of v, if they have fewer heads than q; else 0. */
static int64_t grouped_bytes(const struct schedule *schedule, const struct tensor *attention,
                             int64_t query_bytes)
{
    const struct tensor *values = attention;

    while (values > schedule->tensors.items && !(values->roles & IS_OUTPUT))
        values--;
    return 2 * values->bytes <= query_bytes ? values->bytes : 0;
}

/* Where no fused kernel takes its arguments, scaled_dot_product_attention works with whole
 * matrices, in 32 bits whatever their type. If that was for want of a 32-bit kernel for grouped
 * heads, a 16-bit one takes over, which saves q, k and v as they are. Returns the size of the
 * matrix. */
static int64_t convert_unfused(struct schedule *schedule, struct tensor *first,
                               struct tensor *result)
{
    int64_t key_bytes = schedule->job.precision.value == PRECISION_32 && schedule->lean <= 0
                            ? grouped_bytes(schedule, first, result->bytes)
                            : 0;
    int64_t matrix_bytes = 0;
    double dies = result->dies;

    for (struct tensor *tensor = first; tensor < result; tensor++) {
        matrix_bytes = larger(matrix_bytes, tensor->bytes);
        dies = fmax(dies, tensor->dies);
        tensor->roles |= IS_FIXED_TYPE;
        tensor->bytes = key_bytes ? 0 : tensor->bytes;
    }
    if (key_bytes)
        tensor_halve(
            schedule_add(schedule, result, result->bytes + 2 * key_bytes, first->born, dies));
    return matrix_bytes;
}

static void convert_attention(struct schedule *schedule)
{
    struct map matrices = {0}; /* by size: whether they stay */
    struct map products = schedule_sizes(schedule, IS_OUTPUT | IS_INPUT_CAST);

    for (struct tensor *first = schedule->tensors.items, *end; first < schedule_end(schedule);
         first = end) {
        size_t count = 0;
        for (end = first;
             end < schedule_end(schedule) && end->op == OP_ATTENTION && tensor_is_of_forward(end);
             end++)
            count += !(end->roles & IS_FIXED_TYPE);
        if (count > MOST_FUSED_TENSORS) {
            int64_t bytes = convert_unfused(schedule, first, end - 1);
            *map_at(&matrices, (uint64_t)bytes, 0) = first->bytes > 0;
        }
        end += end == first;
    }
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        const int64_t *stays = map_find(&matrices, (uint64_t)tensor->bytes);
        if (!stays || tensor->phase != PHASE_BACKWARD || !tensor_is_of_passes(tensor) ||
            map_find(&products, (uint64_t)tensor->bytes))
            continue;
        tensor->roles |= IS_FIXED_TYPE;
        tensor->bytes = *stays ? tensor->bytes : 0;
    }
    map_release(&matrices);
    map_release(&products);
}

/* For a 32-bit job: what autocast would leave so. */
static void predict_wide(struct schedule *schedule)
{
    struct map wide_sizes = {0}; /* of wide tensors outside the residual stream */

    for (struct tensor *tensor = schedule->tensors.items + 1; tensor < schedule_end(schedule);
         tensor++) {
        if (tensor->op == OP_FORMULA && schedule->lean >= 0) {
            tensor = mark_formula(schedule, tensor, &wide_sizes) - 1;
            continue;
        }
        if (tensor->phase == PHASE_BACKWARD ||
            ((tensor->doubted & IS_SCORES) && schedule->lean < 0))
            tensor->op = OP_OTHER;
        if (tensor->op == OP_SOFTMAX)
            map_at(&wide_sizes, (uint64_t)tensor->bytes, 0);
        if (tensor->op == OP_SOFTMAX || tensor->op == OP_NORM || tensor->op == OP_EMBEDDING ||
            (tensor->roles & IS_NORM_INPUT) ||
            (tensor->phase == PHASE_BACKWARD && map_find(&wide_sizes, (uint64_t)tensor->bytes)) ||
            (schedule->lean > 0 && tensor->op == OP_OTHER))
            tensor->roles |= IS_KEPT_WIDE;
    }
    map_release(&wide_sizes);
}

/* The products that read a norm's result: those that follow it with nothing between but norms of
 * their own results, and the second half of a gated pair, which has the size of the first. */
static int count_readers(const struct schedule *schedule, const struct tensor *result)
{
    const struct tensor *product = NULL;
    bool is_interrupted = false;
    int readers = 0;

    for (const struct tensor *tensor = result + 1; tensor < schedule_end(schedule); tensor++) {
        if (tensor->roles & IS_OUTPUT) {
            if (is_interrupted &&
                !(tensor->bytes == product->bytes && tensor->bytes > result->bytes))
                break;
            product = tensor;
            is_interrupted = false;
            readers++;
        } else if (tensor->op == OP_NORM && product && (product->roles & IS_NORM_INPUT)) {
            continue;
        } else if (!is_slight(tensor->bytes, result->bytes) && !(tensor->roles & IS_SCRATCH) &&
                   tensor->op != OP_LINEAR) {
            if (!product || tensor->op == OP_NORM || tensor->op == OP_ATTENTION)
                break;
            is_interrupted = true;
        }
    }
    return readers;
}

/* A product that read a wide tensor now saves a cast of its own instead. */
static void add_input_casts(struct schedule *schedule, struct tensor *wide, int readers,
                            bool is_saved_anyway)
{
    for (int i = 0; i < readers; i++) {
        struct tensor *cast =
            schedule_add(schedule, wide, wide->bytes, wide->born + 0.5, wide->dies);
        cast->roles = IS_INPUT_CAST | (wide->roles & (IS_BATCHED | IS_SCORES));
        cast->op = OP_LINEAR;
        tensor_halve(cast);
    }
    if (readers && !is_saved_anyway)
        wide->dies = fmin(wide->dies, wide->born + SLIGHT_RATIO);
}

/* A layer's casts last until backward is through it. Outside the layers, a table that is looked up
 * has none, and the head has one until its gradient is made. */
static void add_weight_casts(struct schedule *schedule)
{
    struct tensor cast = tensor_like(schedule, CATEGORY_ACTIVATIONS, PHASE_FORWARD);
    tensor_list weights = {0};

    cast.width = 2;
    cast.roles = IS_WEIGHT_CAST;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_PARAMETERS && tensor->bytes >= MATRIX_BYTES &&
            !(tensor->roles & (IS_TABLE | IS_HEAD)))
            VEC_PUSH(&weights, *tensor);
    tensors_sort_by_layer(&weights);
    VEC_EACH (const struct call, call, &schedule->calls) {
        VEC_BISECT(at, &weights, weights.items[at].layer >= call->layer);
        for (; at < weights.count && weights.items[at].layer == call->layer; at++)
            schedule_add(schedule, &cast, weights.items[at].bytes / 2, call->first + INSTANT,
                         call->backward_last);
    }
    VEC_EACH (const struct round, round, &schedule->rounds) {
        const struct tensor *logits = NULL, *head = NULL;
        TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_last) {
            logits = !logits && (tensor->roles & IS_LOGITS) ? tensor : logits;
            head = !head && (tensor->roles & IS_HEAD) && tensor->phase == PHASE_BACKWARD ? tensor
                                                                                         : head;
        }
        if (logits && head) {
            schedule_add(schedule, &cast, head->bytes / 2, logits->born - INSTANT, head->born)
                ->roles |= IS_HEAD;
            struct tensor *narrow = schedule_add(schedule, head, head->bytes / 2,
                                                 head->born - INSTANT, head->born + INSTANT);
            narrow->category = CATEGORY_TEMPORARIES;
            narrow->roles |= IS_WEIGHT_SHAPED;
        }
        VEC_EACH (const struct tensor, weight, &weights)
            if ((weight->layer == NO_LAYER || !schedule->calls.count) &&
                !(head && head->bytes == weight->bytes))
                schedule_add(schedule, &cast, weight->bytes / 2, round->forward_first,
                             round->backward_last);
    }
    VEC_RELEASE(&weights);
}

/* Transformers' causal loss widens the logits, and so stays in 32 bits until its gradient is
 * narrowed again. PyTorch's own takes their log-softmax in 16; autocast then widens that. */
static void narrow_loss(struct schedule *schedule, const struct round *round, bool to_autocast)
{
    struct tensor *logits = NULL, *saved = NULL, *first_gradient = NULL, *last_gradient = NULL;
    bool is_32 = schedule->job.precision.value == PRECISION_32;

    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_last) {
        if (!(tensor->roles & IS_LOGITS))
            continue;
        if (tensor->born >= round->backward_first) {
            first_gradient = first_gradient ? first_gradient : tensor;
            last_gradient = tensor;
        } else if (!logits) {
            logits = tensor;
        } else if (tensor->op == OP_LOSS) {
            saved = tensor;
        }
    }
    if (!saved || !last_gradient)
        return;
    if (job_uses(&schedule->job, USES_CAUSAL_LOSS)) {
        if (!is_32)
            return;
        double narrowed =
            fmin(schedule_next_birth(schedule, saved->dies), round->backward_last) - 0.5;
        schedule_add(schedule, saved, logits->bytes, saved->born - 0.5, saved->born + 0.5);
        tensor_halve(schedule_add(schedule, last_gradient, last_gradient->bytes, narrowed,
                                  last_gradient->dies));
        last_gradient->dies = narrowed + INSTANT;
        tensor_halve(logits);
        return;
    }
    int64_t wide_bytes = saved->bytes;
    TENSORS_BETWEEN (tensor, schedule, logits->born, last_gradient->born)
        if ((tensor->roles & IS_LOGITS) && (is_32 || tensor->bytes == wide_bytes))
            tensor_halve(tensor);
    if (!is_32) {
        saved->bytes = 0;
    } else if (to_autocast) {
        double born = first_gradient->born;
        schedule_add(schedule, saved, wide_bytes, saved->born + 0.5, born - 0.25);
        schedule_add(schedule, first_gradient, wide_bytes, born - 0.5, born + INSTANT);
    }
}

static void to_autocast(struct schedule *schedule)
{
    predict_wide(schedule);
    add_weight_casts(schedule);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category != CATEGORY_ACTIVATIONS)
            continue;
        if (tensor->roles & IS_NORM_RESULT)
            add_input_casts(schedule, tensor, count_readers(schedule, tensor), false);
        else if (tensor->op == OP_SOFTMAX && tensor + 1 < schedule_end(schedule))
            add_input_casts(schedule, tensor, tensor[1].op != OP_DROPOUT, true);
    }
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        if (tensor_is_of_passes(tensor) && !is_fixed(tensor) &&
            !(tensor->roles & (IS_WEIGHT_SHAPED | IS_KEPT_WIDE)) &&
            !(schedule->lean > 0 && (tensor->roles & IS_SCRATCH)))
            tensor_halve(tensor);
}

/* Products that cast one tensor, such as q, k and v, now share it. */
static void drop_casts(struct schedule *schedule)
{
    const struct tensor *source = NULL; /* the last that no product made */
    int64_t cast_bytes = 0;

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->roles & IS_INPUT_CAST) {
            bool is_repeat =
                tensor->bytes == cast_bytes &&
                (!source || !(source->roles & IS_NORM_RESULT) || source->bytes != 2 * cast_bytes);
            cast_bytes = tensor->bytes;
            tensor->bytes = is_repeat || (source && source->op == OP_SOFTMAX) ? 0 : tensor->bytes;
            source = NULL;
        } else if (tensor->roles & IS_WEIGHT_CAST) {
            tensor->bytes = 0;
        } else if ((tensor->roles & IS_WEIGHT_SHAPED) && tensor->phase == PHASE_BACKWARD) {
            /* The 16-bit gradient that was widened is now the gradient itself. */
            TENSORS_BETWEEN (wide, schedule, tensor->dies - ADJACENT_EVENTS, tensor->dies)
                tensor->bytes = wide->bytes == 2 * tensor->bytes ? 0 : tensor->bytes;
        } else if (!(tensor->roles & (IS_OUTPUT | IS_FIXED_TYPE | IS_SCRATCH))) {
            source = tensor;
            cast_bytes =
                tensor->op == OP_ATTENTION || tensor->op == OP_CONVOLUTION ? 0 : cast_bytes;
        }
    }
}

static void to_bf16(struct schedule *schedule)
{
    if (schedule->job.precision.value != PRECISION_32)
        drop_casts(schedule);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        bool may_stay = tensor->op == OP_SOFTMAX || (tensor->roles & (IS_NORMALISED | IS_SCRATCH));
        bool stays = ((tensor->roles & IS_UPCAST) && schedule->lean >= 0) ||
                     (may_stay && schedule->lean > 0);
        /* The language models of Transformers take their softmax in 32 bits, and then narrow it. */
        if (tensor->op == OP_SOFTMAX && (tensor->roles & IS_SCORES) && tensor->width == 4 &&
            job_uses(&schedule->job, USES_CAUSAL_LOSS) && schedule->lean >= 0) {
            if (tensor_is_of_forward(tensor))
                tensor_halve(schedule_add(schedule, tensor, tensor->bytes, tensor->born + 0.5,
                                          tensor->dies));
            continue;
        }
        if ((tensor->doubted & HAS_WIDTH) && schedule->lean < 0)
            tensor->width = 4;
        if (!is_fixed(tensor) && !stays)
            tensor_halve(tensor);
    }
}

void apply_precision(struct schedule *schedule, double value, unsigned effects)
{
    (void)effects;
    convert_attention(schedule);
    (value == TO_AUTOCAST ? to_autocast : to_bf16)(schedule);
    VEC_EACH (const struct round, round, &schedule->rounds)
        narrow_loss(schedule, round, value == TO_AUTOCAST);
    schedule->job.precision.value = value == TO_AUTOCAST ? PRECISION_AUTOCAST : PRECISION_16;
}
