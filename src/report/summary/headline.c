/* The sentences that `summary` opens with: the answer, before any table. */
#include "base/text.h"
#include "report/alarms.h"
#include "report/findings/findings.h"
#include "report/gate/gate.h"
#include "report/labels.h"
#include "report/summary/summary.h"

enum { MOST_NAMED_OUTLIERS = 3 }; /* more would not fit the line */

static const char *moment_words(const struct account *account, struct result *result)
{
    const struct allocator *allocator = account->ledger.focus.allocator;
    bool at_peak = account->when.kind <= WHEN_PEAK_RESERVED;

    if (allocator && allocator->trace && allocator->history == HISTORY_NONE)
        return "When the snapshot was taken";
    if (allocator && allocator->history == HISTORY_NONE &&
        (at_peak || account->when.kind == WHEN_END) && !known(allocator->peak.allocated) &&
        allocator->messages.count)
        return "When it ran out of memory";
    if (account->when.kind == WHEN_OOM && failures_last(allocator).oom.fatal == 1 &&
        alarms_ceiling(allocator, result).is_cap)
        return "At that moment"; /* alarm_words has named it */
    if (account->when.kind == WHEN_PEAK_RESERVED && !ledger_find(&account->ledger, ITEM_RESERVED))
        return "At the peak";
    if (allocator && allocator->history != HISTORY_NONE &&
        peak_may_be_missed(allocator, account->when))
        return result_printf(result, "At %s", when_label_of(allocator, account->when, result));
    if (account->when.kind == WHEN_EVENT && allocator && !allocator->trace)
        return result_printf(result, "At reading %lld", (long long)account->when.value);
    return when_opening(account->when, result);
}

/* A GPU whose every sample is the same has no peak to speak of. */
static bool is_steady(const struct account *account)
{
    const struct ledger *ledger = &account->ledger;

    return ledger->samples > 1 && ledger->lowest_bytes == ledger->highest_bytes;
}

static void say_when(struct text *text, const struct account *account, struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    const struct allocator *allocator = ledger->focus.allocator;
    const char *place = place_label(allocator, account->moment.step, account->moment.phase, result);

    if (ledger->samples == 1 || is_steady(account))
        return;
    text_puts(text, moment_words(account, result));
    if (place)
        text_printf(text, " (%s)", place);
    else if (!allocator && known(ledger->time_ns) && account->when.kind != WHEN_TIME)
        text_printf(text, " (%s into the log)", duration_words(result, ledger->time_ns));
    text_puts(text, ", ");
}

/* "A, B and C" */
static void say_list(struct text *text, const char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_printf(text, "%s%s", !i ? "" : i + 1 < count ? ", " : " and ", items[i]);
}

static int64_t peer_bytes(const struct ledger *ledger)
{
    int64_t bytes = 0;

    VEC_EACH (const struct ledger_row, row, &ledger->rows)
        if (row->of_peer && (row->parent < 0 || !ledger->rows.items[row->parent].of_peer))
            bytes += row->bytes;
    return bytes;
}

