/* GitHub's Markdown, for pasting into an issue. */
#include <ctype.h>
#include <string.h>

#include "render/view.h"

/* Whether the character is markup only because of its neighbours: it would start a list, or make a
 * link of an address. */
static bool is_markup_here(const char *line, const char *at, bool starts_block)
{
    size_t digits = starts_block ? strspn(line, "0123456789") : 0;

    if (starts_block && at == line + digits && strchr(digits ? ".)" : "-+", *at) &&
        (!digits || strchr(" ", at[1])))
        return true;
    return starts_with(at, "://") || (at - line >= 3 && starts_with(at - 3, "www."));
}

static void put_text(FILE *out, const char *words, bool starts_block)
{
    struct text text = {0};

    view_append_line(&text, words);
    const char *line = text_string(&text);

    line += starts_block ? strspn(line, " ") : 0; /* four would start a block of code */
    for (const char *at = line; *at; at++) {
        if (strchr("\\`*_[]<>|&~#$", *at) || is_markup_here(line, at, starts_block))
            fputc('\\', out);
        fputc(*at, out);
        /* GitHub notifies whoever is mentioned, also after a backslash. */
        if (*at == '@' && isalnum((unsigned char)at[1]))
            fputs("<!---->", out);
    }
    text_release(&text);
}

static void put_words(FILE *out, const char *before, const char *words, const char *after)
{
    fputs(before, out);
    put_text(out, words, false);
    fputs(after, out);
}

/* Its fence is longer than any run of backquotes within it. */
static void put_code(FILE *out, const char *code)
{
    struct text fence = {0};

    do
        text_puts(&fence, "`");
    while (strstr(code, fence.bytes));
    const char *gap = fence.length > 1 ? " " : "";

    fprintf(out, "%s%s%s%s%s", fence.bytes, gap, code, gap, fence.bytes);
    text_release(&fence);
}

/* Outside tables, a `command` stays one: nothing within it is markup. */
static void put_sentence(FILE *out, const char *before, const char *words, const char *after)
{
    struct text piece = {0};

    fputs(before, out);
    for (bool is_first = true; *words; is_first = false)
        if (view_next_piece(&words, &piece))
            put_code(out, text_string(&piece));
        else
            put_text(out, text_string(&piece), is_first);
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

/* Within an item of a list. Indentation, unlike a fence, cannot be closed by the text. */
static void put_code_block(FILE *out, const char *code)
{
    fputs("\n      ", out);
    for (; *code; code++)
        *code == '\n' ? fputs("\n      ", out) : fputc(*code, out);
    fputs("\n\n", out);
}

static void put_prose(FILE *out, const struct view *view)
{
    for (size_t row = 0; row < view->rows; row++)
        VEC_EACH (const struct view_column, column, &view->columns) {
            if (column == view->columns.items) {
                put_sentence(out, "- ", view_cell(view, row, column), "\n");
            } else if (column->about->hints & IS_CODE) {
                put_code_block(out, view_cell(view, row, column));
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
