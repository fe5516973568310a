/* The roles that a forward pass shows. Size alone misleads, as a weight and an activation can be
 * equally large, so each rule also asks which operator made a tensor, and in what order. */
#include "analysis/predict/plan/stages.h"

/* A norm's input was made by one of the last few operators, and a written-out norm has no more. */
enum { NEARBY_TENSORS = 32 };

void weight_sizes(const struct schedule *schedule, struct map *out)
{
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_PARAMETERS)
            ++*map_at(out, (uint64_t)tensor->bytes, 0);
}

static bool is_of_forward(const struct tensor *tensor)
{
    return (tensor->phase == PHASE_FORWARD || tensor->phase == PHASE_RECOMPUTE) &&
           (tensor->category == CATEGORY_ACTIVATIONS || tensor->category == CATEGORY_TEMPORARIES);
}

/* The end of what one call of an operator made. Its workspace comes last. */
static struct tensor *end_of_call(const struct schedule *schedule, struct tensor *first)
{
    struct tensor *end = first + 1;

    while (end < schedule_end(schedule) && end->stack == first->stack &&
           !(end - 1 > first && end[-1].op == OP_CONVOLUTION && (end[-1].roles & IS_SCRATCH)))
        end++;
    return end;
}

/* Autocast casts the weight before the input, and the bias is slight beside both. Returns whether a
 * weight was cast. */
static bool mark_product(struct tensor *first, struct tensor *end, const struct map *weights)
{
    struct tensor *output = end - 1;
    int64_t cast_bytes = 0;

    while (output > first && (!is_of_forward(output) || (output->roles & IS_SCRATCH)))
        output--;
    output->roles |= IS_OUTPUT;
    for (struct tensor *tensor = first; tensor < output; tensor++) {
        bool is_unlike =
            is_slight(cast_bytes, tensor->bytes) || is_slight(tensor->bytes, cast_bytes);
        if (!is_of_forward(tensor))
            continue;
        if (is_unlike && map_find(weights, 2 * (uint64_t)tensor->bytes)) {
            tensor->roles |= IS_WEIGHT_CAST;
            cast_bytes = larger(cast_bytes, tensor->bytes);
        } else {
            tensor->roles |= IS_INPUT_CAST;
        }
    }
    return cast_bytes > 0;
}

/* Marks the statistics beside the call's result, and returns that. */
static struct tensor *mark_statistics(struct tensor *first, const struct tensor *end)
{
    struct tensor *result = first;

    for (struct tensor *tensor = first; tensor < end; tensor++)
        result =
            is_of_forward(tensor) && !is_slight(tensor->bytes, result->bytes) ? tensor : result;
    for (struct tensor *tensor = first; tensor < end; tensor++)
        tensor->roles |= is_slight(tensor->bytes, result->bytes) ? IS_FIXED_TYPE : 0;
    return result;
}

/* The latest tensor of that size that is still live, from `before` back. A norm's own contiguous
 * copy of its input is not what it saves. */
static struct tensor *norm_input(const struct schedule *schedule, struct tensor *before,
                                 int64_t bytes)
{
    for (struct tensor *tensor = before;
         tensor > schedule->tensors.items && before - tensor < NEARBY_TENSORS;)
        if ((--tensor)->bytes == bytes && tensor->dies > before->born && is_of_forward(tensor) &&
            !(tensor->op == OP_NORM && tensor->stack == before->stack &&
              tensor->category == CATEGORY_TEMPORARIES))
            return tensor;
    return NULL;
}

/* An RMS norm in Python begins with x.pow(2).mean(-1): squares that are freed for their means. */
static bool is_squares(const struct schedule *schedule, const struct tensor *tensor)
{
    return tensor + 2 < schedule_end(schedule) && tensor->op == OP_OTHER &&
           tensor[1].stack == tensor->stack && tensor[1].bytes > (int64_t)sizeof(double) &&
           is_slight(tensor[1].bytes, tensor->bytes) && tensor->bytes % tensor[1].bytes == 0 &&
           tensor->dies > tensor[1].born && tensor->dies < tensor[2].born;
}

/* Returns its result. */
static struct tensor *mark_written_norm(const struct schedule *schedule, struct tensor *squares,
                                        const struct operators *operators)
{
    struct tensor *end = squares + 1, *input = norm_input(schedule, squares, squares->bytes);

    while (end < schedule_end(schedule) && end - squares < NEARBY_TENSORS && end->op == OP_OTHER &&
           operators_share_module(operators, squares->stack, end->stack))
        end++;
    struct tensor *result = mark_statistics(squares, end);
    for (struct tensor *tensor = squares; tensor < end; tensor++) {
        tensor->op = OP_NORM;
        if (tensor > squares && tensor < result && !(tensor->roles & IS_FIXED_TYPE))
            tensor->roles |= IS_NORMALISED;
    }
    squares->roles |= IS_UPCAST;
    result->roles |= IS_NORM_RESULT;
    if (input)
        input->roles |= IS_NORM_INPUT | IS_UPCAST;
    return result;
}

struct evidence {
    size_t products, casting_products;
    bool is_narrow; /* something shows 16-bit activations */
};

