#include "analysis/ledger/surroundings.h"

#include "analysis/findings/spread.h"

enum { UNLISTED_POLLS = 41, MAX_SHARERS = 64 };

static const struct figure no_figure = {NO_VALUE, EVIDENCE_MEASURED};

static struct figure foreign_at(const struct tenant *tenant, int64_t time_ns)
{
    const struct curve *foreign = &tenant->foreign;

    if (!tenant_knows_foreign(tenant))
        return no_figure;
    if (known(tenant->untimed_foreign_bytes))
        return (struct figure){tenant->untimed_foreign_bytes, EVIDENCE_ESTIMATED};
    if (!known(time_ns))
        return (struct figure){foreign->peak_bytes,
                               tenant->has_allocator ? EVIDENCE_ESTIMATED : EVIDENCE_MEASURED};
    bool is_stale = known(tenant->foreign_until_ns) && time_ns > tenant->foreign_until_ns;
    return (struct figure){curve_at(foreign, time_ns),
                           is_stale ? EVIDENCE_ESTIMATED : EVIDENCE_MEASURED};
}

static void set_context(struct surroundings *around, int64_t bytes, enum evidence evidence)
{
    around->outside = (struct figure){bytes + larger(around->foreign.bytes, 0), evidence};
}

static void disagree(struct surroundings *around, const char *sentence, int64_t bytes)
{
    around->disagreement = sentence;
    around->disagreement_bytes = bytes;
}

/* With no quiet sample, the highest sample is taken to show the highest level. */
static int64_t excess_of_peaks(const struct gauge *gauge, int64_t held_bytes,
                               struct surroundings *around)
{
    if (gauge->peak_bytes >= held_bytes)
        return gauge->peak_bytes - held_bytes;
    if (gauge->main)
        disagree(around, "nvidia-smi never shows as much memory as the job held by its own records",
                 held_bytes - gauge->peak_bytes);
    return NO_VALUE;
}

static int64_t level_of(const struct tenant *tenant)
{
    return tenant->link == LINK_BY_LEVEL ? tenant->level_bytes : tenant->held.peak_bytes;
}

/* The two logs are polled apart, so one pair of samples says little: the median of many does. */
static struct figure unlisted_at(const struct card *card, int64_t poll_ns)
{
    const point_list *polls = &card->listed.series.points;
    int64_t gaps[UNLISTED_POLLS];
    size_t count = 0, middle = points_until(polls, poll_ns);
    const struct point *own = series_exactly_at(&card->listed.series, poll_ns);

    if (!card->used.main || !own)
        return no_figure;
    if (card->used.series.clock != card->listed.series.clock)
        return card_peaks_coincide(card)
                   ? (struct figure){card->used.peak_bytes - card->listed.peak_bytes,
                                     EVIDENCE_ESTIMATED}
                   : no_figure;
    for (size_t i = middle > UNLISTED_POLLS / 2 ? middle - UNLISTED_POLLS / 2 : 0;
         i < polls->count && i <= middle + UNLISTED_POLLS / 2; i++) {
        const struct point *used = series_near(&card->used.series, polls->items[i].time_ns);
        if (used && polls->items[i].bytes && used->bytes >= polls->items[i].bytes)
            gaps[count++] = used->bytes - polls->items[i].bytes;
    }
    if (count)
        return (struct figure){spread_of(gaps, count).median, EVIDENCE_DERIVED};
    const struct point *used = series_near(&card->used.series, poll_ns);
    return (struct figure){used ? used->bytes - own->bytes : NO_VALUE, EVIDENCE_DERIVED};
}

static void add_listed_others(const struct tenant *tenant, enum evidence evidence,
                              struct surroundings *around)
{
    around->others = (struct figure){0, evidence};
    around->other.count = 0;
    VEC_EACH (struct listing *const, each, &tenant->card->listings) {
        const struct listing *listing = *each;
        const struct point *sample = series_exactly_at(&listing->used.series, around->poll_ns);
        if (listing == tenant->listing || !sample)
            continue;
        if (listing->tenant) {
            around->peer_bytes += sample->bytes;
            continue;
        }
        around->others.bytes += sample->bytes;
        other_processes_add(&around->other, listing->pid, sample->bytes, listing->name);
    }
    around->unlisted = unlisted_at(tenant->card, around->poll_ns);
    around->fills_gpu = around->unlisted.bytes >= 0;
    if (known(around->unlisted.bytes) && !around->fills_gpu) {
        disagree(around, "nvidia-smi's processes add up to more than its figure for the GPU",
                 -around->unlisted.bytes);
        around->unlisted = no_figure;
    }
}

