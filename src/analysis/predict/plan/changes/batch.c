/* A smaller or larger batch, for the training or for evaluations only. In generation, it is the
 * number of sequences. */
#include "analysis/predict/plan/change.h"

void apply_batch(struct schedule *schedule, double factor, unsigned effects)
{
    (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        tensor_scale_batch(schedule, tensor, factor);
    schedule->job.batch.value = (int64_t)((double)schedule->job.batch.value * factor);
}

void apply_eval_batch(struct schedule *schedule, double factor, unsigned effects)
{
    (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        if ((tensor->roles & IS_EVALUATED) && (tensor->roles & IS_BATCHED))
            tensor_scale(schedule, tensor, factor);
}
