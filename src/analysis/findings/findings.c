#include <string.h>

#include "analysis/findings/detectors.h"
#include "analysis/findings/ranks.h"

/* Where more allocators than this have one kind of finding, the largest stands for them all, so
 * that a job of a hundred ranks still fits a screen. */
enum { MOST_OF_A_KIND = 2 };

const struct detector detectors[] = {
#define FINDING(kind, ...) {__VA_ARGS__},
#include "analysis/findings/findings.def"
#undef FINDING
};

bool findings_can_decide(enum finding_kind kind, const struct alignment *alignment,
                         const struct allocator *allocator)
{
    unsigned has = allocator && allocator->peak_is_lost ? 0 : HAS_PEAK_MOMENT;

    if (detectors[kind].needs & HAS_PROCESS_LIST)
        VEC_EACH (const struct process_row, process, &alignment->processes)
            has |= process->samples > 0 ? HAS_PROCESS_LIST : 0;
    if (allocator) {
        const struct trace *trace = allocator->trace;
        size_t steps = trace ? trace->digest.steps.count : 0;

        if (trace && (trace->digest.undecided_findings & INT64_C(1) << kind))
            return false;
        has |= trace ? HAS_SNAPSHOT : 0;
        has |= allocator->history != HISTORY_NONE || allocator->messages.count ? HAS_FAILURES : 0;
        has |= (steps ? HAS_PASSES : 0) | (steps > LEAK_STEPS ? HAS_STEPS : 0);
        has |=
            known(known_sum(allocator->peak.allocated, allocator->peak.reserved)) ? HAS_PEAKS : 0;
        has |= known(allocator->outside_allocator_bytes) ? HAS_OUTSIDE : 0;
        has |= known(allocator->other_processes_bytes) ? HAS_OTHERS : 0;
    }
    return (has & detectors[kind].needs) == detectors[kind].needs;
}

void diagnose_trace(struct trace *trace, const struct user_rules *rules)
{
    struct digest *digest = &trace->digest;
    struct examination examination = {
        .trace = trace, .rules = rules, .arena = &digest->arena, .findings = &digest->findings};

    examination_list_ooms(&examination);
    for (; examination.kind < FINDING_KIND_COUNT; examination.kind++)
        if (detectors[examination.kind].calls & PER_TRACE)
            detectors[examination.kind].detect(&examination);
    VEC_EACH (struct finding, finding, &digest->findings)
        if (finding->event >= 0)
            finding->time_us = trace->events.items[finding->event].time_us;
    places_free(examination.places);
    workload_release(&examination.workload);
}

/* A digest keeps no blocks, so the detectors that found something look again. */
uint32_t *findings_of_blocks(struct trace *trace, const struct user_rules *rules)
{
    _Static_assert(FINDING_KIND_COUNT <= 32, "each kind needs a bit");
    struct diagnosis again = {0};
    struct examination examination = {
        .trace = trace,
        .rules = rules,
        .arena = &again.arena,
        .findings = &again.findings,
        .blamed = xcalloc(trace->blocks.count + 1, sizeof *examination.blamed)};

    for (; examination.kind < FINDING_KIND_COUNT; examination.kind++) {
        const struct finding *finding = digest_finding(&trace->digest, examination.kind);
        if (finding && finding->event >= 0)
            detectors[examination.kind].detect(&examination);
    }
    places_free(examination.places);
    workload_release(&examination.workload);
    diagnosis_release(&again);
    return examination.blamed;
}

static void examine_allocators(struct examination *examination)
{
    const struct detector *detector = &detectors[examination->kind];
    finding_list *findings = examination->findings;
    size_t first = findings->count;

    VEC_EACH (const struct allocator, allocator, &examination->alignment->allocators) {
        if (!ranks_admit(examination->rank, examination->device, allocator))
            continue;
        size_t before = findings->count;
        if (allocator->trace && !(detector->calls & PER_ALLOCATOR) &&
            !(allocator->peak_is_lost && (detector->needs & HAS_PEAK_MOMENT)))
            VEC_EACH (const struct finding, kept, &allocator->trace->digest.findings)
                if (kept->kind == examination->kind)
                    finding_set_owner(VEC_PUSH(findings, *kept), allocator);
        examination->allocator = allocator;
        examination->trace_decided =
            (detector->calls & PER_STEP_LOG) &&
            findings_can_decide(examination->kind, examination->alignment, allocator);
        if (detector->calls & PER_ALLOCATOR ||
            (detector->calls & PER_STEP_LOG && findings->count == before &&
             step_log_has_more(allocator)))
            detector->detect(examination);
    }
    examination->allocator = NULL;
    examination_keep_largest(examination, first, MOST_OF_A_KIND);
}

static int gravest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = COMPARE(b->kind == FINDING_OOM, a->kind == FINDING_OOM);

    order = order ? order : COMPARE(finding_is_fault(b), finding_is_fault(a));
    order = order ? order : COMPARE(b->bytes, a->bytes);
    order = order ? order : COMPARE(a->kind, b->kind);
    order = order ? order : strcmp(a->variant, b->variant);
    order = order ? order : COMPARE(a->rank, b->rank);
    return order ? order : COMPARE(a->device, b->device);
}

struct diagnosis diagnose_run(const struct alignment *alignment, int64_t rank, int64_t device,
                              const struct ledger *ledger)
{
    struct diagnosis diagnosis = {0};
    struct examination examination = {.alignment = alignment,
                                      .rank = rank,
                                      .device = device,
                                      .ledger = ledger,
                                      .focus = focus_device_process(ledger->focus),
                                      .arena = &diagnosis.arena,
                                      .findings = &diagnosis.findings};

    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (ranks_admit(rank, device, allocator))
            failures_add_rows(allocator, &diagnosis);
    for (; examination.kind < FINDING_KIND_COUNT; examination.kind++) {
        examine_allocators(&examination);
        if (detectors[examination.kind].calls & PER_RUN)
            detectors[examination.kind].detect(&examination);
    }
    VEC_EACH (struct finding, finding, &diagnosis.findings)
        finding->kind_name = detectors[finding->kind].name;
    VEC_SORT(&diagnosis.findings, gravest_first);
    return diagnosis;
}

struct diagnosis diagnose_whole_run(const struct alignment *alignment, int64_t rank, int64_t device)
{
    const struct allocator *allocator = ranks_choose(alignment, rank, device, false);
    focus_list others = align_other_focuses(alignment, rank, device);
    struct when when = allocator ? ranks_telling_when(alignment, allocator) : (struct when){0};
    struct moment moment = moment_missing();
    struct ledger ledger = {0};
    struct error unused; /* without that moment the ledger is empty, and the rest still holds */

    if (allocator && allocator->trace)
        moment = allocator->trace->digest.moments[MOMENT_PEAK];
    if (allocator &&
        (allocator->trace || align_moment(alignment, allocator, when, &moment, &unused) == 0))
        ledger = ledger_of_allocator(alignment, allocator, &moment, when);
    else if (others.count)
        (void)ledger_of_other(alignment, others.items[0], when, &ledger, &unused);
    struct diagnosis diagnosis = diagnose_run(alignment, rank, device, &ledger);
    ledger_release(&ledger);
    VEC_RELEASE(&others);
    return diagnosis;
}

void diagnosis_release(struct diagnosis *diagnosis)
{
    VEC_RELEASE(&diagnosis->findings);
    VEC_RELEASE(&diagnosis->ooms);
    arena_release(&diagnosis->arena);
}
