/* The figures that a run's memory is compared and budgeted by. */
#ifndef MODEL_METRIC_H
#define MODEL_METRIC_H

#include "model/digest.h"

/* Each includes the one before it, up to METRIC_GPU_USED. The first three are PyTorch's. */
enum metric {
    METRIC_REQUESTED,
    METRIC_ALLOCATED,
    METRIC_RESERVED,
    METRIC_PROCESS_USED,
    METRIC_GPU_USED,
    METRIC_CUDA,
    METRIC_COUNT
};

/* For one of PyTorch's metrics. */
static inline int64_t counter_of(struct counters counters, enum metric metric)
{
    return metric == METRIC_REQUESTED   ? counters.requested
           : metric == METRIC_ALLOCATED ? counters.allocated
                                        : counters.reserved;
}

static inline struct counters counters_larger(struct counters a, struct counters b)
{
    return (struct counters){larger(a.requested, b.requested), larger(a.allocated, b.allocated),
                             larger(a.active, b.active), larger(a.reserved, b.reserved)};
}

#endif
