/* The sentences under the table: first its method, to paste into a paper, then the doubts that its
 * author should know. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "report/caveats.h"
#include "report/findings/findings.h"
#include "report/table/sheet.h"

enum { RUNS_NAMED = 4, WEAK_PERCENT = 5, NOTABLE_PERCENT = 2 };

static bool has_figures(const struct sheet *sheet, int field)
{
    VEC_EACH (const struct sheet_row, row, &sheet->rows)
        if (sheet->shown[field] && known(row->bytes[field]))
            return true;
    return false;
}

static bool has_histories(const struct sheet *sheet)
{
    VEC_EACH (const struct sheet_row, row, &sheet->rows)
        if (row->allocator && row->allocator->trace && row->allocator->history != HISTORY_NONE)
            return true;
    return false;
}

static void describe_categories(const struct sheet *sheet, struct text *note)
{
    text_puts(note, " Categories divide the bytes requested from PyTorch's CUDA allocator, without "
                    "its rounding and cache or the CUDA context.");
    if (has_histories(sheet))
        text_puts(note, " Its recorded history was replayed with gpumem-analyze " PACKAGE_VERSION
                        ", and each allocation classified by its call stack, phase and lifetime.");
    if (sheet_at_each(sheet))
        return;
    if (sheet->request->selection.at.kind == WHEN_PEAK)
        text_puts(note,
                  " The columns are read at the moment of most requested bytes and add up to it.");
    else
        text_puts(note, " The columns are read at one moment and add up to the bytes live then.");
}

static void note_method(const struct sheet *sheet, struct table *table)
{
    struct text note = {0};
    bool allocated = has_figures(sheet, FIELD_PEAK_ALLOCATED);
    bool reserved = has_figures(sheet, FIELD_PEAK_RESERVED);
    bool several = false;

    if (has_figures(sheet, FIELD_TOTAL))
        describe_categories(sheet, &note);
    if (allocated && reserved)
        text_puts(&note, " Peak allocated and reserved are torch.cuda.max_memory_allocated() and "
                         "max_memory_reserved().");
    else if (allocated || reserved)
        text_printf(&note, " Peak %s is torch.cuda.max_memory_%s().",
                    allocated ? "allocated" : "reserved", allocated ? "allocated" : "reserved");
    if (has_figures(sheet, FIELD_PEAK_GPU_USED))
        text_puts(&note, " Peak GPU used is the highest memory.used that nvidia-smi sampled, other "
                         "processes included.");
    VEC_EACH (const struct sheet_row, row, &sheet->rows)
        several |= row->subject->alignment.allocators.count > 1;
    if (several && !sheet->request->per_rank)
        text_puts(&note, " A run on several ranks or devices shows one of them, not their sum.");
    if (note.length)
        table_add_detail(table, "Method:%s", text_string(&note));
    if (has_figures(sheet, FIELD_TOTAL) && sheet_at_each(sheet))
        table_add_note(
            table,
            "The total is the sum of the columns shown, so no one moment need have held it.");
    text_release(&note);
}

/* A sentence, and the runs that it is true of. */
struct remark {
    const char *sentence, *hint;
    const struct subject *first[RUNS_NAMED], *last;
    size_t runs;
};

struct remarks {
    struct intern sentences; /* numbers the entries of `list` */
    VEC(struct remark) list;
    double weakest_percent; /* of any row, so that one sentence serves all */
};

static struct remark *remark(struct remarks *remarks, const struct sheet_row *row,
                             const char *sentence)
{
    uint32_t number = intern_bytes(&remarks->sentences, sentence, strlen(sentence));

    if (number >= remarks->list.count)
        VEC_PUSH(&remarks->list, (struct remark){.sentence = sentence});
    struct remark *entry = &remarks->list.items[number];

    if (entry->last == row->subject)
        return entry;
    if (entry->runs < RUNS_NAMED)
        entry->first[entry->runs] = row->subject;
    entry->last = row->subject;
    entry->runs++;
    return entry;
}

static double weak_percent(const struct sheet_row *row)
{
    int64_t weak = row->moment.weak_bytes, requested = row->moment.bytes.requested;

    return weak > 0 && requested > 0 ? 100.0 * (double)weak / (double)requested : 0;
}

/* A reader takes "gradients 0.00" for a fault. */
static void remark_on_absent(const struct sheet *sheet, const struct sheet_row *row,
                             struct remarks *remarks, struct result *result)
{
    const int64_t *highest = row->allocator->trace->digest.category_peak_bytes;
    int64_t total = row->bytes[FIELD_TOTAL];

