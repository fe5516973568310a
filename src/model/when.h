/* The moment that a user names with --at. */
#ifndef MODEL_WHEN_H
#define MODEL_WHEN_H

#include <stdbool.h>
#include <stdint.h>

enum when_kind {
    /* The first five are enum named_moment. */
    WHEN_PEAK,
    WHEN_PEAK_ALLOCATED,
    WHEN_PEAK_RESERVED,
    WHEN_END,
    WHEN_OOM,
    WHEN_PEAK_GPU_USED,
    WHEN_STEP,  /* `value` counts from 1, or back from -1 */
    WHEN_EVENT, /* `value` is a position */
    WHEN_TIME,  /* `value` is microseconds from the run's start */
    WHEN_EACH,  /* `table` only: each category at its own maximum */
};

struct when {
    enum when_kind kind;
    int64_t value;
};

static inline bool when_is_peak(struct when when)
{
    return when.kind <= WHEN_PEAK_RESERVED || when.kind == WHEN_PEAK_GPU_USED;
}

#endif
