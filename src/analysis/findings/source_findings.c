/* Findings about the files themselves: those that contradict each other, fit badly or are missing.
 */
#include <string.h>

#include "analysis/findings/inquiry.h"
#include "base/text.h"

#define NOTABLE_GAP_BYTES (64 * MIB)

static void find_disagreements(const struct inquiry *inquiry)
{
    static const char *const reasons[] = {
        [DISAGREEMENT_ALLOCATED_ABOVE_RESERVED] =
            "more memory is recorded as allocated than as reserved",
        [DISAGREEMENT_JOB_ABOVE_SAMPLES] =
            "nvidia-smi never shows as much memory as the job held by its own records",
        [DISAGREEMENT_PROCESSES_ABOVE_GPU] =
            "nvidia-smi's processes add up to more than its figure for the GPU",
        [DISAGREEMENT_MESSAGE_PARTS] = "the parts that the OOM message names add up to more than "
                                       "its whole, as when Windows moves GPU memory to the host"};
    const struct ledger *ledger = inquiry->ledger;
    const struct device_process *device_process = inquiry->device_process;

    if (ledger->disagreement)
        inquiry_report(
            inquiry, device_process, "disagreement", ledger->disagreement_bytes,
            arena_printf(
                inquiry->arena,
                "The figures disagree by %s: %s. The ledger leaves out what does not add up.",
                SIZE_TEXT(ledger->disagreement_bytes), reasons[ledger->disagreement]),
            inquiry->alignment->run->sources.count == 1
                ? "Go by the rows that are measured. If the file was edited, give the original."
                : "Check that all files are of one job and one GPU; `--table=alignment` shows how "
                  "they were joined.");
    if (device_process && device_process->conflict)
        inquiry_report(
            inquiry, device_process, "disagreement", NO_VALUE,
            arena_printf(
                inquiry->arena,
                "%s covers the time of %s, but no GPU in it shows the memory that the job held.",
                device_process->conflict, device_process->process->file),
            "Check that the log is of the job's host and GPU. If its clock is wrong, give "
            "--clock-shift.");
}

static const char *describe_unjoined(struct arena *arena, const struct inference *inference)
{
    if (strcmp(inference->aspect, "clock") == 0)
        return arena_printf(arena, "%s is not on the job's clock: %s.", inference->subject,
                            inference->evidence);
    return strcmp(inference->aspect, "gpu") == 0 ? "No GPU that nvidia-smi shows fits the job, so "
                                                   "the ledger leaves those figures out."
                                                 : "No process that nvidia-smi lists fits the job, "
                                                   "so its share of the GPU is estimated.";
}

/* A source that is there, but that the data could not place. */
static bool find_unjoined(const struct inquiry *inquiry)
{
    const struct device_process *device_process = inquiry->device_process;

    VEC_EACH (const struct inference, inference, &inquiry->alignment->inferences) {
        bool is_clock = strcmp(inference->aspect, "clock") == 0;
        if (!inference->doubtful || inference->result ||
            (device_process && device_process->conflict) ||
            (!is_clock && (!device_process || inference->subject != device_process->subject)))
            continue;
        inquiry_report(inquiry, device_process, "incomplete_ledger", NO_VALUE,
                       describe_unjoined(inquiry->arena, inference),
                       arena_printf(inquiry->arena, "If they are of one job, say so with `%s`%s.",
                                    inference->override,
                                    is_clock ? " or `--utc-offset=ZONE`" : ""));
        return true;
    }
    return false;
}

/* A log that was joined by its steps alone, against its own times. */
static void find_far_clock(const struct inquiry *inquiry)
{
    VEC_EACH (const struct inference, inference, &inquiry->alignment->inferences)
        if (inference->doubtful && inference->result && strcmp(inference->aspect, "clock") == 0) {
            inquiry_report(
                inquiry, inquiry->device_process, "disagreement", NO_VALUE,
                arena_printf(inquiry->arena,
                             "By its times, %s was not written during the job, but it shows the "
                             "same changes in memory: its clock is wrong, or it is of another run.",
                             inference->subject),
                "If it is of another run, leave nvidia-smi's logs out with `--clock-shift=none`.");
            return;
        }
}

/* The job's own output may know of more than its snapshot, which need not cover all of the job. */
static void find_higher_peak(const struct inquiry *inquiry)
{
    const struct device_process *device_process = inquiry->device_process;
    int64_t printed = NO_VALUE;

    if (!device_process || !device_process->allocator.trace ||
        device_process->allocator.history == HISTORY_NONE)
        return;
    const struct message_ref *ref = device_process_message(device_process);
    int64_t recorded = device_process->allocator.peak.allocated;
    VEC_EACH (const struct reading *const, reading, &device_process->readings[READING_SUMMARY])
        printed = larger(printed, (*reading)->peak_allocated_bytes);
    bool by_message = ref && message_of(ref)->allocated_bytes > printed;
    printed = by_message ? message_of(ref)->allocated_bytes : printed;
    int64_t gap = known_difference(printed, recorded);
    if (gap < larger(NOTABLE_GAP_BYTES, recorded / 20))
        return;
    inquiry_report(
        inquiry, device_process,
        device_process->allocator.history == HISTORY_PARTIAL ? "partial_history" : "disagreement",
        gap,
        arena_printf(inquiry->arena,
                     "%s shows %s of tensors, but %s never more than %s: the snapshot misses that "
                     "part of the job, or is of another job.",
                     by_message ? "The OOM message" : "A memory_summary()", SIZE_TEXT(printed),
                     device_process->process->file, SIZE_TEXT(recorded)),
        RECORD_COMMAND " records all of the job, and dumps at an OOM.");
}

