/* The ledger of a GPU that only nvidia-smi shows: its processes, the largest first. */
#include "analysis/ledger/branch.h"

enum { MOST_PROCESS_ROWS = 6 }; /* more would push the findings off the screen */

/* The GPU and its processes are polled apart. Of the polls of processes next to a sample of the
 * GPU, this is the one with the largest sum that fits in the sample; NULL if none does. */
static const struct point *poll_beside(const struct gpu *gpu, const struct point *sample,
                                       bool at_peak)
{
    const struct series *polls = &gpu->process_sum.series;
    const struct point *best = NULL;

    if (!gpu->process_sum.main || polls->clock != gpu->used.series.clock) {
        best = at_peak && gpu_peaks_coincide(gpu) ? series_peak(polls) : NULL;
        return best && best->bytes <= sample->bytes ? best : NULL;
    }
    const struct point *near = series_near(polls, sample->time_ns);
    bool printed_together = gpu->used.main->origin == gpu->process_sum.main->origin;
    if (near && printed_together && near->time_ns == sample->time_ns &&
        near->bytes <= sample->bytes)
        return near;
    for (ptrdiff_t i = -1; near && i <= 1; i++) {
        ptrdiff_t index = near - polls->points.items + i;
        const struct point *poll =
            index >= 0 && (size_t)index < polls->points.count ? near + i : near;
        if (poll->bytes <= sample->bytes &&
            llabs(poll->time_ns - sample->time_ns) <= series_reach_ns(polls) &&
            (!best || poll->bytes > best->bytes))
            best = poll;
    }
    return best;
}

struct listed_process {
    const struct smi_process *smi_process;
    int64_t bytes;
};

static int compare_listed(const void *left, const void *right)
{
    const struct listed_process *a = left, *b = right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : COMPARE(a->smi_process->pid, b->smi_process->pid);
}

/* Adds a row for each of the largest processes of that poll, and one for the rest. Gives the sum.
 */
static int64_t add_listed(struct branch branch, const struct gpu *gpu, int64_t poll_ns)
{
    VEC(struct listed_process) listed = {0};
    struct other_processes other = {0, NO_VALUE, NO_VALUE, NULL};
    int64_t sum = 0, rest = 0;

    VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes) {
        const struct point *sample = series_exactly_at(&smi_process->used.series, poll_ns);
        if (sample)
            VEC_PUSH(&listed, (struct listed_process){smi_process, sample->bytes});
    }
    VEC_SORT(&listed, compare_listed);
    VEC_EACH (const struct listed_process, process, &listed) {
        struct branch own = branch;
        sum += process->bytes;
        if (process - listed.items >= MOST_PROCESS_ROWS) {
            rest += process->bytes;
            other_processes_add(&other, process->smi_process->pid, process->bytes,
                                process->smi_process->name);
            continue;
        }
        own.of_peer = process != listed.items;
        branch_add_process(own, process->smi_process->process, process->smi_process->name,
                           process->bytes, EVIDENCE_MEASURED);
    }
    branch_add(branch, ITEM_OTHER_PROCESSES, rest, EVIDENCE_MEASURED);
    branch.ledger->other = other;
    VEC_RELEASE(&listed);
    return sum;
}

static int ledger_of_gpu(const struct alignment *alignment, struct focus focus, struct when when,
                         struct ledger *out, struct error *err)
{
    const struct gpu *gpu = focus.gpu->state;
    const struct sampled_figure *sampled = gpu_figure(gpu);
    const struct series *series = &sampled->series;
    const struct point *sample =
        when.kind == WHEN_END ? VEC_LAST(&series->points) : series_peak(series);
    bool has_times = sampled->main->stamps != STAMP_NONE;
    int64_t time_ns;

    if (when.kind == WHEN_TIME) {
        if (!has_times)
            return error_set(err, "the log has no times; use --at=peak or --at=end");
        if (moment_time_from_start(alignment->state, series->clock, when, &time_ns, err) < 0)
            return -1;
        if (!(sample = series_near(series, time_ns)))
            return error_set(err,
                             "the log has no sample near that time; `timeline` shows its times");
    }
    *out = ledger_new(alignment, focus, series->clock, has_times ? sample->time_ns : NO_VALUE);
    out->gpu = gpu->row.gpu;
    out->gpu_is_logged = true;
    out->total_bytes = gpu->row.total_bytes;
    out->samples = sampled->samples;
    out->span_ns =
        has_times ? VEC_LAST(&series->points)->time_ns - series->points.items[0].time_ns : NO_VALUE;
    out->lowest_bytes = series_range(series, -INT64_MAX, INT64_MAX).low;
    out->highest_bytes = sampled->log_peak_bytes;
    out->last_bytes = VEC_LAST(&series->points)->bytes;
    struct branch branch = {out, .parent = NO_PARENT};
    if (!gpu->used.main) {
        add_listed(branch, gpu, sample->time_ns);
        return 0;
    }
    branch = branch_add(branch, ITEM_GPU_USED, sample->bytes,
                        sampled->main->of_instances ? EVIDENCE_DERIVED : EVIDENCE_MEASURED);
    const struct point *poll = poll_beside(gpu, sample, when_is_peak(when));
    if (poll) {
        branch.at_best =
            gpu->process_sum.series.clock == series->clock ? EVIDENCE_MEASURED : EVIDENCE_ESTIMATED;
        branch_add(branch, ITEM_UNLISTED, sample->bytes - add_listed(branch, gpu, poll->time_ns),
                   EVIDENCE_DERIVED);
    } else if (gpu->process_sum.peak_bytes > gpu->used.peak_bytes && gpu->used.samples == 1) {
        out->disagreement = DISAGREEMENT_PROCESSES_ABOVE_GPU;
        out->disagreement_bytes = gpu->process_sum.peak_bytes - gpu->used.peak_bytes;
    }
    return 0;
}

int ledger_of_other(const struct alignment *alignment, struct focus focus, struct when when,
                    struct ledger *out, struct error *err)
{
    if (!when_is_peak(when) && when.kind != WHEN_END && when.kind != WHEN_TIME)
        return error_set(err,
                         "that moment needs a record of PyTorch's allocator; with these files, "
                         "use --at=peak, end or time:SECONDS");
    return (focus.process ? ledger_of_process : ledger_of_gpu)(alignment, focus, when, out, err);
}
