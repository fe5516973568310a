/* The sentences that `summary` opens with: the answer, before any table. */
#include <string.h>

#include "base/text.h"
#include "report/summary.h"

enum { MOST_NAMED_OUTLIERS = 3 };

static const char *moment_words(const struct account *account, struct result *result)
{
    const struct allocator *allocator = account->ledger.focus.allocator;
    bool at_peak = account->when.kind <= WHEN_PEAK_RESERVED;

    if (allocator && allocator->trace && allocator->history == HISTORY_NONE)
        return "When the snapshot was taken";
    if (allocator && allocator->history == HISTORY_NONE &&
        (at_peak || account->when.kind == WHEN_END) && !known(allocator->peak.allocated))
        return "When it ran out of memory";
    switch (account->when.kind) {
    case WHEN_PEAK_RESERVED:
        return allocator ? "At the peak of reserved memory" : "At the peak";
    case WHEN_END:
        return "At the end";
    case WHEN_OOM:
        return "When it ran out of memory";
    case WHEN_PEAK_GPU_USED:
        return "At nvidia-smi's peak";
    case WHEN_STEP:
        return "At the step's peak";
    case WHEN_EVENT:
        return result_printf(result, "After event %lld", (long long)account->when.value);
    case WHEN_TIME:
        return result_printf(result, "At %.3f s", (double)account->when.value / 1e6);
    default:
        return "At the peak";
    }
}

static const char *duration_words(struct result *result, int64_t time_ns)
{
    double seconds = (double)time_ns / 1e9;

    return seconds < 120    ? result_printf(result, "%.1f s", seconds)
           : seconds < 7200 ? result_printf(result, "%.1f min", seconds / 60)
                            : result_printf(result, "%.1f h", seconds / 3600);
}

static void say_when(struct text *text, const struct account *account, struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    const struct allocator *allocator = ledger->focus.allocator;
    struct arena arena = {0};
    const char *place =
        allocator ? moment_place(&arena, &account->moment, allocator->history) : NULL;

    if (ledger->samples == 1)
        return;
    if (allocator && allocator->trace && account->when.kind != WHEN_OOM &&
        allocator->trace->digest.ooms.count && VEC_LAST(&allocator->trace->digest.ooms)->fatal == 1)
        text_puts(text, "The job ran out of memory. ");
    text_puts(text, moment_words(account, result));
    if (place)
        text_printf(text, " (%s)", place);
    else if (!allocator && known(ledger->time_ns) && account->when.kind != WHEN_TIME)
        text_printf(text, " (%s in)", duration_words(result, ledger->time_ns));
    text_puts(text, ", ");
    arena_release(&arena);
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
        {ledger_bytes(ledger, ITEM_UNLISTED), "in no listed process"},
        {ledger_bytes(ledger, ITEM_UNEXPLAINED), "in the CUDA context or other processes"},
    };
    const char *items[COUNT_OF(shares)];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(shares); i++)
        if (shares[i].bytes > whole / 100)
            items[count++] =
                result_printf(result, "%s %s", SIZE_TEXT(shares[i].bytes), shares[i].words);
    text_puts(text, count ? ": " : "");
    say_list(text, items, count);
}

static void say_largest_category(struct text *text, const struct subject *subject,
                                 const struct ledger *ledger, struct result *result)
{
    const struct ledger_row *largest = NULL;
    int64_t allocated = ledger_bytes(ledger, ITEM_ALLOCATED);

    VEC_EACH (const struct ledger_row, row, &ledger->rows)
        if (row->item == ITEM_CATEGORY && !row->of_peer &&
            (!largest || row->bytes > largest->bytes))
            largest = row;
    if (!largest || largest->bytes <= allocated / 3 || largest->category == CATEGORY_UNKNOWN)
        return;
    text_printf(text, " Of the tensors, %d%% is %s.", (int)(largest->bytes * 100 / allocated),
                summary_category_label(result, ledger_item_name(largest, subject->rules)));
}

static void say_gpu(struct text *text, const struct ledger *ledger, int64_t used)
{
    const char *name = ledger->focus.gpu ? ledger->focus.gpu->name : NULL;
    bool is_unnamed = starts_with(ledger->gpu, "cuda:") || strcmp(ledger->gpu, "GPU") == 0;

    text_puts(text, !is_unnamed ? ledger->gpu : text->length ? "the GPU" : "The GPU");
    if (name)
        text_printf(text, " (%s)", name);
    text_printf(text, " had %s", SIZE_TEXT(used));
    if (ledger->total_bytes > 0)
        text_printf(text, " of %s", SIZE_TEXT(ledger->total_bytes));
    text_puts(text, " in use");
}

