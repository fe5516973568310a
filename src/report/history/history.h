/* What a page and a Perfetto trace show of a trace beyond its curves: the life of every block.
 * Each adds an attachment to the result, which the other formats do not write. The trace's history
 * must be loaded. */
#ifndef REPORT_HISTORY_HISTORY_H
#define REPORT_HISTORY_HISTORY_H

#include "analysis/timeline/chart.h"
#include "report/reports.h"

/* Further charts of one page show no blocks. */
enum { MOST_HISTORIES = 8 };

/* For a page; render/html/script/trace.js describes the tables. `series` names the chart, which
 * is zeroed for a snapshot without a history. `charts` share one budget of events. */
void history_attach(const struct request *request, const struct allocator *allocator,
                    const struct chart *chart, const char *series, size_t charts,
                    struct result *result);
/* For Perfetto: a table of the large blocks, each with its start and end on the chart's axis. */
void history_attach_slices(const struct request *request, const struct allocator *allocator,
                           const struct chart *chart, const char *series, struct result *result);

/* Adds the tables `labels`, `frames`, `modules` and `categories`. `findings` has, by block, a bit
 * for each kind that is about it. Gives each block's row in `labels`, which the caller frees. */
uint32_t *history_add_labels(const struct trace *trace, const struct user_rules *rules,
                             const uint32_t *findings, struct result *history);

#endif
