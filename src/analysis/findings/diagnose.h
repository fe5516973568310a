/* What is wrong, as far as one trace shows it. */
#ifndef ANALYSIS_FINDINGS_DIAGNOSE_H
#define ANALYSIS_FINDINGS_DIAGNOSE_H

#include "model/snapshot.h"

/* Adds the digest's OOMs and findings; the rest of the digest and the history are derived. */
void diagnose_trace(struct trace *trace, const struct user_rules *rules);

#endif
