/* Tables to \input into a paper. They need booktabs and nothing else, so one that would run off an
 * article's page is split into bands of columns and into several floats. */
#include <string.h>

#include "render/view.h"

/* In characters and rows of \footnotesize. */
enum { PAGE_WIDTH = 84, WIDEST_TEXT = 36, PAGE_ROWS = 48 };

static const struct {
    const char *from, *to;
} spellings[] = {
    {"\\", "\\textbackslash{}"},
    {"~", "\\textasciitilde{}"},
    {"^", "\\textasciicircum{}"},
    {"<", "\\textless{}"},
    {">", "\\textgreater{}"},
    {"|", "\\textbar{}"},
    {"\"", "''"},
    {"`", "{}`"},
    {"[", "{[}"},
    {"*", "{*}"},
    {"→", "$\\to$"},
    {"×", "$\\times$"},
    {"±", "$\\pm$"},
    {"≈", "$\\approx$"},
    {"…", "\\ldots{}"},
    {"–", "--"},
    {"—", "---"},
};

/* The accented letters of Latin-1 that LaTeX's default fonts have. */
static bool is_accented(const char *character)
{
    return *character == '\xc3' && !strchr("\x90\x9e\xb0\xbe", character[1]);
}

/* Gives the bytes taken. A character that pdflatex would stop at becomes a question mark. */
static size_t put_character(FILE *out, const char *character)
{
    size_t length = 1;

    while ((character[length] & 0xc0) == 0x80)
        length++;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (starts_with(character, spellings[i].from)) {
            fputs(spellings[i].to, out);
            return length;
        }
    if (strchr("#$%&_{}", *character))
        fprintf(out, "\\%c", *character);
    else if (starts_with(character, "--"))
        fputs("-{}", out);
    else if (length == 1 || is_accented(character))
        fwrite(character, 1, length, out);
    else
        fputc('?', out);
    return length;
}

static void put_words(FILE *out, const char *before, const char *words, const char *after)
{
    struct text piece = {0};

    fputs(before, out);
    while (*words) {
        bool is_command = view_next_piece(&words, &piece);
        fputs(is_command ? "\\texttt{" : "", out);
        for (const char *next = piece.bytes; *next;)
            next += put_character(out, next);
        fputs(is_command ? "}" : "", out);
    }
    fputs(after, out);
    text_release(&piece);
}

struct floats {
    FILE *out;
    const struct view *view;
    size_t *widths; /* by column */
    struct arena arena;
};

static void measure(struct floats *floats)
{
    const struct view *view = floats->view;

    floats->widths = xcalloc(view->columns.count, sizeof(size_t));
    for (size_t i = 0; i < view->columns.count; i++) {
        int64_t width = 0;
        for (const char *word = view->columns.items[i].title; *word; word += strspn(word, " ")) {
            width = larger(width, (int64_t)strcspn(word, " "));
            word += strcspn(word, " ");
        }
        for (size_t row = 0; row < view->rows + view->has_sums; row++)
            width = larger(width, (int64_t)(strlen(view_cell(view, row, &view->columns.items[i])) +
                                            2 * !i * view_depth(view, row)));
        floats->widths[i] = (size_t)smaller(width, WIDEST_TEXT);
    }
}

/* A figure's title has a word on each line. */
static void put_title(struct floats *floats, const struct view_column *column)
{
    if (!view_is_figure(column) || !strchr(column->title, ' ')) {
        put_words(floats->out, "", column->title, "");
        return;
    }
    fputs("\\begin{tabular}[b]{@{}r@{}}", floats->out);
    for (const char *word = column->title; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        put_words(floats->out, word == column->title ? "" : "\\\\",
                  arena_strndup(&floats->arena, word, length), "");
        word += length;
    }
    fputs("\\end{tabular}", floats->out);
}

static void put_row(struct floats *floats, size_t row, size_t first, size_t end)
{
    const struct view *view = floats->view;

    if (row == view->rows)
        fputs("\\midrule\n", floats->out);
    if (view_depth(view, row))
        fprintf(floats->out, "\\hspace*{%dem}", (int)smaller((int64_t)view_depth(view, row), 10));
    for (size_t i = 0; i < end; i = i ? i + 1 : first) {
        const char *cell = view_cell(view, row, &view->columns.items[i]);
        fputs(i ? " & " : "", floats->out);
        if (strcmp(cell, "-") == 0)
            fputs("--", floats->out);
        else if (view_is_figure(&view->columns.items[i]) && *cell == '-')
            put_words(floats->out, "$-$", cell + 1, "");
        else
            put_words(floats->out, "", cell, "");
    }
    fputs(" \\\\\n", floats->out);
}