/* A CUPTI dump that fits no snapshot, beside a snapshot that has none. */
static bool find_unjoined_cupti(const struct inquiry *inquiry)
{
    const struct align_state *state = inquiry->alignment->state;
    const struct device_process *device_process = inquiry->device_process, *stranger = NULL;

    if (!device_process || !device_process->allocator.trace)
        return false;
    VEC_EACH (struct device_process *const, other, &state->device_processes) {
        if ((*other)->cuda && (*other)->process->snapshot)
            return false;
        if ((*other)->cuda && !(*other)->smi_process)
            stranger = *other;
    }
    if (stranger)
        inquiry_report(
            inquiry, device_process, "incomplete_ledger", NO_VALUE,
            arena_printf(inquiry->arena,
                         "CUPTI's records in %s are not joined to %s, so other libraries are not "
                         "told from the CUDA context.",
                         state_source(state, stranger->cuda->source)->file,
                         device_process->process->file),
            "Check that both are of one process; " RECORD_COMMAND " makes them together.");
    return stranger != NULL;
}

static bool find_gap_in(const struct inquiry *inquiry, const struct sampled_figure *sampled_figure,
                        const char *consequence)
{
    const struct align_state *state = inquiry->alignment->state;
    int64_t clock = inquiry->device_process->clock;
    int64_t time_ns = known_sum(inquiry->ledger->time_ns, state_clock_start(state, clock));

    if (!sampled_figure->main || sampled_figure->series.clock != clock || !known(time_ns) ||
        series_near(&sampled_figure->series, time_ns))
        return false;
    int64_t gap_ns = series_nearest(&sampled_figure->series, time_ns)->time_ns - time_ns;
    inquiry_report(
        inquiry, inquiry->device_process, "incomplete_ledger", NO_VALUE,
        arena_printf(inquiry->arena, "The nearest sample in %s is %.1f s %s this moment, so %s.",
                     state_source(state, sampled_figure->main->source)->file,
                     (double)llabs(gap_ns) / SECOND, gap_ns < 0 ? "before" : "after", consequence),
        "Log for as long as the job runs; `timeline` shows which times the logs cover.");
    return true;
}

/* A log that is joined, but began after the moment, ended before it, or paused. */
static bool find_gap(const struct inquiry *inquiry)
{
    const struct device_process *device_process = inquiry->device_process;

    if (!device_process || device_process->link != LINK_BY_TIME)
        return false;
    return find_gap_in(inquiry,
                       device_process->smi_process ? &device_process->smi_process->used
                                                   : &device_process->gpu->used,
                       "what lay outside PyTorch is estimated") ||
           (!ledger_find(inquiry->ledger, ITEM_GPU_USED) &&
            find_gap_in(inquiry, &device_process->gpu->used, "the GPU's own figure is left out"));
}

static void find_missing_source(const struct inquiry *inquiry)
{
    const struct device_process *device_process = inquiry->device_process;
    const struct ledger *ledger = inquiry->ledger;
    const char *message = NULL, *advice = NULL;

    if (!device_process && !ledger->focus.gpu) {
        message = "They have no snapshot, no reading of nvidia-smi's and no CUPTI record.";
        advice = "If `record` made them, its warnings say why.";
    } else if (!device_process ||
               (device_process->has_allocator && !device_process->allocator.trace)) {
        message =
            !device_process
                ? "nvidia-smi cannot tell tensors from PyTorch's cache and the CUDA context; a "
                  "snapshot can."
            : ledger_find(ledger, ITEM_CATEGORY)
                ? "Only a snapshot shows which lines hold the tensors, and what is in the cache."
                : "Only a snapshot shows what the tensors are and which lines made them.";
        advice = RECORD_COMMAND " records one.";
    } else if (!inquiry->alignment->gpus.count && !ledger_find(ledger, ITEM_PROCESS)) {
        message = "nvidia-smi shows more than this: the CUDA context and other processes are not "
                  "in these files.";
        advice = RECORD_COMMAND " logs them beside the job.";
    } else if (device_process->gpu && !device_process->gpu->smi_processes.count &&
               !ledger_find(ledger, ITEM_UNLISTED)) {
        message = ledger_find(ledger, ITEM_PROCESS)
                      ? "No log lists the processes, so this one's share is estimated from the "
                        "GPU's level without it."
                      : "No log lists the processes, so this one's share is not known.";
        advice = "Also log `nvidia-smi --query-compute-apps=timestamp,gpu_uuid,pid,used_memory "
                 "--format=csv -lms 200`.";
    } else if (device_process->gpu && !device_process->gpu->used.main) {
        message = "No log has the GPU's own figure, only those of its processes.";
        advice = "Also log `nvidia-smi --query-gpu=timestamp,uuid,memory.used,memory.total "
                 "--format=csv -lms 200`.";
    }
    if (message)
        inquiry_report(inquiry, device_process, "incomplete_ledger", NO_VALUE, message, advice);
}

void inquiry_check_sources(const struct inquiry *inquiry)
{
    find_disagreements(inquiry);
    find_far_clock(inquiry);
    find_higher_peak(inquiry);
    if (!find_unjoined(inquiry) && !find_gap(inquiry) && !find_unjoined_cupti(inquiry))
        find_missing_source(inquiry);
}
