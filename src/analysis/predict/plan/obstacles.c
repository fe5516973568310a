/* What stands in the way of a change, in the job as it is. */
#include "analysis/predict/plan/recipe.h"

bool change_keeps_sample(const struct job *job, enum change_kind kind, double value,
                         enum known trusted, double assumed_batch)
{
    struct fact batch = kind == CHANGE_eval_batch ? job->eval_batch : job->batch;
    double samples = batch.known >= trusted ? (double)batch.value : assumed_batch;

    if (kind != CHANGE_batch && kind != CHANGE_eval_batch && kind != CHANGE_accumulate)
        return true;
    /* A factor such as a third is written with ten digits. */
    return (kind == CHANGE_accumulate ? samples / value : samples * value) > 1 - 1e-6;
}

static bool stands(enum obstacle obstacle, const struct recipe *recipe, enum change_kind kind,
                   const struct schedule *schedule)
{
    const struct job *job = &schedule->job;
    const struct round *round = schedule->rounds.count ? schedule->rounds.items : NULL;
    double value = recipe->values[kind];

    switch (obstacle) {
    case OBSTACLE_IN_USE:
        return kind == CHANGE_allocator ? schedule->expands : job_uses(job, change_table[kind].use);
    case OBSTACLE_NO_PASSES:
        VEC_EACH (const struct tensor, tensor, &schedule->tensors)
            if (tensor->phase == PHASE_FORWARD)
                return false;
        return true;
    case OBSTACLE_NO_TRAINING:
        return !round;
    case OBSTACLE_NO_LAYERS:
        return !schedule->calls.count;
    case OBSTACLE_NO_OPERATORS:
        return job_uses(job, USES_COMPILER) || !schedule_has(schedule, CATEGORY_UNKNOWN, IS_OUTPUT);
    case OBSTACLE_NO_LOGITS:
        return !round || isnan(round->loss_first);
    case OBSTACLE_NO_LINEAR_LAYERS:
        return !schedule_has(schedule, CATEGORY_PARAMETERS, IS_LINEAR);
    case OBSTACLE_NO_GRADIENTS:
        /* A job that updates each weight within backward has neither gradients nor state after. */
        return round && job->optimizer.value == OPTIMIZER_STATELESS &&
               !job_uses(job, USES_PARTITIONS) &&
               !schedule_bytes(schedule, round->backward_last, CATEGORY_GRADIENTS, 0);
    case OBSTACLE_LESS_STATE:
        return !schedule_has(schedule, CATEGORY_OPTIMIZER_STATE, 0);
    case OBSTACLE_PARTITIONED:
        return job_uses(job, USES_PARTITIONS);
    case OBSTACLE_SMALL_BATCH:
        /* Accumulation divides the batch that the recipe leaves. */
        if (kind == CHANGE_accumulate && recipe->values[CHANGE_batch])
            value /= recipe->values[CHANGE_batch];
        return !change_keeps_sample(job, kind, value, KNOWN_RECORDED, INFINITY);
    case OBSTACLE_NO_LENGTH:
        return job->length.value <= 0;
    case OBSTACLE_NO_EVALUATION:
        return !schedule_has(schedule, CATEGORY_UNKNOWN, IS_EVALUATED);
    case OBSTACLE_NOT_FROZEN:
        return round && !job_uses(job, USES_ADAPTERS) && !recipe->values[CHANGE_lora];
    default:
        return obstacle == OBSTACLE_NO_SERVER;
    }
}

enum obstacle recipe_obstacle(const struct recipe *recipe, enum change_kind kind,
                              const struct schedule *schedule)
{
    const struct change *change = &change_table[kind];
    double value = recipe->values[kind];

    if (!value)
        return OBSTACLE_NONE;
    for (size_t i = 0; i < MOST_OBSTACLES; i++)
        if (stands(change->obstacles[i], recipe, kind, schedule))
            return change->obstacles[i];
    enum obstacle own =
        change->own_obstacle ? change->own_obstacle(schedule, value) : OBSTACLE_NONE;

    return own ? own : way_for(&schedule->job, kind, value)->obstacle;
}

bool recipe_is_blocked(const struct recipe *recipe, const struct schedule *schedule)
{
    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (recipe_obstacle(recipe, kind, schedule))
            return true;
    return false;
}
