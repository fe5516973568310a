/* One series for each GPU and each process on it, from however many logs sampled them. The log
 * with the most samples is followed; others add what lies before or after it, and a higher peak. */
#include "analysis/align/align_state.h"

static int compare_series(const void *left, const void *right)
{
    const struct log_series *a = *(struct log_series *const *)left,
                            *b = *(struct log_series *const *)right;

    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    if (a->origin->most_samples != b->origin->most_samples)
        return COMPARE(b->origin->most_samples, a->origin->most_samples);
    if (a->origin != b->origin)
        return COMPARE(a->origin, b->origin);
    return a->stamps != b->stamps ? COMPARE(a->stamps, b->stamps)
                                  : COMPARE(a->logged_gpu, b->logged_gpu);
}

static void extend(struct series *series, const struct log_series *logged)
{
    const struct point *peak = series_peak(series);
    struct interval covered = {series->points.items[0].time_ns - logged->series.resolution_ns,
                               VEC_LAST(&series->points)->time_ns + series->resolution_ns};
    bool wants_peak = logged->kind == SERIES_OF_GPU && logged->peak_bytes > peak->bytes;
    VEC_EACH (const struct point, point, &logged->series.points) {
        bool is_peak = wants_peak && point->bytes == logged->peak_bytes;
        if (is_peak || point->time_ns < covered.from_ns || point->time_ns > covered.to_ns)
            VEC_PUSH(&series->points, *point);
        wants_peak &= !is_peak;
    }
    points_sort(&series->points);
}

/* On `clock` if one of the series is, else on that of the highest sample. */
static struct sampled_figure sampled_figure_of(struct log_series *const *log_series, size_t count,
                                               int64_t clock)
{
    struct sampled_figure sampled = {.peak_bytes = NO_VALUE, .series.clock = NO_VALUE};
    bool has_clock = false;

    for (size_t i = 0; i < count; i++) {
        const struct log_series *logged = log_series[i];
        sampled.samples += (int64_t)logged->series.points.count;
        has_clock |= logged->series.points.count && logged->series.clock == clock;
        if (logged->peak_bytes > sampled.peak_bytes) {
            sampled.peak_bytes = logged->peak_bytes;
            sampled.series.clock = logged->series.clock;
        }
    }
    sampled.log_peak_bytes = sampled.peak_bytes;
    sampled.series.clock = has_clock ? clock : sampled.series.clock;
    for (size_t i = 0; i < count; i++) {
        struct series *series = &log_series[i]->series;
        if (!series->points.count || series->clock != sampled.series.clock)
            continue;
        if (sampled.main) {
            extend(&sampled.series, log_series[i]);
            continue;
        }
        sampled.main = log_series[i];
        sampled.series = *series; /* taken over: a week's points are too many to copy */
        series->points = (point_list){0};
    }
    return sampled;
}

static void add_smi_process(struct align_state *state, struct gpu *gpu,
                            struct log_series *const *log_series, size_t count)
{
    struct smi_process *smi_process = arena_alloc(state->arena, sizeof *smi_process);

    *smi_process = (struct smi_process){
        gpu, log_series[0]->pid,
        .used = sampled_figure_of(log_series, count, gpu->process_sum.series.clock)};
    for (size_t i = 0; i < count; i++) {
        smi_process->name = smi_process->name ? smi_process->name : log_series[i]->name;
        smi_process->type = smi_process->type ? smi_process->type : log_series[i]->type;
    }
    ARENA_PUSH(state->arena, &gpu->smi_processes, smi_process);
    ARENA_PUSH(state->arena, &gpu->figures, &smi_process->used);
}

static void fill(struct align_state *state, struct gpu *gpu, int64_t job_clock)
{
    struct log_series **log_series = gpu->log_series.items;

    VEC_SORT(&gpu->log_series, compare_series);
    gpu->used = gpu->process_sum = sampled_figure_of(log_series, 0, NO_VALUE);
    ARENA_PUSH(state->arena, &gpu->figures, &gpu->used);
    ARENA_PUSH(state->arena, &gpu->figures, &gpu->process_sum);
    for (size_t first = 0, end = 0; first < gpu->log_series.count; first = end) {
        const struct log_series *logged = log_series[first];
        while (end < gpu->log_series.count && log_series[end]->kind == logged->kind &&
               log_series[end]->pid == logged->pid)
            end++;
        if (logged->kind == SERIES_OF_GPU)
            gpu->used = sampled_figure_of(log_series + first, end - first, job_clock);
        else if (logged->kind == SERIES_OF_PROCESS_SUM)
            gpu->process_sum =
                sampled_figure_of(log_series + first, end - first,
                                  known(job_clock) ? job_clock : gpu->used.series.clock);
        else
            add_smi_process(state, gpu, log_series + first, end - first);
    }
    gpu->row.samples = gpu->used.samples;
    gpu->row.peak_used_bytes = gpu->used.peak_bytes;
}

void gpus_merge_series(struct align_state *state)
{
    int64_t job_clock = NO_VALUE;

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes)
        if (device_process_is_timed(recorded))
            job_clock = smaller(job_clock, recorded->clock);
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        fill(state, gpu, job_clock);
}

bool gpu_peaks_coincide(const struct gpu *gpu)
{
    const struct sampled_figure *used = &gpu->used, *listed = &gpu->process_sum;

    return used->main && listed->main && !used->main->origin->left_out &&
           !listed->main->origin->left_out &&
           (used->main->by_peak_only || listed->main->by_peak_only) && listed->peak_bytes &&
           (used->samples == 1) == (listed->samples == 1);
}