/* The parts of at least a hundredth, from the inside out. */
static void say_shares(struct text *text, const struct ledger *ledger, int64_t whole, bool of_gpu,
                       struct result *result)
{
    const struct ledger_row *process = ledger_find(ledger, ITEM_PROCESS);
    int64_t outside = ledger_bytes(ledger, ITEM_OUTSIDE_ALLOCATOR),
            foreign = ledger_bytes(ledger, ITEM_FOREIGN);
    int64_t peers = ledger->focus.gpu ? 0 : peer_bytes(ledger);
    int64_t others =
        larger(ledger_bytes(ledger, ITEM_OTHER_PROCESSES), 0) + peer_bytes(ledger) - peers;
    bool inside = ledger->focus.allocator != NULL;
    const struct {
        int64_t bytes;
        const char *words;
    } shares[] = {
        {ledger_bytes(ledger, ITEM_ALLOCATED), "in tensors"},
        {ledger_bytes(ledger, ITEM_CACHED), "in PyTorch's cache"},
        {inside && (of_gpu || process) ? larger(outside, foreign) : NO_VALUE, "outside PyTorch"},
        {inside ? NO_VALUE : foreign, "in CUDA allocations"},
        {inside ? NO_VALUE : ledger_bytes(ledger, ITEM_CONTEXT), "in the CUDA context"},
        {ledger->focus.gpu && process ? process->bytes : NO_VALUE,
         process ? result_printf(result, "in %s", process->process) : ""},
        {of_gpu ? peers : NO_VALUE, "in the rest of the job"},
        {of_gpu ? others : NO_VALUE, "in other processes"},
        {ledger_bytes(ledger, ITEM_UNLISTED), "in the driver or unseen processes"},
        {ledger_bytes(ledger, ITEM_UNEXPLAINED), "in the CUDA context or other processes"},
    };
    const char *items[COUNT_OF(shares)];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        if (shares[i].bytes > 0 && shares[i].bytes >= whole - whole / 100) {
            text_printf(text, ", %sall %s", shares[i].bytes < whole ? "nearly " : "",
                        shares[i].words);
            return;
        }
        if (shares[i].bytes > whole / 100)
            items[count++] =
                result_printf(result, "%s %s", SIZE_TEXT(shares[i].bytes), shares[i].words);
    }
    text_puts(text, count ? ": " : "");
    say_list(text, items, count);
}

static void say_largest_category(struct text *text, const struct subject *subject,
                                 const struct ledger *ledger)
{
    const struct ledger_row *largest = NULL;
    int64_t allocated = ledger_bytes(ledger, ITEM_ALLOCATED);

    VEC_EACH (const struct ledger_row, row, &ledger->rows)
        if (row->item == ITEM_CATEGORY && !row->of_peer &&
            (!largest || row->bytes > largest->bytes))
            largest = row;
    if (!largest || largest->bytes <= allocated / 3 || largest->category == CATEGORY_UNKNOWN ||
        allocated <= ledger->rows.items[0].bytes / 100)
        return;
    text_printf(text, " Of the tensors, %d%% is %s.", (int)(largest->bytes * 100 / allocated),
                largest->category == CATEGORY_WORKSPACE
                    ? "cuBLAS's workspace"
                    : category_words(ledger_item_name(largest, subject->rules)));
}

static void say_gpu(struct text *text, const struct ledger *ledger, int64_t used)
{
    const char *name = ledger->focus.gpu ? ledger->focus.gpu->name : NULL;

    text_puts(text, !text->length && focus_gpu_needs_no_name(ledger->focus)
                        ? "The GPU"
                        : gpu_label(ledger->focus));
    if (name)
        text_printf(text, " (%s)", name);
    text_printf(text, " had %s", SIZE_TEXT(used));
    if (ledger->total_bytes > 0)
        text_printf(text, " of %s", SIZE_TEXT(ledger->total_bytes));
    text_puts(text, " in use");
}

/* It has no fault, in a recording that would have shown one. */
static bool looks_healthy(const struct subject *subject, const struct selection *selection,
                          const struct diagnosis *diagnosis, struct result *result)
{
    struct check completion;

    VEC_EACH (const struct finding, finding, &diagnosis->findings)
        if (finding_is_fault(finding) || finding->kind == FINDING_DISAGREEMENT)
            return false;
    return !gate_lack(subject, selection, FINDING_OOM, result) &&
           !gate_lack(subject, selection, FINDING_UNUSED_GRAPH, result) &&
           gate_peak(subject, selection, METRIC_ALLOCATED).is_known &&
           !gate_doubts_completion(&subject->run, &completion, result);
}

/* What went wrong comes before where the memory went. Gives sentences, each with a space after it.
 */
static const char *alarm_words(const struct subject *subject, const struct selection *selection,
                               const struct account *account, const struct diagnosis *diagnosis,
                               struct result *result)
{
    const struct allocator *allocator = account->ledger.focus.allocator;
    struct ceiling ceiling = allocator ? alarms_ceiling(allocator, result) : (struct ceiling){0};
    bool died = allocator && failures_last(allocator).oom.fatal == 1;
    const char *titles[FINDING_KIND_COUNT];
    size_t count = 0;
    struct text text = {0};

