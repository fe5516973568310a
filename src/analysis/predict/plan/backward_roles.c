/* The roles that need a backward pass. That has no stacks, so the evidence is in sizes and order.
 */
#include "analysis/predict/plan/stages.h"

/* The bound is 1 MiB for each multiprocessor, and GPUs that are used for training have this many.
 */
#define LEAST_BOUND_BYTES (40 * MIB)

/* A reduction that needs several thread blocks takes their partial sums and then a few counters,
 * and frees both at once. It has 8 bytes for each element of its input, which is freed next, until
 * it reaches its bound. */
static void mark_reduction(const struct schedule *schedule, struct tensor *sums)
{
    if (sums + 2 >= schedule_end(schedule) || !is_slight(sums[1].bytes, sums->bytes) ||
        sums[1].category != CATEGORY_TEMPORARIES || sums[1].dies > sums->dies ||
        sums->dies < sums[1].born || sums->dies > sums[2].born)
        return;
    sums->roles |= IS_REDUCTION;
    sums->unbounded_bytes = sums->bytes;
    if (sums->bytes < LEAST_BOUND_BYTES)
        return;
    int64_t width = schedule->facts.precision == PRECISION_32 ? 4 : 2;
    const struct tensor *input = NULL;
    for (const struct tensor *tensor = sums - 1;
         tensor > schedule->tensors.items && sums - tensor < SLIGHT_RATIO; tensor--)
        if (tensor->phase == PHASE_BACKWARD && tensor->dies > sums->dies &&
            tensor->dies < sums[2].born && (!input || tensor->dies < input->dies))
            input = tensor;
    sums->unbounded_bytes = larger(sums->bytes, input ? input->bytes * 8 / width : 0);
}

/* Whether it dies just after a gradient of `bytes` is born, and so became that gradient. */
static bool becomes_gradient(const struct schedule *schedule, const struct tensor *tensor,
                             int64_t bytes)
{
    TENSORS_BETWEEN (next, schedule, tensor->dies - ADJACENT_EVENTS, tensor->dies)
        if (next > tensor && next->category == CATEGORY_GRADIENTS && next->bytes == bytes)
            return true;
    return false;
}

static void mark_temporaries(struct schedule *schedule)
{
    bool casts = schedule->facts.precision == PRECISION_AUTOCAST;
    struct map weights = {0}, activations = {0};

    weight_sizes(schedule, &weights);
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->phase == PHASE_FORWARD && !(tensor->roles & (IS_WEIGHT_CAST | IS_SCRATCH)) &&
            (tensor->category == CATEGORY_ACTIVATIONS || tensor->category == CATEGORY_TEMPORARIES))
            map_at(&activations, (uint64_t)tensor->bytes, 0);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        uint64_t size = (uint64_t)tensor->bytes;
        if (tensor->category != CATEGORY_TEMPORARIES ||
            (tensor->phase != PHASE_BACKWARD && tensor->phase != PHASE_BETWEEN))
            continue;
        mark_reduction(schedule, tensor);
        bool is_half = casts && map_find(&weights, 2 * size);
        if ((tensor->roles & IS_REDUCTION) || (!is_half && !map_find(&weights, size)))
            continue;
        if (!map_find(&activations, size) ||
            (is_half && becomes_gradient(schedule, tensor, 2 * tensor->bytes)))
            tensor->roles |= IS_WEIGHT_SHAPED;
    }
    map_release(&weights);
    map_release(&activations);
}

/* The logits are the last product before a loss that keeps as many elements. Dropping a position
 * for the next token's sake takes away a few, so "as many" is from 3/4 to twice the bytes. */
static struct tensor *find_logits(const struct schedule *schedule, const struct round *round)
{
    struct tensor *output = NULL, *logits = NULL;

    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_first) {
        if ((tensor->roles & IS_OUTPUT) && tensor->op == OP_LINEAR)
            output = tensor;
        else if (tensor->op == OP_LOSS && output && 4 * tensor->bytes >= 3 * output->bytes &&
                 tensor->bytes <= 2 * output->bytes)
            logits = output;
    }
    return logits;
}

