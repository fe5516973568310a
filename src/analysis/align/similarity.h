/* Whether a sampled series shows the memory of a curve: it must lie above it, and step with it.
 * One comparison looks at a few hundred samples at most, however long the two are. */
#ifndef ANALYSIS_ALIGN_SIMILARITY_H
#define ANALYSIS_ALIGN_SIMILARITY_H

#include "analysis/align/curve.h"

/* Changes are summed from one quiet sample to the next. */
struct similarity {
    int64_t shift_ns;      /* that was added to the series' times */
    int64_t samples;       /* that were compared; 0 if the two do not overlap */
    int64_t short_samples; /* those of them that lie below the curve */
    int64_t steps;         /* changes of about the same size in both */
    int64_t shared_bytes;  /* change that both show */
    int64_t missed_bytes;  /* change that only the curve shows: it speaks against a match */
    int64_t extra_bytes;   /* change that only the series shows, as when kernels are loaded */
    int64_t shortfall_bytes, excess_bytes; /* the most that it lies below, and the least above */
};

struct similarity similarity_of(const struct series *series, int64_t shift_ns,
                                const struct curve *curve);

/* Lower is better; INT64_MAX without an overlap. */
int64_t similarity_cost(const struct similarity *similarity);
/* The one of lower cost; `a` if they are equal. */
struct similarity similarity_better(struct similarity a, struct similarity b);
/* From weak to strong: nothing rules the match out; the series misses hardly any change; it also
 * shares so many that this cannot be chance. */
bool similarity_is_possible(const struct similarity *similarity);
bool similarity_is_close(const struct similarity *similarity);
bool similarity_is_convincing(const struct similarity *similarity);
/* Whether `a` is better than `b` by more than noise. */
bool similarity_beats(const struct similarity *a, const struct similarity *b);

/* The fit at the shift under which the series steps with the curve, whatever their clocks say. It
 * has no samples unless there is a convincing one, and none as good elsewhere, as when a log shows
 * the same job twice. */
struct similarity similarity_at_best_shift(const struct series *series, const struct curve *curve);

#endif
