/* Groups a trace's blocks by all that analysis says of them. */
#ifndef ANALYSIS_ROLLUP_LABELS_H
#define ANALYSIS_ROLLUP_LABELS_H

#include "analysis/rollup/places.h"
#include "model/labels.h"
#include "model/trace.h"

/* Needs the history, derived without the user's rules. */
struct labels labels_of(const struct trace *trace);
void labels_release(struct labels *labels);

/* Its strings last as long as the trace's history and `places`. */
struct block_naming naming_of(const struct trace *trace, struct places *places,
                              const struct block *block);

#endif
