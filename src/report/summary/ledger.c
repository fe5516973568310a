/* The `ledger` table, with each row worded for people. */
#include "analysis/findings/failures.h"
#include "analysis/findings/findings.h"
#include "base/text.h"
#include "report/summary/summary.h"

static const struct column columns[] = {
    {"gpu", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"item", NULL, COLUMN_TEXT, FOR_SCRIPTS | NAMES_CATEGORY},
    {"parent", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"label", "", COLUMN_TEXT, FOR_PEOPLE},
    {"bytes", "", COLUMN_BYTES, HAS_BAR},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"meaning", "", COLUMN_TEXT, FOR_PEOPLE},
    {"depth", NULL, COLUMN_INTEGER, FOR_SCRIPTS | IS_DEPTH},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct wording {
    const char *label, *meaning;
} wordings[ITEM_COUNT] = {
    [ITEM_GPU_USED] = {"GPU in use", "what nvidia-smi shows"},
    [ITEM_PROCESS] = {"this process", NULL},
    [ITEM_RESERVED] = {"held by PyTorch", "memory_reserved()"},
    [ITEM_ALLOCATED] = {"tensors", "memory_allocated()"},
    [ITEM_ROUNDING] = {"rounding", "up to whole blocks"},
    [ITEM_PENDING_FREE] = {"being freed", "awaits another stream"},
    [ITEM_CACHED] = {"cache", "free, but kept by PyTorch"},
    [ITEM_RELEASABLE] = {"releasable", "by empty_cache()"},
    [ITEM_FRAGMENTED] = {"fragmented", "gaps between tensors"},
    [ITEM_PRIVATE_POOLS] = {"private pools", "kept for CUDA graphs"},
    [ITEM_OUTSIDE_ALLOCATOR] = {"outside PyTorch", "CUDA context, libraries"},
    [ITEM_FOREIGN] = {"other libraries", "cuBLAS, NCCL and the like"},
    [ITEM_CONTEXT] = {"CUDA context", "and loaded kernels"},
    [ITEM_OTHER_PROCESSES] = {"other processes", NULL},
    [ITEM_UNLISTED] = {"the rest", "driver, unseen processes"},
    [ITEM_UNEXPLAINED] = {"not PyTorch's", "context, other processes"},
};

static bool has_peers(const struct ledger *ledger)
{
    VEC_EACH (const struct ledger_row, row, &ledger->rows)
        if (row->of_peer)
            return true;
    return false;
}

/* Blocks that pile up serve no pass, and so have no category. */
static bool leaks_unknown_blocks(const struct allocator *allocator)
{
    const struct digest *digest = allocator && allocator->trace ? &allocator->trace->digest : NULL;

    if (digest && digest_finding(digest, FINDING_LEAK))
        VEC_EACH (const struct caveat, caveat, &digest->caveats)
            if (caveat->kind == CAVEAT_PILES_UP)
                return true;
    return false;
}

