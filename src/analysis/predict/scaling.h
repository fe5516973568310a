/* A job's memory at batch sizes that were not run, from two that were: each request follows the
 * line through its two sizes, and the result is played through the allocator model. */
#ifndef ANALYSIS_PREDICT_SCALING_H
#define ANALYSIS_PREDICT_SCALING_H

#include "analysis/predict/simulate.h"

#define SCALING_MAX_SIZE INT64_C(1000000000)
/* Runs of one job pair more of their bytes than this, and different jobs fewer. */
#define SCALING_SAME_JOB_SHARE 0.9

struct sized_trace {
    const struct trace *trace; /* with its history */
    int64_t size;
};

struct scaling {
    struct sized_trace small, large;
    struct conf conf;    /* the larger run's; the caller may change it */
    double paired_share; /* of the bytes requested */
    /* False if too little paired up. Predictions then follow the line through the two peaks. */
    bool replays;

    /* Private. */
    struct workload workload;
    struct growth *growths; /* of each request */
};

/* Borrows the traces. */
void scaling_init(struct scaling *scaling, struct sized_trace small, struct sized_trace large);
void scaling_release(struct scaling *scaling);

/* A size that would ask for more than MAX_SIZE_BYTES at once survives no limit, and has no peaks.
 */
struct simulation scaling_predict(struct scaling *scaling, int64_t size, struct limits limits);
/* The size before the first that fails; 0 if 1 does, and NO_VALUE if none does. */
int64_t scaling_largest_size(struct scaling *scaling, struct limits limits);

struct memory_line {
    int64_t fixed_bytes, per_sample_bytes;
};

/* The line that the requested peak follows from `size` to twice that, or over the last such
 * stretch that can be predicted. */
struct memory_line scaling_line(struct scaling *scaling, int64_t size);

#endif
