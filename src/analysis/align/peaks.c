#include "analysis/align/peaks.h"

#include "analysis/align/align_state.h"

/* The highest figures of the moments that can be broken down: a trace's or a profiler's. */
static struct counters peak_of_history(const struct device_process *recorded)
{
    const struct allocator *allocator = &recorded->allocator;

    if (allocator->trace)
        return allocator->trace->digest.peak;
    return allocator->history == HISTORY_NONE ? no_counters
                                              : readings_peak(device_process_readings(recorded));
}

/* Takes in PyTorch's own peak counters, which may be `error_bytes` too high by rounding. Counters
 * below what the snapshot shows were read earlier or were reset, and say nothing of the peak. */
static void take_counters(struct allocator *allocator, struct counters stated, int64_t error_bytes,
                          enum peak_source source)
{
    struct counters *peak = &allocator->peak;
    struct counters shown = counters_larger(*peak, allocator->trace ? allocator->end : no_counters);
    int64_t *figures[] = {&peak->requested, &peak->allocated, &peak->reserved};

    if (is_clearly_above(shown.allocated, stated.allocated) ||
        is_clearly_above(shown.reserved, stated.reserved))
        return;
    if (!known(peak->allocated) || is_clearly_above(stated.allocated, peak->allocated)) {
        allocator->peak_source = source;
        peak->requested = known(stated.allocated) ? NO_VALUE : peak->requested;
        peak->active = stated.active;
    }
    for (enum metric metric = 0; metric <= METRIC_RESERVED; metric++) {
        int64_t bytes = counter_of(stated, metric);

        if (bytes > known_sum(*figures[metric], error_bytes))
            *figures[metric] = bytes;
        allocator->peak_is_known[metric] =
            known(bytes) || (allocator->peak_is_known[metric] && known(*figures[metric]));
    }
}

static void take_summaries(struct device_process *recorded)
{
    const reading_list *summaries = &recorded->readings[READING_SUMMARY];
    int64_t error_bytes = 0;

    VEC_EACH_POINTER (const struct reading, reading, summaries)
        error_bytes = larger(error_bytes, reading->precision_bytes);
    take_counters(&recorded->allocator, readings_peak(summaries), error_bytes, PEAK_BY_SUMMARY);
}

/* A message is one state and no peak, but it proves that a lower peak is out of date. */
static void take_message(struct device_process *recorded)
{
    struct allocator *allocator = &recorded->allocator;
    struct counters stated = device_process_oom_bytes(recorded);

    if (!is_clearly_above(stated.allocated, allocator->peak.allocated))
        return;
    stated.reserved = larger(stated.reserved, allocator->peak.reserved);
    allocator->peak = stated;
    allocator->peak_source = PEAK_BY_MESSAGE;
    for (enum metric metric = 0; metric <= METRIC_RESERVED; metric++)
        allocator->peak_is_known[metric] = false;
}

void peaks_decide(const struct align_state *state, struct device_process *recorded)
{
    struct allocator *allocator = &recorded->allocator;
    struct counters history = peak_of_history(recorded);

    allocator->trace_is_complete =
        process_stated(state, recorded->process, "trace_is_complete", allocator->device) == 1;
    /* A block of code that was recorded on its own has the peaks of that block. A summary has those
     * of the whole process. */
    bool is_block = allocator->history == HISTORY_PARTIAL && allocator->trace_is_complete;

    allocator->peak = history;
    for (enum metric metric = 0; metric <= METRIC_RESERVED; metric++)
        allocator->peak_is_known[metric] = allocator->history == HISTORY_WHOLE || is_block;
    take_counters(
        allocator,
        (struct counters){
            NO_VALUE,
            process_stated(state, recorded->process, "peak_allocated_bytes", allocator->device),
            NO_VALUE,
            process_stated(state, recorded->process, "peak_reserved_bytes", allocator->device)},
        0, PEAK_BY_MANIFEST);
    /* A process that was killed has logged steps since its last snapshot. */
    if (allocator->logged_steps.count) {
        const struct logged_step *last = *VEC_LAST(&allocator->logged_steps);
        if (is_clearly_above(last->peak_allocated_bytes, allocator->peak.allocated))
            take_counters(allocator,
                          (struct counters){NO_VALUE, last->peak_allocated_bytes, NO_VALUE,
                                            last->peak_reserved_bytes},
                          0, PEAK_BY_MANIFEST);
    }
    if (!is_block) {
        take_summaries(recorded);
        take_message(recorded);
    }
    allocator->history_peak_bytes =
        allocator->trace ? larger(history.allocated, allocator->end.allocated) : history.allocated;
    allocator->peak_is_lost =
        is_clearly_above(allocator->peak.allocated, allocator->history_peak_bytes);
}

