/* Names for people, of what several reports mention. The result owns them. */
#ifndef REPORT_LABELS_H
#define REPORT_LABELS_H

#include "result/result.h"
#include "pipeline/subject.h"

/* "rank 3", "rank 3, device 1" or "device 0"; failing those, its process. */
const char *allocator_label(const struct allocator *allocator, struct result *result);
/* The run's name, and the allocator's if the run has several. `allocator` may be NULL. */
const char *run_label(const struct subject *subject, const struct allocator *allocator,
                      struct result *result);
/* "the peak", "the end"; NULL for a kind that takes a number, and for WHEN_EACH. */
const char *named_moment_label(enum when_kind kind);

#endif
