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
static struct gauge gauge_of(struct channel *const *channels, size_t count, int64_t clock)
{
    struct gauge gauge = {.peak_bytes = NO_VALUE, .series.clock = NO_VALUE};
    bool has_clock = false;

    for (size_t i = 0; i < count; i++) {
        const struct channel *channel = channels[i];
        gauge.samples += (int64_t)channel->series.points.count;
        has_clock |= channel->series.points.count && channel->series.clock == clock;
        if (channel->peak_bytes > gauge.peak_bytes) {
            gauge.peak_bytes = channel->peak_bytes;
            gauge.series.clock = channel->series.clock;
        }
    }
    gauge.series.clock = has_clock ? clock : gauge.series.clock;
    for (size_t i = 0; i < count; i++) {
        if (!channels[i]->series.points.count || channels[i]->series.clock != gauge.series.clock)
            continue;
        if (!gauge.main) {
            gauge.main = channels[i];
            gauge.series.resolution_ns = channels[i]->series.resolution_ns;
            gauge.series.period_ns = channels[i]->series.period_ns;
        }
        extend(&gauge.series, channels[i]);
    }
    return gauge;
}

static void add_listing(struct parts *parts, struct card *card, struct channel *const *channels,
                        size_t count)
{
    struct listing *listing = arena_alloc(parts->arena, sizeof *listing);

    *listing = (struct listing){card, channels[0]->pid,
                                .used = gauge_of(channels, count, card->listed.series.clock)};
    for (size_t i = 0; i < count; i++) {
        listing->name = listing->name ? listing->name : channels[i]->name;
        listing->type = listing->type ? listing->type : channels[i]->type;
    }
    VEC_PUSH(&card->listings, listing);
}

static void fill(struct parts *parts, struct card *card, int64_t job_clock)
{
    struct channel **channels = card->channels.items;

    VEC_SORT(&card->channels, compare_channels);
    card->used = card->listed = gauge_of(channels, 0, NO_VALUE);
    for (size_t first = 0, end = 0; first < card->channels.count; first = end) {
        const struct channel *channel = channels[first];
        while (end < card->channels.count && channels[end]->kind == channel->kind &&
               channels[end]->pid == channel->pid)
            end++;
        if (channel->kind == CHANNEL_GPU)
            card->used = gauge_of(channels + first, end - first, job_clock);
        else if (channel->kind == CHANNEL_LISTED)
            card->listed = gauge_of(channels + first, end - first,
                                    known(job_clock) ? job_clock : card->used.series.clock);
        else
            add_listing(parts, card, channels + first, end - first);
    }
    card->gpu.samples = card->used.samples;
    card->gpu.peak_used_bytes = card->used.peak_bytes;
}

void cards_fill(struct parts *parts)
{
    int64_t job_clock = NO_VALUE;

    VEC_EACH (struct tenant *const, tenant, &parts->tenants)
        if (tenant_is_timed(*tenant))
            job_clock = smaller(job_clock, (*tenant)->clock);
    VEC_EACH (struct card *, card, &parts->cards)
        fill(parts, *card, job_clock);
}

bool card_peaks_coincide(const struct card *card)
{
    const struct gauge *used = &card->used, *listed = &card->listed;

    return used->main && listed->main && !used->main->unjoined && !listed->main->unjoined &&
           (used->main->by_level_only || listed->main->by_level_only) && listed->peak_bytes &&
           (used->samples == 1) == (listed->samples == 1);
}
