/* Which of a run's allocators an answer is about. Every command asks here, so that a ledger and
 * the verdict under it never describe different ranks. A `rank` or `device` of NO_VALUE admits
 * any. Nothing here needs a history. */
#ifndef ANALYSIS_FINDINGS_RANKS_H
#define ANALYSIS_FINDINGS_RANKS_H

#include "analysis/findings/failures.h"

/* What ranks are compared by: the peak of allocated bytes, or without one the last figure.
 * NO_VALUE for a device that was never used. */
int64_t ranks_load(const struct allocator *allocator);

/* Of those admitted, the first to die of an OOM, else the fullest; NULL if there is none. */
const struct allocator *ranks_choose(const struct alignment *alignment, int64_t rank,
                                     int64_t device, bool needs_trace);

/* The moment to show it at when the user names none. */
struct when ranks_telling_when(const struct alignment *alignment, const struct allocator *allocator,
                               struct moment *moment);

#endif
