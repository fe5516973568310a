/* Everything that follows from one trace alone, in order: replay, attribution, moments, diagnosis.
 */
#ifndef ANALYSIS_DERIVE_H
#define ANALYSIS_DERIVE_H

#include "base/parallel.h"
#include "model/snapshot.h"

/* Fills the history's derived fields and makes the digest anew. `rules` may be NULL. Traces of
 * different snapshots may be derived at the same time. */
void derive_trace(struct trace *trace, const struct user_rules *rules);
/* The same, with a job (or NULL) to run as soon as only the digest is still being written, from
 * when others may read the labels. */
void derive_trace_and_tell(struct trace *trace, const struct user_rules *rules,
                           const struct parallel_call *when_labelled);
/* The history's derived fields alone, for a trace whose digest is current. */
void derive_history(struct trace *trace, const struct user_rules *rules);

#endif
