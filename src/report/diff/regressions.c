/* What `diff` tells a pull request besides the figures: the verdict of --fail-above, the findings
 * that are new, and what makes the comparison less than it seems. */
#include <inttypes.h>
#include <math.h>

#include "report/diff/comparison.h"
#include "report/gate/gate.h"

static bool has_peak(const struct comparison *comparison, const struct side *side,
                     enum metric metric)
{
    bool wants_peak = comparison->fell_back || side->selection.at.kind == WHEN_PEAK;

    if (wants_peak && metric <= METRIC_RESERVED && side_lacks_peak(side))
        return false;
    return known(side->bytes[metric]);
}

/* Why the side's figure may be lower than what it stands for; NULL if it is not. */
static const char *doubt_about(const struct side *side, enum metric metric, struct result *result)
{
    struct when at = side->selection.at;
    struct check check;

    if (!when_is_peak(at))
        return NULL;
    if (side_died(side))
        return "It ran out of memory short of its peak; 'summary' says why.";
    if (gate_doubts_completion(&side->subject->run, &check, result))
        return check.message;
    struct peak peak = gate_peak(side->subject, &side->selection, metric);

    if (!peak.is_known) {
        gate_explain_doubt(side->subject, &side->selection, metric, &peak, &check, result);
        return result_printf(result, "%s %s", check.message, check.advice);
    }
    if (at.kind != WHEN_PEAK && side->allocator && peak_may_be_missed(side->allocator, at))
        return "Its history lacks that peak; leave out --at.";
    return NULL;
}

/* The most that the metric may grow by. */
static int64_t allowance(const struct comparison *comparison, const struct threshold *threshold,
                         enum metric metric)
{
    double share = threshold->percent * (double)comparison->before.bytes[metric] / 100;

    return isnan(threshold->percent) ? threshold->bytes : (int64_t)fmin(share, MAX_SIZE_BYTES);
}

int comparison_judge(const struct comparison *comparison, const struct request *request,
                     struct check *out, struct result *result, struct error *err)
{
    enum metric metric = request_metric(request);
    const struct threshold *threshold = &request->fail_above;
    const struct side *sides[] = {&comparison->before, &comparison->after};
    const char *peak = comparison->of_peaks || comparison->fell_back ||
                               comparison->before.selection.at.kind == WHEN_PEAK
                           ? "peak "
                           : "";

    for (int i = 0; i < 2; i++)
        if (!has_peak(comparison, sides[i], metric))
            return error_set(err,
                             "--fail-above: '%s' has no figure for %s%s, which takes %s; "
                             "record that, or name another figure with --metric or --at",
                             sides[i]->label, peak, metrics[metric].words, metrics[metric].source);
    int64_t delta = comparison_delta(comparison, metric);
    int64_t limit = allowance(comparison, threshold, metric);

    *out = (struct check){"growth", delta <= limit, delta, .limit_bytes = limit};
    /* A lower bound can fail after, and can be passed before, but not the other way round. */
    const struct side *decisive = sides[out->passed];
    const char *doubt = doubt_about(decisive, metric, result);

    if (doubt)
        return error_set(err, "--fail-above: cannot decide, as the peak of '%s' is not known. %s",
                         decisive->label, doubt);
    const char *how = !delta ? "did not change"
                             : result_printf(result, "%s by %s", delta > 0 ? "grew" : "fell",
                                             SIZE_TEXT(llabs(delta)));
    out->message = result_printf(
        result, "The %s%s %s, %s the %s that is allowed.", peak, metrics[metric].words, how,
        out->passed ? "within" : "more than",
        isnan(threshold->percent)
            ? SIZE_TEXT(limit)
            : result_printf(result, "%g%% (%s)", threshold->percent, SIZE_TEXT(limit)));

    int64_t reserved = comparison_delta(comparison, METRIC_RESERVED);
    if (out->passed && known(reserved) &&
        reserved > allowance(comparison, threshold, METRIC_RESERVED))
        result_warn(result,
                    "%sreserved memory grew by %s, past the threshold, though %s did not; it is "
                    "reserved memory that must fit the GPU",
                    peak, SIZE_TEXT(reserved), metrics[metric].words);
    return 0;
}

/* A longer run has had more time to leak and to meet its largest batch. A run of one step has not
 * yet held the optimizer's state beside its activations. */
void comparison_warn_of_lengths(const struct comparison *comparison, struct result *result)
{
    const struct side *before = &comparison->before, *after = &comparison->after;

    if (before->subject == after->subject || !before->allocator || !after->allocator ||
        before->selection.at.kind == WHEN_STEP || side_died(before) || side_died(after))
        return;
    int64_t a = before->allocator->steps, b = after->allocator->steps;
    if (a > 0 && b > 0 && a != b)
        result_warn(result,
                    "the runs differ in length: '%s' has %" PRId64 " step%s and '%s' %" PRId64
                    ", which alone can move a peak",
                    before->label, a, a == 1 ? "" : "s", after->label, b);
}

static struct diagnosis diagnose_side(const struct side *side)
{
    return diagnose_whole_run(&side->subject->alignment, side->selection.rank,
                              side->selection.device);
}

void comparison_report_findings(const struct comparison *comparison, struct result *result)
{
    static const struct column columns[] = {
        {"kind", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"message", NULL, COLUMN_TEXT, 0},
        {"advice", NULL, COLUMN_TEXT, NOT_FOR_PAPERS},
    };
    const struct side *before = &comparison->before, *after = &comparison->after;
    struct table *table = result_add_table(
        result, "new_findings", result_printf(result, "Findings that only %s has", after->label),
        columns, COUNT_OF(columns));
    struct diagnosis old = diagnose_side(before), new = diagnose_side(after);

    table->layout = LAYOUT_PROSE;
    VEC_EACH (const struct finding, finding, &new.findings) {
        if (detectors[finding->kind].gravity == GRAVITY_RECORDING ||
            diagnosis_finding(&old, finding->kind))
            continue;
        const char *message = finding_words(finding, "message", result);
        const char *lack = gate_lack(before->subject, &before->selection, finding->kind, result);

        table_put(table, finding->kind_name, finding->bytes,
                  lack ? result_printf(result,
                                       "%s (It may not be new: to show it, %s would need %s.)",
                                       message, before->label, lack)
                       : message,
                  finding_words(finding, "advice", result));
    }
    diagnosis_release(&old);
    diagnosis_release(&new);
}
