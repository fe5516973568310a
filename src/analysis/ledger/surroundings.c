#include "analysis/ledger/surroundings.h"

#include "base/spread.h"

enum {
    UNLISTED_POLLS = 41, /* seconds of log: they outvote a start-up, yet follow a slow change */
    MAX_SHARERS = 64,    /* recorded processes on one GPU; MPS itself allows fewer */
};

static const struct figure no_figure = {NO_VALUE, EVIDENCE_MEASURED};

static struct figure foreign_at(const struct device_process *recorded, int64_t time_ns)
{
    const struct curve *foreign = &recorded->foreign;

    /* Without a trace's segments, PyTorch's share of CUPTI's allocations cannot be told apart. */
    if (!recorded->cuda || (recorded->has_allocator && !recorded->allocator.trace))
        return no_figure;
    if (known(recorded->untimed_foreign_bytes))
        return (struct figure){recorded->untimed_foreign_bytes, EVIDENCE_ESTIMATED};
    if (!known(time_ns))
        return (struct figure){foreign->peak_bytes,
                               recorded->has_allocator ? EVIDENCE_ESTIMATED : EVIDENCE_MEASURED};
    bool is_stale = known(recorded->foreign_until_ns) && time_ns > recorded->foreign_until_ns;
    return (struct figure){curve_at(foreign, time_ns),
                           is_stale ? EVIDENCE_ESTIMATED : EVIDENCE_MEASURED};
}

static void set_context(struct surroundings *around, int64_t bytes, enum evidence evidence)
{
    around->outside = (struct figure){bytes + larger(around->foreign.bytes, 0), evidence};
}

/* With no quiet sample, the highest sample is taken to show the highest level. */
static int64_t excess_of_peaks(const struct sampled_figure *sampled, int64_t held_bytes,
                               struct surroundings *around)
{
    if (sampled->peak_bytes >= held_bytes)
        return sampled->peak_bytes - held_bytes;
    if (known(sampled->peak_bytes)) {
        around->disagreement = DISAGREEMENT_JOB_ABOVE_SAMPLES;
        around->disagreement_bytes = held_bytes - sampled->peak_bytes;
    }
    return NO_VALUE;
}

static int64_t level_of(const struct device_process *recorded)
{
    return recorded->link == LINK_BY_PEAK ? recorded->level_bytes : recorded->held.peak_bytes;
}

/* The two logs are polled apart, so one pair of samples says little: the median of many does. */
static struct figure unlisted_at(const struct gpu *gpu, int64_t poll_ns)
{
    const point_list *polls = &gpu->process_sum.series.points;
    int64_t gaps[UNLISTED_POLLS];
    size_t count = 0, middle = points_until(polls, poll_ns);
    const struct point *own = series_exactly_at(&gpu->process_sum.series, poll_ns);

    if (!gpu->used.main || !own)
        return no_figure;
    if (gpu->used.series.clock != gpu->process_sum.series.clock)
        return gpu_peaks_coincide(gpu)
                   ? (struct figure){known_difference(gpu->used.peak_bytes,
                                                      gpu->process_sum.peak_bytes),
                                     EVIDENCE_ESTIMATED}
                   : no_figure;
    for (size_t i = middle > UNLISTED_POLLS / 2 ? middle - UNLISTED_POLLS / 2 : 0;
         i < polls->count && i <= middle + UNLISTED_POLLS / 2; i++) {
        const struct point *used = series_near(&gpu->used.series, polls->items[i].time_ns);
        if (used && polls->items[i].bytes && used->bytes >= polls->items[i].bytes)
            gaps[count++] = used->bytes - polls->items[i].bytes;
    }
    if (count)
        return (struct figure){spread_of(gaps, count).median, EVIDENCE_DERIVED};
    const struct point *used = series_near(&gpu->used.series, poll_ns);
    return (struct figure){used ? used->bytes - own->bytes : NO_VALUE, EVIDENCE_DERIVED};
}

static void add_listed_others(const struct device_process *recorded, enum evidence evidence,
                              struct surroundings *around)
{
    around->others = (struct figure){0, evidence};
    around->other.count = 0;
    VEC_EACH_POINTER (struct smi_process, smi_process, &recorded->gpu->smi_processes) {
        const struct point *sample = series_exactly_at(&smi_process->used.series, around->poll_ns);
        if (smi_process == recorded->smi_process || !sample)
            continue;
        if (smi_process->device_process) {
            around->peer_bytes += sample->bytes;
            continue;
        }
        around->others.bytes += sample->bytes;
        other_processes_add(&around->other, smi_process->pid, sample->bytes, smi_process->name);
    }
    around->unlisted = unlisted_at(recorded->gpu, around->poll_ns);
    around->fills_gpu = around->unlisted.bytes >= 0;
    if (known(around->unlisted.bytes) && !around->fills_gpu) {
        around->disagreement = DISAGREEMENT_PROCESSES_ABOVE_GPU;
        around->disagreement_bytes = -around->unlisted.bytes;
        around->unlisted = no_figure;
    }
}

