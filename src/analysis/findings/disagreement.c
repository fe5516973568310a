/* Recordings that tell part of the story, or that contradict themselves or each other. */
#include <string.h>

#include "analysis/findings/detectors.h"

/* A summary truncates its figures, so small gaps between it and a trace mean nothing. */
#define NOTABLE_GAP_BYTES (64 * MIB)

/* The job's own output may know of more than its snapshot, which need not cover all of the job. */
static void find_higher_peak(struct examination *examination, enum history history)
{
    const struct device_process *device_process = examination->focus;
    int64_t printed = NO_VALUE;

    if (!device_process || !device_process->allocator.trace ||
        device_process->allocator.history != history)
        return;
    const struct message_ref *ref = device_process_message(device_process);
    int64_t recorded = device_process->allocator.peak.allocated;
    VEC_EACH (const struct reading *const, reading, &device_process->readings[READING_SUMMARY])
        printed = larger(printed, (*reading)->peak_allocated_bytes);
    bool by_message = ref && message_of(ref)->allocated_bytes > printed;
    printed = by_message ? message_of(ref)->allocated_bytes : printed;
    int64_t gap = known_difference(printed, recorded);
    if (gap >= larger(NOTABLE_GAP_BYTES, recorded / 20))
        examination_report(examination, "higher_peak", gap,
                           FIGURES(NUMBER("by_message", by_message),
                                   NUMBER("printed_bytes", printed),
                                   NAME("file", device_process->process->file),
                                   NUMBER("recorded_bytes", recorded)));
}

static void find_between_sources(struct examination *examination)
{
    static const char *const variants[] = {
        [DISAGREEMENT_ALLOCATED_ABOVE_RESERVED] = "allocated_above_reserved",
        [DISAGREEMENT_JOB_ABOVE_SAMPLES] = "job_above_samples",
        [DISAGREEMENT_PROCESSES_ABOVE_GPU] = "processes_above_gpu",
        [DISAGREEMENT_MESSAGE_PARTS] = "message_parts"};
    const struct ledger *ledger = examination->ledger;
    const struct device_process *focus = examination->focus;

    if (ledger->disagreement)
        examination_report(examination, "ledger", ledger->disagreement_bytes,
                           FIGURES(NAME("reason", variants[ledger->disagreement]),
                                   NUMBER("files", examination->alignment->run->sources.count)));
    if (focus && focus->conflict)
        examination_report(
            examination, "no_gpu_fits", NO_VALUE,
            FIGURES(NAME("log", focus->conflict), NAME("file", focus->process->file)));
    /* A log that was joined by its steps alone, against its own times. */
    VEC_EACH (const struct inference, inference, &examination->alignment->inferences)
        if (inference->doubtful && inference->result && strcmp(inference->aspect, "clock") == 0) {
            examination_report(examination, "far_clock", NO_VALUE,
                               FIGURES(NAME("log", inference->subject)));
            break;
        }
    find_higher_peak(examination, HISTORY_WHOLE);
}

void detect_disagreement(struct examination *examination)
{
    const struct trace *trace = examination->trace;

    if (!trace)
        find_between_sources(examination);
    else if (trace->digest.contradiction)
        examination_report(examination, "final_state", NO_VALUE,
                           FIGURES(NAME("reason", trace->digest.contradiction)));
}

void detect_partial_history(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct counters *end = trace ? &trace->digest.moments[MOMENT_END].bytes : NULL;
    int64_t older_bytes = 0;

    if (!trace) {
        find_higher_peak(examination, HISTORY_PARTIAL);
    } else if (trace->digest.history == HISTORY_NONE && end->reserved > 0) {
        examination_report(examination, "none", end->allocated, NULL);
    } else if (trace->digest.history == HISTORY_PARTIAL) {
        VEC_EACH (const struct block, block, &trace->blocks)
            older_bytes += block_is_live(block, EVENT_BEFORE) ? block->requested_bytes : 0;
        examination_report(examination, "partial", older_bytes,
                           FIGURES(NUMBER("gaps", trace->gaps.count)));
    }
}
