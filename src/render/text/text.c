/* A result for the terminal: the headlines, each table with its notes, and the last notes. */
#include "base/parse.h"
#include "render/text/terminal.h"

enum { DEFAULT_WIDTH = 100, LEAST_WIDTH = 40 };

/* A line of code is never wrapped, as it could then not be pasted. */
static void put_code(struct terminal *terminal, char **lines)
{
    struct text clean = {0};

    for (; *lines; lines++) {
        text_clear(&clean);
        view_append_line(&clean, *lines);
        terminal_puts(terminal, "    ");
        terminal_puts(terminal, text_string(&clean));
        terminal_end_line(terminal);
    }
    text_release(&clean);
}

static void put_prose(struct terminal *terminal, const struct view *view, size_t rows)
{
    struct arena arena = {0};

    for (size_t row = 0; row < rows; row++)
        VEC_EACH (const struct view_column, column, &view->columns) {
            const char *cell = view_cell(view, row, column), *title = column->title;
            if (column == view->columns.items)
                terminal_paragraph(terminal, terminal_glyph(terminal, "• ", "* "), cell, false);
            else if (column->about->hints & IS_CODE)
                put_code(terminal, list_split(&arena, cell, "\n"));
            else if (!table_cell_is_null(view->table, row, column->index))
                terminal_paragraph(terminal, "  ",
                                   *title ? arena_printf(&arena, "%s: %s", title, cell) : cell,
                                   false);
        }
    arena_release(&arena);
}

static void put_table(void *out, const struct view *view)
{
    struct terminal *terminal = out;
    const struct table *table = view->table;
    bool asked_for = terminal->options->only_table;
    bool charted = table->layout == LAYOUT_SERIES && !asked_for;
    const char *title = charted ? table->title : view->title;
    size_t rows = view->rows;
    struct text more = {0};

    if (table->terminal_rows && table->terminal_rows < rows && !asked_for && !charted)
        rows = table->terminal_rows;
    terminal_gap(terminal);
    if (title)
        terminal_paragraph(terminal, "", title, true);
    if (charted)
        terminal_charts(terminal, view);
    else if (table->layout == LAYOUT_PROSE)
        put_prose(terminal, view, rows);
    else
        terminal_grid(terminal, view, rows);
    if (table->unbuilt)
        text_printf(&more, "... and %s; --table=%s lists all.", table->unbuilt, table->name);
    else if (rows < view->rows)
        text_printf(&more, "... and %zu more; --table=%s lists all.", view->rows - rows,
                    table->name);
    if (more.length)
        terminal_paragraph(terminal, "", more.bytes, false);
    text_release(&more);
    for (const char **note = view->notes; *note; note++)
        terminal_paragraph(terminal, "", *note, false);
}

static void put_paragraph(void *terminal, enum paragraph kind, const char *words)
{
    if (kind == PARAGRAPH_HEADING || kind == PARAGRAPH_FIRST_NOTE)
        terminal_gap(terminal);
    terminal_paragraph(terminal, kind == PARAGRAPH_HEADING ? "== " : "", words,
                       kind <= PARAGRAPH_LEAD);
}

int render_text(const struct result *result, const struct render_options *options, FILE *out,
                struct error *err)
{
    int width = options->width > 0 ? options->width : DEFAULT_WIDTH;
    struct terminal terminal = {out, options, .width = (size_t)larger(width, LEAST_WIDTH)};

    (void)err;
    view_write(&(struct document){&terminal, put_paragraph, put_table}, result, options);
    text_release(&terminal.line);
    return 0;
}
