/* `diff`: what changed between two runs, ranks or moments, and whether it passed a threshold. */
#include <math.h>

#include "report/diff/comparison.h"
#include "report/gate/gate.h"
#include "report/labels.h"

enum { DEFAULT_ROWS = 8, DEFAULT_MODULE_ROWS = 4 };

/* Where in its run the side was measured: "resnet, rank 3, step 2, backward". */
static const char *place_of(const struct side *side, struct result *result)
{
    const char *place = side_lost_peak(side) ? NULL
                                             : place_label(side->allocator, side->moment.step,
                                                           side->moment.phase, result);
    const char *run = run_label(side->subject, side->allocator, result);

    return place ? result_printf(result, "%s, %s", run, place) : run;
}

static void note_limits(const struct comparison *comparison, const struct side *side,
                        struct result *result)
{
    const struct trace *trace = side_trace(side);
    const char *name = side->subject->run.name;

    if (!trace && side_lacks_peak(side))
        result_add_note(result,
                        "The figures of %s are those of an out-of-memory message, and not peaks.",
                        name);
    if (!trace)
        return;
    if (trace->digest.history == HISTORY_NONE && comparison->of_peaks)
        result_add_note(result,
                        "The snapshot of %s has no history, so its peaks are those that PyTorch "
                        "stated.",
                        name)
            ->hint = "--at=end compares categories and lines.";
    else if (trace->digest.history == HISTORY_NONE)
        result_add_note(result,
                        "The snapshot of %s has no history, so PyTorch's figures are those at the "
                        "dump, and not peaks.",
                        name);
    else if (side_lost_peak(side))
        result_add_note(result, "The history of %s lacks its peak, which cannot be broken down.",
                        name)
            ->hint = "--at=peak:allocated compares the fullest moments that were recorded.";
    else if (trace->digest.history == HISTORY_PARTIAL &&
             !peak_may_be_missed(side->allocator, side->selection.at))
        result_add_note(result, "The history of %s is partial: older blocks may have no line.",
                        name);
    else if (peak_may_be_missed(side->allocator, side->selection.at))
        result_add_note(result,
                        "The history of %s is partial: its peaks are those of the recorded part, "
                        "and older blocks may have no line.",
                        name);
    if (side_died(side))
        result_warn(result, "run '%s' ran out of memory, so it needs more than its peak", name);
}

/* People need no row without figures, and none that only repeats the change in reserved memory. */
static bool says_nothing(const struct comparison *comparison, enum metric metric)
{
    int64_t delta = comparison_delta(comparison, metric);

    if (metric == METRIC_PROCESS_USED || metric == METRIC_CUDA)
        return known(comparison_delta(comparison, METRIC_RESERVED)) &&
               llabs(delta - comparison_delta(comparison, METRIC_RESERVED)) < 8 * MIB;
    return !known(comparison->before.bytes[metric]) && !known(comparison->after.bytes[metric]);
}

/* `passed` is the verdict on the metric `tested`, for CSV, which holds this table alone. */
static void report_totals(const struct comparison *comparison, enum metric tested, int64_t passed,
                          struct result *result)
{
    static const struct column names[] = {{"metric", NULL, COLUMN_TEXT, FOR_SCRIPTS},
                                          {"label", "metric", COLUMN_TEXT, FOR_PEOPLE}};
    const struct side *before = &comparison->before, *after = &comparison->after;
    struct table *table = result_add_table(
        result, "totals", comparison->of_peaks ? "Peaks" : "Totals", names, COUNT_OF(names));

    change_add_columns(table, 0);
    table_add_column(table, (struct column){"delta_percent", "in percent", COLUMN_PERCENT, 0});
    table_add_column(table, (struct column){"passed", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS});
    table_add_column(table, (struct column){"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW});
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        int64_t delta = comparison_delta(comparison, metric), base = before->bytes[metric];

        if ((metric == METRIC_PROCESS_USED || metric == METRIC_CUDA) && !known(delta))
            continue;
        table_put(table, metrics[metric].name, metrics[metric].title);
        change_put(table, base, after->bytes[metric]);
        table_put(table, known(delta) && base ? 100.0 * (double)delta / (double)base : NAN,
                  metric == tested ? passed : NO_VALUE,
                  says_nothing(comparison, metric) && !(known(passed) && metric == tested));
    }
    if (before->allocator || after->allocator || before->subject != after->subject)
        table_add_note(table, "Before: %s. After: %s.", place_of(before, result),
                       place_of(after, result));
}

static int report_comparison(const struct comparison *comparison, const struct request *request,
                             struct result *result, struct error *err)
{
    const struct side *before = &comparison->before, *after = &comparison->after;
    bool is_gate = request->fail_above.text;
    struct check check = {.passed = NO_VALUE};

    if (is_gate && comparison_judge(comparison, request, &check, result, err) < 0)
        return -1;
    report_totals(comparison, request_metric(request), check.passed, result);
    if (gate_add_verdict(&check, is_gate, after->label, result, err) < 0)
        return -1;
    comparison_report_findings(comparison, result);
    comparison_report_categories(comparison, result);
    comparison_report_modules(comparison, request->rows ? request->rows : DEFAULT_MODULE_ROWS,
                              result);
    comparison_report_lines(comparison, request->rows ? request->rows : DEFAULT_ROWS, result);
    comparison_report_gpus(comparison, result);
    comparison_report_processes(comparison, result);
    comparison_report_allocators(comparison, result);
    comparison_report_settings(comparison, result);
    comparison_warn_of_lengths(comparison, result);
    comparison_add_headline(comparison, request->metric_given ? request->metric : METRIC_COUNT,
                            result);
    note_limits(comparison, before, result);
    if (before->subject != after->subject)
        note_limits(comparison, after, result);
    else if (before->label == after->label)
        result_warn(result, "both sides are the same; name two runs, or two parts of one with "
                            "--at=step:2,step:5 or --rank=0,1");
    return 0;
}

int report_diff(const struct request *request, struct result *result, struct error *err)
{
    struct comparison comparison;
    int rc = comparison_measure(&comparison, request, result, err);

    if (rc == 0)
        rc = report_comparison(&comparison, request, result, err);
    comparison_release(&comparison);
    return rc;
}
