/* The two sides of a `diff`, measured so that like stands beside like. */
#ifndef REPORT_DIFF_COMPARISON_H
#define REPORT_DIFF_COMPARISON_H

#include "analysis/diff/lines.h"
#include "report/reports.h"

struct side {
    struct subject *subject;
    struct selection selection;
    const char *label;                 /* what tells it from the other side */
    const struct allocator *allocator; /* NULL if the run shows none */
    const struct gpu_row *gpu;         /* NULL if no log sampled it */
    struct moment moment;
    int64_t bytes[METRIC_COUNT];
    struct inventory inventory;
};

struct comparison {
    struct side before, after;
    const struct user_rules *rules;
    bool of_peaks;  /* each metric is at its own highest, over the run or over a step */
    bool fell_back; /* to the ends, as a snapshot has no history */
    bool has_lines;
    line_changes lines;
};

/* The caller releases the comparison also on failure. */
int comparison_measure(struct comparison *comparison, const struct request *request,
                       struct result *result, struct error *err);
void comparison_release(struct comparison *comparison);

static inline struct trace *side_trace(const struct side *side)
{
    return side->allocator ? side->allocator->trace : NULL;
}

/* Whether all that it knows of its allocator is one state: at a dump, or at an OOM. */
bool side_lacks_peak(const struct side *side);
/* Whether its peak was asked for, and has a figure but no moment in the history. */
bool side_lost_peak(const struct side *side);
bool side_died(const struct side *side);

/* NO_VALUE unless both sides have it. */
static inline int64_t comparison_delta(const struct comparison *comparison, enum metric metric)
{
    return known_difference(comparison->after.bytes[metric], comparison->before.bytes[metric]);
}

/* These append the columns that every table of changes has, and a row's cells in them. */
void change_add_columns(struct table *table, unsigned hints);
void change_put(struct table *table, int64_t before_bytes, int64_t after_bytes);

/* Each adds the tables that it names. */
void comparison_report_categories(const struct comparison *comparison, struct result *result);
void comparison_report_lines(const struct comparison *comparison, size_t rows,
                             struct result *result);
void comparison_report_modules(const struct comparison *comparison, size_t rows,
                               struct result *result);
void comparison_report_gpus(const struct comparison *comparison, struct result *result);
void comparison_report_processes(const struct comparison *comparison, struct result *result);
void comparison_report_allocators(const struct comparison *comparison, struct result *result);
void comparison_report_settings(const struct comparison *comparison, struct result *result);
void comparison_report_findings(const struct comparison *comparison, struct result *result);

struct check;
/* The verdict of --fail-above. Fails if the recordings cannot decide it. */
int comparison_judge(const struct comparison *comparison, const struct request *request,
                     struct check *out, struct result *result, struct error *err);
void comparison_warn_of_lengths(const struct comparison *comparison, struct result *result);

/* Appends ", in MODULE" for the innermost one that has over half of the change, if there is one. */
void comparison_blame_module(const struct comparison *comparison, int64_t whole,
                             struct text *sentence);
/* The opening sentence, from the tables. With METRIC_COUNT it picks the metric that says most. */
void comparison_add_headline(const struct comparison *comparison, enum metric metric,
                             struct result *result);

#endif
