/* What a job asked of its allocator, without what the allocator made of it: the part of a trace
 * that would be the same under other settings. */
#ifndef ANALYSIS_PREDICT_WORKLOAD_H
#define ANALYSIS_PREDICT_WORKLOAD_H

#include "analysis/predict/allocator/caching.h"

enum demand_kind {
    DEMAND_ALLOCATE,
    DEMAND_FREE,
    DEMAND_TRY,  /* a request that failed in the recording, and that the job could do without */
    DEMAND_EMPTY /* empty_cache() */
};

struct demand {
    uint32_t index : 30; /* into `requests`; for DEMAND_EMPTY, the pool */
    uint32_t kind : 2;
};

struct workload_request {
    int64_t bytes;
    int32_t event; /* EVENT_BEFORE for a block older than the trace */
    uint32_t lane;
};

struct workload {
    VEC(struct demand) demands;
    VEC(struct workload_request) requests; /* in order */
    VEC(struct lane) lanes;
    bool cut_short;    /* it ends with the request that killed the job */
    bool oldest_first; /* see struct caching */
};

/* Needs the history, derived. Blocks older than the trace are requested first. */
void workload_of_trace(const struct trace *trace, struct workload *out);
void workload_release(struct workload *workload);
/* The most requested bytes. */
int64_t workload_peak(const struct workload *workload);

static inline void workload_add_demand(struct workload *workload, enum demand_kind kind,
                                       uint32_t index)
{
    VEC_PUSH(&workload->demands, (struct demand){index & 0x3fffffffU, kind & 3U});
}

/* This setting appeared in the release that changed the tie-break. */
static inline bool workload_prefers_oldest(const struct trace *trace)
{
    return snapshot_setting(trace->snapshot, "max_cached_size");
}

#endif
