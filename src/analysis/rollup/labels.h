/* Groups a trace's blocks by all that analysis says of them. */
#ifndef ANALYSIS_ROLLUP_LABELS_H
#define ANALYSIS_ROLLUP_LABELS_H

#include "model/labels.h"
#include "model/trace.h"

/* Needs the history, derived without the user's rules. */
struct labels labels_of(const struct trace *trace);
void labels_release(struct labels *labels);

#endif
