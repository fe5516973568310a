/* `query` and `runs`: rows of SQL as a table. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "report/reports.h"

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

static struct table *add_answer(const struct query_answer *answer, const char *name,
                                struct result *result)
{
    struct table *table = result_add_table(result, name, NULL, NULL, 0);

    for (size_t i = 0; i < answer->columns.count; i++) {
        const char *column = answer->columns.items[i];
        if (table_column_named(table, column) >= 0) /* JSON needs distinct keys */
            column = result_printf(result, "%s:%zu", column, i + 1);
        table_add_column(table, (struct column){column, NULL, type_of(answer, i), 0});
    }
    for (size_t i = 0; i < answer->cells.count; i++)
        put_cell(table, &table->columns.items[i % table->columns.count], answer->cells.items[i]);
    return table;
}

void report_query(const struct query_answer *answer, struct result *result)
{
    struct table *table = add_answer(answer, "rows", result);

    VEC_EACH (struct column, column, &table->columns)
        column->title = column->name; /* as the next query must spell it */
    if (!table_row_count(table))
        result_add_headline(result, "No rows.");
}

void report_views(const struct query_answer *answer, struct result *result)
{
    add_answer(answer, "rows", result)->layout = LAYOUT_PROSE;
}

void report_runs(const struct query_answer *answer, struct result *result)
{
    if (!table_row_count(add_answer(answer, "runs", result)))
        result_add_note(result, "No run is stored.")->hint =
            "Add one with 'gpumem-analyze ingest FOLDER'.";
}
