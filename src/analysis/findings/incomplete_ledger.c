/* The one thing that would most improve the ledger: a source that could not be joined, that does
 * not reach the moment, or that is missing. */
#include "analysis/findings/detectors.h"

/* A source that is there, but that the data could not place. */
static bool find_unjoined(struct examination *examination)
{
    const struct device_process *focus = examination->focus;

    VEC_EACH (const struct inference, inference, &examination->alignment->inferences) {
        bool is_clock = same_string(inference->aspect, "clock");
        if (!inference->doubtful || inference->result || (focus && focus->conflict) ||
            (!is_clock && (!focus || inference->subject != focus->subject)))
            continue;
        examination_report(
            examination, "unjoined", NO_VALUE,
            FIGURES(NAME("aspect", inference->aspect), NAME("subject", inference->subject),
                    NAME("evidence", inference->evidence), NAME("flag", inference->override)));
        return true;
    }
    return false;
}

/* A CUPTI dump that fits no snapshot, beside a snapshot that has none. */
static bool find_unjoined_cupti(struct examination *examination)
{
    const struct align_state *state = examination->alignment->state;
    const struct device_process *focus = examination->focus, *stranger = NULL;

    if (!focus || !focus->allocator.trace)
        return false;
    VEC_EACH_POINTER (struct device_process, other, &state->device_processes) {
        if (other->cuda && other->process->snapshot)
            return false;
        if (other->cuda && !other->smi_process)
            stranger = other;
    }
    if (stranger)
        examination_report(
            examination, "unjoined_cupti", NO_VALUE,
            FIGURES(NAME("log", stranger->cuda->origin->file), NAME("file", focus->process->file)));
    return stranger != NULL;
}

static bool find_gap_in(struct examination *examination,
                        const struct sampled_figure *sampled_figure, const char *figure)
{
    const struct align_state *state = examination->alignment->state;
    int64_t clock = examination->focus->clock;
    int64_t time_ns = known_sum(examination->ledger->time_ns, state_clock_start(state, clock));

    if (!sampled_figure->main || sampled_figure->series.clock != clock || !known(time_ns) ||
        series_near(&sampled_figure->series, time_ns))
        return false;
    int64_t gap_ns = series_nearest(&sampled_figure->series, time_ns)->time_ns - time_ns;
    examination_report(examination, "gap", NO_VALUE,
                       FIGURES(NAME("log", sampled_figure->main->origin->file),
                               NUMBER("gap_ns", llabs(gap_ns)), NUMBER("is_before", gap_ns < 0),
                               NAME("figure", figure)));
    return true;
}

/* A log that is joined, but began after the moment, ended before it, or paused. */
static bool find_gap(struct examination *examination)
{
    const struct device_process *focus = examination->focus;

    if (!focus || focus->link != LINK_BY_TIME)
        return false;
    return find_gap_in(examination,
                       focus->smi_process ? &focus->smi_process->used : &focus->gpu->used,
                       "process") ||
           (!ledger_find(examination->ledger, ITEM_GPU_USED) &&
            find_gap_in(examination, &focus->gpu->used, "gpu"));
}

/* Recording is for people who run their own PyTorch code, on CUDA or ROCm. */
static bool can_record(const struct examination *examination)
{
    struct clues clues = examination->failure.clues;

    VEC_EACH (const struct source, source, &examination->alignment->run->sources)
        if (source->log.servers.count && !clues.program)
            return false;
    return (!clues.program || starts_with(clues.program, "train")) &&
           (!clues.backend || same_string(clues.backend, "rocm"));
}

/* NULL if nothing is. */
static const char *missing_source(struct examination *examination)
{
    const struct device_process *focus = examination->focus;
    const struct ledger *ledger = examination->ledger;

    if (!(focus && focus->allocator.trace) && !can_record(examination))
        return NULL;
    if (!focus)
        return ledger->focus.gpu ? "only_nvidia_smi" : "no_source";
    if (focus->has_allocator && !focus->allocator.trace)
        return ledger_find(ledger, ITEM_CATEGORY) ? "no_lines" : "no_snapshot";
    /* No log can give what nvidia-smi does not know. */
    if (examination->alignment->lacks_gpu_figures)
        return focus->allocator.is_mig_slice ? NULL : "unified";
    if (!examination->alignment->gpus.count && !ledger_find(ledger, ITEM_PROCESS))
        return "no_nvidia_smi";
    if (focus->gpu && !focus->gpu->smi_processes.count && !ledger_find(ledger, ITEM_UNLISTED))
        return ledger_find(ledger, ITEM_PROCESS) ? "share_estimated" : "share_unknown";
    return focus->gpu && !focus->gpu->used.main ? "no_gpu_figure" : NULL;
}

void detect_incomplete_ledger(struct examination *examination)
{
    if (!find_unjoined(examination) && !find_gap(examination) &&
        !find_unjoined_cupti(examination) && missing_source(examination))
        examination_report(examination, missing_source(examination), NO_VALUE, NULL);
}