static void from_smi_process(const struct device_process *recorded, int64_t time_ns,
                             struct surroundings *around)
{
    const struct sampled_figure *sampled = &recorded->smi_process->used;
    bool by_time = recorded->link == LINK_BY_TIME && known(time_ns);
    struct figure context =
        by_time ? quiet_excess(&sampled->series, &recorded->smi_process->device_process, 1, time_ns)
                : no_figure;

    if (!known(context.bytes))
        context = (struct figure){excess_of_peaks(sampled, level_of(recorded), around),
                                  EVIDENCE_ESTIMATED};
    if (!known(context.bytes))
        return;
    bool is_covered = by_time && series_near(&sampled->series, time_ns);
    set_context(around, context.bytes, is_covered ? context.evidence : EVIDENCE_ESTIMATED);
    around->poll_ns =
        (by_time ? series_nearest(&sampled->series, time_ns) : series_peak(&sampled->series))
            ->time_ns;
    add_listed_others(recorded, is_covered ? EVIDENCE_MEASURED : EVIDENCE_ESTIMATED, around);
}

static bool shares_gpu_figure(const struct device_process *recorded,
                              const struct device_process *other)
{
    return other->link == recorded->link && !other->smi_process;
}

/* Without a figure for the process, what the GPU held before the job is taken to be others', and
 * the rest is shared equally among the recorded processes. */
static void from_gpu(const struct device_process *recorded, int64_t time_ns,
                     struct surroundings *around)
{
    const struct sampled_figure *sampled = &recorded->gpu->used;
    struct device_process *sharers[MAX_SHARERS];
    int64_t count = 0, held_bytes = 0, baseline = NO_VALUE;
    struct figure excess = no_figure;

    VEC_EACH_POINTER (struct device_process, other, &recorded->gpu->device_processes)
        if (shares_gpu_figure(recorded, other)) {
            if (count == MAX_SHARERS)
                return;
            sharers[count++] = other;
            held_bytes += level_of(other);
            if (other != recorded)
                around->peer_bytes +=
                    known(time_ns) ? curve_at(&other->held, time_ns) : level_of(other);
        }
    if (recorded->link == LINK_BY_TIME && known(time_ns)) {
        excess = quiet_excess(&sampled->series, sharers, (size_t)count, time_ns);
        baseline = quiet_baseline(&sampled->series, sharers, (size_t)count);
    }
    if (!known(excess.bytes)) {
        excess = (struct figure){excess_of_peaks(sampled, held_bytes, around), EVIDENCE_ESTIMATED};
        baseline = series_range(&sampled->series, -INT64_MAX, INT64_MAX).low;
    }
    if (!known(excess.bytes) || !count)
        return;
    around->fills_gpu = true;
    if (known(time_ns) && !series_near(&sampled->series, time_ns))
        excess.evidence = EVIDENCE_ESTIMATED;
    around->sum_evidence = excess.evidence;
    if (!known(baseline) || baseline > excess.bytes) {
        around->unexplained = excess;
        return;
    }
    set_context(around, (excess.bytes - baseline) / count, EVIDENCE_ESTIMATED);
    around->others = (struct figure){baseline, EVIDENCE_ESTIMATED};
}

struct surroundings surroundings_of(const struct device_process *recorded, int64_t time_ns)
{
    struct surroundings around = {no_figure,
                                  foreign_at(recorded, time_ns),
                                  no_figure,
                                  no_figure,
                                  no_figure,
                                  .sum_evidence = EVIDENCE_ESTIMATED,
                                  .other = {NO_VALUE, NO_VALUE, NO_VALUE, NULL},
                                  .poll_ns = NO_VALUE};
    struct surroundings stated = around;
    const struct message_ref *message = device_process_message(recorded);

    if (recorded->link != LINK_NONE && recorded->smi_process)
        from_smi_process(recorded, time_ns, &around);
    else if (recorded->link != LINK_NONE)
        from_gpu(recorded, time_ns, &around);
    if (recorded->allocator.is_mig_slice) {
        /* The log is of the whole GPU, and does not say which slice a process is in. */
        struct figure outside = around.outside;
        around = stated;
        around.outside = outside;
    }
    if (!message || (known(around.outside.bytes) && around.outside.evidence != EVIDENCE_ESTIMATED))
        return around;
    /* What PyTorch read from the driver is better than an estimate. */
    surroundings_from_message(recorded, message, &stated);
    bool knows_more =
        known(stated.outside.bytes) || (!around.fills_gpu && !known(around.outside.bytes));
    return knows_more ? stated : around;
}

bool surroundings_has_peer(const struct surroundings *around, const struct device_process *recorded,
                           const struct device_process *peer)
{
    if (peer == recorded || around->is_from_message || recorded->allocator.is_mig_slice)
        return false;
    if (!recorded->smi_process)
        return around->fills_gpu && shares_gpu_figure(recorded, peer);
    return peer->smi_process && known(around->poll_ns) &&
           series_exactly_at(&peer->smi_process->used.series, around->poll_ns);
}
