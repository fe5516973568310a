/* A node's log may run all day and show other jobs. This finds the job's own time in it, and makes
 * each figure's peak that of this time.
 *
 * That time is what was recorded inside the job, and as long before and after as nvidia-smi lists
 * the process without a break, since a trace may cover only part of it. */
#include "analysis/align/align_state.h"

/* nvidia-smi can hang this long while a context is made or torn down; a job takes longer to start.
 */
#define LONGEST_STALL_NS (5 * SECOND)

static const struct interval no_time = {NO_VALUE, NO_VALUE};

static struct interval joined(struct interval a, struct interval b)
{
    return (struct interval){smaller(a.from_ns, b.from_ns), larger(a.to_ns, b.to_ns)};
}

/* The unbroken stretch of a process's samples around one: containers use a pid again and again. */
static struct interval stretch_around(const struct series *series, const struct point *sample)
{
    const struct point *first = sample, *last = sample;
    int64_t break_ns = larger(series_reach_ns(series), LONGEST_STALL_NS);

    while (first > series->points.items && first->time_ns - first[-1].time_ns <= break_ns)
        first--;
    while (last < VEC_LAST(&series->points) && last[1].time_ns - last->time_ns <= break_ns)
        last++;
    return (struct interval){first->time_ns, last->time_ns + series->resolution_ns};
}

/* no_time unless it is known on that clock. */
static struct interval time_of(const struct device_process *recorded, int64_t clock)
{
    const struct series *listed =
        recorded->smi_process ? &recorded->smi_process->used.series : NULL;
    struct interval traced = {recorded->held.start_ns, recorded->held.end_ns};

    if (listed && recorded->link == LINK_BY_PEAK)
        return listed->clock == clock ? stretch_around(listed, series_peak(listed)) : no_time;
    if (!device_process_is_timed(recorded) || recorded->link == LINK_BY_PEAK ||
        recorded->clock != clock)
        return no_time;
    if (!listed || recorded->link != LINK_BY_TIME)
        return traced;
    return joined(traced, joined(stretch_around(listed, series_nearest(listed, traced.from_ns)),
                                 stretch_around(listed, series_nearest(listed, traced.to_ns))));
}

static struct interval time_of_all(const device_process_list *device_processes, int64_t clock)
{
    struct interval time = no_time;

    VEC_EACH_POINTER (struct device_process, recorded, device_processes)
        time = joined(time, time_of(recorded, clock));
    return time;
}

/* A sample just outside the time counts only for lack of any within: it may be the next job's. */
static void limit_peak(struct sampled_figure *sampled, int64_t clock, struct interval time)
{
    const struct series *series = &sampled->series;

    if (!sampled->main || series->clock != clock || !known(time.from_ns))
        return;
    int64_t slack_ns = smaller(series->period_ns, SECOND) + SAMPLE_GUARD_NS,
            reach_ns = series_reach_ns(series);
    sampled->peak_bytes =
        series_range(series, time.from_ns - series->resolution_ns, time.to_ns + slack_ns).high;
    if (!known(sampled->peak_bytes))
        sampled->peak_bytes =
            series_range(series, time.from_ns - reach_ns, time.to_ns + reach_ns).high;
}

/* With nothing but sizes to go by, a peak that the job's processes and their contexts cannot
 * explain, in a log whose level changes, may be anybody's. */
static bool peak_may_be_anothers(const struct gpu *gpu)
{
    int64_t explained_bytes = series_range(&gpu->used.series, -INT64_MAX, INT64_MAX).low;

    VEC_EACH_POINTER (struct device_process, recorded, &gpu->device_processes) {
        if (recorded->link != LINK_BY_PEAK || recorded->smi_process)
            return false;
        explained_bytes =
            known_sum(explained_bytes, recorded->held.peak_bytes + 2 * LARGE_CONTEXT_BYTES);
    }
    return gpu->device_processes.count && gpu->used.peak_bytes > explained_bytes;
}

void job_time_limit_peaks(struct align_state *state)
{
    struct interval whole_job = time_of_all(&state->device_processes, RUN_CLOCK);

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        bool is_used = gpu->device_processes.count;
        int64_t clock = is_used ? gpu_figure(gpu)->series.clock : RUN_CLOCK;
        struct interval time = is_used ? time_of_all(&gpu->device_processes, clock) : whole_job;
        VEC_EACH_POINTER (struct sampled_figure, sampled, &gpu->figures)
            limit_peak(sampled, clock, time);
        gpu->row.job_peak_used_bytes = peak_may_be_anothers(gpu) ? NO_VALUE : gpu->used.peak_bytes;
    }
}
