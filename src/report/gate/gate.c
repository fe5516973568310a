#include "report/gate/gate.h"

#include "base/text.h"

/* The highest number that a manifest states under `key`. */
static int64_t stated(const struct log *log, const char *key)
{
    int64_t highest = NO_VALUE, number;

    VEC_EACH (const struct property, property, &log->properties)
        if (same_string(property->key, key) && integer_parse(property->value, &number))
            highest = larger(highest, number);
    return highest;
}

struct ending gate_ending(const struct run *run)
{
    struct ending ending = {0};
    bool has_manifest = false;

    VEC_EACH (const struct source, source, &run->sources) {
        if (!same_string(source->kind, "manifest"))
            continue;
        int64_t status = stated(&source->log, "exit_status"),
                signal = stated(&source->log, "exit_signal");

        has_manifest = true;
        ending.is_open |= !known(status) && !known(signal);
        ending.status = larger(ending.status, status);
        ending.signal = larger(ending.signal, signal);
    }
    ending.failed = ending.status || ending.signal;
    ending.ended_well = has_manifest && !ending.failed && !ending.is_open;
    return ending;
}

static int64_t counter(struct counters counters, enum metric metric)
{
    return metric == METRIC_REQUESTED   ? counters.requested
           : metric == METRIC_ALLOCATED ? counters.allocated
                                        : counters.reserved;
}

static struct peak step_peak(const struct allocator *allocator, int64_t number, enum metric metric)
{
    int64_t count = allocator->trace ? (int64_t)allocator->trace->digest.steps.count : 0;
    int64_t index = number < 0 ? count + number : number - 1;

    if (index < 0 || index >= count)
        return (struct peak){NO_VALUE, allocator, allocator};
    return (struct peak){counter(allocator->trace->digest.steps.items[index].peak, metric),
                         allocator, NULL};
}

/* A partial history may have missed the peak, unless `record` kept PyTorch's own counter, or says
 * that the trace has every event of the block of code that it was asked to record. */
static struct peak allocator_peak(const struct allocator *allocator, enum metric metric)
{
    bool is_partial = allocator->history == HISTORY_PARTIAL && !allocator->trace_is_complete;
    int64_t bytes = counter(allocator->peak, metric);
    int64_t own = is_partial ? counter(allocator->stated_peak, metric) : NO_VALUE;
    bool is_sure = known(bytes) && (!is_partial || known(own));
    return (struct peak){larger(larger(bytes, own), counter(allocator->end, metric)), allocator,
                         is_sure ? NULL : allocator};
}

/* Whether a row of the logs is of the selection. Without allocators, every row is. */
static bool is_selected(const struct alignment *alignment, const struct selection *selection,
                        const char *gpu, const char *process)
{
    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (selection_admits(selection, allocator) &&
            (alignment->gpus.count == 1 || same_string(allocator->gpu, gpu)) &&
            (!process || same_string(allocator->process, process)))
            return true;
    return !alignment->allocators.count;
}

/* A device that the process never reserved memory on has nothing to check. */
static bool is_idle(const struct allocator *allocator)
{
    return allocator->end.reserved == 0 && allocator->peak.reserved <= 0;
}

struct peak gate_peak(const struct subject *subject, const struct selection *selection,
                      enum metric metric)
{
    const struct alignment *alignment = &subject->alignment;
    struct peak peak = {.bytes = NO_VALUE};

    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        if (metric > METRIC_RESERVED || !selection_admits(selection, allocator) ||
            is_idle(allocator))
            continue;
        struct peak own = selection->at.kind == WHEN_STEP
                              ? step_peak(allocator, selection->at.value, metric)
                              : allocator_peak(allocator, metric);
        peak.doubtful = peak.doubtful ? peak.doubtful : own.doubtful;
        if (own.bytes > peak.bytes)
            peak = (struct peak){own.bytes, allocator, peak.doubtful};
    }
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
        if (metric == METRIC_GPU_USED && is_selected(alignment, selection, gpu->gpu, NULL) &&
            (alignment->allocators.count || !known(selection->device) ||
             gpu->index == selection->device))
            peak.bytes = larger(peak.bytes, gpu->peak_used_bytes);
    VEC_EACH (const struct process_row, process, &alignment->processes)
        if ((metric == METRIC_PROCESS_USED || metric == METRIC_CUDA) &&
            is_selected(alignment, selection, process->gpu, process->process))
            peak.bytes = larger(peak.bytes, metric == METRIC_CUDA ? process->peak_cuda_bytes
                                                                  : process->peak_used_bytes);
    return peak;
}

const char *gate_lack(const struct subject *subject, const struct selection *selection,
                      enum finding_kind kind, struct result *result)
{
    const struct alignment *alignment = &subject->alignment;
    size_t admitted = 0, decided = 0;

    if (kind == FINDING_OOM && gate_ending(&subject->run).ended_well)
        return NULL;
    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (selection_admits(selection, allocator) && !is_idle(allocator)) {
            admitted++;
            decided += findings_can_decide(kind, alignment, allocator);
        }
    if (admitted ? decided == admitted : findings_can_decide(kind, alignment, NULL))
        return NULL;
    return finding_words(&(struct finding){.kind = kind}, "needs", result);
}

static const struct column columns[] = {
    {"check", NULL, COLUMN_TEXT, FOR_SCRIPTS},     {"passed", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},    {"limit_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"message", NULL, COLUMN_TEXT, FOR_SCRIPTS},   {"verdict", NULL, COLUMN_TEXT, FOR_PEOPLE},
    {"advice", NULL, COLUMN_TEXT, NOT_FOR_PAPERS},
};

int gate_add_verdict(const struct check *checks, size_t count, const char *run,
                     struct result *result, struct error *err)
{
    struct table *table = result_add_table(result, "checks", NULL, columns, COUNT_OF(columns));
    const struct check *undecided = NULL;
    struct text failed = {0};

    table->layout = LAYOUT_PROSE;
    for (const struct check *check = checks; check < checks + count; check++) {
        const char *word = !known(check->passed) ? "Undecided"
                           : check->passed       ? "Passed"
                                                 : "FAILED";

        table_put(
            table, check->name, check->passed, check->bytes, check->limit_bytes, check->message,
            result_printf(result, "%s (%s): %s", word, check->name, check->message), check->advice);
        if (check->passed == 0)
            text_printf(&failed, "%s%s", failed.length ? ", " : "", check->name);
        undecided = !undecided && !known(check->passed) ? check : undecided;
    }
    result->threshold_passed = failed.length;
    if (failed.length)
        result_add_headline(result, "The memory check of %s FAILED: %s.", run,
                            text_string(&failed));
    else if (undecided)
        return error_set(err, "cannot decide the check '%s' of run '%s'. %s %s", undecided->name,
                         run, undecided->message, undecided->advice);
    else if (count)
        result_add_headline(result, "The memory check of %s passed.", run);
    text_release(&failed);
    return 0;
}
