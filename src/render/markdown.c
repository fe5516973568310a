/* GitHub's Markdown, for pasting into an issue. */
#include <string.h>

#include "render/view.h"
#include "render/writer.h"

static void escape_markdown(struct text *text, char character)
{
    text_printf(text, "\\%c", character);
}

static void put_words(FILE *out, const char *before, const char *words, const char *after)
{
    struct text line = {0}, escaped = {0};

    view_append_line(&line, words);
    spell_escaped(&escaped, line.bytes, "\\`*_[]<>|&~#$", escape_markdown);
    fprintf(out, "%s%s%s", before, escaped.bytes, after);
    text_release(&line);
    text_release(&escaped);
}

/* Outside tables, a `command` stays one: nothing within it is markup. */
static void put_sentence(FILE *out, const char *before, const char *words, const char *after)
{
    struct text line = {0}, piece = {0};

    view_append_line(&line, words);
    fputs(before, out);
    for (const char *rest = line.bytes; *rest;) {
        size_t command = view_command_length(rest), length = 1 + strcspn(rest + 1, "`");
        text_clear(&piece);
        text_append(&piece, rest, command ? command : length);
        if (command)
            fputs(piece.bytes, out);
        else
            put_words(out, "", piece.bytes, "");
        rest += piece.length;
    }
    fputs(after, out);
    text_release(&line);
    text_release(&piece);
}

static void put_grid(FILE *out, const struct view *view, struct text *cell)
{
    VEC_EACH (const struct view_column, column, &view->columns)
        put_words(out, "| ", column->title, " ");
    fputs("|\n", out);
    VEC_EACH (const struct view_column, column, &view->columns)
        fputs(view_is_figure(column) ? "| ---: " : "| --- ", out);
    fputs("|\n", out);
    for (size_t row = 0; row < view->rows + view->has_sums; row++) {
        VEC_EACH (const struct view_column, column, &view->columns) {
            fputs("| ", out);
            for (size_t i = 0; column == view->columns.items && i < view_depth(view, row); i++)
                fputs("&emsp;", out);
            view_cell(view, row, column, cell);
            const char *bold = row == view->rows && cell->length ? "**" : "";
            put_words(out, bold, cell->bytes, bold);
            fputs(" ", out);
        }
        fputs("|\n", out);
    }
}

static void put_prose(FILE *out, const struct view *view, struct text *cell)
{
    for (size_t row = 0; row < view->rows; row++)
        VEC_EACH (const struct view_column, column, &view->columns) {
            view_cell(view, row, column, cell);
            if (column == view->columns.items) {
                put_sentence(out, "- ", cell->bytes, "\n");
            } else if (!table_cell_is_null(view->table, row, column->index)) {
                put_words(out, "  - ", column->title, *column->title ? ": " : "");
                put_sentence(out, "", cell->bytes, "\n");
            }
        }
}

static void put_table(FILE *out, const struct table *table, const struct render_options *options)
{
    struct view view;
    struct text cell = {0};

    view_open(&view, table, options);
    if (view.title)
        put_words(out, "### ", view.title, "\n\n");
    if (table->layout == LAYOUT_PROSE)
        put_prose(out, &view, &cell);
    else
        put_grid(out, &view, &cell);
    fputs("\n", out);
    VEC_EACH (const char *const, note, &table->notes)
        put_sentence(out, "", *note, "\n\n");
    text_release(&cell);
    view_close(&view);
}

static void put_result(FILE *out, const struct result *result, const struct render_options *options)
{
    bool whole = !options->only_table;

    if (result->title && whole) {
        struct text heading = {0};
        view_append_heading(&heading, result);
        put_words(out, "## ", heading.bytes, "\n\n");
        text_release(&heading);
    }
    for (size_t i = 0; whole && i < result->headlines.count; i++)
        put_sentence(out, "", result->headlines.items[i], "\n\n");
    VEC_EACH (struct table *const, table, &result->tables)
        if (view_is_listed(*table, options))
            put_table(out, *table, options);
    VEC_EACH (struct result *const, part, &result->parts)
        put_result(out, *part, options);
    for (size_t i = 0; whole && i < result->notes.count; i++)
        put_sentence(out, "", result->notes.items[i], "\n\n");
}

int render_markdown(const struct result *result, const struct render_options *options, FILE *out,
                    struct error *err)
{
    (void)err;
    put_result(out, result, options);
    return 0;
}
