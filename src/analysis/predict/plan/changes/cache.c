/* A KV cache in 8 bits. It is a setting of inference servers, which are planned from their logs. */
#include "analysis/predict/plan/change.h"

static enum obstacle obstacle(const struct schedule *schedule, double value)
{
    (void)schedule, (void)value;
    return OBSTACLE_NO_SERVER;
}

const struct change cache_change = {"cache", {{"fp8", true, 10, 0}}, .obstacle = obstacle};
