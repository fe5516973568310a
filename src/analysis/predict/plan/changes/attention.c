/* scaled_dot_product_attention in place of scores that are held whole. Its kernel saves its result
 * instead of them, and turns a mask into a float for each pair of tokens, shared by the heads. */
#include "analysis/predict/plan/change.h"

/* Where the number of heads is not known, a mask is taken to be this much smaller than the scores.
 */
enum { FEWEST_HEADS = 8 };

enum obstacle obstacle_to_attention(const struct schedule *schedule, double value)
{
    (void)value;
    if (schedule_has(schedule, CATEGORY_UNKNOWN, IS_SCORES))
        return OBSTACLE_NONE;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->op == OP_ATTENTION)
            return OBSTACLE_IN_USE;
    return OBSTACLE_NO_SCORES;
}

static void fuse(struct schedule *schedule, const struct tensor *softmax)
{
    const struct job *job = &schedule->job;
    const struct tensor *result = softmax;
    int width = job->precision.value == PRECISION_32 ? 4 : 2;
    int64_t mask_bytes = job->rows.value * job->length.value * job->length.value * width;

    while (result + 1 < schedule_end(schedule) && (result->roles & (IS_SCORES | IS_FIXED_TYPE)))
        result++;
    schedule_add(schedule, result, result->bytes, softmax->born, softmax->dies)->op = OP_ATTENTION;
    if (job_uses(job, USES_TRANSFORMERS) && schedule->lean >= 0)
        schedule_add(schedule, softmax,
                     smaller(mask_bytes ? mask_bytes : INT64_MAX, softmax->bytes / FEWEST_HEADS),
                     softmax->born, softmax->dies)
            ->roles &= ~(uint32_t)IS_SCORES;
}

void apply_attention(struct schedule *schedule, double value, unsigned effects)
{
    bool is_rotary = false;

    (void)value, (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        bool is_softmax = tensor->op == OP_SOFTMAX && tensor_is_of_forward(tensor);
        is_rotary |= tensor->op == OP_ROTARY;
        if (!(tensor->roles & IS_SCORES))
            continue;
        if (is_softmax)
            fuse(schedule, tensor);
        /* A model without rotary embeddings may add a bias for each head, which is as large. */
        if (!is_softmax || is_rotary || schedule->lean <= 0)
            tensor->bytes = 0;
    }
}
