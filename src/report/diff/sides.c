#include <inttypes.h>

#include "analysis/ledger/ledger.h"
#include "base/text.h"
#include "report/diff/comparison.h"
#include "report/labels.h"

const struct metric_info metrics[METRIC_COUNT] = {
    {"requested", "requested", "requested memory", "a PyTorch snapshot with a history"},
    {"allocated", "allocated", "allocated memory", "a PyTorch snapshot with a history"},
    {"reserved", "reserved", "reserved memory", "a PyTorch snapshot with a history"},
    {"process_used", "process, by nvidia-smi", "memory of the process",
     "a log of nvidia-smi --query-compute-apps"},
    {"gpu_used", "GPU in use", "GPU memory in use", "a log of nvidia-smi --query-gpu"},
    {"cuda", "CUDA allocations", "memory allocated from CUDA", "a CUPTI dump"},
};

/* Without an allocator, --device is nvidia-smi's index, and the default is the fullest GPU. */
static const struct gpu_row *gpu_of(const struct side *side)
{
    const struct alignment *alignment = &side->subject->alignment;
    const struct gpu_row *found = NULL;

    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus) {
        bool admitted =
            side->allocator
                ? alignment->gpus.count == 1 || same_string(gpu->gpu, side->allocator->gpu)
                : !known(side->selection.device) || gpu->index == side->selection.device;

        if (admitted && (!found || gpu->job_peak_used_bytes > found->job_peak_used_bytes))
            found = gpu;
    }
    return found;
}

static int choose(struct side *side, struct error *err)
{
    const struct alignment *alignment = &side->subject->alignment;
    bool by_index =
        !alignment->allocators.count && alignment->gpus.count && !known(side->selection.rank);

    if (!by_index && subject_select(side->subject, &side->selection, &side->allocator, err) < 0)
        return -1;
    side->gpu = gpu_of(side);
    if (by_index && !side->gpu)
        return error_set(err, "run '%s' has no GPU with index %" PRId64 "; 'summary' lists them",
                         side->subject->run.name, side->selection.device);
    return 0;
}

static bool is_dump_only(const struct side *side)
{
    return side_trace(side) && side->allocator->history == HISTORY_NONE;
}

static void measure_logged_peaks(struct side *side)
{
    for (enum metric metric = METRIC_PROCESS_USED; metric < METRIC_COUNT; metric++)
        side->bytes[metric] = (side->allocator ? peak_of_allocator(side->allocator, metric)
                                               : peak_of_run(&side->subject->alignment, NO_VALUE,
                                                             side->selection.device, metric))
                                  .bytes;
}

/* At any moment but a peak, the ledger knows what nvidia-smi would have said. */
static int measure_logged_moment(struct side *side, struct error *err)
{
    const struct alignment *alignment = &side->subject->alignment;
    struct when at = side->selection.at;
    struct ledger ledger = {0};

    if (side->allocator)
        ledger = ledger_of_allocator(alignment, side->allocator, &side->moment, at);
    else if (!side->gpu)
        return error_set(err,
                         "run '%s' has neither a snapshot nor a log of a whole GPU, so only its "
                         "peaks can be compared; leave out --at",
                         side->subject->run.name);
    else if (ledger_of_other(alignment, (struct focus){.gpu = side->gpu}, at, &ledger, err) < 0)
        return error_prefix(err, "run '%s'", side->subject->run.name);
    const struct ledger_row *process = ledger_find(&ledger, ITEM_PROCESS);

    if (process && process->evidence != EVIDENCE_ESTIMATED)
        side->bytes[METRIC_PROCESS_USED] = process->bytes;
    side->bytes[METRIC_GPU_USED] = ledger_bytes(&ledger, ITEM_GPU_USED);
    ledger_release(&ledger);
    return 0;
}

static struct counters counters_of(const struct side *side, bool of_peaks)
{
    const struct trace *trace = side_trace(side);

    if (of_peaks && side->selection.at.kind == WHEN_PEAK && known(side->allocator->peak.allocated))
        return side->allocator->peak;
    if (of_peaks && side->selection.at.kind == WHEN_STEP && trace)
        VEC_EACH (const struct step, step, &trace->digest.steps)
            if (step->peak_event == side->moment.event)
                return step->peak;
    return side->moment.bytes;
}

