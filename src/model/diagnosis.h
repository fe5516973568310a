/* What analysis found wrong. Strings belong to whoever holds the list. */
#ifndef MODEL_DIAGNOSIS_H
#define MODEL_DIAGNOSIS_H

#include <stdint.h>

#include "base/vec.h"

struct finding {
    const char *kind;
    int64_t bytes; /* what is at stake; findings are ordered by it */
    const char *message, *advice;
    const char *process;  /* NULL and NO_VALUE where it concerns no one allocator, */
    int64_t rank, device; /* and in a digest, where the trace says whose it is */
};

typedef VEC(struct finding) finding_list;

/* A failed request, or the last of a run of them with nothing allocated between, as a trace shows
 * it. Its cause is left to the report, since only other files can state a cap. */
struct oom {
    int64_t event, time_us, step;
    int64_t phase; /* enum phase */
    int64_t repeats, fatal;
    int64_t still_growing;                /* 1 if no optimizer step of the job had ended yet */
    int64_t request_bytes, segment_bytes; /* the latter is what the driver was asked for */
    int64_t allocated_bytes, active_bytes, reserved_bytes, device_free_bytes;
    const char *line;

    /* The rest is for a trace's last OOM only. */
    int64_t largest_free_bytes;
    /* Free bytes in segments that are mostly free, and the live blocks that keep those. */
    int64_t pinned_bytes, pin_count, pin_bytes;
    const char *pin_line; /* of the block that keeps the most */
    /* Of a fatal one: the other setting that gets past it in the least memory, and that memory. */
    const char *remedy_conf;
    int64_t remedy_bytes;
};

#endif
