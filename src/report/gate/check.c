/* `check`: whether a run kept to its budget, ended well and is free of some kinds of finding. */
#include <inttypes.h>

#include "report/gate/gate.h"
#include "report/labels.h"

#define RECORD_IT "Record the job with `gpumem-analyze record`"

struct inspection {
    const struct request *request;
    const struct subject *subject;
    struct diagnosis diagnosis;
    struct result *result;
    bool died;
};

int report_check_options(const struct request *request, size_t run_count, struct error *err)
{
    enum when_kind at = request->selection.at.kind;

    (void)run_count;
    if (!request->max_bytes && !request->fail_on.count)
        return error_misuse(err, "say what to check, as in --max=22GiB or --fail-on=leak,oom");
    if (!request->max_bytes && (request->metric_given || request->selection.at_given))
        return error_misuse(err, "--metric and --at say what --max tests; add --max=SIZE");
    if (at != WHEN_PEAK && (at != WHEN_STEP || request_metric(request) > METRIC_RESERVED))
        return error_misuse(err, "a budget is for a peak, so --at takes peak, or step:N with "
                                 "--metric=requested, allocated or reserved");
    return 0;
}

/* Why a peak that is within the budget proves nothing. */
static void explain_doubt(const struct inspection *inspection, const struct peak *peak,
                          struct check *check)
{
    const struct request *request = inspection->request;
    const struct metric_info *metric = &metrics[request_metric(request)];
    struct result *result = inspection->result;
    const char *whose = run_label(inspection->subject, peak->doubtful, result);

    if (peak->doubtful && request->selection.at.kind == WHEN_STEP) {
        check->message = result_printf(result, "The trace of %s has no %s.", whose,
                                       when_label(request->selection.at, result));
        check->advice = "Name a step that `timeline` lists, or leave out --at.";
    } else if (peak->doubtful && peak->doubtful->history == HISTORY_PARTIAL) {
        check->message = result_printf(
            result, "The history of %s is partial: it reaches %s, but may have missed the peak.",
            whose, SIZE_TEXT(peak->bytes));
        check->advice = RECORD_IT ", or test the last recorded step with --at=step:-1.";
    } else {
        check->message = result_printf(result, "There is no peak of %s, which takes %s.",
                                       metric->words, metric->source);
        check->advice = RECORD_IT ", or name another figure with --metric.";
    }
}

static struct check check_budget(const struct inspection *inspection)
{
    const struct request *request = inspection->request;
    struct result *result = inspection->result;
    enum metric metric = request_metric(request);
    struct peak peak = gate_peak(inspection->subject, &request->selection, metric);
    struct check check = {"max", peak.bytes <= request->max_bytes, peak.bytes,
                          .limit_bytes = request->max_bytes};

    if (check.passed && (!known(peak.bytes) || peak.doubtful)) {
        check.passed = NO_VALUE;
        explain_doubt(inspection, &peak, &check);
        return check;
    }
    if (check.passed && inspection->died && request->selection.at.kind == WHEN_PEAK) {
        check.passed = NO_VALUE;
        check.message = result_printf(result, "Peak %s had reached %s when the job died.",
                                      metrics[metric].words, SIZE_TEXT(peak.bytes));
        return check;
    }
    bool is_among_several = peak.allocator && inspection->subject->alignment.allocators.count > 1;
    const char *where =
        is_among_several ? result_printf(result, " on %s", allocator_label(peak.allocator, result))
                         : "";
    const char *when = request->selection.at.kind == WHEN_STEP
                           ? result_printf(result, " %s", when_title(request->selection.at, result))
                           : "";
    int64_t gap = llabs(request->max_bytes - peak.bytes);

