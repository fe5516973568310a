/* Expandable segments: the one allocator setting that is seldom beaten. `whatif` has the others. */
#include "analysis/predict/plan/change.h"

static enum obstacle obstacle(const struct schedule *schedule, double value)
{
    (void)value;
    return schedule->expands ? OBSTACLE_IN_USE : OBSTACLE_NONE;
}

static void apply(struct schedule *schedule, double value, unsigned effects)
{
    (void)value, (void)effects;
    schedule->expands = true;
}

const struct change allocator_change = {
    "allocator", {{"expandable", false, 1, 0}}, .obstacle = obstacle, .apply = apply};
