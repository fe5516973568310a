/* Moments of a trace: naming one (--at), and measuring it. */
#ifndef ANALYSIS_REPLAY_MOMENT_H
#define ANALYSIS_REPLAY_MOMENT_H

#include "base/error.h"
#include "model/snapshot.h"
#include "model/when.h"

int when_parse(const char *text, struct when *out, struct error *err);

/* These need the history, derived. */
struct moment moment_at_event(const struct trace *trace, int64_t event);
/* The last event at or before a time on the trace's own clock; -1 if there is none. */
int64_t moment_event_at_time(const struct trace *trace, int64_t time_us);
/* NULL outside all spans. */
const struct span *span_at_event(const struct trace *trace, int64_t event);

#endif