    VEC_EACH (const struct finding, finding, &diagnosis->findings)
        if (alarms_is_grave(finding) && !(died && finding->kind == FINDING_OOM_SURVIVED) &&
            finding == diagnosis_finding(diagnosis, finding->kind))
            titles[count++] = finding_words(finding, "title", result);
    bool is_healthy = looks_healthy(subject, selection, diagnosis, result);
    bool is_tight = alarms_is_tight(&account->ledger, diagnosis);

    if (is_healthy)
        text_printf(
            &text, "The job looks healthy%s%s. ", is_tight ? ", but has little room to spare" : "",
            gate_lack(subject, selection, FINDING_LEAK, result) ? " (too few steps to show a leak)"
                                                                : "");
    if (ceiling.is_cap)
        text_printf(&text, died ? "The job ran out of memory at %s. " : "The job ran under %s. ",
                    ceiling.words);
    /* Without a trace or a peak, the moment is the failure, and is worded so. */
    else if (died && account->when.kind != WHEN_OOM &&
             (allocator->trace || known(allocator->peak.allocated)))
        text_puts(&text, "The job ran out of memory. ");
    if (count) {
        text_puts(&text, text.length ? "It has " : "The job has ");
        say_list(&text, titles, count);
        text_puts(&text, ". ");
    }
    return result_take(result, &text);
}

static const char *answer_words(const struct subject *subject, const struct account *account,
                                struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    const struct ledger_row *root = ledger->rows.items;
    struct text text = {0};

    say_when(&text, account, result);
    if (root->item == ITEM_GPU_USED) {
        say_gpu(&text, ledger, root->bytes);
        say_shares(&text, ledger, root->bytes, true, result);
    } else if (ledger->focus.gpu) {
        int64_t sum = peer_bytes(ledger) + larger(ledger_bytes(ledger, ITEM_PROCESS), 0) +
                      ledger_bytes(ledger, ITEM_OTHER_PROCESSES);
        text_printf(&text, "%s processes on %s held %s", text.length ? "the" : "The",
                    gpu_label(ledger->focus), SIZE_TEXT(sum));
        say_shares(&text, ledger, sum, true, result);
    } else {
        text_printf(&text, "%s held %s",
                    root->item == ITEM_RESERVED    ? "PyTorch"
                    : root->item == ITEM_ALLOCATED ? "tensors"
                                                   : "the process",
                    SIZE_TEXT(root->bytes));
        if (root->item == ITEM_FOREIGN)
            text_puts(&text, " in CUDA allocations");
        else if (root->item != ITEM_ALLOCATED)
            say_shares(&text, ledger, root->bytes, false, result);
    }
    text_puts(&text, ".");
    say_largest_category(&text, subject, ledger);
    return result_take(result, &text);
}

struct spread summary_spread(const struct alignment *alignment, const struct selection *selection)
{
    int64_t *loads = xcalloc(alignment->allocators.count + 1, sizeof *loads);
    size_t count = 0;

    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (selection_admits(selection, allocator))
            loads[count++] = ranks_load(allocator);
    struct spread spread = spread_of(loads, count);
    free(loads);
    return spread;
}

static const char *name_among(const struct allocator *allocator, bool one_process,
                              struct result *result)
{
    return one_process ? result_printf(result, "cuda:%lld", (long long)allocator->device)
                       : allocator->process;
}

