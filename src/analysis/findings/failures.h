/* An allocator's OOMs, each once, from its trace and from the messages in the job's logs. */
#ifndef ANALYSIS_FINDINGS_FAILURES_H
#define ANALYSIS_FINDINGS_FAILURES_H

#include "analysis/align/align.h"
#include "analysis/findings/verdict.h"

typedef VEC(struct failure) failure_list;

/* In order, each with its verdict. Needs no history. */
failure_list failures_list(const struct allocator *allocator);
/* The only one that can have been fatal; zeroed if there is none, or if `allocator` is NULL. Even
 * then its clues have the backend, if a snapshot shows that. */
struct failure failures_last(const struct allocator *allocator);
void failures_add_rows(const struct allocator *allocator, struct diagnosis *diagnosis);

/* The limits that the job ran under, as far as its logs and OOMs show them. */
struct limits failures_limits(const struct allocator *allocator);

#endif
