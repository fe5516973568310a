/* A smaller or larger batch. In generation, it is the number of sequences. */
#include "analysis/predict/plan/recipe.h"

static enum obstacle obstacle(const struct schedule *schedule, double factor)
{
    const struct job_facts *facts = &schedule->facts;

    if (facts->has_names && facts->batch_size && (double)facts->batch_size * factor < 1)
        return OBSTACLE_SMALL_BATCH;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->phase == PHASE_FORWARD)
            return OBSTACLE_NONE;
    return OBSTACLE_NO_PASSES;
}

static void apply(struct schedule *schedule, double factor)
{
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        tensor_scale_batch(tensor, factor);
    schedule->facts.batch_size = (int64_t)((double)schedule->facts.batch_size * factor);
}

const struct change batch_change = {
    "batch",
    {{NULL, true, 14}},
    {.least = 0.001, .most = 1000, .usual = 0.5, .first = 0.5, .rate = 0.5},
    obstacle,
    apply};
