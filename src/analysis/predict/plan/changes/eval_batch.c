/* Another batch for evaluations only. */
#include "analysis/predict/plan/change.h"

static enum obstacle obstacle(const struct schedule *schedule, double factor)
{
    const struct fact *batch = &schedule->job.eval_batch;

    if (!schedule_has(schedule, CATEGORY_UNKNOWN, IS_EVALUATED))
        return OBSTACLE_NO_EVALUATION;
    return batch->known == KNOWN_RECORDED && (double)batch->value * factor < 1
               ? OBSTACLE_SMALL_BATCH
               : OBSTACLE_NONE;
}

static void apply(struct schedule *schedule, double factor, unsigned effects)
{
    (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        if ((tensor->roles & IS_EVALUATED) && (tensor->roles & IS_BATCHED))
            tensor_scale(schedule, tensor, factor);
}

const struct change eval_batch_change = {
    "eval-batch",
    {{NULL, false, 1, 1}},
    {.least = 0.001, .most = 1000, .usual = 0.25, .first = 0.5, .rate = 0.5},
    .obstacle = obstacle,
    .apply = apply};
