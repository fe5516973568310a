#include "analysis/ledger/surroundings.h"

#include "analysis/findings/spread.h"

enum { UNLISTED_POLLS = 41, MAX_SHARERS = 64 };

static const struct figure no_figure = {NO_VALUE, EVIDENCE_MEASURED};

static struct figure foreign_at(const struct device_process *device_process, int64_t time_ns)
{
    const struct curve *foreign = &device_process->foreign;

    if (!device_process_knows_foreign(device_process))
        return no_figure;
    if (known(device_process->untimed_foreign_bytes))
        return (struct figure){device_process->untimed_foreign_bytes, EVIDENCE_ESTIMATED};
    if (!known(time_ns))
        return (struct figure){foreign->peak_bytes, device_process->has_allocator
                                                        ? EVIDENCE_ESTIMATED
                                                        : EVIDENCE_MEASURED};
    bool is_stale =
        known(device_process->foreign_until_ns) && time_ns > device_process->foreign_until_ns;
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
static int64_t excess_of_peaks(const struct sampled_figure *sampled_figure, int64_t held_bytes,
                               struct surroundings *around)
{
    if (sampled_figure->peak_bytes >= held_bytes)
        return sampled_figure->peak_bytes - held_bytes;
    if (sampled_figure->main)
        disagree(around, "nvidia-smi never shows as much memory as the job held by its own records",
                 held_bytes - sampled_figure->peak_bytes);
    return NO_VALUE;
}

static int64_t level_of(const struct device_process *device_process)
{
    return device_process->link == LINK_BY_LEVEL ? device_process->level_bytes
                                                 : device_process->held.peak_bytes;
}

/* The two logs are polled apart, so one pair of samples says little: the median of many does. */
static struct figure unlisted_at(const struct gpu *gpu, int64_t poll_ns)
{
    const point_list *polls = &gpu->listed.series.points;
    int64_t gaps[UNLISTED_POLLS];
    size_t count = 0, middle = points_until(polls, poll_ns);
    const struct point *own = series_exactly_at(&gpu->listed.series, poll_ns);

