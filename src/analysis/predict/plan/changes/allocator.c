/* Expandable segments: the one allocator setting that is seldom beaten. `whatif` has the others. */
#include "analysis/predict/plan/recipe.h"

static enum obstacle obstacle(const struct schedule *schedule, double value)
{
    (void)value;
    return schedule->conf.expandable ? OBSTACLE_IN_USE : OBSTACLE_NONE;
}

static void apply(struct schedule *schedule, double value)
{
    (void)value;
    schedule->conf = conf_default();
    schedule->conf.expandable = true;
}

const struct change allocator_change = {
    "allocator", {{"expandable", false, 1}}, .obstacle = obstacle, .apply = apply};
