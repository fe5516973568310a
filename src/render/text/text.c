/* A result for the terminal: the headlines, each table with its notes, and the last notes. */
#include "render/text/terminal.h"

enum { DEFAULT_WIDTH = 100, LEAST_WIDTH = 40 };

static void put_prose(struct terminal *terminal, const struct view *view, size_t rows)
{
    struct text cell = {0}, line = {0};

    for (size_t row = 0; row < rows; row++) {
        view_cell(view, row, view->columns.items, &cell);
        terminal_paragraph(terminal, terminal_glyph(terminal, "• ", "* "), cell.bytes, false);
        for (size_t i = 1; i < view->columns.count; i++) {
            const struct view_column *column = &view->columns.items[i];
            if (table_cell_is_null(view->table, row, column->index))
                continue;
            view_cell(view, row, column, &cell);
            text_clear(&line);
            text_printf(&line, "%s%s%s", column->title, *column->title ? ": " : "", cell.bytes);
            terminal_paragraph(terminal, "  ", line.bytes, false);
        }
    }
    text_release(&cell);
    text_release(&line);
}

static void put_table(struct terminal *terminal, const struct table *table)
{
    bool asked_for = terminal->options->only_table;
    bool charted = table->layout == LAYOUT_SERIES && !asked_for;
    struct view view;

    view_open(&view, table, terminal->options);
    size_t rows = view.rows;
    if (table->terminal_rows && table->terminal_rows < rows && !asked_for && !charted)
        rows = table->terminal_rows;
    terminal_gap(terminal);
    const char *title = charted ? table->title : view.title;
    if (title)
        terminal_paragraph(terminal, "", title, true);
    if (charted)
        terminal_charts(terminal, &view);
    else if (view.columns.count && table->layout == LAYOUT_PROSE)
        put_prose(terminal, &view, rows);
    else
        terminal_grid(terminal, &view, rows);
    if (rows < view.rows)
        terminal_paragraph(terminal, "",
                           arena_printf(&view.arena, "... and %zu more; --table=%s lists all.",
                                        view.rows - rows, table->name),
                           false);
    VEC_EACH (const char *const, note, &table->notes)
        terminal_paragraph(terminal, "", *note, false);
    view_close(&view);
}

static void put_result(struct terminal *terminal, const struct result *result)
{
    bool whole = !terminal->options->only_table;

    if (result->title && whole) {
        struct text heading = {0};
        view_append_heading(&heading, result);
        terminal_gap(terminal);
        terminal_paragraph(terminal, "== ", heading.bytes, true);
        text_release(&heading);
    }
    for (size_t i = 0; whole && i < result->headlines.count; i++)
        terminal_paragraph(terminal, "", result->headlines.items[i], i == 0);
    VEC_EACH (struct table *const, table, &result->tables)
        if (view_is_listed(*table, terminal->options))
            put_table(terminal, *table);
    VEC_EACH (struct result *const, part, &result->parts)
        put_result(terminal, *part);
    if (whole && result->notes.count)
        terminal_gap(terminal);
    for (size_t i = 0; whole && i < result->notes.count; i++)
        terminal_paragraph(terminal, "", result->notes.items[i], false);
}

int render_text(const struct result *result, const struct render_options *options, FILE *out,
                struct error *err)
{
    int width = options->width > 0 ? options->width : DEFAULT_WIDTH;
    struct terminal terminal = {out, options, .width = (size_t)larger(width, LEAST_WIDTH)};

    (void)err;
    put_result(&terminal, result);
    text_release(&terminal.line);
    return 0;
}
