/* `table`: a row per run and a column per category, as papers print them. */
#include "base/text.h"
#include "report/labels.h"
#include "report/table/sheet.h"

static const char *const field_titles[FIELD_COUNT] = {
    [CATEGORY_KV_CACHE] = "KV cache",
    [FIELD_PEAK_GPU_USED] = "peak GPU used",
};

static unsigned field_hints(const struct sheet *sheet, int field, bool has_parts)
{
    if (field == FIELD_TOTAL)
        return has_parts ? IS_TOTAL : 0;
    if (field < FIELD_TOTAL)
        return IS_PART | (sheet->picked && field != FIELD_OTHER ? 0 : HIDE_IF_EMPTY);
    if (sheet->picked)
        return 0;
    return field == FIELD_PEAK_REQUESTED ? FOR_SCRIPTS : HIDE_IF_EMPTY;
}

static const char *title_for(const struct sheet *sheet, struct result *result)
{
    if (!sheet->shown[FIELD_TOTAL])
        return "Peak GPU memory";
    return result_printf(result, "GPU memory %s", when_title(sheet->request->selection.at, result));
}

static void add_main_table(const struct sheet *sheet, struct result *result)
{
    struct table *table = result_add_table(result, "table", title_for(sheet, result), NULL, 0);
    /* Where some run has several rows, its name alone would not tell them apart. */
    bool repeats_runs = sheet->rows.count > sheet->request->subject_count, has_parts = false;

    VEC_EACH (const int, field, &sheet->fields)
        has_parts |= *field < FIELD_TOTAL;
    if (repeats_runs)
        table_add_column(table, (struct column){"label", "run and rank", COLUMN_TEXT, FOR_PEOPLE});
    table_add_column(table,
                     (struct column){"run", NULL, COLUMN_TEXT, repeats_runs ? FOR_SCRIPTS : 0});
    table_add_column(table, (struct column){"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS});
    table_add_column(table, (struct column){"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS});
    VEC_EACH (const int, field, &sheet->fields) {
        const char *name =
            result_printf(result, "%s_bytes", sheet_field_name(sheet->rules, *field));
        table_add_column(table,
                         (struct column){name, field_titles[*field], COLUMN_BYTES,
                                         field_hints(sheet, *field, has_parts) | SHARES_UNIT});
    }
    table_add_column(table, (struct column){"history", NULL, COLUMN_TEXT, FOR_SCRIPTS});
    VEC_EACH (const struct sheet_row, row, &sheet->rows) {
        if (repeats_runs)
            table_put_text(table, run_label(row->subject, row->allocator, result));
        table_put(table, row->subject->run.name, row->allocator ? row->allocator->rank : NO_VALUE,
                  row->allocator ? row->allocator->device : NO_VALUE);
        VEC_EACH (const int, field, &sheet->fields)
            table_put_integer(table, row->bytes[*field]);
        table_put_text(table, row->allocator ? history_name(row->allocator->history) : NULL);
    }
    sheet_add_notes(sheet, table);
}

int report_table(const struct request *request, struct result *result, struct error *err)
{
    struct sheet sheet;
    int rc = sheet_fill(&sheet, request, result, err);

    if (rc == 0) {
        add_main_table(&sheet, result);
        sheet_report_ranks(&sheet, result);
        rc = sheet_report_against(&sheet, result, err);
    }
    sheet_release(&sheet);
    return rc;
}
