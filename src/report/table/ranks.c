/* What stands in for hundreds of rows: the spread of a run's ranks, and those that stand out. */
#include "analysis/findings/ranks.h"
#include "base/spread.h"
#include "base/text.h"
#include "report/labels.h"
#include "report/table/sheet.h"

enum { OUTLIERS_NAMED = 4 };

static const struct column columns[] = {
    {"run", NULL, COLUMN_TEXT, 0},
    {"ranks", NULL, COLUMN_INTEGER, 0},
    {"shown", "shown above", COLUMN_TEXT, 0},
    {"lowest_bytes", NULL, COLUMN_BYTES, 0},
    {"median_bytes", NULL, COLUMN_BYTES, 0},
    {"highest_bytes", NULL, COLUMN_BYTES, 0},
    {"outliers", NULL, COLUMN_INTEGER, 0},
};

struct rank {
    const struct allocator *allocator;
    int64_t bytes, distance;
};

static int furthest_first(const void *a, const void *b)
{
    const struct rank *x = a, *y = b;

    return x->distance != y->distance ? COMPARE(y->distance, x->distance)
                                      : COMPARE(x->allocator, y->allocator);
}

/* Names the furthest in a note, and counts all. */
static int64_t note_outliers(const struct subject *subject, const struct selection *selection,
                             const struct spread *spread, struct table *table)
{
    VEC(struct rank) outliers = {0};
    struct text list = {0};

    VEC_EACH (const struct allocator, allocator, &subject->alignment.allocators) {
        int64_t bytes = ranks_load(allocator);

        if (selection_admits(selection, allocator) && spread_is_outlier(spread, bytes))
            VEC_PUSH(&outliers, (struct rank){allocator, bytes, llabs(bytes - spread->median)});
    }
    VEC_SORT(&outliers, furthest_first);
    for (size_t i = 0; i < outliers.count && i < OUTLIERS_NAMED; i++)
        text_printf(&list, "%s%s (%s)", i ? ", " : "",
                    allocator_label(outliers.items[i].allocator, table->result),
                    SIZE_TEXT(outliers.items[i].bytes));
    if (outliers.count > OUTLIERS_NAMED)
        text_printf(&list, " and %zu more", outliers.count - OUTLIERS_NAMED);
    if (outliers.count)
        table_add_note(table, "Outliers of %s: %s.", subject->run.name, text_string(&list));
    int64_t count = (int64_t)outliers.count;

    text_release(&list);
    VEC_RELEASE(&outliers);
    return count;
}

static void add_run(const struct sheet_row *row, const struct selection *selection,
                    struct table *table)
{
    VEC(int64_t) figures = {0};
    bool lacks_peak = false;

    VEC_EACH (const struct allocator, allocator, &row->subject->alignment.allocators) {
        if (!selection_admits(selection, allocator))
            continue;
        VEC_PUSH(&figures, ranks_load(allocator));
        lacks_peak |= !known(allocator->peak.allocated);
    }
    if (figures.count > 1) {
        struct spread spread = spread_of(figures.items, figures.count);

        table_put_text(table, row->subject->run.name);
        table_put_integer(table, (int64_t)figures.count);
        table_put_text(table, allocator_label(row->allocator, table->result));
        table_put_integer(table, spread.lowest);
        table_put_integer(table, spread.middle);
        table_put_integer(table, spread.highest);
        table_put_integer(table, note_outliers(row->subject, selection, &spread, table));
        if (lacks_peak)
            table_add_note(table, "%s: A rank without a recorded peak counts with its last figure.",
                           row->subject->run.name);
    }
    VEC_RELEASE(&figures);
}

void sheet_report_ranks(const struct sheet *sheet, struct result *result)
{
    struct table *table = result_add_table(result, "ranks", "Peak allocated memory across ranks",
                                           columns, COUNT_OF(columns));

    VEC_EACH (const struct sheet_row, row, &sheet->rows)
        if (row->leads && row->allocator)
            add_run(row, &sheet->request->selection, table);
    if (sheet->request->per_rank)
        table->columns.items[table_column_named(table, "shown")].hints |= FOR_SCRIPTS;
    else if (table_row_count(table))
        table_add_hint(table, "--per-rank shows every rank, and --rank=N another one.");
}
