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
    struct text piece = {0};

    fputs(before, out);
    while (*words)
        if (view_next_piece(&words, &piece))
            fprintf(out, "`%s`", piece.bytes);
        else
            put_words(out, "", piece.bytes, "");
    fputs(after, out);
    text_release(&piece);
}

static void put_grid(FILE *out, const struct view *view)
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
            const char *cell = view_cell(view, row, column);
            const char *bold = row == view->rows && *cell ? "**" : "";
            put_words(out, bold, cell, bold);
            fputs(" ", out);
        }
        fputs("|\n", out);
    }
}

static void put_prose(FILE *out, const struct view *view)
{
    for (size_t row = 0; row < view->rows; row++)
        VEC_EACH (const struct view_column, column, &view->columns) {
            if (column == view->columns.items) {
                put_sentence(out, "- ", view_cell(view, row, column), "\n");
            } else if (!table_cell_is_null(view->table, row, column->index)) {
                put_words(out, "  - ", column->title, *column->title ? ": " : "");
                put_sentence(out, "", view_cell(view, row, column), "\n");
            }
        }
}

static void put_table(void *out, const struct view *view)
{
    if (view->title)
        put_words(out, "### ", view->title, "\n\n");
    (view->table->layout == LAYOUT_PROSE ? put_prose : put_grid)(out, view);
    fputs("\n", out);
    for (const char **note = view->notes; *note; note++)
        put_sentence(out, "", *note, "\n\n");
}

static void put_paragraph(void *out, enum paragraph kind, const char *words)
{
    if (kind == PARAGRAPH_HEADING)
        put_words(out, "## ", words, "\n\n");
    else
        put_sentence(out, "", words, "\n\n");
}

int render_markdown(const struct result *result, const struct render_options *options, FILE *out,
                    struct error *err)
{
    (void)err;
    view_write(&(struct document){out, put_paragraph, put_table}, result, options);
    /* Whoever reads it in a pull request does not see standard error. */
    for (size_t i = 0; !options->only_table && i < result->warnings.count; i++)
        put_sentence(out, "**Warning:** ", result->warnings.items[i], ".\n\n");
    return 0;
}
