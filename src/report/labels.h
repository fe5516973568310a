/* Names for people, of what several reports mention. The result owns them. */
#ifndef REPORT_LABELS_H
#define REPORT_LABELS_H

#include "analysis/ledger/join.h"
#include "report/result.h"

/* "rank 3", "rank 3, device 1" or "device 0"; failing those, its process. */
const char *allocator_label(const struct allocator *allocator, struct result *result);

#endif
