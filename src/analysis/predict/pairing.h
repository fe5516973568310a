/* Which request of one run is which of another run of the same job at a larger batch size. Only
 * sizes and their order are used: stacks change with every edit, and backward has none. */
#ifndef ANALYSIS_PREDICT_PAIRING_H
#define ANALYSIS_PREDICT_PAIRING_H

#include <math.h>

#include "analysis/predict/workload.h"

/* Sets `partner_bytes[i]` to the size in `small` of request i of `large`, or to NO_VALUE. Returns
 * the share of bytes that found a partner, in the run where that is lower, up to where one of the
 * two ends. With `has_squares`, a request may also grow with the square of the size. Takes time in
 * proportion to the requests. */
double pairing_find(const struct workload *small, int64_t small_size, const struct workload *large,
                    int64_t large_size, bool has_squares, int64_t *partner_bytes);

/* Whether the bytes grew by the square of `ratio`, to within a byte. */
static inline bool pairing_is_square(int64_t small_bytes, int64_t large_bytes, double ratio)
{
    return fabs((double)small_bytes * ratio * ratio - (double)large_bytes) < 1;
}

#endif
