/* The commands that answer from runs: each adds its tables to a result. */
#ifndef REPORT_REPORTS_H
#define REPORT_REPORTS_H

#include "model/published.h"
#include "pipeline/subject.h"
#include "result/result.h"

/* A command line, with its runs opened. Options that one command owns are as typed (NULL if
 * absent), and that command refuses a bad value with error_misuse. */
struct request {
    struct subject **subjects; /* in the order given; `diff RUN` has the same one twice */
    size_t subject_count;
    struct selection selection;
    struct selection second_selection; /* diff's side B: the same unless an option said A,B */

    bool per_rank;                   /* table */
    const char *columns;             /* table */
    const struct published *against; /* table */
    const char *by;                  /* top */
    const char *rows;   /* top, diff, allocations: how many before the rest is folded */
    const char *points; /* timeline */
    const char *fail_above, *metric; /* diff */
    VEC(const char *) confs;         /* whatif */
    const char *limit, *gpu_memory;  /* whatif, fit */
    const char *sizes, *predict;     /* fit */
    bool for_flame_graph;            /* --format=folded: no row is folded into a rest */
};

typedef int report_builder(const struct request *request, struct result *result, struct error *err);

report_builder report_summary, report_timeline, report_table, report_top, report_allocations;
report_builder report_diff, report_whatif, report_fit;
/* The `report` command: all of the above that apply, in one result. */
report_builder report_everything;

/* Parts of `summary`. */

/* Adds the `ooms` table of the admitted allocators, and pushes their findings: those of their
 * digests and those about OOMs. The findings' strings live as long as the subject and result. */
int report_diagnosis(struct subject *subject, const struct selection *selection,
                     struct result *result, finding_list *findings, struct error *err);
/* Adds the `sources` table, or appends to it. */
struct table *report_sources(const struct run *run, const struct alignment *alignment,
                             struct result *result);
/* Warns of each damaged file that the run was ingested without. */
void report_missing_sources(const struct run *run, struct result *result);

#endif
