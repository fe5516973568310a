/* The address ranges that an allocator holds, walked forward or backward through its trace. Only
 * the final ones are recorded, so every earlier state is found by undoing events. */
#ifndef ANALYSIS_REPLAY_RESERVED_H
#define ANALYSIS_REPLAY_RESERVED_H

#include "model/trace.h"

/* The caching allocator's kSmallSize, kSmallBuffer and kLargeBuffer. */
enum { SMALL_REQUEST_BYTES = 1 << 20, SMALL_SEGMENT_BYTES = 2 << 20, LARGE_PAGE_BYTES = 20 << 20 };

struct reserved_range {
    uint64_t start, end, stream;
    int64_t pool;
    bool is_large, is_expandable;
};

/* By address and disjoint; mapped pages that touch are one range. */
typedef VEC(struct reserved_range) reserved_set;

/* Fills `set` with the ranges just after `event`. `made`, if not NULL, has a place for each segment
 * event, and gets the range of every later one with all that is known of it. False if an event
 * contradicts the ranges; it is then applied as far as it can be. */
bool reserved_at(const struct trace *trace, int64_t event, reserved_set *set,
                 struct reserved_range *made);

/* False if some of the range was already there. */
bool reserved_add(reserved_set *set, struct reserved_range range);
/* Gives how many of its bytes were there. */
uint64_t reserved_remove(reserved_set *set, struct reserved_range range);

/* NULL if no range holds the address. */
const struct reserved_range *reserved_find(const reserved_set *set, uint64_t address);

#endif
