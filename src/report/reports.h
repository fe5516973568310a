/* The commands that answer from runs: each adds its tables to a result. */
#ifndef REPORT_REPORTS_H
#define REPORT_REPORTS_H

#include "analysis/align/peaks.h"
#include "analysis/predict/allocator/conf.h"
#include "analysis/predict/extent.h"
#include "analysis/predict/plan/recipe.h"
#include "analysis/rollup/rollup.h"
#include "model/published.h"
#include "model/query_answer.h"
#include "pipeline/subject.h"
#include "result/result.h"

struct metric_info {
    const char *name;
    const char *title;  /* of a row or column */
    const char *words;  /* within a sentence: "allocated memory" */
    const char *source; /* what has to be recorded for it */
};

extern const struct metric_info metrics[METRIC_COUNT];

struct dimensions {
    enum dimension items[DIMENSION_COUNT];
    size_t count;
};

struct threshold {
    const char *text; /* as typed */
    double percent;   /* NaN if it is a size */
    int64_t bytes;
};

struct asked_conf {
    const char *text;
    struct conf conf;
};

typedef VEC(struct extent) size_list;

/* The formats for which a report builds more than its tables, or less. */
enum target {
    TARGET_TABLES,   /* any other, and any with --table */
    TARGET_TERMINAL, /* text, which shows no rows past a table's `terminal_rows` */
    TARGET_PAGE,
    TARGET_PERFETTO,
};

/* The open runs, and the options as cli/option_table.c types them. An option that was not given is
 * zero or empty, except in the selections. */
struct request {
    struct subject **subjects; /* in the order given; `diff RUN` has the same one twice */
    size_t subject_count;
    struct selection selection;
    struct selection second_selection; /* diff's side B: the same unless an option said A,B */

    const struct user_rules *rules;
    enum target target;
    size_t other_runs;  /* that share the page with the one in `subjects` */
    bool is_for_report; /* which has a part of its own for `plan` */
    bool verbose;
    char **tag_keys; /* followed by a NULL */
    bool per_rank;
    bool for_flame_graph; /* --format=folded: no row is folded into a rest */
    size_t rows;          /* SIZE_MAX for all */
    size_t depth;         /* likewise */
    int64_t points;
    int64_t usual_points; /* of a timeline without --points; 0 for the command's own */
    struct dimensions by;
    VEC(int) columns; /* fields of table/sheet.h */
    const struct published *against;
    struct threshold fail_above;
    enum metric metric;
    bool metric_given;
    int64_t max_bytes;
    VEC(int) fail_on; /* enum finding_kind */
    VEC(struct asked_conf) confs;
    VEC(struct recipe) recipes;
    const char *largest; /* "batch", "length" or NULL */
    int64_t limit_bytes, gpu_memory_bytes, gpus;
    size_list sizes, predict;
};

static inline enum metric request_metric(const struct request *request)
{
    return request->metric_given ? request->metric : METRIC_ALLOCATED;
}

/* Adds to `keys` those of --tags, else all that the runs have, in order of arrival. */
static inline void request_tag_keys(const struct request *request, struct intern *keys)
{
    for (char **key = request->tag_keys; key && *key; key++)
        intern_string(keys, *key);
    for (size_t i = 0; !request->tag_keys && i < request->subject_count; i++)
        VEC_EACH (const struct tag, tag, &request->subjects[i]->run.tags)
            intern_string(keys, tag->key);
}

typedef int report_builder(const struct request *request, struct result *result, struct error *err);

report_builder report_summary, report_timeline, report_table, report_top, report_allocations;
report_builder report_modules, report_diff, report_whatif, report_fit, report_plan;
report_builder report_check, report_trend;
/* The `report` command: all of the above that apply, in one result. */
report_builder report_everything;

/* Refuses options that do not go together. `run_count` is 0 while that is not known. */
typedef int request_check(const struct request *request, size_t run_count, struct error *err);

request_check report_check_options, report_fit_check;

/* The commands that answer from SQL. report_views takes the views' names and columns. */
typedef void answer_reporter(const struct query_answer *answer, struct result *result);

answer_reporter report_query, report_views, report_runs;

/* Parts of `summary`. */

/* Adds the `sources` table, or appends to it. */
struct table *report_sources(const struct run *run, const struct alignment *alignment,
                             struct result *result);
/* Warns of each damaged file that the run was ingested without. */
void report_missing_sources(const struct run *run, struct result *result);

#endif
