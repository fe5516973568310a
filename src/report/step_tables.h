/* The two tables of steps in `timeline`: those of the trace, and those of the whole job's log. */
#ifndef REPORT_STEP_TABLES_H
#define REPORT_STEP_TABLES_H

#include "analysis/timeline/chart.h"
#include "result/result.h"

struct step_tables {
    struct table *traced, *logged;
};

/* `first` is the allocator of the first chart, or NULL. */
struct step_tables step_tables_add(const struct allocator *first, bool several,
                                   struct result *result);
/* Scripts get every step, and people those that matter. `allocator` may be NULL. */
void step_tables_put(struct step_tables tables, const struct chart *chart,
                     const struct allocator *allocator);

/* A time from the run's start, which may be NO_VALUE. */
void table_put_seconds(struct table *table, int64_t time_ns);

#endif
