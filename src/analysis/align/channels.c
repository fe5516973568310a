/* Sorts each log's samples into channels: one for each GPU, each process on it, and their sum. */
#include "analysis/align/align_state.h"

struct gatherer {
    struct align_state *state;
    size_t source, first_channel;
    struct intern keys; /* numbers the source's channels */
};

static struct channel *channel_for(struct gatherer *gatherer, enum channel_kind kind, int64_t gpu,
                                   int64_t pid, const struct stamp *time)
{
    struct align_state *state = gatherer->state;
    enum clock_kind stamps = known(time_checked(time->ns)) ? time->clock : STAMP_NONE;
    int64_t key[] = {kind, gpu, pid, stamps};
    size_t index = gatherer->first_channel + intern_bytes(&gatherer->keys, key, sizeof key);

    if (index == state->channels.count) {
        struct channel *channel = arena_alloc(state->arena, sizeof *channel);
        *channel = (struct channel){.kind = kind,
                                    .source = gatherer->source,
                                    .logged_gpu = gpu,
                                    .pid = pid,
                                    .stamps = stamps,
                                    .zone_s = time->zone_s,
                                    .peak_bytes = NO_VALUE,
                                    .total_bytes = NO_VALUE,
                                    .last_poll = NO_VALUE,
                                    .by_level_only = stamps == STAMP_NONE};
        channel->series.clock = state_private_clock(gatherer->source, stamps);
        channel->series.resolution_ns = stamps == STAMP_NONE ? 0 : larger(time->resolution_ns, 0);
        VEC_PUSH(&state->channels, channel);
    }
    return state->channels.items[index];
}

/* With `sums`, the figures of one poll are added up. */
static const struct point *add_sample(struct channel *channel, const struct stamp *time,
                                      int64_t poll, int64_t bytes, bool sums)
{
    point_list *points = &channel->series.points;
    int64_t time_ns = channel->stamps != STAMP_NONE ? time->ns
                      : known(poll)                 ? poll * SECOND
                                                    : (int64_t)points->count * SECOND;

    if (points->count && sums && known(poll) && poll == channel->last_poll) {
        VEC_LAST(points)->bytes += bytes;
        return VEC_LAST(points);
    }
    /* Polls within one printed second keep their order, and can be told apart. */
    int64_t last_ns = points->count ? VEC_LAST(points)->time_ns : NO_VALUE;
    if (time_ns <= last_ns && last_ns - time_ns < MILLISECOND)
        time_ns = last_ns + 1;
    channel->last_poll = poll;
    return VEC_PUSH(points, (struct point){time_ns, bytes});
}

static void gather_gpus(struct gatherer *gatherer, const struct log *log)
{
    struct map has_own_figure = {0};

    VEC_EACH (const struct gpu_sample, sample, &log->gpu_samples)
        if (!sample->instance && known(sample->used_bytes))
            map_at(&has_own_figure, sample->gpu, 1);
    VEC_EACH (const struct gpu_sample, sample, &log->gpu_samples) {
        /* In a container, a GPU that is divided may show its instances only. */
        if (sample->instance && map_find(&has_own_figure, sample->gpu))
            continue;
        struct channel *channel =
            channel_for(gatherer, CHANNEL_GPU, sample->gpu, NO_VALUE, &sample->time);
        if (!sample->instance)
            channel->total_bytes = larger(channel->total_bytes, sample->total_bytes);
        if (!known(sample->used_bytes))
            continue;
        channel->of_instances = sample->instance != NULL;
        add_sample(channel, &sample->time, sample->poll, sample->used_bytes, channel->of_instances);
    }
    map_release(&has_own_figure);
}

static void gather_processes(struct gatherer *gatherer, const struct log *log)
{
    VEC_EACH (const struct process_sample, sample, &log->process_samples) {
        struct channel *listed =
            channel_for(gatherer, CHANNEL_LISTED, sample->gpu, NO_VALUE, &sample->time);
        if (!known(sample->pid)) {
            add_sample(listed, &sample->time, sample->poll, larger(sample->used_bytes, 0), true);
            continue;
        }
        struct channel *process =
            channel_for(gatherer, CHANNEL_PROCESS, sample->gpu, sample->pid, &sample->time);
        process->name = process->name ? process->name : sample->name;
        process->type = process->type ? process->type : sample->type;
        if (!known(sample->used_bytes))
            continue;
        int64_t time_ns =
            add_sample(listed, &sample->time, sample->poll, sample->used_bytes, true)->time_ns;
        point_list *points = &process->series.points;
        if (points->count && VEC_LAST(points)->time_ns == time_ns)
            VEC_LAST(points)->bytes += sample->used_bytes; /* on two instances of one GPU */
        else
            VEC_PUSH(points, (struct point){time_ns, sample->used_bytes});
    }
}

void channels_gather(struct align_state *state)
{
    for (size_t source = 0; source < state->run->sources.count; source++) {
        const struct log *log = &state_source(state, source)->log;
        struct gatherer gatherer = {state, source, .first_channel = state->channels.count};
        int64_t most_samples = 0;

        gather_gpus(&gatherer, log);
        gather_processes(&gatherer, log);
        intern_release(&gatherer.keys);
        for (size_t i = gatherer.first_channel; i < state->channels.count; i++) {
            struct channel *channel = state->channels.items[i];
            series_finish(&channel->series);
            if (channel->series.points.count)
                channel->peak_bytes = series_peak(&channel->series)->bytes;
            most_samples = larger(most_samples, (int64_t)channel->series.points.count);
        }
        for (size_t i = gatherer.first_channel; i < state->channels.count; i++)
            state->channels.items[i]->source_samples = most_samples;
    }
}
