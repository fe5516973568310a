/* A job's memory at batch sizes that were not run, from two that were: each request follows the
 * line through its two sizes, and the result is played through the allocator model.
 *
 * The size of an extent with several sides is their product. There a request may instead have grown
 * with the square of the sides that differ between the runs, as an attention matrix does with the
 * length of a sequence. It is then taken to be proportional to the other sides. */
#ifndef ANALYSIS_PREDICT_SCALING_H
#define ANALYSIS_PREDICT_SCALING_H

#include "analysis/predict/estimate.h"
#include "analysis/predict/extent.h"

/* Runs of one job pair more of their bytes than this, and different jobs fewer. */
#define SCALING_SAME_JOB_SHARE 0.9

struct sized_trace {
    const struct trace *trace; /* with its history */
    struct extent extent;
    int64_t size; /* of the extent */
};

struct scaling {
    struct sized_trace small, large;
    struct conf conf;    /* the larger run's; the caller may change it */
    double paired_share; /* of the bytes requested */
    /* False if too little paired up. Predictions then follow the line through the two peaks. */
    bool replays;

    int side; /* the first that differs between the runs, along which the largest size is sought */

    /* Private. */
    struct workload workload;
    struct growth *growths; /* of each request */
};

/* Borrows the traces. */
void scaling_init(struct scaling *scaling, struct sized_trace small, struct sized_trace large);
void scaling_release(struct scaling *scaling);

/* A size that would ask for more than MAX_SIZE_BYTES at once survives no limit, and has no peaks.
 */
struct simulation scaling_predict(struct scaling *scaling, const struct extent *extent,
                                  struct limits limits);
/* The same as an estimate, with the figures that it would reach without the limit. */
struct estimate scaling_estimate(struct scaling *scaling, const struct extent *extent,
                                 struct limits limits, bool is_lower_bound);
/* The larger run's extent, with that length for its `side`. */
struct extent scaling_extent(const struct scaling *scaling, int64_t length);
/* The length before the first that fails; 0 if 1 does, and NO_VALUE if none does. */
int64_t scaling_largest_length(struct scaling *scaling, struct limits limits);

struct memory_line {
    int64_t fixed_bytes, per_sample_bytes; /* the latter for each unit of size */
};

/* The line that the requested peak follows from `length` to twice that, or over the last such
 * stretch that can be predicted. */
struct memory_line scaling_line(struct scaling *scaling, int64_t length);

#endif
