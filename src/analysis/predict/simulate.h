/* A workload played through the allocator model. */
#ifndef ANALYSIS_PREDICT_SIMULATE_H
#define ANALYSIS_PREDICT_SIMULATE_H

#include "analysis/predict/workload.h"

struct simulation {
    bool survived;
    const struct workload_request *failed; /* into the workload; else NULL */
    /* Up to the failure, if there was one. */
    int64_t peak_requested_bytes, peak_allocated_bytes, peak_reserved_bytes, retries;
};

/* `driver` is usually NULL. */
struct simulation simulate(const struct workload *workload, const struct conf *conf,
                           struct limits limits, const struct driver *driver);
/* The model invents the segment addresses that break ties. This plays the opposite order. */
struct simulation simulate_reversed(struct workload workload, const struct conf *conf,
                                    struct limits limits);

enum limit_kind { LIMIT_NONE, LIMIT_CAP, LIMIT_DEVICE };

/* A limit under which the workload survives, within 0.5% of one under which it does not. Survival
 * is not monotonic: a lower limit may work too, and a slightly higher one may fail. */
int64_t simulate_smallest_limit(const struct workload *workload, const struct conf *conf,
                                enum limit_kind kind);

#endif