    for (int field = 0; field < CATEGORY_TEMPORARIES && !sheet_at_each(sheet); field++)
        if (sheet->shown[field] && known(row->bytes[field]) &&
            row->bytes[field] < highest[field] / 100 &&
            highest[field] > total / 100 * NOTABLE_PERCENT)
            remark(remarks, row,
                   result_printf(result,
                                 "The job holds no %s at this moment, though it does at others.",
                                 category_words(category_name(NULL, field))))
                ->hint = "--at=each shows each category at its own maximum.";
}

static void remark_on_trace(const struct sheet *sheet, const struct sheet_row *row,
                            struct remarks *remarks, struct result *result)
{
    const struct digest *digest = &row->allocator->trace->digest;

    if (digest->history == HISTORY_NONE)
        remark(remarks, row,
               "The snapshot has no history, so the categories are those at the dump.");
    else if (sheet_misses_peak(sheet, row) && sheet->shown[FIELD_TOTAL])
        remark(remarks, row,
               "The history lacks the peak, so the categories are those of a lower moment.");
    if (row->allocator->peak_is_lost && !row->allocator->peak_is_known[METRIC_ALLOCATED])
        remark(remarks, row, "The peaks are those of an out-of-memory message, and lower bounds.");
    else if (digest->history == HISTORY_PARTIAL && !row->allocator->peak_is_known[METRIC_ALLOCATED])
        remark(remarks, row, "The history is partial, so peaks are those of the recorded part.");
    VEC_EACH (const struct oom, oom, &digest->ooms)
        if (oom->fatal)
            remark(remarks, row, "The job ran out of memory, so it needs more than is shown.");
    const struct finding *contradiction = digest_finding(digest, FINDING_DISAGREEMENT);
    if (contradiction)
        remark(remarks, row,
               result_printf(result, "The snapshot contradicts itself: %s.",
                             finding_words(contradiction, "reason", result)));
    if (!sheet->shown[FIELD_TOTAL])
        return;
    remark_on_absent(sheet, row, remarks, result);
    VEC_EACH (const struct caveat, caveat, &digest->caveats)
        if (caveat_category(caveat) < 0 || sheet->shown[caveat_category(caveat)])
            remark(remarks, row, caveat_text(caveat, result))->hint = caveat_hint(caveat);
    if (weak_percent(row) >= WEAK_PERCENT)
        remark(remarks, row,
               result_printf(result,
                             "The categories of up to %.0f%% of the bytes rest on weak evidence.",
                             remarks->weakest_percent))
            ->hint = "'allocations' gives each block's rule.";
}

static void note_remark(const struct sheet *sheet, const struct remark *entry, struct table *table)
{
    struct text runs = {0};
    bool of_all = entry->runs == sheet->request->subject_count;

    for (size_t i = 0; !of_all && i < entry->runs && i < RUNS_NAMED; i++)
        text_printf(&runs, "%s%s", i ? ", " : "", entry->first[i]->run.name);
    if (!of_all && entry->runs > RUNS_NAMED)
        text_printf(&runs, " and %zu more", entry->runs - RUNS_NAMED);
    table_add_doubt(table, "%s%s%s", text_string(&runs), of_all ? "" : ": ", entry->sentence)
        ->hint = entry->hint;
    text_release(&runs);
}

void sheet_add_notes(const struct sheet *sheet, struct table *table)
{
    struct remarks remarks = {0};

    note_method(sheet, table);
    VEC_EACH (const struct sheet_row, row, &sheet->rows)
        remarks.weakest_percent = fmax(remarks.weakest_percent, weak_percent(row));
    VEC_EACH (const struct sheet_row, row, &sheet->rows) {
        if (row->allocator && row->allocator->trace)
            remark_on_trace(sheet, row, &remarks, table->result);
        else if (row->allocator && !known(row->allocator->peak.allocated))
            remark(&remarks, row, "An out-of-memory message gives no peaks.")->hint =
                "'summary' shows what it does give.";
        else if (row->allocator)
            remark(&remarks, row,
                   "There is no snapshot: the figures are those that PyTorch itself "
                   "printed or exported.");
        else if (!row->subject->alignment.allocators.count && sheet->shown[FIELD_TOTAL])
            remark(&remarks, row, "Categories need a PyTorch snapshot.")->hint =
                "'gpumem-analyze record' makes one.";
    }
    VEC_EACH (const struct remark, entry, &remarks.list)
        note_remark(sheet, entry, table);
    intern_release(&remarks.sentences);
    VEC_RELEASE(&remarks.list);
}
