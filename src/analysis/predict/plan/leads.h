/* The best few changes to a job, for the reports that lead to `plan`. */
#ifndef ANALYSIS_PREDICT_PLAN_LEADS_H
#define ANALYSIS_PREDICT_PLAN_LEADS_H

#include "analysis/predict/allocator/caching.h"

/* Each appends to `out`, with its strings in `arena`, and needs the history. */

/* The one change that saves most and leaves the training as it is. Every ingest runs this, and each
 * further one would cost it a replay of the allocator. */
void leads_to_savings(const struct trace *trace, struct arena *arena, lead_list *out);
/* The best recipes that fit; if none does, the one that comes nearest. */
void leads_to_fit(const struct trace *trace, struct limits limits, struct arena *arena,
                  lead_list *out);

#endif