/* Whether nvidia-smi's highest sample in the job's time can be its peak. It is not if PyTorch alone
 * held more. Nor is it known if that time is only that of a partial history, because no log lists
 * the process, and the GPU was fuller outside it. */
static bool samples_show_peak(const struct allocator *allocator, int64_t bytes)
{
    const struct device_process *recorded = allocator->device_process;

    return !is_clearly_above(allocator->peak.reserved, bytes) &&
           (recorded->smi_process || !recorded->gpu || allocator->history != HISTORY_PARTIAL ||
            allocator->trace_is_complete ||
            !is_clearly_above(recorded->gpu->row.peak_used_bytes, bytes));
}

struct peak peak_of_allocator(const struct allocator *allocator, enum metric metric)
{
    const struct device_process *recorded = allocator->device_process;
    struct peak peak = {NO_VALUE, .allocator = allocator};

    if (metric <= METRIC_RESERVED) {
        peak.bytes = counter_of(
            counters_larger(counters_larger(allocator->peak, allocator->end),
                            allocator->trace ? allocator->trace->digest.peak : no_counters),
            metric);
        peak.is_known = allocator->peak_is_known[metric];
    } else if (metric == METRIC_CUDA) {
        peak.bytes = recorded->cuda ? recorded->cuda->total.peak_bytes : NO_VALUE;
        peak.is_known = known(peak.bytes);
    } else {
        peak.bytes = metric == METRIC_GPU_USED ? allocator->peak_gpu_used_bytes
                     : recorded->smi_process   ? recorded->smi_process->used.peak_bytes
                                               : NO_VALUE;
        peak.is_known = known(peak.bytes) && samples_show_peak(allocator, peak.bytes);
    }
    peak.doubtful = peak.is_known ? NULL : allocator;
    return peak;
}

/* Where CUPTI recorded some processes, those are the job, and the rest of a log is not. */
static int64_t peak_of_logs(const struct align_state *state, int64_t index, enum metric metric)
{
    bool has_job = false;
    int64_t bytes = NO_VALUE;

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        has_job |= recorded->gpu != NULL;
        if (metric == METRIC_CUDA && recorded->cuda)
            bytes = larger(bytes, recorded->cuda->total.peak_bytes);
    }
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        if ((known(index) && gpu->row.index != index) || (has_job && !gpu->device_processes.count))
            continue;
        if (metric == METRIC_GPU_USED)
            bytes = larger(bytes, gpu->row.job_peak_used_bytes);
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
            if (metric == METRIC_PROCESS_USED && (smi_process->device_process || !has_job))
                bytes = larger(bytes, smi_process->used.peak_bytes);
    }
    return bytes;
}

struct peak peak_of_run(const struct alignment *alignment, int64_t rank, int64_t device,
                        enum metric metric)
{
    struct peak peak = {.bytes = NO_VALUE};

    if (!alignment->allocators.count)
        peak.bytes = peak_of_logs(alignment->state, device, metric);
    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        if (!ranks_admit(rank, device, allocator) || allocator_is_idle(allocator))
            continue;
        struct peak own = peak_of_allocator(allocator, metric);

        peak.doubtful = peak.doubtful ? peak.doubtful : own.doubtful;
        if (own.bytes > peak.bytes) {
            peak.bytes = own.bytes;
            peak.allocator = allocator;
        }
    }
    peak.is_known = known(peak.bytes) && !peak.doubtful;
    return peak;
}

bool peak_may_be_missed(const struct allocator *allocator, struct when when)
{
    if (when.kind > WHEN_PEAK_RESERVED && when.kind != WHEN_EACH)
        return false;
    if (when.kind == WHEN_PEAK_RESERVED && allocator->trace)
        return !allocator->peak_is_known[METRIC_RESERVED] ||
               is_clearly_above(allocator->peak.reserved, allocator->trace->digest.peak.reserved);
    return allocator->peak_is_lost || !allocator->peak_is_known[METRIC_ALLOCATED];
}
