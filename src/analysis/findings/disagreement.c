/* Recordings that tell part of the story, or that contradict themselves or each other. */
#include "analysis/findings/detectors.h"

/* The job's own counters or its output show a higher peak than its history does. */
static void report_lost_peak(struct examination *examination, const struct allocator *allocator)
{
    static const char *const sources[] = {[PEAK_BY_MANIFEST] = "manifest",
                                          [PEAK_BY_SUMMARY] = "summary",
                                          [PEAK_BY_MESSAGE] = "message"};

    examination_report(examination, "higher_peak",
                       allocator->peak.allocated - allocator->history_peak_bytes,
                       FIGURES(NAME("source", sources[allocator->peak_source]),
                               NUMBER("printed_bytes", allocator->peak.allocated),
                               NAME("file", allocator->device_process->process->file),
                               NUMBER("recorded_bytes", allocator->history_peak_bytes)));
}

void detect_disagreement(struct examination *examination)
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
        if (inference->doubtful && inference->result && same_string(inference->aspect, "clock")) {
            examination_report(examination, "far_clock", NO_VALUE,
                               FIGURES(NAME("log", inference->subject)));
            break;
        }
    if (focus && focus->allocator.history == HISTORY_WHOLE && focus->allocator.peak_is_lost)
        report_lost_peak(examination, &focus->allocator);
}

void detect_contradiction(struct examination *examination)
{
    const char *reason = examination->trace->digest.contradiction;

    if (reason)
        examination_report(examination, "final_state", NO_VALUE, FIGURES(NAME("reason", reason)));
}

/* The trace's own finding, with what the other sources say of the peak. */
void detect_missed_peak(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;
    const struct finding *own =
        allocator->trace ? digest_finding(&allocator->trace->digest, FINDING_PARTIAL_HISTORY)
                         : NULL;

    if (allocator->history == HISTORY_PARTIAL && allocator->peak_is_lost)
        report_lost_peak(examination, allocator);
    else if (own && !allocator->trace_is_complete) /* else it starts late on purpose */
        examination_report(
            examination, own->variant, own->bytes,
            FIGURES(NUMBER("gaps", allocator->trace->gaps.count),
                    NUMBER("has_step_log", allocator->logged_steps.count > 0),
                    NUMBER("peak_is_known", allocator->peak_is_known[METRIC_ALLOCATED])));
}

void detect_partial_history(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct counters *end = &trace->digest.moments[MOMENT_END].bytes;
    int64_t older_bytes = 0;

    if (trace->digest.history == HISTORY_NONE && end->reserved > 0) {
        examination_report(examination, "none", end->allocated, NULL);
    } else if (trace->digest.history == HISTORY_PARTIAL) {
        VEC_EACH (const struct block, block, &trace->blocks)
            older_bytes += block_is_live(block, EVENT_BEFORE) ? block->requested_bytes : 0;
        examination_report(examination, "partial", older_bytes,
                           FIGURES(NUMBER("gaps", trace->gaps.count)));
    }
}