static void add_spread(const struct alignment *alignment, const struct selection *selection,
                       const struct allocator *chosen, struct result *result)
{
    struct spread spread = summary_spread(alignment, selection);
    const char *outliers[MOST_NAMED_OUTLIERS + 1];
    size_t count = 0;
    bool one_process = true, all_ranked = true;
    struct text text = {0};

    if (spread.count < 2)
        return;
    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        one_process &=
            allocator->process == chosen->process || !selection_admits(selection, allocator);
        all_ranked &= known(allocator->rank) && (allocator == alignment->allocators.items ||
                                                 allocator[-1].rank != allocator->rank);
    }
    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (selection_admits(selection, allocator) &&
            spread_is_outlier(&spread, ranks_load(allocator)) && count++ < MOST_NAMED_OUTLIERS)
            outliers[count - 1] = name_among(allocator, one_process, result);
    bool is_fullest = ranks_load(chosen) == spread.highest;
    text_printf(&text, "That is %s, %s of %zu %s. ", name_among(chosen, one_process, result),
                is_fullest && spread.lowest < spread.highest ? "the fullest" : "one", spread.count,
                one_process  ? "devices"
                : all_ranked ? "ranks"
                             : "allocators");
    const char *verb = known(chosen->peak.allocated) ? "peak at" : "take";
    if (spread.lowest == spread.highest) {
        text_printf(&text, "Tensors %s %s on each", verb, SIZE_TEXT(spread.highest));
    } else {
        text_printf(&text, "Their tensors %s %s to %s", verb, SIZE_TEXT(spread.lowest),
                    SIZE_TEXT(spread.highest));
        if (spread.count > 2)
            text_printf(&text, " (median %s)", SIZE_TEXT(spread.middle));
    }
    if (count > MOST_NAMED_OUTLIERS)
        outliers[MOST_NAMED_OUTLIERS] =
            result_printf(result, "%zu more", count - MOST_NAMED_OUTLIERS);
    text_puts(&text, count ? "; " : "");
    say_list(&text, outliers, count > MOST_NAMED_OUTLIERS ? MOST_NAMED_OUTLIERS + 1 : count);
    text_puts(&text, count > 1 ? " stand out." : count ? " stands out." : ".");
    VEC_PUSH(&result->headlines, result_take(result, &text));
}

/* Whether no other GPU reached as much. */
static bool is_fullest_gpu(const struct alignment *alignment, const struct gpu_row *chosen)
{
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
        if (gpu != chosen && gpu->peak_used_bytes >= chosen->peak_used_bytes)
            return false;
    return true;
}

static void add_course(const struct alignment *alignment, const struct account *account,
                       struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    const char *span = ledger->span_ns > 0 ? result_printf(result, " in %s",
                                                           duration_words(result, ledger->span_ns))
                                           : "";
    bool is_highest = when_is_peak(account->when);
    struct text text = {0};

    if (alignment->gpus.count > 1)
        text_printf(&text, "That is %s of %zu GPUs.%s",
                    is_fullest_gpu(alignment, ledger->focus.gpu) ? "the fullest" : "one",
                    alignment->gpus.count, ledger->samples > 1 ? " " : "");
    if (is_steady(account))
        text_printf(&text, "Its %lld samples%s all show the same.", (long long)ledger->samples,
                    span);
    else if (ledger->samples > 1)
        text_printf(&text, "Of its %lld samples%s, the lowest is %s and the %s %s.",
                    (long long)ledger->samples, span, SIZE_TEXT(ledger->lowest_bytes),
                    is_highest ? "last" : "highest",
                    SIZE_TEXT(is_highest ? ledger->last_bytes : ledger->highest_bytes));
    if (text.length)
        VEC_PUSH(&result->headlines, result_take(result, &text));
}

void summary_add_headlines(const struct subject *subject, const struct selection *selection,
                           const struct account *account, const struct diagnosis *diagnosis,
                           bool has_server, struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    const struct allocator *allocator = ledger->focus.allocator;
    const char *lost =
        allocator && allocator->peak_is_lost && peak_may_be_missed(allocator, account->when)
            ? result_printf(result, "%s, so this breakdown is of a lower one. ",
                            lost_peak_words(allocator, result))
            : "";

    if (ledger->rows.count)
        result_add_headline(result, "%s%s%s", lost,
                            alarm_words(subject, selection, account, diagnosis, result),
                            answer_words(subject, account, result));
    else if (failures_last(allocator).oom.fatal)
        result_add_headline(result, "The job ran out of GPU memory.");
    else if (!has_server)
        result_add_headline(result, allocator && allocator->messages.count
                                        ? "A request for GPU memory failed."
                                        : "These files hold no figure of GPU memory.");
    if (allocator)
        add_spread(&subject->alignment, selection, allocator, result);
    if (ledger->focus.gpu)
        add_course(&subject->alignment, account, result);
}