static int measure(const struct comparison *comparison, struct side *side, struct error *err)
{
    enum when_kind kind = side->selection.at.kind;

    side->moment = moment_missing();
    for (int metric = 0; metric < METRIC_COUNT; metric++)
        side->bytes[metric] = NO_VALUE;
    if (side->allocator) {
        if (subject_moment(side->subject, side->allocator, side->selection.at, &side->moment, err) <
            0)
            return -1;
        struct counters counters = counters_of(side, comparison->of_peaks);

        side->bytes[METRIC_REQUESTED] = counters.requested;
        side->bytes[METRIC_ALLOCATED] = counters.allocated;
        side->bytes[METRIC_RESERVED] = counters.reserved;
    }
    if (comparison->has_lines) {
        if (subject_need_blocks(side->subject, side_trace(side), side->moment.event, err) < 0)
            return -1;
        inventory_take(side_trace(side), side->moment.event, comparison->rules, &side->inventory);
    }
    if (kind != WHEN_PEAK && kind != WHEN_PEAK_GPU_USED && !comparison->fell_back)
        return measure_logged_moment(side, err);
    measure_logged_peaks(side);
    return 0;
}

static const char *label_of(const struct side *side, const struct side *other,
                            struct result *result)
{
    const struct selection *own = &side->selection, *its = &other->selection;
    struct when at = own->at;
    struct text label = {0}; /* each part with ", " before it */

    if (!same_string(side->subject->run.name, other->subject->run.name))
        text_printf(&label, ", %s", side->subject->run.name);
    if (own->rank != its->rank)
        text_printf(&label, ", rank %" PRId64, own->rank);
    if (own->device != its->device)
        text_printf(&label, ", device %" PRId64, own->device);
    if (at.kind != its->at.kind || at.value != its->at.value) {
        if (at.kind == WHEN_STEP && at.value < 0 && side->moment.step > 0)
            at.value = side->moment.step;
        text_printf(&label, ", %s", when_label(at, result));
    }
    return label.length ? result_printf(result, "%s", result_take(result, &label) + 2)
                        : result_printf(result, "%s", side->subject->run.name);
}

bool side_lacks_peak(const struct side *side)
{
    return side->allocator && !known(side->allocator->peak.allocated);
}

bool side_lost_peak(const struct side *side)
{
    return side->allocator && side->allocator->peak_is_lost && side->selection.at.kind == WHEN_PEAK;
}

static bool gives_peaks(const struct side *side)
{
    enum when_kind kind = side->selection.at.kind;

    return kind == WHEN_STEP || (kind == WHEN_PEAK && !side_lacks_peak(side));
}

/* A snapshot without a history shows the blocks at its dump, which must not be set beside those at
 * a peak. If a log states its peaks, they are compared without blocks; else the ends are. A history
 * that lost its peak is compared without blocks, too. */
static void choose_moments(struct comparison *comparison)
{
    struct side *before = &comparison->before, *after = &comparison->after;
    bool peak_of_dump = (is_dump_only(before) || is_dump_only(after)) &&
                        before->selection.at.kind == WHEN_PEAK &&
                        after->selection.at.kind == WHEN_PEAK;

    comparison->fell_back = peak_of_dump && before->allocator && after->allocator &&
                            (side_lacks_peak(before) || side_lacks_peak(after));
    if (comparison->fell_back)
        before->selection.at.kind = after->selection.at.kind = WHEN_END;
    comparison->of_peaks = gives_peaks(before) && gives_peaks(after);
    comparison->has_lines = side_trace(before) && side_trace(after) &&
                            (!peak_of_dump || comparison->fell_back) && !side_lost_peak(before) &&
                            !side_lost_peak(after);
}

int comparison_measure(struct comparison *comparison, const struct request *request,
                       struct result *result, struct error *err)
{
    struct side *before = &comparison->before, *after = &comparison->after;

    *comparison = (struct comparison){
        .before = {.subject = request->subjects[0], .selection = request->selection},
        .after = {.subject = request->subjects[1], .selection = request->second_selection},
        .rules = request->subjects[0]->rules};
    if (choose(before, err) < 0 || choose(after, err) < 0)
        return -1;
    choose_moments(comparison);
    if (measure(comparison, before, err) < 0 || measure(comparison, after, err) < 0)
        return -1;
    before->label = label_of(before, after, result);
    after->label = label_of(after, before, result);
    if (comparison->has_lines)
        comparison->lines = inventory_compare(&before->inventory, &after->inventory);
    return 0;
}

void comparison_release(struct comparison *comparison)
{
    inventory_release(&comparison->before.inventory);
    inventory_release(&comparison->after.inventory);
    VEC_RELEASE(&comparison->lines);
}

bool side_died(const struct side *side)
{
    const struct trace *trace = side_trace(side);

    return trace && trace->digest.ooms.count && VEC_LAST(&trace->digest.ooms)->fatal;
}