/* Backward goes through the loss first, and then makes the gradient of the head's weight. */
static void mark_head(struct schedule *schedule, const struct round *round)
{
    struct tensor *logits = find_logits(schedule, round);
    int64_t head_bytes = 0;
    double past_head = round->backward_last;

    if (!logits)
        return;
    for (struct tensor *cast = logits;
         cast > schedule->tensors.items && ((--cast)->roles & (IS_WEIGHT_CAST | IS_INPUT_CAST));)
        cast->roles |= cast->roles & IS_WEIGHT_CAST ? IS_HEAD : 0;
    TENSORS_BETWEEN (tensor, schedule, round->forward_first, logits->born - INSTANT)
        if (tensor_is_saved(tensor, round) && !(tensor->roles & IS_HEAD))
            past_head = fmin(past_head, tensor->dies);
    TENSORS_BETWEEN (tensor, schedule, logits->born, round->backward_last) {
        bool is_gradient =
            tensor->category == CATEGORY_GRADIENTS || (tensor->roles & IS_WEIGHT_SHAPED);
        if (is_gradient && tensor->born < past_head && !head_bytes) {
            tensor->roles |= IS_HEAD;
            head_bytes = tensor->bytes;
            if (schedule->facts.precision == PRECISION_AUTOCAST) {
                TENSORS_BETWEEN (wide, schedule, tensor->dies - ADJACENT_EVENTS, tensor->dies)
                    wide->roles |= wide->bytes == 2 * tensor->bytes ? IS_HEAD : 0;
                head_bytes *= 2;
            }
        } else if (is_gradient) {
            /* A second gradient for a weight that has one is added to it, and freed. */
            schedule->facts.has_tied_head |= tensor->category == CATEGORY_TEMPORARIES &&
                                             tensor->bytes == head_bytes &&
                                             !(tensor->roles & IS_HEAD);
        } else if (tensor->born < past_head && !head_bytes && !(tensor->roles & IS_REDUCTION) &&
                   tensor->category != CATEGORY_WORKSPACE &&
                   4 * tensor->bytes >= 3 * logits->bytes) {
            tensor->roles |= IS_LOGITS;
        }
    }
}

/* Without its shape, a layer's matrix is taken to have the hidden size on one side, else to be
 * square. The hidden size is that of the commonest vector, and of two such, the longer. */
static void find_adapters(struct schedule *schedule)
{
    struct job_facts *facts = &schedule->facts;
    struct map vectors = {0}, matrices = {0};
    int64_t most = 0;

    VEC_EACH (const struct tensor, weight, &schedule->tensors) {
        if (weight->category != CATEGORY_PARAMETERS || weight->layer == NO_LAYER ||
            weight->bytes >= MATRIX_BYTES)
            continue;
        int64_t count = ++*map_at(&vectors, (uint64_t)weight->bytes, 0);
        int64_t elements = weight->bytes / weight_width(facts);
        if (count > most || (count == most && elements > facts->hidden_size))
            most = count, facts->hidden_size = elements;
    }
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        int64_t elements = weight->bytes / weight_width(facts), side = facts->hidden_size;
        if (weight->category != CATEGORY_PARAMETERS)
            continue;
        if (weight->layer == NO_LAYER)
            weight->adapter_share = 0;
        else if (!weight->adapter_share && weight->bytes >= MATRIX_BYTES)
            weight->adapter_share = side && elements % side == 0
                                        ? 1 / (float)side + (float)side / (float)elements
                                        : 2 / sqrtf((float)elements);
        if (weight->adapter_share > 0)
            *map_at(&matrices, (uint64_t)weight->bytes, 0) = weight - schedule->tensors.items;
    }
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        const int64_t *weight = map_find(&matrices, (uint64_t)tensor->bytes);
        if (!weight && facts->precision == PRECISION_16) /* its state may have 32 bits */
            weight = map_find(&matrices, (uint64_t)tensor->bytes / 2);
        if (weight && (tensor->category == CATEGORY_GRADIENTS || tensor_is_of_update(tensor) ||
                       tensor->category == CATEGORY_OPTIMIZER_STATE))
            tensor->adapter_share = schedule->tensors.items[*weight].adapter_share;
    }
    map_release(&vectors);
    map_release(&matrices);
}

