/* The roles within a backward pass, and those of the loss, which it begins with. Backward has no
 * stacks, so the evidence is in sizes and order. */
#include "analysis/describe/inferred/roles.h"

/* PyTorch bounds a reduction's partial sums at 1 MiB for each multiprocessor. The smallest GPUs
 * that are used for training have 40, so anything less has not reached the bound. */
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
    int64_t width = schedule->job.precision.value == PRECISION_32 ? 4 : 2;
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

/* A temporary may have the elements of a weight: in its type, in half or twice that where something
 * casts it, or unpacked from 4 bits. Where an activation has that size too, only becoming a
 * gradient proves it. */
static void mark_temporaries(struct schedule *schedule, const struct trace *trace)
{
    const struct job *job = &schedule->job;
    struct map weights = {0}, outputs = {0}, activations = {0};

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        uint64_t size = (uint64_t)tensor->bytes;
        if (tensor->category == CATEGORY_PARAMETERS) {
            map_at(&weights, size, 0);
            if (job->precision.value == PRECISION_AUTOCAST || (tensor->width == 4 && tensor->rows))
                map_at(&weights, size / 2, 0);
            if (job_uses(job, USES_QUANTIZING | USES_PARTITIONS | USES_CHUNKED_LOSS))
                map_at(&weights, size * (job_uses(job, USES_QUANTIZING) ? 4 : 2), 0);
        } else if (tensor->phase == PHASE_FORWARD && tensor_is_of_passes(tensor) &&
                   !(tensor->roles & (IS_WEIGHT_CAST | IS_SCRATCH)) &&
                   !(tensor->op == OP_LOSS && job_uses(job, USES_CHUNKED_LOSS))) {
            map_at(tensor->roles & IS_OUTPUT ? &outputs : &activations, size, 0);
        }
    }
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        uint64_t size = (uint64_t)tensor->bytes;
        if (tensor->category != CATEGORY_TEMPORARIES || tensor->phase == PHASE_OPTIMIZER)
            continue;
        if (!tensor_is_of_forward(tensor))
            mark_reduction(schedule, tensor);
        if ((tensor->roles & (IS_REDUCTION | IS_WEIGHT_CAST)) || !map_find(&weights, size))
            continue;
        bool is_unpacked =
            job_uses(job, USES_QUANTIZING) && !is_like_output(&outputs, tensor->bytes);
        bool is_activation =
            map_find(&outputs, size) ||
            (map_find(&activations, size) && tensor_kind(trace, tensor)->shape.rank < 2);
        if (tensor_is_of_forward(tensor))
            tensor_infer(tensor, is_unpacked ? IS_WEIGHT_CAST : 0);
        else if (!is_activation || is_unpacked ||
                 becomes_gradient(schedule, tensor, 2 * tensor->bytes))
            tensor_infer(tensor, IS_WEIGHT_SHAPED);
    }
    map_release(&weights);
    map_release(&outputs);
    map_release(&activations);
}

/* The logits are the output of the last linear layer, if a loss follows that keeps as many
 * elements, or if it has a column for each word. Dropping a position for the next token's sake
 * takes away a few, so "as many" is from 3/4 to twice the bytes. A loss in chunks begins with the
 * first. */
static struct tensor *find_logits(const struct schedule *schedule, double first, double last)
{
    const struct job *job = &schedule->job;
    int64_t word_bytes = 2 * job->vocabulary.value;
    struct tensor *output = NULL, *logits = NULL;

    TENSORS_BETWEEN (tensor, schedule, first, last) {
        if (tensor->op == OP_LOSS && job_uses(job, USES_CHUNKED_LOSS))
            return tensor;
        if ((tensor->roles & IS_OUTPUT) && tensor->op == OP_LINEAR) {
            output = tensor;
            logits = word_bytes && tensor->bytes % word_bytes == 0 &&
                             tensor->bytes >= word_bytes * larger(job->rows.value, 1) *
                                                  larger(job->length.value, SLIGHT_RATIO)
                         ? output
                         : logits;
        } else if (tensor->op == OP_LOSS && output && 4 * tensor->bytes >= 3 * output->bytes &&
                   tensor->bytes <= 2 * output->bytes) {
            logits = output;
        }
    }
    return logits;
}

