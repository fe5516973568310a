/* `check`: whether a run kept to its budget, ended well and is free of some kinds of finding. */
#include "report/gate/gate.h"
#include "report/labels.h"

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

static struct check check_budget(const struct inspection *inspection)
{
    const struct request *request = inspection->request;
    struct result *result = inspection->result;
    enum metric metric = request_metric(request);
    struct peak peak = gate_peak(inspection->subject, &request->selection, metric);
    struct check check = {"max", peak.bytes <= request->max_bytes, peak.bytes,
                          .limit_bytes = request->max_bytes};

    if (check.passed && !peak.is_known) {
        check.passed = NO_VALUE;
        gate_explain_doubt(inspection->subject, &request->selection, metric, &peak, &check, result);
        return check;
    }
    if (check.passed && inspection->died && request->selection.at.kind == WHEN_PEAK) {
        check.passed = NO_VALUE;
        check.message = result_printf(result, "Peak %s had reached %s when the job died.",
                                      metrics[metric].words, SIZE_TEXT(peak.bytes));
        return check;
    }
    bool is_among_several = peak.allocator && metric != METRIC_GPU_USED &&
                            inspection->subject->alignment.allocators.count > 1;
    const char *where =
        is_among_several ? result_printf(result, " on %s", allocator_label(peak.allocator, result))
                         : "";
    const char *when = request->selection.at.kind == WHEN_STEP
                           ? result_printf(result, " %s", when_title(request->selection.at, result))
                           : "";
    int64_t gap = llabs(request->max_bytes - peak.bytes);

    check.message =
        result_printf(result, "Peak %s is %s%s%s%s, %s%s the budget of %s.", metrics[metric].words,
                      peak.is_known ? "" : "at least ", SIZE_TEXT(peak.bytes), where, when,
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
        check.advice = result_printf(result, RECORD_IT ", from its start and for long enough.");
    }
    return check;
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
        count += gate_doubts_completion(&subject->run, &checks[count], result);
    diagnosis_release(&inspection.diagnosis);
    return gate_add_verdict(checks, count, subject->run.name, result, err);
}