static void from_listing(const struct tenant *tenant, int64_t time_ns, struct surroundings *around)
{
    const struct gauge *gauge = &tenant->listing->used;
    bool by_time = tenant->link == LINK_BY_TIME && known(time_ns);
    struct figure context =
        by_time ? quiet_excess(&gauge->series, &tenant->listing->tenant, 1, time_ns) : no_figure;

    if (!known(context.bytes))
        context =
            (struct figure){excess_of_peaks(gauge, level_of(tenant), around), EVIDENCE_ESTIMATED};
    if (!known(context.bytes))
        return;
    bool is_covered = by_time && series_near(&gauge->series, time_ns);
    set_context(around, context.bytes, is_covered ? context.evidence : EVIDENCE_ESTIMATED);
    around->poll_ns =
        (by_time ? series_nearest(&gauge->series, time_ns) : series_peak(&gauge->series))->time_ns;
    add_listed_others(tenant, is_covered ? EVIDENCE_MEASURED : EVIDENCE_ESTIMATED, around);
}

static bool shares_gpu_figure(const struct tenant *tenant, const struct tenant *other)
{
    return other->link == tenant->link && !other->listing;
}

/* Without a figure for the process, what the GPU held before the job is taken to be others', and
 * the rest is shared equally among the recorded processes. */
static void from_gpu(const struct tenant *tenant, int64_t time_ns, struct surroundings *around)
{
    const struct gauge *gauge = &tenant->card->used;
    struct tenant *sharers[MAX_SHARERS];
    int64_t count = 0, held_bytes = 0, baseline = NO_VALUE;
    struct figure excess = no_figure;

    VEC_EACH (struct tenant *const, other, &tenant->card->tenants)
        if (shares_gpu_figure(tenant, *other)) {
            if (count == MAX_SHARERS)
                return;
            sharers[count++] = *other;
            held_bytes += level_of(*other);
            if (*other != tenant)
                around->peer_bytes +=
                    known(time_ns) ? curve_at(&(*other)->held, time_ns) : level_of(*other);
        }
    if (tenant->link == LINK_BY_TIME && known(time_ns)) {
        excess = quiet_excess(&gauge->series, sharers, (size_t)count, time_ns);
        baseline = quiet_baseline(&gauge->series, sharers, (size_t)count);
    }
    if (!known(excess.bytes)) {
        excess = (struct figure){excess_of_peaks(gauge, held_bytes, around), EVIDENCE_ESTIMATED};
        baseline = series_lowest(&gauge->series);
    }
    if (!known(excess.bytes) || !count)
        return;
    around->fills_gpu = true;
    if (known(time_ns) && !series_near(&gauge->series, time_ns))
        excess.evidence = EVIDENCE_ESTIMATED;
    around->sum_evidence = excess.evidence;
    if (!known(baseline) || baseline > excess.bytes) {
        around->unexplained = excess;
        return;
    }
    set_context(around, (excess.bytes - baseline) / count, EVIDENCE_ESTIMATED);
    around->others = (struct figure){baseline, EVIDENCE_ESTIMATED};
}

struct surroundings surroundings_of(const struct tenant *tenant, int64_t time_ns)
{
    struct surroundings around = {no_figure,
                                  foreign_at(tenant, time_ns),
                                  no_figure,
                                  no_figure,
                                  no_figure,
                                  .sum_evidence = EVIDENCE_ESTIMATED,
                                  .other = {NO_VALUE, NO_VALUE, NO_VALUE, NULL},
                                  .poll_ns = NO_VALUE};
    struct surroundings stated = around;
    const struct message_ref *message = tenant_message(tenant);

    if (tenant->link != LINK_NONE && tenant->listing)
        from_listing(tenant, time_ns, &around);
    else if (tenant->link != LINK_NONE)
        from_gpu(tenant, time_ns, &around);
    if (!message || (known(around.outside.bytes) && around.outside.evidence != EVIDENCE_ESTIMATED))
        return around;
    /* What PyTorch read from the driver is better than an estimate. */
    surroundings_from_message(tenant, message, &stated);
    bool knows_more =
        known(stated.outside.bytes) || (!around.fills_gpu && !known(around.outside.bytes));
    return knows_more ? stated : around;
}

bool surroundings_has_peer(const struct surroundings *around, const struct tenant *tenant,
                           const struct tenant *peer)
{
    if (peer == tenant || around->is_from_message)
        return false;
    if (!tenant->listing)
        return around->fills_gpu && shares_gpu_figure(tenant, peer);
    return peer->listing && known(around->poll_ns) &&
           series_exactly_at(&peer->listing->used.series, around->poll_ns);
}
