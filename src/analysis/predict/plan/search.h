/* What recipes would make of a job, and the search for those that fit a limit. */
#ifndef ANALYSIS_PREDICT_PLAN_SEARCH_H
#define ANALYSIS_PREDICT_PLAN_SEARCH_H

#include "analysis/predict/plan/recipe.h"

/* In rising order. */
enum fit_level {
    FIT_UNKNOWN, /* there is no limit, or no figure */
    FIT_NO,
    FIT_TIGHT, /* the replay survives, but within the margin or by emptying the cache */
    FIT_YES
};

struct estimate {
    struct recipe recipe;
    enum obstacle obstacles[CHANGE_COUNT];
    /* Without a limit. All are NO_VALUE if a change cannot be made. */
    int64_t allocated_bytes, reserved_bytes;
    /* What the job needs lies between these: its allocated peak with doubtful types narrow, and its
     * reserved peak with them wide, each with the model's error. A lower bound has no high end. */
    int64_t low_bytes, high_bytes;
    enum phase peak_phase;
    enum fit_level fit;
    bool is_measured;
};

typedef VEC(struct estimate) estimate_list;

struct planner {
    const struct trace *trace;
    struct schedule schedule;
    struct schedule brief; /* the fullest step alone, which rules most recipes out at less cost */
    struct limits limits;
    int64_t fatal_limit_bytes; /* one that the job is known to die under; else 0 */
    bool may_lack_peak;        /* the caller sets it: every estimate is then a lower bound */
    int64_t gpus;              /* the most that a search shards over */
};

/* Borrows the trace, with its history. */
void planner_init(struct planner *planner, const struct trace *trace, struct limits limits,
                  int64_t gpus);
void planner_release(struct planner *planner);

struct estimate plan_estimate(const struct planner *planner, const struct recipe *recipe);
/* Appends each change by itself, the largest saving first. */
void plan_list(const struct planner *planner, estimate_list *out);
/* Appends the `most` best recipes that fit, in order: those that leave the training as it is, then
 * those with a margin, then the fewest changes and the least burden. If none does, it appends those
 * that come nearest, with and without changing the training. The job as recorded is always among
 * them. */
void plan_search(const struct planner *planner, size_t most, estimate_list *out);

/* 1 or 0; NO_VALUE without a limit, or where only a lower bound fits. */
static inline int64_t estimate_fits(const struct estimate *estimate)
{
    return estimate->fit == FIT_NO                        ? 0
           : estimate->fit && known(estimate->high_bytes) ? 1
                                                          : NO_VALUE;
}

#endif