    check.message =
        result_printf(result, "Peak %s is %s%s%s%s, %s%s the budget of %s.", metrics[metric].words,
                      peak.doubtful ? "at least " : "", SIZE_TEXT(peak.bytes), where, when,
                      gap ? SIZE_TEXT(gap) : "exactly",
                      !gap           ? ""
                      : check.passed ? " under"
                                     : " over",
                      SIZE_TEXT(request->max_bytes));
    return check;
}

static struct check check_finding(const struct inspection *inspection, enum finding_kind kind)
{
    const struct selection *selection = &inspection->request->selection;
    struct result *result = inspection->result;
    struct check check = {detectors[kind].name, true, NO_VALUE, .limit_bytes = NO_VALUE};
    const char *lack = gate_lack(inspection->subject, selection, kind, result);
    const struct finding *finding = diagnosis_finding(&inspection->diagnosis, kind);

    if (finding)
        return (struct check){check.name,
                              false,
                              finding->bytes,
                              NO_VALUE,
                              finding_words(finding, "message", result),
                              finding_words(finding, "advice", result)};
    check.message = "None was found.";
    if (lack) {
        check.passed = NO_VALUE;
        check.message = result_printf(result, "To rule it out takes %s.", lack);
        check.advice = RECORD_IT ", from its start and for long enough.";
    }
    return check;
}

/* Whatever was asked, a job that died or a file that is missing has not shown its peak. A job that
 * is not known to have died is taken to have lived. Returns whether there is anything to say. */
static bool check_completion(const struct inspection *inspection, struct check *out)
{
    const struct run *run = &inspection->subject->run;
    struct ending ending = gate_ending(run);
    struct result *result = inspection->result;

    *out = (struct check){"completed", false, NO_VALUE, .limit_bytes = NO_VALUE};
    if (ending.failed) {
        out->message =
            result_printf(result, "The job %s %" PRId64 ", so it may not have reached its peak.",
                          ending.signal ? "was ended by signal" : "exited with status",
                          ending.signal ? ending.signal : ending.status);
        return true;
    }
    if (ending.is_open) {
        out->passed = NO_VALUE;
        out->message = "Its manifest has no end, so the job was killed together with its recorder, "
                       "or is still running.";
        out->advice = "Check the run once the job has ended.";
        return true;
    }
    VEC_EACH (const struct source, source, &run->sources)
        if (source->skipped && source->damaged_records) {
            out->passed = NO_VALUE;
            out->message =
                result_printf(result, "The run lacks '%s', which is damaged.", source->file);
            out->advice = "Copy that file again, or record the job anew.";
            return true;
        }
    return false;
}

int report_check(const struct request *request, struct result *result, struct error *err)
{
    const struct subject *subject = request->subjects[0];
    const struct selection *selection = &request->selection;
    const struct allocator *any;
    struct check checks[FINDING_KIND_COUNT + 2];
    bool is_asked[FINDING_KIND_COUNT] = {0};
    size_t count = 0;

    if ((subject->alignment.allocators.count || known(selection->rank)) &&
        subject_select(subject, selection, &any, err) < 0)
        return -1;
    struct inspection inspection = {
        request, subject,
        diagnose_whole_run(&subject->alignment, selection->rank, selection->device),
        .result = result};
    struct ending ending = gate_ending(&subject->run);
    bool ran_out = diagnosis_finding(&inspection.diagnosis, FINDING_OOM);

    inspection.died = ran_out || ending.failed;
    if (request->max_bytes)
        checks[count++] = check_budget(&inspection);
    VEC_EACH (const int, kind, &request->fail_on)
        is_asked[*kind] = true;
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        bool is_found = diagnosis_finding(&inspection.diagnosis, kind);

        if (is_asked[kind] || (is_found && detectors[kind].gravity == GRAVITY_FATAL))
            checks[count++] = check_finding(&inspection, kind);
    }
    if (!ran_out)
        count += check_completion(&inspection, &checks[count]);
    diagnosis_release(&inspection.diagnosis);
    return gate_add_verdict(checks, count, subject->run.name, result, err);
}