static void add_answer(const struct subject *subject, const struct account *account,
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
        text_printf(&text, "%s processes on %s held %s", text.length ? "the" : "The", ledger->gpu,
                    SIZE_TEXT(sum));
        say_shares(&text, ledger, sum, true, result);
    } else {
        text_printf(&text, "%s held %s",
                    root->item == ITEM_RESERVED    ? "PyTorch"
                    : root->item == ITEM_ALLOCATED ? "tensors"
                                                   : "the process",
                    SIZE_TEXT(root->bytes));
        if (root->item != ITEM_ALLOCATED && root->item != ITEM_FOREIGN)
            say_shares(&text, ledger, root->bytes, false, result);
        else if (root->item == ITEM_FOREIGN)
            text_puts(&text, " in CUDA allocations");
    }
    text_puts(&text, ".");
    say_largest_category(&text, subject, ledger, result);
    result_add_headline(result, "%s", text.bytes);
    text_release(&text);
}

struct spread summary_spread(const struct joined *joined, const struct selection *selection)
{
    int64_t *loads = xcalloc(joined->allocators.count + 1, sizeof *loads);
    size_t count = 0;

    VEC_EACH (const struct allocator, allocator, &joined->allocators)
        if (selection_admits(selection, allocator))
            loads[count++] = summary_load_of(allocator);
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

static void add_spread(const struct joined *joined, const struct selection *selection,
                       const struct allocator *chosen, struct result *result)
{
    struct spread spread = summary_spread(joined, selection);
    const char *outliers[MOST_NAMED_OUTLIERS + 1];
    size_t count = 0;
    bool one_process = true, all_ranked = true;
    struct text text = {0};

    if (spread.count < 2)
        return;
    VEC_EACH (const struct allocator, allocator, &joined->allocators) {
        one_process &=
            allocator->process == chosen->process || !selection_admits(selection, allocator);
        all_ranked &= known(allocator->rank) && (allocator == joined->allocators.items ||
                                                 allocator[-1].rank != allocator->rank);
    }
    VEC_EACH (const struct allocator, allocator, &joined->allocators)
        if (selection_admits(selection, allocator) &&
            spread_is_outlier(&spread, summary_load_of(allocator)) && count++ < MOST_NAMED_OUTLIERS)
            outliers[count - 1] = name_among(allocator, one_process, result);
    bool is_fullest = summary_load_of(chosen) == spread.highest;
    text_printf(&text, "That is %s, %s of %zu %s. ", name_among(chosen, one_process, result),
                is_fullest && spread.lowest < spread.highest ? "the fullest" : "one", spread.count,
                one_process  ? "devices"
                : all_ranked ? "ranks"
                             : "allocators");
    if (spread.lowest == spread.highest)
        text_printf(&text, "Tensors peak at %s on each.", SIZE_TEXT(spread.highest));
    else
        text_printf(&text, "Their tensors peak at %s to %s", SIZE_TEXT(spread.lowest),
                    SIZE_TEXT(spread.highest));
    if (spread.lowest != spread.highest && spread.count > 2)
        text_printf(&text, " (median %s)", SIZE_TEXT(spread.median));
    if (count > MOST_NAMED_OUTLIERS)
        outliers[MOST_NAMED_OUTLIERS] =
            result_printf(result, "%zu more", count - MOST_NAMED_OUTLIERS);
    text_puts(&text, count ? "; " : "");
    say_list(&text, outliers, count > MOST_NAMED_OUTLIERS ? MOST_NAMED_OUTLIERS + 1 : count);
    text_puts(&text, count > 1                         ? " stand out."
                     : count                           ? " stands out."
                     : spread.lowest != spread.highest ? "."
                                                       : "");
    result_add_headline(result, "%s", text.bytes);
    text_release(&text);
}

static void add_course(const struct joined *joined, const struct ledger *ledger,
                       struct result *result)
{
    struct text text = {0};
    bool is_fullest = joined->gpus.count > 1;

    VEC_EACH (const struct gpu, gpu, &joined->gpus)
        is_fullest &= gpu->peak_used_bytes <= ledger->focus.gpu->peak_used_bytes;
    if (joined->gpus.count > 1)
        text_printf(&text, "That is %s of %zu GPUs.", is_fullest ? "the fullest" : "one",
                    joined->gpus.count);
    if (ledger->samples > 1)
        text_printf(&text, "%sOf its %lld samples%s%s, the lowest is %s and the last %s.",
                    text.length ? " " : "", (long long)ledger->samples,
                    ledger->span_ns > 0 ? " in " : "",
                    ledger->span_ns > 0 ? duration_words(result, ledger->span_ns) : "",
                    SIZE_TEXT(ledger->lowest_bytes), SIZE_TEXT(ledger->last_bytes));
    if (text.length)
        result_add_headline(result, "%s", text.bytes);
    text_release(&text);
}

void summary_add_headlines(const struct subject *subject, const struct selection *selection,
                           const struct account *account, struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    const struct allocator *allocator = ledger->focus.allocator;

    if (ledger->rows.count)
        add_answer(subject, account, result);
    else if (allocator && allocator->messages.count)
        result_add_headline(
            result,
            "The job ran out of GPU memory, but its message does not say what held the memory.");
    else
        result_add_headline(result, "These files hold no figure of GPU memory.");
    if (allocator)
        add_spread(&subject->joined, selection, allocator, result);
    if (ledger->focus.gpu)
        add_course(&subject->joined, ledger, result);
}
