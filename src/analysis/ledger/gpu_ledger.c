/* The ledger of a GPU that only nvidia-smi shows: its processes, the largest first. */
#include "analysis/ledger/branch.h"

enum { MOST_PROCESS_ROWS = 6 };

/* The fullest list of processes beside a sample of the GPU that does not exceed it. */
static const struct point *poll_beside(const struct card *card, const struct point *sample,
                                       bool at_peak)
{
    const struct series *polls = &card->listed.series;
    const struct point *best = NULL;

    if (!card->listed.main || polls->clock != card->used.series.clock) {
        best = at_peak && card_peaks_coincide(card) ? series_peak(polls) : NULL;
        return best && best->bytes <= sample->bytes ? best : NULL;
    }
    const struct point *near = series_near(polls, sample->time_ns);
    bool printed_together = card->used.main->source == card->listed.main->source;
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
    const struct listing *listing;
    int64_t bytes;
};

static int compare_listed(const void *left, const void *right)
{
    const struct listed_process *a = left, *b = right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : COMPARE(a->listing->pid, b->listing->pid);
}

/* Gives their sum. */
static int64_t add_listed(struct branch branch, const struct card *card, int64_t poll_ns)
{
    VEC(struct listed_process) listed = {0};
    struct other_processes other = {0, NO_VALUE, NO_VALUE, NULL};
    int64_t sum = 0, rest = 0;

    VEC_EACH (struct listing *const, listing, &card->listings) {
        const struct point *sample = series_exactly_at(&(*listing)->used.series, poll_ns);
        if (sample)
            VEC_PUSH(&listed, (struct listed_process){*listing, sample->bytes});
    }
    VEC_SORT(&listed, compare_listed);
    VEC_EACH (const struct listed_process, process, &listed) {
        struct branch own = branch;
        sum += process->bytes;
        if (process - listed.items >= MOST_PROCESS_ROWS) {
            rest += process->bytes;
            other_processes_add(&other, process->listing->pid, process->bytes,
                                process->listing->name);
            continue;
        }
        own.process = process->listing->owner->name;
        own.of_peer = process != listed.items;
        branch_add(own, ITEM_PROCESS, process->bytes, EVIDENCE_MEASURED);
        VEC_LAST(&branch.ledger->rows)->program = process->listing->name;
    }
    branch_add(branch, ITEM_OTHER_PROCESSES, rest, EVIDENCE_MEASURED);
    ledger_note_others(branch.ledger, &other);
    VEC_RELEASE(&listed);
    return sum;
}

int ledger_of_gpu(const struct joined *joined, struct focus focus, struct when when,
                  struct ledger *out, struct error *err)
{
    const struct card *card = focus.gpu->card;
    const struct gauge *gauge = card->used.main ? &card->used : &card->listed;
    const struct series *series = &gauge->series;
    const struct point *sample =
        when.kind == WHEN_END ? VEC_LAST(&series->points) : series_peak(series);
    bool has_times = gauge->main->stamps != STAMP_NONE;
    int64_t time_ns;

    if (when.kind == WHEN_TIME) {
        if (!has_times)
            return error_set(err, "the log has no times; use --at=peak or --at=end");
        if (moment_time_from_start(joined->parts, series->clock, when, &time_ns, err) < 0)
            return -1;
        if (!(sample = series_near(series, time_ns)))
            return error_set(err,
                             "the log has no sample near that time; `timeline` shows its times");
    }
    *out = ledger_new(joined, focus, series->clock, has_times ? sample->time_ns : NO_VALUE);
    out->gpu = card->gpu.gpu;
    out->total_bytes = card->gpu.total_bytes;
    out->samples = gauge->samples;
    out->span_ns =
        has_times ? VEC_LAST(&series->points)->time_ns - series->points.items[0].time_ns : NO_VALUE;
    out->lowest_bytes = series_lowest(series);
    out->highest_bytes = gauge->peak_bytes;
    out->last_bytes = VEC_LAST(&series->points)->bytes;
    struct branch branch = {out, .parent = NO_PARENT};
    if (!card->used.main) {
        add_listed(branch, card, sample->time_ns);
        return 0;
    }
    branch = branch_add(branch, ITEM_GPU_USED, sample->bytes,
                        gauge->main->of_instances ? EVIDENCE_DERIVED : EVIDENCE_MEASURED);
    const struct point *poll = poll_beside(card, sample, when_is_peak(when));
    if (poll) {
        branch.at_best =
            card->listed.series.clock == series->clock ? EVIDENCE_MEASURED : EVIDENCE_ESTIMATED;
        branch_add(branch, ITEM_UNLISTED, sample->bytes - add_listed(branch, card, poll->time_ns),
                   EVIDENCE_DERIVED);
    } else if (card->listed.peak_bytes > card->used.peak_bytes && card->used.samples == 1) {
        out->disagreement = "nvidia-smi's processes add up to more than its figure for the GPU";
        out->disagreement_bytes = card->listed.peak_bytes - card->used.peak_bytes;
    }
    return 0;
}