static void put_band(struct floats *floats, size_t first, size_t end, size_t row, size_t end_row)
{
    const struct view_column *columns = floats->view->columns.items;
    FILE *out = floats->out;

    fputs("\\begin{tabular}{@{}", out);
    for (size_t i = 0; i < end; i = i ? i + 1 : first)
        fputs(view_is_figure(&columns[i])       ? "r"
              : floats->widths[i] < WIDEST_TEXT ? "l"
                                                : "p{17em}",
              out);
    fputs("@{}}\n\\toprule\n", out);
    if (view_has_titles(floats->view)) {
        for (size_t i = 0; i < end; i = i ? i + 1 : first) {
            fputs(i ? " & " : "", out);
            put_title(floats, &columns[i]);
        }
        fputs(" \\\\\n\\midrule\n", out);
    }
    for (; row < end_row; row++)
        put_row(floats, row, first, end);
    fputs("\\bottomrule\n\\end{tabular}\n\\par\\medskip\n", out);
}

static void put_floats(struct floats *floats)
{
    const struct view *view = floats->view;
    size_t rows = view->rows + view->has_sums, bands = 1, row = 0;

    measure(floats);
    for (size_t first = 1;
         (first = view_band_end(view, floats->widths, first, PAGE_WIDTH)) < view->columns.count;)
        bands++;
    do {
        size_t end_row = (size_t)smaller((int64_t)(row + PAGE_ROWS / bands + 1), (int64_t)rows);
        size_t first = 1;
        fputs(row ? "\\clearpage\n" : "", floats->out); /* LaTeX holds only so many floats */
        fputs("\\begin{table}[htbp]\n\\centering\n", floats->out);
        if (view->title && !row)
            put_words(floats->out, "\\caption{", view->title, "}\n\\smallskip\n");
        fputs("\\footnotesize\\setlength{\\tabcolsep}{4pt}\n", floats->out);
        do {
            size_t end = view_band_end(view, floats->widths, first, PAGE_WIDTH);
            put_band(floats, first, end, row, end_row);
            first = end;
        } while (first < view->columns.count);
        row = end_row;
        for (size_t i = 0; row == rows && view->notes[i]; i++)
            put_words(floats->out, "\\parbox{\\linewidth}{", view->notes[i], "\\strut}\\par\n");
        fputs("\\end{table}\n\n", floats->out);
    } while (row < rows);
}

static void put_prose(FILE *out, const struct view *view)
{
    if (view->title)
        put_words(out, "\\paragraph{", view->title, "}\n");
    for (size_t row = 0; row < view->rows; row++) {
        VEC_EACH (const struct view_column, column, &view->columns) {
            if (table_cell_is_null(view->table, row, column->index))
                continue;
            if (column > view->columns.items && *column->title)
                put_words(out, "\\emph{", column->title, ":} ");
            put_words(out, "", view_cell(view, row, column), "\n");
        }
        fputs("\n", out);
    }
    for (const char **note = view->notes; *note; note++)
        put_words(out, "", *note, "\n\n");
}

static void put_table(void *out, const struct view *view)
{
    struct floats floats = {.out = out, .view = view};

    if (view->table->layout == LAYOUT_PROSE)
        put_prose(out, view);
    else if (view->columns.count)
        put_floats(&floats);
    free(floats.widths);
    arena_release(&floats.arena);
}

static void put_paragraph(void *out, enum paragraph kind, const char *words)
{
    if (kind != PARAGRAPH_HEADING)
        put_words(out, "", words, "\n\n");
}

int render_latex(const struct result *result, const struct render_options *options, FILE *out,
                 struct error *err)
{
    struct render_options paper = *options;

    (void)err;
    paper.medium = MEDIUM_PAPER;
    fputs("% Needs \\usepackage{booktabs}.\n", out);
    view_write(&(struct document){out, put_paragraph, put_table}, result, &paper);
    return 0;
}
