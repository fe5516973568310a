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
        has |= trace ? HAS_SNAPSHOT | HAS_MODULES : 0; /* a lack of modules left it undecided */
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
    struct examination examination = {trace, rules, places_new(trace, rules),
                                      .arena = &digest->arena, .findings = &digest->findings};
    enum layers_caveat caveat = trace->modules.caveat;

    examination_list_ooms(&examination);
    for (; examination.kind < FINDING_KIND_COUNT; examination.kind++) {
        const struct detector *detector = &detectors[examination.kind];
        if (detector->needs & HAS_MODULES &&
            (caveat == LAYERS_COMPILED || caveat == LAYERS_NO_MODULES))
            examination_cannot_tell(&examination);
        if (detector->in_trace)
            detector->in_trace(&examination);
    }
    VEC_EACH (struct finding, finding, &digest->findings)
        if (finding->event >= 0)
            finding->time_us = trace->events.items[finding->event].time_us;
    places_free(examination.places);
    arena_release(&examination.scratch);
}

/* A digest keeps no blocks, so the detectors that found something look again. */
uint32_t *findings_of_blocks(struct trace *trace, const struct user_rules *rules)
{
    _Static_assert(FINDING_KIND_COUNT <= 32, "each kind needs a bit");
    struct diagnosis again = {0};
    struct examination examination = {trace, rules, places_new(trace, rules), .arena = &again.arena,
                                      .findings = &again.findings};

    examination.blamed = xcalloc(trace->blocks.count + 1, sizeof *examination.blamed);
    for (; examination.kind < FINDING_KIND_COUNT; examination.kind++) {
        const struct finding *finding = digest_finding(&trace->digest, examination.kind);
        if (finding && finding->event >= 0 && detectors[examination.kind].in_trace)
            detectors[examination.kind].in_trace(&examination);
    }
    places_free(examination.places);
    arena_release(&examination.scratch);
    diagnosis_release(&again);
    return examination.blamed;
}

/* Calls a detector, if there is one, and says whom its findings are about. */
static void examine(struct examination *examination, detection *detect,
                    const struct allocator *allocator)
{
    size_t first = examination->findings->count;

    if (detect)
        detect(examination);
    arena_release(&examination->scratch);
    for (size_t i = first; i < examination->findings->count; i++) {
        struct finding *finding = &examination->findings->items[i];
        finding->kind_name = detectors[finding->kind].name;
        finding->process = allocator ? allocator->process : NULL;
        finding->rank = allocator ? allocator->rank : NO_VALUE;
        finding->device = allocator ? allocator->device : NO_VALUE;
    }
}

/* What the allocator's trace showed at ingest, or else what its log of steps shows. */
static void recall_trace(struct examination *examination)
{
    const struct detector *detector = &detectors[examination->kind];
    const struct allocator *allocator = examination->allocator;
    size_t before = examination->findings->count;

    if (allocator->trace && !(allocator->peak_is_lost && (detector->needs & HAS_PEAK_MOMENT)))
        VEC_EACH (const struct finding, kept, &allocator->trace->digest.findings)
            if (kept->kind == examination->kind)
                VEC_PUSH(examination->findings, *kept);
    if (detector->in_step_log && examination->findings->count == before &&
        step_log_has_more(allocator))
        detector->in_step_log(examination);
}

/* If there are more than `most` from `first` on, the largest stays and stands for them all. */
static void keep_largest(finding_list *findings, size_t first, size_t most)
{
    if (findings->count - first <= most)
        return;
    for (size_t i = first + 1; i < findings->count; i++)
        if (findings->items[i].bytes > findings->items[first].bytes)
            findings->items[first] = findings->items[i];
    findings->items[first].likewise = (int64_t)(findings->count - first - 1);
    findings->count = first + 1;
}

static void examine_gpus(struct examination *examination, detection *detect)
{
    size_t first = examination->findings->count;

    VEC_EACH (const struct allocator, allocator, &examination->alignment->allocators)
        if (allocator->history != HISTORY_NONE)
            return;
    VEC_EACH (const struct gpu_row, gpu, &examination->alignment->gpus) {
        examination->gpu = gpu->state;
        if (gpu_figure(gpu->state)->main && may_equal(examination->device, gpu->index))
            examine(examination, detect, NULL);
    }
    keep_largest(examination->findings, first, 1);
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
    const struct device_process *focus = focus_device_process(ledger->focus);
    struct diagnosis diagnosis = {0};
    struct examination examination = {.alignment = alignment,
                                      .rank = rank,
                                      .device = device,
                                      .ledger = ledger,
                                      .focus = focus,
                                      .failure = failures_last(ledger->focus.allocator),
                                      .arena = &diagnosis.arena,
                                      .findings = &diagnosis.findings};

    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (ranks_admit(rank, device, allocator))
            failures_add_rows(allocator, &diagnosis);
    for (; examination.kind < FINDING_KIND_COUNT; examination.kind++) {
        const struct detector *detector = &detectors[examination.kind];
        detection *of_each = detector->in_allocator ? detector->in_allocator : recall_trace;
        size_t first = diagnosis.findings.count;

        VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
            examination.allocator = allocator;
            if (ranks_admit(rank, device, allocator))
                examine(&examination, of_each, allocator);
        }
        keep_largest(&diagnosis.findings, first, MOST_OF_A_KIND);
        examination.allocator = ledger->focus.allocator;
        examine(&examination, detector->in_ledger, focus ? &focus->allocator : NULL);
        examine_gpus(&examination, detector->in_gpu);
        examine(&examination, detector->in_run, NULL);
    }
    VEC_SORT(&diagnosis.findings, gravest_first);
    return diagnosis;
}

struct diagnosis diagnose_whole_run(const struct alignment *alignment, int64_t rank, int64_t device)
{
    const struct allocator *allocator = ranks_choose(alignment, rank, device, false);
    focus_list others = align_other_focuses(alignment, rank, device);
    struct ledger ledger = {0};
    struct error unused; /* without a moment the ledger is empty, and the rest still holds */

    if (allocator) {
        struct moment moment;
        struct when when = ranks_telling_when(alignment, allocator, &moment);
        ledger = ledger_of_allocator(alignment, allocator, &moment, when);
    } else if (others.count) {
        (void)ledger_of_other(alignment, others.items[0], (struct when){0}, &ledger, &unused);
    }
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