/* Where Adam has three tensors of each size, the first is a master copy. */
static void mark_masters(struct schedule *schedule, int64_t state_bytes)
{
    int64_t largest_bytes = 0, count = 0, twice = 2 * schedule->facts.gradient_bytes;
    struct map seen = {0};

    VEC_EACH (const struct tensor, state, &schedule->tensors) {
        if (state->category != CATEGORY_OPTIMIZER_STATE || state->bytes < largest_bytes)
            continue;
        count = state->bytes > largest_bytes ? 1 : count + 1;
        largest_bytes = state->bytes;
    }
    if (schedule->facts.has_names || count % 3 || is_slight(llabs(state_bytes - twice), twice))
        return;
    VEC_EACH (const struct tensor, state, &schedule->tensors)
        if (state->category == CATEGORY_OPTIMIZER_STATE)
            ++*map_at(&seen, (uint64_t)state->bytes, 0);
    /* Counting down by three marks the first third, and leaves the count at 0. */
    VEC_EACH (struct tensor, state, &schedule->tensors) {
        int64_t *left = map_find(&seen, (uint64_t)state->bytes);
        if (state->category == CATEGORY_OPTIMIZER_STATE && *left > 0) {
            state->roles |= IS_MASTER;
            *left -= 3;
        }
    }
    map_release(&seen);
}

static void find_optimizer(struct schedule *schedule, const struct round *last)
{
    struct job_facts *facts = &schedule->facts;
    int64_t state_bytes = 0, update_bytes = 0;
    /* An optimizer may replace its state in each step, so only what one pass sees of it counts. */
    const struct round *final = VEC_LAST(&schedule->rounds);

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        bool outlives = tensor->dies > last->backward_last;
        if (tensor->category == CATEGORY_OPTIMIZER_STATE && tensor->dies > final->backward_last &&
            (final == last || tensor->born <= final->backward_last))
            state_bytes += tensor->bytes;
        update_bytes += tensor_is_of_update(tensor) ? tensor->bytes : 0;
        if (tensor->category == CATEGORY_GRADIENTS && outlives &&
            tensor->born <= last->backward_last)
            facts->gradient_bytes += tensor->bytes;
        if (tensor->category == CATEGORY_PARAMETERS && outlives) {
            facts->weight_bytes += tensor->bytes;
            facts->layer_weight_bytes += tensor->layer == NO_LAYER ? 0 : tensor->bytes;
        }
    }
    facts->updates_in_place = is_slight(update_bytes, state_bytes);
    /* An optimizer that is not known by name is judged by which its state is nearer to. */
    if (!state_bytes ||
        (!(facts->uses & USES_ADAM) && is_slight(state_bytes, facts->gradient_bytes)))
        facts->optimizer = OPTIMIZER_STATELESS;
    else if ((facts->uses & (USES_ADAM | USES_8BIT_STATE)) ||
             (!(facts->uses & USES_SGD) && 2 * state_bytes > 3 * facts->gradient_bytes))
        facts->optimizer = OPTIMIZER_TWO_MOMENTS;
    else
        facts->optimizer = OPTIMIZER_ONE_MOMENT;
    if (facts->optimizer == OPTIMIZER_TWO_MOMENTS)
        mark_masters(schedule, state_bytes);
}

void roles_mark_backward(struct schedule *schedule)
{
    if (!schedule->rounds.count)
        return;
    mark_temporaries(schedule);
    VEC_EACH (const struct round, round, &schedule->rounds)
        mark_head(schedule, round);
    find_adapters(schedule);
    /* The last may be cut short; the first has every gradient, as there is one by its end. */
    const struct round *whole = schedule->rounds.items;
    while (whole < VEC_LAST(&schedule->rounds) && whole[1].step == whole->step)
        whole++;
    find_optimizer(schedule, whole);
}
