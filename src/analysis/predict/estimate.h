/* The one estimate, for `plan`, `whatif`, `fit` and `summary`: what a workload would take, the
 * range that the truth lies in, and whether it fits a limit. */
#ifndef ANALYSIS_PREDICT_ESTIMATE_H
#define ANALYSIS_PREDICT_ESTIMATE_H

#include "analysis/predict/simulate.h"

/* In rising order. */
enum fit_level {
    FIT_UNKNOWN, /* there is no limit, or no figure */
    FIT_NO,      /* it dies even at the least that it could need */
    FIT_MAYBE,   /* the limit lies within what is not known */
    FIT_TIGHT,   /* it survives at the most that it could need, but must empty its cache to do so */
    FIT_YES      /* the high end of its range is within the limit */
};

/* What is not known about a workload. Zeroed, its requests are the recorded ones. */
struct doubt {
    /* With each doubted size at its least and at its most; NULL for the workload itself. */
    const struct workload *least, *most;
    int percent;         /* by how much the peak may be off beyond that */
    bool is_lower_bound; /* the job may need more than any of these show */
};

struct estimate {
    /* Without a limit. The real allocated peak is no lower than `low_bytes`, and the real reserved
     * peak no higher than `high_bytes`. All are NO_VALUE where there is no estimate. */
    int64_t allocated_bytes, reserved_bytes, low_bytes, high_bytes;
    struct simulation limited; /* under the limit, or without one */
    enum fit_level fit;        /* of what is known; see estimate_fits */
    bool is_measured;
    bool is_lower_bound; /* then `high_bytes` is NO_VALUE */
};

extern const struct estimate estimate_missing;

struct estimate estimate_of(const struct workload *workload, const struct conf *conf,
                            struct limits limits, struct doubt doubt);
/* For a job that is estimated as it was recorded: what was seen overrules the replay. It fits in
 * what it ran in, and does not in what it died in. */
void estimate_take_recorded(struct estimate *estimate, const struct trace *trace,
                            struct limits limits);

/* A lower bound can rule a limit out, and promises nothing. */
static inline enum fit_level estimate_verdict(const struct estimate *estimate)
{
    return estimate->is_lower_bound && estimate->fit > FIT_MAYBE ? FIT_MAYBE : estimate->fit;
}

/* The `fits` of every table: 1, 0, or NO_VALUE where it cannot be told. */
static inline int64_t estimate_fits(const struct estimate *estimate)
{
    enum fit_level verdict = estimate_verdict(estimate);

    return verdict >= FIT_TIGHT ? 1 : verdict == FIT_NO ? 0 : NO_VALUE;
}

#endif