static void mark_call(struct schedule *schedule, struct tensor *first, struct tensor *end,
                      const struct map *weights, struct evidence *evidence)
{
    struct tensor *last = end - 1, *result;

    switch ((enum operator_kind)first->op) {
    case OP_LINEAR:
    case OP_CONVOLUTION:
        evidence->products++;
        evidence->casting_products += mark_product(first, end, weights);
        break;
    case OP_NORM:
        result = mark_statistics(first, end);
        result->roles |= IS_NORM_RESULT;
        if ((result = norm_input(schedule, result, result->bytes)))
            result->roles |= IS_NORM_INPUT;
        break;
    case OP_BATCH_NORM:
    case OP_ATTENTION:
        mark_statistics(first, end);
        break;
    case OP_DROPOUT: /* the mask has a byte for each element of the result */
        if (last > first && last[-1].bytes < last->bytes) {
            last[-1].roles |= IS_FIXED_TYPE;
            evidence->is_narrow |= last->bytes == 2 * last[-1].bytes;
        }
        break;
    case OP_MAX_POOL: /* the indices have eight */
        if (last > first && last->bytes > last[-1].bytes) {
            last->roles |= IS_FIXED_TYPE;
            evidence->is_narrow |= last->bytes == 4 * last[-1].bytes;
        }
        break;
    case OP_LOSS: /* a loss of two bytes, or one that needs logits of twice the size */
        evidence->is_narrow |= last->bytes == 2;
        for (result = first - 1; result > schedule->tensors.items &&
                                 first - result < NEARBY_TENSORS && !(result->roles & IS_OUTPUT);)
            result--;
        evidence->is_narrow |= (result->roles & IS_OUTPUT) && first->bytes == 2 * result->bytes &&
                               !(schedule->facts.uses & USES_REPLICAS);
        break;
    default:
        break;
    }
}

static void find_precision(struct schedule *schedule, const struct evidence *evidence)
{
    const struct tensor *largest = NULL;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_PARAMETERS && (!largest || tensor->bytes > largest->bytes))
            largest = tensor;
    /* A few products may have a block of half a weight's size by chance; most do not. */
    if (2 * evidence->casting_products > evidence->products) {
        schedule->facts.precision = PRECISION_AUTOCAST;
        return;
    }
    if (largest && largest->width ? largest->width == 2 : evidence->is_narrow)
        schedule->facts.precision = PRECISION_16;
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        tensor->roles &= (uint16_t) ~(IS_WEIGHT_CAST | IS_INPUT_CAST);
}

/* Ids and class labels have eight bytes each. A model of Transformers numbers the positions of one
 * sequence just after it has looked the ids up. */
static int64_t guess_batch_size(const struct schedule *schedule)
{
    int64_t least_bytes = NO_VALUE, loss_bytes = 0;
    const struct tensor *embedded = NULL;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_INPUTS && !embedded)
            least_bytes = smaller(least_bytes, tensor->bytes);
        if (tensor->op == OP_EMBEDDING && !embedded && known(least_bytes))
            embedded = tensor;
        loss_bytes = tensor->op == OP_LOSS ? larger(loss_bytes, tensor->bytes) : loss_bytes;
    }
    if (embedded) {
        const struct tensor *positions = embedded;
        while (positions + 1 < schedule_end(schedule) && positions->bytes == embedded->bytes)
            positions++; /* past the scaled embeddings */
        bool counts = (schedule->facts.uses & USES_TRANSFORMERS) && positions->op == OP_OTHER &&
                      positions->bytes > 8 && least_bytes % positions->bytes == 0;
        return counts ? least_bytes / positions->bytes : 0;
    }
    /* Labels for each pixel are no slighter than the logits. */
    return known(least_bytes) && least_bytes % 8 == 0 && is_slight(least_bytes, loss_bytes)
               ? least_bytes / 8
               : 0;
}

void roles_mark_forward(struct schedule *schedule, const struct operators *operators)
{
    bool takes_ids = (operators->uses & USES_EMBEDDING) && !(operators->uses & USES_CONVOLUTION);
    struct evidence evidence = {0};
    struct map weights = {0};

    weight_sizes(schedule, &weights);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        /* A thread's first product makes its workspace while it still holds its scratch space. */
        const struct tensor *next = tensor + 1;
        while (next < schedule_end(schedule) && next->category == CATEGORY_WORKSPACE)
            next++;
        if (next < schedule_end(schedule) && tensor->dies <= next->born)
            tensor->roles |= IS_SCRATCH;
        if (tensor->category == CATEGORY_INPUTS && takes_ids)
            tensor->roles |= IS_FIXED_TYPE;
    }
    for (struct tensor *tensor = schedule->tensors.items, *end; tensor < schedule_end(schedule);
         tensor = end) {
        end = tensor + 1;
        if (!is_of_forward(tensor) || tensor == schedule->tensors.items)
            continue;
        if (is_squares(schedule, tensor)) {
            end = mark_written_norm(schedule, tensor, operators) + 1;
            evidence.is_narrow |= 2 * end[-1].bytes == tensor->bytes;
        } else if (tensor->op != OP_OTHER) {
            mark_call(schedule, tensor, end = end_of_call(schedule, tensor), &weights, &evidence);
        }
    }
    find_precision(schedule, &evidence);
    if (!schedule->facts.batch_size)
        schedule->facts.batch_size = guess_batch_size(schedule);
    map_release(&weights);
}
