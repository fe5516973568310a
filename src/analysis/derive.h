/* Everything that follows from one trace alone, in order: replay, attribution, moments, diagnosis.
 */
#ifndef ANALYSIS_DERIVE_H
#define ANALYSIS_DERIVE_H

#include "model/snapshot.h"

/* Fills the history's derived fields and makes the digest anew. `rules` may be NULL. Traces of
 * different snapshots may be derived at the same time. */
void derive_trace(struct trace *trace, const struct user_rules *rules);
/* Its two halves. The second writes only to the digest, so others may read the labels meanwhile. */
void derive_labels(struct trace *trace, const struct user_rules *rules);
void derive_digest(struct trace *trace, const struct user_rules *rules);
/* The history's derived fields alone, for a trace whose digest is current. */
void derive_history(struct trace *trace, const struct user_rules *rules);

#endif
