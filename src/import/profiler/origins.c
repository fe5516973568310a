#include "import/profiler/origins.h"

#include <string.h>

#include "base/source_path.h"
#include "import/profiler/trace_event.h"

/* Those of one thread nest. */
struct activity_span {
    int64_t thread, start_ns, end_ns;
    const char *name;
    bool is_python;
};

struct allocation_time {
    int64_t thread, time_ns;
    size_t reading;
};

/* A function is named "train.py(47): main", and PyTorch's own "torch/nn/...". */
static bool is_users_function(const char *name)
{
    return strstr(name, ".py(") && !source_path_is_runtime(source_path_short(name));
}

void origins_add_event(struct origins *origins, struct json_span event, struct json_span name)
{
    struct json_span category = trace_event_string(event, "\"cat\"");
    bool is_python = json_is(category, "\"python_function\"");

    if ((!is_python && !json_is(category, "\"cpu_op\"") && !json_is(category, "\"Operator\"")) ||
        !json_string(name, &origins->scratch) ||
        (is_python && !is_users_function(text_string(&origins->scratch))))
        return;
    struct activity_span span = {
        trace_event_number(event, "\"tid\"", 0), trace_event_number(event, "\"ts\"", 3),
        trace_event_number(event, "\"dur\"", 3),
        intern_string(&origins->names, text_string(&origins->scratch)), is_python};
    if (span.start_ns >= 0 && span.end_ns >= 0 &&
        !__builtin_add_overflow(span.start_ns, span.end_ns, &span.end_ns))
        VEC_PUSH(&origins->spans, span);
}

void origins_add_allocation(struct origins *origins, int64_t thread, int64_t time_ns,
                            size_t reading)
{
    VEC_PUSH(&origins->allocations, (struct allocation_time){thread, time_ns, reading});
}

/* Outer ones first. */
static int compare_spans(const void *left, const void *right)
{
    const struct activity_span *a = left, *b = right;

    if (a->thread != b->thread)
        return COMPARE(a->thread, b->thread);
    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : strcmp(a->name, b->name);
}

static int compare_allocations(const void *left, const void *right)
{
    const struct allocation_time *a = left, *b = right;

    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->time_ns, b->time_ns);
}

/* A span that has begun, with what is known inside it. */
struct open_span {
    const struct activity_span *span;
    const char *operation, *caller;
};

typedef VEC(struct open_span) open_spans;

static struct open_span innermost_at(open_spans *open, int64_t thread, int64_t time_ns)
{
    while (open->count &&
           (VEC_LAST(open)->span->thread != thread || VEC_LAST(open)->span->end_ns <= time_ns))
        open->count--;
    return open->count ? *VEC_LAST(open) : (struct open_span){0};
}

/* The outermost operator is the one that the user called: aten::conv2d, not aten::empty. */
void origins_finish(struct origins *origins, struct log *log)
{
    open_spans open = {0};
    size_t next = 0;

    VEC_SORT(&origins->spans, compare_spans);
    VEC_SORT(&origins->allocations, compare_allocations);
    VEC_EACH (const struct allocation_time, allocation, &origins->allocations) {
        for (; next < origins->spans.count; next++) {
            const struct activity_span *span = &origins->spans.items[next];
            if (span->thread != allocation->thread ? span->thread > allocation->thread
                                                   : span->start_ns > allocation->time_ns)
                break;
            struct open_span inner = innermost_at(&open, span->thread, span->start_ns);
            inner.span = span;
            if (span->is_python)
                inner.caller = span->name;
            else if (!inner.operation)
                inner.operation = span->name;
            VEC_PUSH(&open, inner);
        }
        struct open_span inner = innermost_at(&open, allocation->thread, allocation->time_ns);
        struct reading *reading = &log->readings.items[allocation->reading];

        reading->operation = intern_string(&log->strings, inner.operation);
        reading->caller = intern_string(&log->strings, inner.caller);
    }
    VEC_RELEASE(&open);
    VEC_RELEASE(&origins->spans);
    VEC_RELEASE(&origins->allocations);
    intern_release(&origins->names);
    text_release(&origins->scratch);
}
