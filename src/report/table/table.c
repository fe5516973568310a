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
    VEC_EACH (const struct sheet_row, row, &sheet->rows)
        if (sheet_misses_peak(sheet, row))
            return result_printf(result, "GPU memory %s, below the peak%s",
                                 sheet_at_each(sheet) ? "with each category at its recorded maximum"
                                                      : "at the fullest recorded moment",
                                 sheet->rows.count > 1 ? " in some rows" : "");
    return result_printf(result, "GPU memory %s", when_title(sheet->request->selection.at, result));
}

static int check_tag_keys(const struct request *request, struct error *err)
{
    for (char **key = request->tag_keys; key && *key; key++) {
        bool is_found = false;
        for (size_t i = 0; i < request->subject_count; i++)
            is_found |= run_tag(&request->subjects[i]->run, *key) != NULL;
        if (!is_found)
            return error_set(
                err, "none of the runs has the tag '%s'; 'ingest PATH --tag=%s=VALUE' gives it",
                *key, *key);
    }
    return 0;
}

static struct table *add_table(const struct sheet *sheet, const char *table_name,
                               struct result *result)
{
    struct table *table = result_add_table(result, table_name, title_for(sheet, result), NULL, 0);
    /* Where some run has several rows, its name alone would not tell them apart. */
    bool repeats_runs = sheet->rows.count > sheet->request->subject_count, has_parts = false;
    unsigned name_hints =
        IS_LABEL | (sheet->request->tag_keys && !repeats_runs ? ONLY_IN_FILES : 0);
    struct intern keys = {0};

    request_tag_keys(sheet->request, &keys);
    VEC_EACH (const int, field, &sheet->fields)
        has_parts |= *field < FIELD_TOTAL;
    if (repeats_runs)
        table_add_column(
            table, (struct column){"label", "run and rank", COLUMN_TEXT, FOR_PEOPLE | name_hints});
    table_add_column(
        table, (struct column){"run", NULL, COLUMN_TEXT, repeats_runs ? FOR_SCRIPTS : name_hints});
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
    table_add_column(table, (struct column){"peak_is_known", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS});
    VEC_EACH (const struct interned, key, &keys.entries) {
        const char *title = result_printf(result, "%s", key->bytes);
        const char *name =
            table_column_named(table, title) < 0 ? title : result_printf(result, "tag:%s", title);
        table_add_column(table, (struct column){name, title, COLUMN_TEXT, IS_LABEL});
    }
    VEC_EACH (const struct sheet_row, row, &sheet->rows) {
        if (repeats_runs)
            table_put_text(table, run_label(row->subject, row->allocator, result));
        table_put(table, row->subject->run.name, row->allocator ? row->allocator->rank : NO_VALUE,
                  row->allocator ? row->allocator->device : NO_VALUE);
        VEC_EACH (const int, field, &sheet->fields)
            table_put_integer(table, row->bytes[*field]);
        table_put_text(table, row->allocator ? history_name(row->allocator->history) : NULL);
        table_put_integer(table, row->allocator && row->allocator->peak_is_known[METRIC_ALLOCATED]);
        VEC_EACH (const struct interned, key, &keys.entries)
            table_put_text(table, run_tag(&row->subject->run, key->bytes));
    }
    intern_release(&keys);
    return table;
}

/* The peak hides what is not live then, such as gradients, so a page and a workbook also get each
 * category at its own maximum, unless a moment was asked for. */
static void add_maxima(const struct sheet *at_peak, struct table *first, struct result *result)
{
    struct request request = *at_peak->request;
    size_t warnings = result->warnings.count;
    bool differs = false;
    struct sheet sheet;
    struct error ignored; /* a run that lacks its maxima lacks its peak, and has been warned of */

    request.selection.at = (struct when){WHEN_EACH, 0};
    request.subject_count *= !request.selection.at_given;
    sheet_fill(&sheet, &request, result, &ignored);
    result->warnings.count = warnings;
    for (size_t row = 0; row < sheet.rows.count; row++)
        for (int field = 0; field < MAX_CATEGORIES; field++)
            differs |= sheet.shown[field] &&
                       sheet.rows.items[row].bytes[field] > at_peak->rows.items[row].bytes[field];
    sheet.rows.count *= differs;
    struct table *table = add_table(&sheet, "maxima", result);
    table->layout = LAYOUT_NONE;
    sheet_release(&sheet);
    if (!differs)
        return;
    table_add_note(first, "This is one moment, the peak, at which a category may be small or 0. "
                          "The next table has each at its own maximum.")
        ->is_about_unlisted = true;
    table_add_note(table,
                   "Each category stands at its own maximum, as in most papers, so no one moment "
                   "held the total. At the peak, the categories add up to what was live.");
}

int report_table(const struct request *request, struct result *result, struct error *err)
{
    struct sheet sheet;

    if (check_tag_keys(request, err) < 0)
        return -1;
    int rc = sheet_fill(&sheet, request, result, err);

    if (rc == 0) {
        struct table *table = add_table(&sheet, "table", result);
        add_maxima(&sheet, table, result);
        sheet_add_notes(&sheet, table);
        sheet_report_ranks(&sheet, result);
        rc = sheet_report_against(&sheet, result, err);
    }
    sheet_release(&sheet);
    return rc;
}