    if (!gpu->used.main || !own)
        return no_figure;
    if (gpu->used.series.clock != gpu->listed.series.clock)
        return gpu_peaks_coincide(gpu)
                   ? (struct figure){gpu->used.peak_bytes - gpu->listed.peak_bytes,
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

static void add_listed_others(const struct device_process *device_process, enum evidence evidence,
                              struct surroundings *around)
{
    around->others = (struct figure){0, evidence};
    around->other.count = 0;
    VEC_EACH (struct smi_process *const, each, &device_process->gpu->smi_processes) {
        const struct smi_process *smi_process = *each;
        const struct point *sample = series_exactly_at(&smi_process->used.series, around->poll_ns);
        if (smi_process == device_process->smi_process || !sample)
            continue;
        if (smi_process->device_process) {
            around->peer_bytes += sample->bytes;
            continue;
        }
        around->others.bytes += sample->bytes;
        other_processes_add(&around->other, smi_process->pid, sample->bytes, smi_process->name);
    }
    around->unlisted = unlisted_at(device_process->gpu, around->poll_ns);
    around->fills_gpu = around->unlisted.bytes >= 0;
    if (known(around->unlisted.bytes) && !around->fills_gpu) {
        disagree(around, "nvidia-smi's processes add up to more than its figure for the GPU",
                 -around->unlisted.bytes);
        around->unlisted = no_figure;
    }
}

static void from_smi_process(const struct device_process *device_process, int64_t time_ns,
                             struct surroundings *around)
{
    const struct sampled_figure *sampled_figure = &device_process->smi_process->used;
    bool by_time = device_process->link == LINK_BY_TIME && known(time_ns);
    struct figure context =
        by_time ? quiet_excess(&sampled_figure->series,
                               &device_process->smi_process->device_process, 1, time_ns)
                : no_figure;

    if (!known(context.bytes))
        context = (struct figure){excess_of_peaks(sampled_figure, level_of(device_process), around),
                                  EVIDENCE_ESTIMATED};
    if (!known(context.bytes))
        return;
    bool is_covered = by_time && series_near(&sampled_figure->series, time_ns);
    set_context(around, context.bytes, is_covered ? context.evidence : EVIDENCE_ESTIMATED);
    around->poll_ns = (by_time ? series_nearest(&sampled_figure->series, time_ns)
                               : series_peak(&sampled_figure->series))
                          ->time_ns;
    add_listed_others(device_process, is_covered ? EVIDENCE_MEASURED : EVIDENCE_ESTIMATED, around);
}

static bool shares_gpu_figure(const struct device_process *device_process,
                              const struct device_process *other)
{
    return other->link == device_process->link && !other->smi_process;
}

/* Without a figure for the process, what the GPU held before the job is taken to be others', and
 * the rest is shared equally among the recorded processes. */
static void from_gpu(const struct device_process *device_process, int64_t time_ns,
                     struct surroundings *around)
{
    const struct sampled_figure *sampled_figure = &device_process->gpu->used;
    struct device_process *sharers[MAX_SHARERS];
    int64_t count = 0, held_bytes = 0, baseline = NO_VALUE;
    struct figure excess = no_figure;

    VEC_EACH (struct device_process *const, other, &device_process->gpu->device_processes)
        if (shares_gpu_figure(device_process, *other)) {
            if (count == MAX_SHARERS)
                return;
            sharers[count++] = *other;
            held_bytes += level_of(*other);
            if (*other != device_process)
                around->peer_bytes +=
                    known(time_ns) ? curve_at(&(*other)->held, time_ns) : level_of(*other);
        }
    if (device_process->link == LINK_BY_TIME && known(time_ns)) {
        excess = quiet_excess(&sampled_figure->series, sharers, (size_t)count, time_ns);
        baseline = quiet_baseline(&sampled_figure->series, sharers, (size_t)count);
    }
    if (!known(excess.bytes)) {
        excess = (struct figure){excess_of_peaks(sampled_figure, held_bytes, around),
                                 EVIDENCE_ESTIMATED};
        baseline = series_lowest(&sampled_figure->series);
    }
    if (!known(excess.bytes) || !count)
        return;
    around->fills_gpu = true;
    if (known(time_ns) && !series_near(&sampled_figure->series, time_ns))
        excess.evidence = EVIDENCE_ESTIMATED;
    around->sum_evidence = excess.evidence;
    if (!known(baseline) || baseline > excess.bytes) {
        around->unexplained = excess;
        return;
    }
    set_context(around, (excess.bytes - baseline) / count, EVIDENCE_ESTIMATED);
    around->others = (struct figure){baseline, EVIDENCE_ESTIMATED};
}

struct surroundings surroundings_of(const struct device_process *device_process, int64_t time_ns)
{
    struct surroundings around = {no_figure,
                                  foreign_at(device_process, time_ns),
                                  no_figure,
                                  no_figure,
                                  no_figure,
                                  .sum_evidence = EVIDENCE_ESTIMATED,
                                  .other = {NO_VALUE, NO_VALUE, NO_VALUE, NULL},
                                  .poll_ns = NO_VALUE};
    struct surroundings stated = around;
    const struct message_ref *message = device_process_message(device_process);

    if (device_process->link != LINK_NONE && device_process->smi_process)
        from_smi_process(device_process, time_ns, &around);
    else if (device_process->link != LINK_NONE)
        from_gpu(device_process, time_ns, &around);
    if (!message || (known(around.outside.bytes) && around.outside.evidence != EVIDENCE_ESTIMATED))
        return around;
    /* What PyTorch read from the driver is better than an estimate. */
    surroundings_from_message(device_process, message, &stated);
    bool knows_more =
        known(stated.outside.bytes) || (!around.fills_gpu && !known(around.outside.bytes));
    return knows_more ? stated : around;
}

bool surroundings_has_peer(const struct surroundings *around,
                           const struct device_process *device_process,
                           const struct device_process *peer)
{
    if (peer == device_process || around->is_from_message)
        return false;
    if (!device_process->smi_process)
        return around->fills_gpu && shares_gpu_figure(device_process, peer);
    return peer->smi_process && known(around->poll_ns) &&
           series_exactly_at(&peer->smi_process->used.series, around->poll_ns);
}
