/* The best few changes to a job, for the reports that lead to `plan`. */
#ifndef ANALYSIS_PREDICT_PLAN_LEADS_H
#define ANALYSIS_PREDICT_PLAN_LEADS_H

#include "analysis/predict/allocator/caching.h"

/* Each appends to `out`, with its strings in `arena`, and needs the history. */

/* The changes that save most and leave the training as it is, and all of them together. Every
 * ingest runs this, so it takes one step's requested bytes and replays no allocator. */
void leads_to_savings(const struct trace *trace, struct arena *arena, lead_list *out);
/* The best recipes that fit; if none does, the one that comes nearest. */
void leads_to_fit(const struct trace *trace, struct limits limits, struct arena *arena,
                  lead_list *out);

#endif
