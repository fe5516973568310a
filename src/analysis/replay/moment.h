/* Moments of a trace: naming one (--at), and measuring it. */
#ifndef ANALYSIS_REPLAY_MOMENT_H
#define ANALYSIS_REPLAY_MOMENT_H

#include "base/error.h"
#include "model/snapshot.h"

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

int when_parse(const char *text, struct when *out, struct error *err);

/* These need the history, derived. */
struct moment moment_at_event(const struct trace *trace, int64_t event);
/* The last event at or before a time on the trace's own clock; -1 if there is none. */
int64_t moment_event_at_time(const struct trace *trace, int64_t time_us);
/* NULL outside all spans. */
const struct span *span_at_event(const struct trace *trace, int64_t event);

/* For people: "step 3, backward", "recorded step 1, forward", "setup"; NULL if nothing is known. */
const char *moment_place(struct arena *arena, const struct moment *moment, enum history history);

#endif