static struct wording word(const struct subject *subject, const struct ledger *ledger,
                           const struct ledger_row *row, bool among_several, struct result *result)
{
    struct wording wording = wordings[row->item];
    const struct allocator *allocator = ledger->focus.allocator;
    bool needs_name = among_several || has_peers(ledger);

    if (row->item == ITEM_CATEGORY) {
        wording.label = category_words(ledger_item_name(row, subject->rules));
        wording.meaning = row->category == CATEGORY_WORKSPACE ? "cuBLAS's scratch memory" : NULL;
        if (row->category == CATEGORY_UNKNOWN && !row->of_peer && leaks_unknown_blocks(allocator))
            wording.meaning = "holds the leak";
    } else if (row->item == ITEM_GPU_USED) {
        if (run_has_amd_log(&subject->run) ||
            same_string(failures_last(allocator).clues.backend, "rocm"))
            wording.meaning = "what amd-smi or rocm-smi shows";
        if (ledger->gpu_is_logged || among_several)
            wording.label = result_printf(result, "%s in use", ledger->gpu);
    } else if (row->item == ITEM_PROCESS) {
        if (needs_name || row->has_number)
            wording.label = row->process;
        if (row->program)
            wording.meaning = ledger_program_name(row->program);
    } else if (row->item == ITEM_OTHER_PROCESSES && ledger->other.count > 0) {
        wording.meaning =
            ledger->other.count == 1
                ? result_printf(result, "pid %lld", (long long)ledger->other.largest_pid)
                : result_printf(result, "%lld of them", (long long)ledger->other.count);
    } else if (row->item == ITEM_FOREIGN && !allocator) {
        wording = (struct wording){"CUDA allocations", "as CUPTI recorded them"};
    } else if (row->item == ITEM_OUTSIDE_ALLOCATOR && ledger_find(ledger, ITEM_FOREIGN)) {
        wording.meaning = NULL;
    }
    if (needs_name && row->process && row->item != ITEM_PROCESS &&
        (row->parent < 0 || !ledger->rows.items[row->parent].process))
        wording.label = allocator && among_several && !known(allocator->rank)
                            ? result_printf(result, "%s, %s", wording.label, ledger->gpu)
                            : result_printf(result, "%s, %s", wording.label, row->process);
    return wording;
}

/* Whether a part is too small to change the last digit that is printed of its whole. */
static bool is_negligible(int64_t part, int64_t whole)
{
    int64_t unit = unit_for(whole)->bytes;

    return part <= unit / (whole >= 100 * unit ? 20 : 200);
}

static bool is_hidden(const struct ledger *ledger, const struct ledger_row *row)
{
    for (; row->parent >= 0; row = &ledger->rows.items[row->parent]) {
        const struct ledger_row *parent = &ledger->rows.items[row->parent];
        if (parent->of_peer || is_negligible(row->bytes, parent->bytes))
            return true;
    }
    return !row->bytes && row != ledger->rows.items;
}

void summary_add_ledger(const struct subject *subject, const struct account *account,
                        bool among_several, struct result *result)
{
    const struct ledger *ledger = &account->ledger;
    struct table *table = result_table(result, "ledger");

    if (!table)
        table = result_add_table(result, "ledger", NULL, columns, COUNT_OF(columns));
    table->layout = LAYOUT_TREE;
    VEC_EACH (const struct ledger_row, row, &ledger->rows) {
        struct wording wording = word(subject, ledger, row, among_several, result);
        bool is_marked =
            known(row->bytes) && row->evidence == EVIDENCE_ESTIMATED && !is_hidden(ledger, row);

        if (is_marked)
            wording.label = result_printf(result, "%s *", wording.label);
        if (is_marked && !table->notes.count)
            table_add_note(
                table,
                "* Estimated. The other figures are measured, or follow from measured ones.");
        table_put(table, ledger->gpu, row->process, ledger_item_name(row, subject->rules),
                  row->parent < 0
                      ? NULL
                      : ledger_item_name(&ledger->rows.items[row->parent], subject->rules),
                  wording.label);
        table_put(table, row->bytes, known(row->bytes) ? ledger_evidence_name(row->evidence) : NULL,
                  wording.meaning ? wording.meaning : "", row->depth, is_hidden(ledger, row));
    }
}

void summary_add_server_parts(const struct server *server, struct result *result)
{
    const struct {
        const char *item, *label;
        int64_t bytes;
    } parts[] = {
        {"parameters", "weights", server->weights_bytes},
        {"kv_cache", "KV cache", server->cache_bytes},
        {"temporaries", "activations", server->activation_bytes},
        {"private_pools", "CUDA graphs", server->graph_bytes},
        {"outside_allocator", "other", server->other_bytes},
    };
    struct table *table = result_table(result, "ledger");
    const char *gpu = result_printf(result, "cuda:%lld", (long long)larger(server->device, 0));

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].bytes < 0)
            continue;
        table_put(table, gpu, server->program, parts[i].item, NULL, parts[i].label);
        table_put(table, parts[i].bytes, ledger_evidence_name(EVIDENCE_MEASURED), "", 0,
                  !parts[i].bytes);
    }
}
