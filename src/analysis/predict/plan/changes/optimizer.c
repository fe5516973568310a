/* Another optimizer. Each of these updates the weights in place, without the temporary for each
 * weight that PyTorch's default Adam makes. A master copy of the weights stays. */
#include "analysis/predict/plan/change.h"

/* bitsandbytes leaves small tensors in 32 bits, and adds a 4-byte scale to each block of the rest.
 */
enum { LEAST_8BIT_ELEMENTS = 4096, BLOCK_ELEMENTS = 256 };

enum obstacle obstacle_to_optimizer(const struct schedule *schedule, double value)
{
    const struct job *job = &schedule->job;
    enum optimizer wanted = value == TO_SGD        ? OPTIMIZER_STATELESS
                            : value == TO_MOMENTUM ? OPTIMIZER_ONE_MOMENT
                                                   : OPTIMIZER_TWO_MOMENTS;

    if (job_uses(job, USES_ADAFACTOR))
        return value == TO_ADAFACTOR ? OBSTACLE_IN_USE : OBSTACLE_LESS_STATE;
    if (value == TO_ADAFACTOR)
        return job->optimizer.value ? OBSTACLE_NONE : OBSTACLE_LESS_STATE;
    if ((job->uses & USES_8BIT_STATE) && value != TO_SGD)
        return value == TO_ADAM_8BIT ? OBSTACLE_IN_USE : OBSTACLE_LESS_STATE;
    if (job->optimizer.value != wanted)
        return job->optimizer.value < wanted ? OBSTACLE_LESS_STATE : OBSTACLE_NONE;
    if (value == TO_ADAM_8BIT || (value == TO_ADAM_FUSED && !job_uses(job, USES_FUSED_UPDATE)))
        return OBSTACLE_NONE;
    /* Other optimizers keep as much, so only the stacks can say that it is this one. */
    return job->uses & (value == TO_ADAM_FUSED ? USES_ADAM | USES_TRAINER : USES_SGD)
               ? OBSTACLE_IN_USE
               : OBSTACLE_LESS_STATE;
}

static int64_t quantised_bytes(int64_t elements)
{
    return elements < LEAST_8BIT_ELEMENTS ? 4 * elements
                                          : elements + 4 * (elements / BLOCK_ELEMENTS);
}

/* Adafactor keeps a number for each row and each column of a matrix, and one for each element of a
 * vector. It updates one weight at a time, with two temporaries of its size, or four of 32 bits. */
static void to_adafactor(struct schedule *schedule, unsigned effects)
{
    struct tensor like = tensor_like(schedule, CATEGORY_TEMPORARIES, PHASE_OPTIMIZER);
    int64_t moments = larger(schedule->job.optimizer.value, 1), most_bytes = 0;

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_GRADIENTS)
            most_bytes =
                larger(most_bytes,
                       effects & EFFECT_WIDE_UPDATE ? 4 * tensor_elements(tensor) : tensor->bytes);
        if (tensor->category == CATEGORY_OPTIMIZER_STATE && !(tensor->roles & IS_MASTER))
            tensor->bytes =
                4 * (tensor->rows ? tensor->rows + tensor->columns : tensor_elements(tensor)) /
                moments;
    }
    int copies = (effects & EFFECT_WIDE_UPDATE) && like.width == 2 ? 4 : 2;
    VEC_EACH (const struct round, round, &schedule->rounds)
        for (int i = 0;
             i < copies && (round == VEC_LAST(&schedule->rounds) || round[1].step != round->step);
             i++)
            schedule_add(schedule, &like, most_bytes, round->backward_last + 1,
                         round->backward_last + 1 + INSTANT);
}

void apply_optimizer(struct schedule *schedule, double value, unsigned effects)
{
    struct map seen = {0};

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor_is_of_update(tensor))
            tensor->bytes = 0;
        if (tensor->category != CATEGORY_OPTIMIZER_STATE || (tensor->roles & IS_MASTER))
            continue;
        if (value == TO_ADAM_8BIT)
            tensor->bytes = (effects & EFFECT_WIDE_TABLES) && (tensor->roles & IS_TABLE)
                                ? 4 * tensor_elements(tensor)
                                : quantised_bytes(tensor_elements(tensor));
        else if (value == TO_SGD ||
                 (value == TO_MOMENTUM && (*map_at(&seen, (uint64_t)tensor->bytes, 0))++ % 2))
            tensor->bytes = 0;
    }
    if (value == TO_ADAFACTOR)
        to_adafactor(schedule, effects);
    map_release(&seen);
}
