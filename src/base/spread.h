/* How one figure varies over the ranks of a job. */
#ifndef BASE_SPREAD_H
#define BASE_SPREAD_H

#include <stddef.h>

#include "base/units.h"

struct spread {
    size_t count;                    /* of the figures that are known */
    int64_t lowest, median, highest; /* the median is the lower one; NO_VALUE if count is 0 */
    int64_t middle;    /* the median that people are shown: of an even count, halfway between two */
    int64_t tolerance; /* how far from the median a figure is still ordinary */
};

struct spread spread_of(const int64_t *figures, size_t count);
/* Among three or more: further from the median than 5% of it, and than the others' scatter
 * explains.
 */
bool spread_is_outlier(const struct spread *spread, int64_t figure);

#endif
