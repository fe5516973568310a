#include "report/query.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "store/query.h"

static const char views_sql[] =
    "SELECT m.name AS view, group_concat(c.name, ', ') AS columns "
    "FROM sqlite_master m, pragma_table_info(m.name) c "
    "WHERE m.type = 'view' AND m.name NOT GLOB 'internal_*' GROUP BY m.rowid";

/* SQL types each cell, but a table types each column: it gets the widest type that occurs. */
static enum column_type type_of(const struct query_answer *answer, size_t column)
{
    const char *name = answer->columns.items[column];
    enum query_type widest = QUERY_INTEGER;

    for (size_t i = column; i < answer->cells.count; i += answer->columns.count)
        widest = answer->cells.items[i].type > widest ? answer->cells.items[i].type : widest;
    if (widest != QUERY_INTEGER)
        return widest == QUERY_REAL ? COLUMN_REAL : COLUMN_TEXT;
    return ends_with(name, "_bytes") || same_string(name, "bytes") ? COLUMN_BYTES : COLUMN_INTEGER;
}

static void put_cell(struct table *table, const struct column *column, struct query_cell cell)
{
    if (column->type == COLUMN_REAL)
        table_put_real(table, cell.type == QUERY_NULL   ? NAN
                              : cell.type == QUERY_REAL ? cell.real
                                                        : (double)cell.integer);
    else if (column->type != COLUMN_TEXT)
        table_put_integer(table, cell.type == QUERY_NULL ? NO_VALUE : cell.integer);
    else if (cell.type == QUERY_INTEGER)
        table_put_text(table, result_printf(table->result, "%" PRId64, cell.integer));
    else if (cell.type == QUERY_REAL)
        table_put_text(table, result_printf(table->result, "%.15g", cell.real));
    else
        table_put_text(table, cell.type == QUERY_TEXT ? cell.text : NULL);
}

static int add_answer(struct store *store, const char *sql, const char *name, struct result *result,
                      struct error *err)
{
    struct query_answer answer;
    int rc = store_query(store, sql, &answer, err);
    struct table *table = result_add_table(result, name, NULL, NULL, 0);

    for (size_t i = 0; i < answer.columns.count; i++) {
        const char *column = answer.columns.items[i];
        if (table_column_named(table, column) >= 0) /* JSON needs distinct keys */
            column = result_printf(result, "%s:%zu", column, i + 1);
        table_add_column(table, (struct column){column, NULL, type_of(&answer, i), 0});
    }
    for (size_t i = 0; i < answer.cells.count; i++)
        put_cell(table, &table->columns.items[i % table->columns.count], answer.cells.items[i]);
    query_answer_release(&answer);
    return rc;
}

int report_query(struct store *store, const char *sql, struct result *result, struct error *err)
{
    if (add_answer(store, sql ? sql : views_sql, "rows", result, err) < 0)
        return -1;
    struct table *table = result_table(result, "rows");
    VEC_EACH (struct column, column, &table->columns)
        column->title = column->name; /* as the next query must spell it */
    if (!sql)
        table->layout = LAYOUT_PROSE;
    if (!table_row_count(table))
        result_add_headline(result, "No rows.");
    return 0;
}

int report_runs(struct store *store, struct result *result, struct error *err)
{
    if (add_answer(store, "SELECT * FROM runs", "runs", result, err) < 0)
        return -1;
    if (!table_row_count(result_table(result, "runs")))
        result_add_note(result, "No run is stored. Add one with 'gpumem-analyze ingest FOLDER'.");
    return 0;
}
