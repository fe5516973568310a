/* The shape of a series of sizes, such as one for each step, pass or reading. These two decide for
 * every source whether memory is growing, and whether one value stands out. No value may be
 * NO_VALUE. */
#ifndef ANALYSIS_FINDINGS_COURSE_H
#define ANALYSIS_FINDINGS_COURSE_H

#include "base/spread.h"
#include "base/vec.h"

typedef VEC(int64_t) size_series;

struct growth {
    size_t first;       /* where it begins; it lasts to the end */
    int64_t rise_bytes; /* the usual one, from a value to the next */
};

/* Whether the series ends in a steady climb, of at least `least_rise_bytes` a value. */
bool course_grows(const int64_t *bytes, size_t count, int64_t least_rise_bytes, struct growth *out);

/* Fewer values do not show what is usual. */
enum { SPIKE_LEAST_VALUES = 5 };

struct spike {
    size_t at, usual_at; /* the first of the highest values, and a median one */
};

/* Whether the highest value is far above nearly all others, and by `least_excess_bytes` or more. */
bool course_spikes(const int64_t *bytes, size_t count, int64_t least_excess_bytes,
                   struct spike *out);

#endif
