/* The allocator settings worth trying, and which of them suits a workload. */
#ifndef ANALYSIS_PREDICT_REMEDY_H
#define ANALYSIS_PREDICT_REMEDY_H

#include "analysis/predict/simulate.h"

#define EXPANDABLE_CONF "expandable_segments:True"

/* Values of PYTORCH_CUDA_ALLOC_CONF, the likeliest to help first; NULL past the last. */
const char *remedy_candidate(size_t index);

struct remedy {
    const char *conf; /* NULL if there is none */
    int64_t bytes;
};

/* These two run in every ingest that needs them, so they stop at the first setting, other than the
 * one in use, that is good enough: one that needs at most `enough_bytes`. */
struct remedy remedy_least_reserved(const struct workload *workload, const struct conf *in_use,
                                    struct limits limits, int64_t enough_bytes);
struct remedy remedy_smallest_limit(const struct workload *workload, const struct conf *in_use,
                                    enum limit_kind kind, int64_t enough_bytes);

/* Whether a figure beats another by more than the model's error. */
static inline bool remedy_clearly_less(int64_t a, int64_t b)
{
    return known(a) && (!known(b) || a < b - b / 100);
}

#endif
