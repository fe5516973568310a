/* A schedule as the requests and frees that an allocator would get. */
#ifndef ANALYSIS_PREDICT_PLAN_PLAY_H
#define ANALYSIS_PREDICT_PLAN_PLAY_H

#include "analysis/predict/workload.h"

typedef VEC(double) time_list;

struct schedule_peak {
    int64_t requested_bytes;
    enum phase phase;
    bool is_in_evaluation;
};

/* Also appends the requests in order to `workload`, unless that is NULL. `empties` is when the job
 * calls empty_cache(). */
struct schedule_peak schedule_play(const struct schedule *schedule, const time_list *empties,
                                   struct workload *workload);

#endif
