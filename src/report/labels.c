#include "report/labels.h"

#include <inttypes.h>

#include "analysis/align/peaks.h"

const char *allocator_label(const struct allocator *allocator, struct result *result)
{
    if (known(allocator->rank) && allocator->device > 0)
        return result_printf(result, "rank %" PRId64 ", device %" PRId64, allocator->rank,
                             allocator->device);
    if (known(allocator->rank))
        return result_printf(result, "rank %" PRId64, allocator->rank);
    if (known(allocator->device))
        return result_printf(result, "device %" PRId64, allocator->device);
    return result_printf(result, "%s", allocator->process);
}

const char *gpu_label(struct focus focus)
{
    return focus_gpu_needs_no_name(focus) ? "the GPU" : focus_gpu(focus);
}

const char *run_label(const struct subject *subject, const struct allocator *allocator,
                      struct result *result)
{
    if (!allocator || subject->alignment.allocators.count == 1)
        return subject->run.name;
    return result_printf(result, "%s, %s", subject->run.name, allocator_label(allocator, result));
}

static const struct {
    const char *label, *opening;
} moments[WHEN_EACH + 1] = {
    [WHEN_PEAK] = {"the peak", "At the peak"},
    [WHEN_PEAK_ALLOCATED] = {"the peak of allocated memory", "At the peak"},
    [WHEN_PEAK_RESERVED] = {"the peak of reserved memory", "At the peak of reserved memory"},
    [WHEN_PEAK_GPU_USED] = {"the GPU's peak", "At nvidia-smi's peak"},
    [WHEN_END] = {"the end", "At the end"},
    [WHEN_OOM] = {"the OOM", "When it ran out of memory"},
    [WHEN_STEP] = {NULL, "At the step's peak"},
};

const char *when_label(struct when when, struct result *result)
{
    if (when.kind == WHEN_TIME)
        return result_printf(result, "second %g", (double)when.value / 1e6);
    if (when.kind == WHEN_STEP || when.kind == WHEN_EVENT)
        return result_printf(result, "%s %" PRId64, when.kind == WHEN_STEP ? "step" : "event",
                             when.value);
    return moments[when.kind].label;
}

const char *when_label_of(const struct allocator *allocator, struct when when,
                          struct result *result)
{
    return peak_may_be_missed(allocator, when) ? "the fullest recorded moment"
                                               : when_label(when, result);
}

const char *lost_peak_words(const struct allocator *allocator, struct result *result)
{
    return result_printf(result, "Tensors %s %s, but the %s lacks that moment",
                         allocator->peak_is_known[METRIC_ALLOCATED] ? "peaked at" : "reached",
                         SIZE_TEXT(allocator->peak.allocated),
                         allocator->history == HISTORY_NONE ? "snapshot" : "history");
}

const char *when_title(struct when when, struct result *result)
{
    if (when.kind == WHEN_STEP && when.value == -1)
        return "at the peak of the last step";
    if (when.kind == WHEN_STEP)
        return result_printf(result, "at the peak of step %lld%s", llabs(when.value),
                             when.value < 0 ? " from the end" : "");
    if (when.kind == WHEN_TIME)
        return result_printf(result, "after %g s", (double)when.value / 1e6);
    if (when.kind == WHEN_EACH)
        return "with each category at its own maximum";
    return result_printf(result, "at %s", when_label(when, result));
}

const char *when_opening(struct when when, struct result *result)
{
    if (when.kind == WHEN_TIME)
        return result_printf(result, "At %.3f s", (double)when.value / 1e6);
    if (when.kind == WHEN_EVENT)
        return result_printf(result, "After event %" PRId64, when.value);
    return moments[when.kind].opening;
}

const char *place_label(const struct allocator *allocator, int64_t step, enum phase phase,
                        struct result *result)
{
    const char *pass = phase == PHASE_BETWEEN ? "between passes" : phase_name(phase);

    if (!known(step))
        return pass;
    return result_printf(result, "%sstep %" PRId64 "%s%s",
                         allocator && allocator->history != HISTORY_WHOLE ? "recorded " : "", step,
                         pass ? ", " : "", pass ? pass : "");
}

const char *duration_words(struct result *result, int64_t time_ns)
{
    double seconds = (double)time_ns / 1e9;

    return seconds < 120    ? result_printf(result, "%.*f s", seconds < 10 ? 2 : 1, seconds)
           : seconds < 7200 ? result_printf(result, "%.1f min", seconds / 60)
                            : result_printf(result, "%.1f h", seconds / 3600);
}