/* Marks what the head and the loss make from `logits` until `last`: whatever is sized by the head's
 * weight, and of the rest, all that is large beside the head's input. */
static void mark_loss(struct schedule *schedule, struct tensor *logits, double last)
{
    const struct job *job = &schedule->job;
    int64_t elements = job->vocabulary.value * job->width.value,
            least_bytes = logits->bytes / 4 * 3;
    int64_t word_bytes = 2 * job->vocabulary.value; /* of one token's logits, in 16 bits */
    bool is_chunked = job_uses(job, USES_CHUNKED_LOSS);

    for (struct tensor *cast = logits;
         cast > schedule->tensors.items && ((--cast)->roles & (IS_WEIGHT_CAST | IS_INPUT_CAST));)
        cast->roles |= cast->roles & IS_WEIGHT_CAST ? IS_HEAD : 0;
    TENSORS_BETWEEN (tensor, schedule, logits->born, last) {
        bool has_words = word_bytes > 0 && tensor->bytes % word_bytes == 0;
        if (tensor->category == CATEGORY_GRADIENTS || (tensor->roles & IS_WEIGHT_SHAPED) ||
            (is_chunked && (tensor->bytes == 2 * elements || tensor->bytes == 4 * elements)))
            tensor->roles |= tensor->bytes < MATRIX_BYTES             ? 0
                             : tensor->category == CATEGORY_GRADIENTS ? IS_HEAD
                                                                      : IS_HEAD | IS_WEIGHT_SHAPED;
        else if (tensor_is_of_passes(tensor) && !(tensor->roles & IS_REDUCTION) &&
                 (has_words || (!is_chunked && tensor->bytes >= least_bytes)))
            tensor->roles |= IS_LOGITS;
    }
}

/* Backward is through the head when it first frees a sizeable tensor from before the logits. The
 * gradient of the head's weight may then still be cast to another type. */
static void mark_round(struct schedule *schedule, struct round *round)
{
    struct tensor *logits = find_logits(schedule, round->forward_first, round->backward_first);

    if (!logits)
        return;
    round->loss_first = logits->born;
    round->loss_last = round->backward_last;
    mark_loss(schedule, logits, round->backward_first);
    TENSORS_BETWEEN (tensor, schedule, round->forward_first, logits->born - INSTANT)
        if (tensor_is_saved(tensor, round) && !(tensor->roles & (IS_HEAD | IS_FIXED_TYPE)) &&
            tensor->category == CATEGORY_ACTIVATIONS && tensor->bytes >= MATRIX_BYTES)
            round->loss_last = fmin(round->loss_last, tensor->dies);
    mark_loss(schedule, logits, round->loss_last);
    TENSORS_BETWEEN (from, schedule, round->backward_first,
                     round->loss_last + ADJACENT_EVENTS * 4) {
        if (!(from->roles & IS_HEAD) || from->category == CATEGORY_GRADIENTS)
            continue;
        TENSORS_BETWEEN (cast, schedule, fmax(from->dies - ADJACENT_EVENTS, from->born + 1),
                         from->dies)
            if (cast->bytes == 2 * from->bytes ||
                (2 * cast->bytes == from->bytes && (cast->roles & IS_WEIGHT_SHAPED)))
                cast->roles |= IS_HEAD;
    }
}

void roles_infer_backward(struct schedule *schedule, const struct trace *trace)
{
    mark_temporaries(schedule, trace);
    VEC_EACH (struct round, round, &schedule->rounds)
        mark_round(schedule, round);
    VEC_EACH (const struct pass, pass, &trace->description.passes) {
        double last = fmin(pass->next_forward, pass->next_backward) - 1;
        struct tensor *logits = pass->phase == PHASE_FORWARD && pass->next_backward > pass->end + 1
                                    ? find_logits(schedule, pass->first, last)
                                    : NULL;
        if (logits)
            mark_loss(schedule, logits, last);
    }
}
