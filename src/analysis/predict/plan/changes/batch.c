/* A smaller or larger batch. In generation, it is the number of sequences. */
#include "analysis/predict/plan/change.h"

static enum obstacle obstacle(const struct schedule *schedule, double factor)
{
    const struct fact *batch = &schedule->job.batch;

    if (batch->known == KNOWN_RECORDED && (double)batch->value * factor < 1)
        return OBSTACLE_SMALL_BATCH;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->phase == PHASE_FORWARD)
            return OBSTACLE_NONE;
    return OBSTACLE_NO_PASSES;
}

static void apply(struct schedule *schedule, double factor, unsigned effects)
{
    (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        tensor_scale_batch(schedule, tensor, factor);
    schedule->job.batch.value = (int64_t)((double)schedule->job.batch.value * factor);
}

const struct change batch_change = {
    "batch",
    {{NULL, true, 14, 0}},
    {.least = 0.001, .most = 1000, .usual = 0.5, .first = 0.5, .rate = 0.5},
    .obstacle = obstacle,
    .apply = apply};
