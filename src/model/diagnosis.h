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

/* A failed request, or a run of them with nothing allocated between, as a trace shows it. */
struct oom {
    int64_t event, time_us, step;
    int64_t repeats, fatal;
    int64_t request_bytes, allocated_bytes, active_bytes, reserved_bytes, device_free_bytes;
    int64_t largest_free_bytes;
    const char *line;
};

#endif
