#include "report/gate/gate.h"

#include <inttypes.h>

#include "base/text.h"
#include "report/labels.h"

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

    VEC_EACH (const struct source, source, &run->sources) {
        if (!source_has_kind(source, "manifest"))
            continue;
        int64_t status = stated(&source->log, "exit_status"),
                signal = stated(&source->log, "exit_signal");

        ending.has_manifest = true;
        ending.is_open |= !known(status) && !known(signal);
        ending.status = larger(ending.status, status);
        ending.signal = larger(ending.signal, signal);
    }
    ending.failed = ending.status || ending.signal;
    ending.ended_well = ending.has_manifest && !ending.failed && !ending.is_open;
    return ending;
}

bool gate_doubts_completion(const struct run *run, struct check *out, struct result *result)
{
    struct ending ending = gate_ending(run);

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

struct peak gate_peak(const struct subject *subject, const struct selection *selection,
                      enum metric metric)
{
    struct peak peak = {.bytes = NO_VALUE};

    if (selection->at.kind != WHEN_STEP || metric > METRIC_RESERVED)
        return peak_of_run(&subject->alignment, selection->rank, selection->device, metric);
    VEC_EACH (const struct allocator, allocator, &subject->alignment.allocators) {
        const struct step *step =
            allocator->trace ? digest_step(&allocator->trace->digest, selection->at.value) : NULL;

        if (!selection_admits(selection, allocator) || allocator_is_idle(allocator))
            continue;
        if (!step) {
            peak.doubtful = peak.doubtful ? peak.doubtful : allocator;
        } else if (counter_of(step->peak, metric) > peak.bytes) {
            peak.bytes = counter_of(step->peak, metric);
            peak.allocator = allocator;
        }
    }
    peak.is_known = known(peak.bytes) && !peak.doubtful;
    return peak;
}

void gate_explain_doubt(const struct subject *subject, const struct selection *selection,
                        enum metric metric, const struct peak *peak, struct check *check,
                        struct result *result)
{
    const struct allocator *doubtful = peak->doubtful;
    const char *whose = run_label(subject, doubtful, result);
    int64_t bytes = doubtful ? peak_of_allocator(doubtful, metric).bytes : NO_VALUE;

    check->advice = result_printf(result, RECORD_IT ", or name another figure with --metric.");
    if (doubtful && selection->at.kind == WHEN_STEP) {
        check->message = result_printf(result, "The trace of %s has no %s.", whose,
                                       when_label(selection->at, result));
        check->advice =
            result_printf(result, "Name a step that `timeline` lists, or leave out --at.");
    } else if (known(bytes) && metric > METRIC_RESERVED) {
        check->message = result_printf(
            result, "nvidia-smi's samples of %s reach %s, but may have missed the peak.", whose,
            SIZE_TEXT(bytes));
    } else if (known(bytes) && doubtful->history != HISTORY_NONE) {
        check->message = result_printf(
            result, "The history of %s is partial: it reaches %s, but may have missed the peak.",
            whose, SIZE_TEXT(bytes));
        check->advice = doubtful->peak_is_known[METRIC_ALLOCATED]
                            ? "Its peak of allocated memory is known: test that, or a step."
                            : result_printf(result, RECORD_IT
                                            ", or test the last recorded step with --at=step:-1.");
    } else {
        check->message = result_printf(result, "There is no peak of %s for %s, which takes %s.",
                                       metrics[metric].words, whose, metrics[metric].source);
    }
}

const char *gate_lack(const struct subject *subject, const struct selection *selection,
                      enum finding_kind kind, struct result *result)
{
    const struct alignment *alignment = &subject->alignment;
    size_t admitted = 0, decided = 0;

    if (kind == FINDING_OOM && gate_ending(&subject->run).ended_well)
        return NULL;
    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (selection_admits(selection, allocator) && !allocator_is_idle(allocator)) {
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
