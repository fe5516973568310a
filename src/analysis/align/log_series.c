/* Sorts each log's samples into series: for each GPU, each process on it, and those processes'
 * sum. */
#include "analysis/align/align_state.h"

struct gatherer {
    struct align_state *state;
    struct origin *origin;
    size_t first_series;
    struct intern keys; /* numbers the source's series */
};

static struct log_series *series_for(struct gatherer *gatherer, enum series_kind kind, int64_t gpu,
                                     int64_t pid, const struct stamp *time)
{
    struct align_state *state = gatherer->state;
    enum clock_kind stamps = known(time_checked(time->ns)) ? time->clock : STAMP_NONE;
    int64_t key[] = {kind, gpu, pid, stamps};
    size_t index = gatherer->first_series + intern_bytes(&gatherer->keys, key, sizeof key);

    if (index == state->log_series.count) {
        struct log_series *logged = arena_alloc(state->arena, sizeof *logged);
        *logged = (struct log_series){.kind = kind,
                                      .origin = gatherer->origin,
                                      .logged_gpu = gpu,
                                      .pid = pid,
                                      .stamps = stamps,
                                      .zone_s = time->zone_s,
                                      .total_bytes = NO_VALUE,
                                      .last_poll = NO_VALUE,
                                      .by_peak_only = stamps == STAMP_NONE};
        logged->series.clock = gatherer->origin->private_clock + stamps;
        logged->series.resolution_ns = stamps == STAMP_NONE ? 0 : larger(time->resolution_ns, 0);
        ARENA_PUSH(state->arena, &state->log_series, logged);
    }
    return state->log_series.items[index];
}

/* With `sums`, the figures of one poll are added up. */
static const struct point *add_sample(struct log_series *logged, const struct stamp *time,
                                      int64_t poll, int64_t bytes, bool sums)
{
    point_list *points = &logged->series.points;
    int64_t time_ns = logged->stamps != STAMP_NONE ? time->ns
                      : known(poll)                ? poll * SECOND
                                                   : (int64_t)points->count * SECOND;

    if (points->count && sums && known(poll) && poll == logged->last_poll) {
        VEC_LAST(points)->bytes += bytes;
        return VEC_LAST(points);
    }
    /* Polls within one printed second keep their order, and can be told apart. */
    int64_t last_ns = points->count ? VEC_LAST(points)->time_ns : NO_VALUE;
    if (time_ns <= last_ns && last_ns - time_ns < MILLISECOND)
        time_ns = last_ns + 1;
    logged->last_poll = poll;
    return VEC_PUSH(points, (struct point){time_ns, bytes});
}

/* In a container, a GPU that is divided may show only its instances. Their sum then stands for it.
 */
static void gather_gpus(struct gatherer *gatherer, const struct log *log)
{
    struct gpu_sample sample;

    for (struct sample_walk walk = SAMPLES_WALK(&log->gpu_samples); samples_next(&walk, &sample);) {
        if (sample.instance && !known(sample.used_bytes))
            continue;
        struct log_series *logged =
            series_for(gatherer, SERIES_OF_GPU, sample.gpu, NO_VALUE, &sample.time);
        bool has_own_figure = logged->series.points.count && !logged->of_instances;
        if (!sample.instance)
            logged->total_bytes = larger(logged->total_bytes, sample.total_bytes);
        if (!known(sample.used_bytes) || (sample.instance && has_own_figure))
            continue;
        if (!sample.instance && logged->of_instances)
            logged->series.points.count = 0;
        logged->of_instances = sample.instance != NULL;
        add_sample(logged, &sample.time, sample.poll, sample.used_bytes, logged->of_instances);
    }
}

static void gather_processes(struct gatherer *gatherer, const struct log *log)
{
    struct process_sample sample;

    for (struct sample_walk walk = SAMPLES_WALK(&log->process_samples);
         samples_next(&walk, &sample);) {
        struct log_series *listed =
            series_for(gatherer, SERIES_OF_PROCESS_SUM, sample.gpu, NO_VALUE, &sample.time);
        if (!known(sample.pid)) {
            add_sample(listed, &sample.time, sample.poll, larger(sample.used_bytes, 0), true);
            continue;
        }
        struct log_series *process =
            series_for(gatherer, SERIES_OF_PROCESS, sample.gpu, sample.pid, &sample.time);
        process->name = process->name ? process->name : sample.name;
        process->type = process->type ? process->type : sample.type;
        if (!known(sample.used_bytes))
            continue;
        int64_t time_ns =
            add_sample(listed, &sample.time, sample.poll, sample.used_bytes, true)->time_ns;
        point_list *points = &process->series.points;
        if (points->count && VEC_LAST(points)->time_ns == time_ns)
            VEC_LAST(points)->bytes += sample.used_bytes; /* on two instances of one GPU */
        else
            VEC_PUSH(points, (struct point){time_ns, sample.used_bytes});
    }
}

void log_series_gather(struct align_state *state)
{
    VEC_EACH (struct origin, origin, &state->origins) {
        struct gatherer gatherer = {state, origin, .first_series = state->log_series.count};

        gather_gpus(&gatherer, origin->log);
        gather_processes(&gatherer, origin->log);
        intern_release(&gatherer.keys);
    }
    VEC_EACH_POINTER (struct log_series, logged, &state->log_series) {
        series_finish(&logged->series);
        logged->peak_bytes =
            logged->series.points.count ? series_peak(&logged->series)->bytes : NO_VALUE;
        logged->origin->most_samples =
            larger(logged->origin->most_samples, (int64_t)logged->series.points.count);
    }
}
