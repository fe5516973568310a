/* --against: published figures beside the measured ones. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "report/table/sheet.h"

static const struct column columns[] = {
    {"run", NULL, COLUMN_TEXT, 0},
    {"column", NULL, COLUMN_TEXT, NAMES_CATEGORY},
    {"published_bytes", NULL, COLUMN_BYTES, SHARES_UNIT},
    {"measured_bytes", NULL, COLUMN_BYTES, 0},
    {"deviation_bytes", NULL, COLUMN_DELTA, 0},
    {"deviation_percent", "in percent", COLUMN_PERCENT, 0},
    {"agrees", NULL, COLUMN_BOOLEAN, 0},
};

struct tally {
    size_t compared[FIELD_COUNT], agreeing[FIELD_COUNT];
};

/* Letter case counts only where it tells two runs apart. */
static const struct sheet_row *row_named(const struct sheet *sheet, const char *run)
{
    const struct sheet_row *similar = NULL;

    VEC_EACH (const struct sheet_row, row, &sheet->rows) {
        if (row->leads && same_string(row->subject->run.name, run))
            return row;
        if (row->leads && !similar && strcasecmp(row->subject->run.name, run) == 0)
            similar = row;
    }
    return similar;
}

static void compare(const struct sheet *sheet, const struct sheet_row *row, int field,
                    const struct published_figure *figure, struct tally *tally, struct table *table)
{
    int64_t deviation = known_difference(row->bytes[field], figure->bytes);
    bool agrees = known(deviation) && 2 * llabs(deviation) <= figure->precision_bytes;

    table_put(table, row->subject->run.name, sheet_field_name(sheet->rules, field), figure->bytes,
              row->bytes[field], deviation,
              known(deviation) && figure->bytes ? 100.0 * (double)deviation / (double)figure->bytes
                                                : NAN,
              known(deviation) ? agrees : NO_VALUE);
    tally->compared[field] += known(deviation);
    tally->agreeing[field] += agrees;
}

static void note_verdict(const struct sheet *sheet, const struct tally *tally, struct table *table)
{
    struct text differing = {0};
    size_t compared = 0, agreeing = 0;

    for (int field = 0; field < FIELD_COUNT; field++) {
        compared += tally->compared[field];
        agreeing += tally->agreeing[field];
        if (tally->agreeing[field] < tally->compared[field])
            text_printf(&differing, "%s%s (%zu of %zu)",
                        differing.length ? ", " : " These differ: ",
                        category_words(sheet_field_name(sheet->rules, field)),
                        tally->compared[field] - tally->agreeing[field], tally->compared[field]);
    }
    table_add_note(table, "%zu of %zu published figures agree to their last printed digit.%s%s",
                   agreeing, compared, text_string(&differing), differing.length ? "." : "");
    if (agreeing < compared && !sheet->request->selection.at_given)
        table_add_hint(table, "Most papers give each category at its own maximum: try --at=each.");
    text_release(&differing);
}

static void list_once(struct text *list, const char *name, struct intern *listed)
{
    size_t count = listed->entries.count;

    if (intern_bytes(listed, name, strlen(name)) >= count)
        text_printf(list, "%s'%s'", list->length ? ", " : "", name);
}

int sheet_report_against(const struct sheet *sheet, struct result *result, struct error *err)
{
    struct table *table = result_add_table(result, "against", "Against the published figures",
                                           columns, COUNT_OF(columns));
    const struct published *published = sheet->request->against;
    struct text strange_runs = {0}, strange_columns = {0};
    struct intern listed = {0};
    struct tally tally = {0};
    int rc = 0;

    if (!published)
        return 0;
    VEC_EACH (const struct published_figure, figure, &published->figures) {
        const struct sheet_row *row = row_named(sheet, figure->run);
        int field = sheet_field_named(sheet->rules, figure->column);

        if (!row)
            list_once(&strange_runs, figure->run, &listed);
        if (field < 0)
            list_once(&strange_columns, figure->column, &listed);
        if (row && field >= 0 && sheet->shown[field])
            compare(sheet, row, field, figure, &tally, table);
    }
    if (strange_runs.length)
        result_warn(result, "--against: no run in the table is named %s",
                    text_string(&strange_runs));
    if (strange_columns.length)
        result_warn(result, "--against: the table has no column %s", text_string(&strange_columns));
    if (table_row_count(table))
        note_verdict(sheet, &tally, table);
    else if (strange_runs.length)
        rc = error_set(err,
                       "--against: nothing to compare, as no run in the table is named %s; "
                       "the file's first column must hold the runs' names",
                       text_string(&strange_runs));
    else
        rc = error_set(err, "--against: the file has no figure for the columns shown; "
                            "its header must name them as --columns does");
    intern_release(&listed);
    text_release(&strange_runs);
    text_release(&strange_columns);
    return rc;
}
