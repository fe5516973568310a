/* One series for each GPU and each process on it, from however many logs sampled them. The log
 * with the most samples is followed; others add what lies before or after it, and a higher peak. */
#include "analysis/align/align_state.h"

static int compare_channels(const void *left, const void *right)
{
    const struct channel *a = *(struct channel *const *)left, *b = *(struct channel *const *)right;

    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    if (a->source_samples != b->source_samples)
        return COMPARE(b->source_samples, a->source_samples);
    if (a->source != b->source)
        return COMPARE(a->source, b->source);
    return a->stamps != b->stamps ? COMPARE(a->stamps, b->stamps)
                                  : COMPARE(a->logged_gpu, b->logged_gpu);
}

static void extend(struct series *series, const struct channel *channel)
{
    const struct point *peak = series->points.items ? series_peak(series) : NULL;
    struct interval covered = {INT64_MAX, INT64_MAX};

    if (peak)
        covered = (struct interval){series->points.items[0].time_ns - channel->series.resolution_ns,
                                    VEC_LAST(&series->points)->time_ns + series->resolution_ns};
    bool wants_peak = peak && channel->kind == CHANNEL_GPU && channel->peak_bytes > peak->bytes;
    VEC_EACH (const struct point, point, &channel->series.points) {
        bool is_peak = wants_peak && point->bytes == channel->peak_bytes;
        if (is_peak || point->time_ns < covered.from_ns || point->time_ns > covered.to_ns)
            VEC_PUSH(&series->points, *point);
        wants_peak &= !is_peak;
    }
    points_sort(&series->points);
}

/* On `clock` if a channel is, else on that of the highest sample. */
static struct sampled_figure sampled_figure_of(struct channel *const *channels, size_t count,
                                               int64_t clock)
{
    struct sampled_figure sampled_figure = {.peak_bytes = NO_VALUE, .series.clock = NO_VALUE};
    bool has_clock = false;

    for (size_t i = 0; i < count; i++) {
        const struct channel *channel = channels[i];
        sampled_figure.samples += (int64_t)channel->series.points.count;
        has_clock |= channel->series.points.count && channel->series.clock == clock;
        if (channel->peak_bytes > sampled_figure.peak_bytes) {
            sampled_figure.peak_bytes = channel->peak_bytes;
            sampled_figure.series.clock = channel->series.clock;
        }
    }
    sampled_figure.series.clock = has_clock ? clock : sampled_figure.series.clock;
    for (size_t i = 0; i < count; i++) {
        if (!channels[i]->series.points.count ||
            channels[i]->series.clock != sampled_figure.series.clock)
            continue;
        if (!sampled_figure.main) {
            sampled_figure.main = channels[i];
            sampled_figure.series.resolution_ns = channels[i]->series.resolution_ns;
            sampled_figure.series.period_ns = channels[i]->series.period_ns;
        }
        extend(&sampled_figure.series, channels[i]);
    }
    return sampled_figure;
}

static void add_smi_process(struct align_state *state, struct gpu *gpu,
                            struct channel *const *channels, size_t count)
{
    struct smi_process *smi_process = arena_alloc(state->arena, sizeof *smi_process);

    *smi_process =
        (struct smi_process){gpu, channels[0]->pid,
                             .used = sampled_figure_of(channels, count, gpu->listed.series.clock)};
    for (size_t i = 0; i < count; i++) {
        smi_process->name = smi_process->name ? smi_process->name : channels[i]->name;
        smi_process->type = smi_process->type ? smi_process->type : channels[i]->type;
    }
    VEC_PUSH(&gpu->smi_processes, smi_process);
}

static void fill(struct align_state *state, struct gpu *gpu, int64_t job_clock)
{
    struct channel **channels = gpu->channels.items;

    VEC_SORT(&gpu->channels, compare_channels);
    gpu->used = gpu->listed = sampled_figure_of(channels, 0, NO_VALUE);
    for (size_t first = 0, end = 0; first < gpu->channels.count; first = end) {
        const struct channel *channel = channels[first];
        while (end < gpu->channels.count && channels[end]->kind == channel->kind &&
               channels[end]->pid == channel->pid)
            end++;
        if (channel->kind == CHANNEL_GPU)
            gpu->used = sampled_figure_of(channels + first, end - first, job_clock);
        else if (channel->kind == CHANNEL_LISTED)
            gpu->listed = sampled_figure_of(channels + first, end - first,
                                            known(job_clock) ? job_clock : gpu->used.series.clock);
        else
            add_smi_process(state, gpu, channels + first, end - first);
    }
    gpu->row.samples = gpu->used.samples;
    gpu->row.peak_used_bytes = gpu->used.peak_bytes;
}

void gpus_fill(struct align_state *state)
{
    int64_t job_clock = NO_VALUE;

    VEC_EACH (struct device_process *const, device_process, &state->device_processes)
        if (device_process_is_timed(*device_process))
            job_clock = smaller(job_clock, (*device_process)->clock);
    VEC_EACH (struct gpu *, gpu, &state->gpus)
        fill(state, *gpu, job_clock);
}

bool gpu_peaks_coincide(const struct gpu *gpu)
{
    const struct sampled_figure *used = &gpu->used, *listed = &gpu->listed;

    return used->main && listed->main && !used->main->unjoined && !listed->main->unjoined &&
           (used->main->by_level_only || listed->main->by_level_only) && listed->peak_bytes &&
           (used->samples == 1) == (listed->samples == 1);
}
