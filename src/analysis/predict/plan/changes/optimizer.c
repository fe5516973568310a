/* Another optimizer. Each of these updates the weights in place, without the temporary for each
 * weight that PyTorch's default Adam makes. A master copy of the weights stays. */
#include "analysis/predict/plan/recipe.h"

enum { ADAM_FUSED = 1, ADAM_8BIT, MOMENTUM, SGD };

/* bitsandbytes leaves small tensors in 32 bits, and adds a 4-byte scale to each block of the rest.
 */
enum { LEAST_8BIT_ELEMENTS = 4096, BLOCK_ELEMENTS = 256 };

static enum obstacle obstacle(const struct schedule *schedule, double value)
{
    const struct job_facts *facts = &schedule->facts;
    enum optimizer wanted = value == SGD        ? OPTIMIZER_STATELESS
                            : value == MOMENTUM ? OPTIMIZER_ONE_MOMENT
                                                : OPTIMIZER_TWO_MOMENTS;

    if (obstacle_to_training(schedule))
        return obstacle_to_training(schedule);
    if ((facts->uses & USES_8BIT_STATE) && value != SGD)
        return value == ADAM_8BIT ? OBSTACLE_IN_USE : OBSTACLE_LESS_STATE;
    if (facts->optimizer != wanted)
        return facts->optimizer < wanted ? OBSTACLE_LESS_STATE : OBSTACLE_NONE;
    if (value == ADAM_8BIT || (value == ADAM_FUSED && !facts->updates_in_place))
        return OBSTACLE_NONE;
    /* Other optimizers keep as much, so only the stacks can say that it is this one. */
    return facts->uses & (value == ADAM_FUSED ? USES_ADAM : USES_SGD) ? OBSTACLE_IN_USE
                                                                      : OBSTACLE_LESS_STATE;
}

static int64_t quantised_bytes(int64_t elements)
{
    return elements < LEAST_8BIT_ELEMENTS ? 4 * elements
                                          : elements + 4 * (elements / BLOCK_ELEMENTS);
}

static void apply(struct schedule *schedule, double value)
{
    int64_t width = weight_width(&schedule->facts);
    struct map seen = {0};

    /* Moments have the type of the weights that they update. */
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        width = tensor->roles & IS_MASTER ? 4 : width;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor_is_of_update(tensor))
            tensor->bytes = 0;
        if (tensor->category != CATEGORY_OPTIMIZER_STATE || (tensor->roles & IS_MASTER))
            continue;
        if (value == ADAM_8BIT)
            tensor->bytes =
                quantised_bytes(tensor->bytes / (tensor->width ? tensor->width : width));
        else if (value == SGD ||
                 (value == MOMENTUM && (*map_at(&seen, (uint64_t)tensor->bytes, 0))++ % 2))
            tensor->bytes = 0;
    }
    map_release(&seen);
}

const struct change optimizer_change = {
    "optimizer",
    {{"adam-fused", false, 2}, {"adam-8bit", true, 12}, {"momentum", true, 16}, {"sgd", true, 17}},
    .obstacle = obstacle,
    .apply = apply};
