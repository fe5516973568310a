/* What a thread was doing when it allocated: the operator, and the Python function outside PyTorch.
 * A trace's events are in no order, so all are collected before any is asked about. */
#ifndef IMPORT_PROFILER_ORIGINS_H
#define IMPORT_PROFILER_ORIGINS_H

#include "import/json_scan.h"
#include "model/log.h"

struct activity_span;
struct allocation_time;

/* Zeroed, it is empty. */
struct origins {
    VEC(struct activity_span) spans;
    VEC(struct allocation_time) allocations;
    struct intern names;
    struct text scratch;
};

/* Keeps an event if it is an operator or such a function. */
void origins_add_event(struct origins *origins, struct json_span event, struct json_span name);
/* `reading` is a position in the log's readings; the time is as the trace wrote it. */
void origins_add_allocation(struct origins *origins, int64_t thread, int64_t time_ns,
                            size_t reading);
/* Fills in the `operation` and `caller` of those readings, and releases the origins. */
void origins_finish(struct origins *origins, struct log *log);

#endif
