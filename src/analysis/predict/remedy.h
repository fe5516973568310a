/* The one search over allocator settings. A scenario is a workload replayed under one setting;
 * `whatif` shows them all, best first, and the findings quote the best. */
#ifndef ANALYSIS_PREDICT_REMEDY_H
#define ANALYSIS_PREDICT_REMEDY_H

#include "analysis/predict/estimate.h"

#define EXPANDABLE_CONF "expandable_segments:True"

struct scenario {
    const char *text; /* for PYTORCH_CUDA_ALLOC_CONF; NULL if it is in use and no candidate */
    struct conf conf;
    struct limits limits;
    bool in_use;
    const struct workload *workload;
    struct estimate estimate;
    int64_t smallest_limit_bytes; /* NO_VALUE where it was not sought */
};

typedef VEC(struct scenario) scenario_list;

/* Appends the settings worth trying, the likeliest to help first, and the one in use. */
void remedy_list(const struct workload *workload, const struct conf *in_use, struct limits limits,
                 scenario_list *out);
/* Fills in each one's estimate and smallest cap. */
void remedy_play(scenario_list *scenarios);
/* Best first: those that survive, then by retries, then by reserved memory. */
void remedy_rank(scenario_list *scenarios);

struct remedy {
    const char *conf; /* with the job's other options, in the digest's arena; NULL if none */
    int64_t bytes;
};

/* The best setting other than the one in use: under `limits`, or by its smallest limit of a `kind`.
 * This runs during an ingest, so it stops at the first that needs at most `enough_bytes`. */
struct remedy remedy_best(struct trace *trace, struct limits limits, enum limit_kind kind,
                          int64_t enough_bytes);

/* Whether a figure beats another by over 1%, which other segment addresses seldom exceed. */
static inline bool remedy_clearly_less(int64_t a, int64_t b)
{
    return known(a) && (!known(b) || a < b - b / 100);
}

#endif
