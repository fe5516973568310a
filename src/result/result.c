#include "result/result.h"

#include <assert.h>
#include <math.h>
#include <string.h>

void result_release(struct result *result)
{
    VEC_EACH_POINTER (struct table, table, &result->tables) {
        VEC_RELEASE(&table->columns);
        VEC_RELEASE(&table->cells);
        VEC_RELEASE(&table->notes);
        free(table);
    }
    while (result->parts.count)
        result_drop_part(result);
    VEC_EACH_POINTER (struct result, attachment, &result->attachments) {
        result_release(attachment);
        free(attachment);
    }
    VEC_RELEASE(&result->attachments);
    VEC_RELEASE(&result->parts);
    VEC_RELEASE(&result->tables);
    VEC_RELEASE(&result->headlines);
    VEC_RELEASE(&result->notes);
    VEC_RELEASE(&result->warnings);
    intern_release(&result->strings);
    *result = (struct result){0};
}

static struct result *new_part(const char *command, const char *title, const char *run)
{
    struct result *part = xcalloc(1, sizeof *part);

    part->command = intern_string(&part->strings, command);
    part->title = intern_string(&part->strings, title);
    part->run = intern_string(&part->strings, run);
    return part;
}

struct result *result_add_part(struct result *result, const char *command, const char *title,
                               const char *run)
{
    VEC_PUSH(&result->parts, new_part(command, title, run));
    return *VEC_LAST(&result->parts);
}

struct result *result_attach(struct result *result, const char *chart, const char *run)
{
    VEC_PUSH(&result->attachments, new_part(NULL, chart, run));
    return *VEC_LAST(&result->attachments);
}

void result_drop_part(struct result *result)
{
    struct result *part = result->parts.items[--result->parts.count];

    result_release(part);
    free(part);
}

const char *result_printf(struct result *result, const char *format, ...)
{
    struct text text = {0}, marked = {0};
    va_list arguments;

    if (strchr(format, '`'))
        text_append_marked(&marked, format);
    va_start(arguments, format);
    text_vprintf(&text, marked.length ? marked.bytes : format, arguments);
    va_end(arguments);
    text_release(&marked);
    return result_take(result, &text);
}

const char *result_take(struct result *result, struct text *text)
{
    const char *copy = intern_string(&result->strings, text_string(text));

    text_release(text);
    return copy;
}

struct note *note_add(note_list *notes, struct note note)
{
    return VEC_PUSH(notes, note);
}

struct table *result_add_table(struct result *result, const char *name, const char *title,
                               const struct column *columns, size_t column_count)
{
    struct table *table = xcalloc(1, sizeof *table);

    table->result = result;
    table->name = intern_string(&result->strings, name);
    table->title = intern_string(&result->strings, title);
    for (size_t i = 0; i < column_count; i++)
        table_add_column(table, columns[i]);
    VEC_PUSH(&result->tables, table);
    return table;
}

struct table *result_table(const struct result *result, const char *name)
{
    VEC_EACH_POINTER (struct table, table, &result->tables)
        if (strcmp(table->name, name) == 0)
            return table;
    VEC_EACH_POINTER (struct result, part, &result->parts) {
        struct table *table = result_table(part, name);
        if (table)
            return table;
    }
    return NULL;
}

void result_move_table(struct result *from, struct result *to, const char *name)
{
    size_t kept = 0;

    VEC_EACH_POINTER (struct table, table, &from->tables) {
        if (strcmp(table->name, name) == 0)
            VEC_PUSH(&to->tables, table);
        else
            from->tables.items[kept++] = table;
    }
    from->tables.count = kept;
}

void table_add_column(struct table *table, struct column column)
{
    assert(!table->cells.count);
    column.name = intern_string(&table->result->strings, column.name);
    column.title = intern_string(&table->result->strings, column.title);
    VEC_PUSH(&table->columns, column);
}

static inline const struct column *next_column(const struct table *table)
{
    return &table->columns.items[table->cells.count % table->columns.count];
}

void table_put_text(struct table *table, const char *text)
{
    assert(next_column(table)->type == COLUMN_TEXT);
    VEC_PUSH(&table->cells, (union cell){.text = intern_string(&table->result->strings, text)});
}

void table_put_integer(struct table *table, int64_t value)
{
    assert(next_column(table)->type != COLUMN_TEXT && !column_is_real(next_column(table)));
    VEC_PUSH(&table->cells, (union cell){.integer = value});
}

void table_put_real(struct table *table, double value)
{
    assert(column_is_real(next_column(table)));
    VEC_PUSH(&table->cells, (union cell){.real = isfinite(value) ? value : NAN});
}

size_t table_row_count(const struct table *table)
{
    return table->columns.count ? table->cells.count / table->columns.count : 0;
}

union cell table_cell(const struct table *table, size_t row, size_t column)
{
    return table->cells.items[row * table->columns.count + column];
}

bool table_cell_is_null(const struct table *table, size_t row, size_t column)
{
    const struct column *about = &table->columns.items[column];
    union cell cell = table_cell(table, row, column);

    if (about->type == COLUMN_TEXT)
        return !cell.text;
    return column_is_real(about) ? isnan(cell.real) : !known(cell.integer);
}

int table_column_named(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (strcmp(table->columns.items[i].name, name) == 0)
            return (int)i;
    return -1;
}

int table_column_hinted(const struct table *table, enum column_hint hint)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (table->columns.items[i].hints & hint)
            return (int)i;
    return -1;
}
