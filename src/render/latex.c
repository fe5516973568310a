/* Tables to \input into a paper, each as one tabular that needs only booktabs.
 *
 * A table that is narrow enough takes one column of a two-column paper, and any other takes both.
 * It gets there by wrapping long text, then by less space and smaller type; widths are estimates
 * for Computer Modern, which is wider than the Times of most styles. Where the page is narrower
 * still and the paper has loaded graphicx, TeX scales the table down. A table that is too long for
 * a page goes on in further floats. */
#include <math.h>
#include <string.h>

#include "render/view.h"

/* In points. The first three are those of the article class, with two columns and with one. */
enum {
    COLUMN_WIDTH = 229,
    SPREAD_WIDTH = 469,
    PAGE_WIDTH = 345,
    NARROWEST_TEXT = 60, /* to which a column is wrapped */
    INDENT = 8,
};
enum { PAGE_LINES = 46, DEEPEST_INDENT = 10 };

/* From the best to the tightest. */
static const struct setting {
    const char *size;
    double scale; /* of its letters' widths, against \footnotesize's */
    int padding;  /* \tabcolsep */
} settings[] = {
    {"footnotesize", 1, 4}, {"footnotesize", 1, 3}, {"scriptsize", 0.94, 2}, {"tiny", 0.81, 1}};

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
    {"`", "\\`{}"},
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
    else if (strchr("-',", *character) && character[1] == *character) /* else a ligature */
        fprintf(out, "%c{}", *character);
    else if (length == 1 || is_accented(character))
        fwrite(character, 1, length, out);
    else
        fputc('?', out);
    return length;
}

/* With `may_break`, a line may end after the punctuation in a path or a name. */
static void put_text(FILE *out, const char *words, bool may_break)
{
    struct text piece = {0};

    while (*words) {
        bool is_command = view_next_piece(&words, &piece);
        fputs(is_command ? "\\texttt{" : "", out);
        for (const char *next = piece.bytes; *next;) {
            bool breaks =
                may_break && strchr("/_.:,=", *next) && strchr(" 0123456789", next[1]) == NULL;
            next += put_character(out, next);
            fputs(breaks ? "\\allowbreak{}" : "", out);
        }
        fputs(is_command ? "}" : "", out);
    }
    text_release(&piece);
}

static void put_words(FILE *out, const char *before, const char *words, const char *after)
{
    fputs(before, out);
    put_text(out, words, false);
    fputs(after, out);
}

/* In points of \footnotesize, a little above Computer Modern's. */
static double width_of(const char *text, size_t length)
{
    double width = 0;

    for (const char *next = text; next < text + length; next++)
        width += (*next & 0xc0) == 0x80            ? 0
                 : strchr("il.,:;'![] fj-", *next) ? 2.75
                 : strchr("rst()I", *next)         ? 3.4
                 : strchr("mMW%", *next)           ? 7.9
                 : strchr("w+=<>#&@", *next) || (*next >= 'A' && *next <= 'Z') || *next & 0x80 ? 6.6
                 : strchr("bdhknpquvxy", *next) ? 4.75
                                                : 4.25;
    return width;
}

struct field {
    const char *title[2]; /* its upper and lower line */
    double width, least;  /* the second if it is wrapped */
};

struct floats {
    FILE *out;
    const struct view *view;
    const char *label; /* may be NULL */
    struct field *fields;
    const struct setting *setting;
    bool is_wide;
    struct arena arena;
};

static double indent_of(const struct view *view, size_t row, size_t column)
{
    return column ? 0 : INDENT * fmin((double)view_depth(view, row), DEEPEST_INDENT);
}

static double cell_width(const struct view *view, size_t row, size_t column)
{
    const char *cell = view_cell(view, row, &view->columns.items[column]);

    return indent_of(view, row, column) + width_of(cell, strlen(cell)) + (*cell == '-' ? 4 : 0);
}

/* A title that is wider than its cells takes two lines, as even as they can be. */
static struct field measure(struct floats *floats, size_t column)
{
    const struct view *view = floats->view;
    const char *title = view->columns.items[column].title;
    struct field field = {.title = {"", title}};
    double title_width = width_of(title, strlen(title));

    for (size_t row = 0; row < view->rows + view->has_sums; row++)
        field.width = fmax(field.width, cell_width(view, row, column));
    bool is_long = title_width > field.width;
    for (const char *space = title; is_long && (space = strchr(space, ' ')); space++) {
        size_t upper = (size_t)(space - title);
        double width = fmax(width_of(title, upper), width_of(space + 1, strlen(space + 1)));
        if (width >= title_width)
            continue;
        title_width = width;
        field.title[0] = arena_strndup(&floats->arena, title, upper);
        field.title[1] = space + 1;
    }
    field.least = view_is_figure(&view->columns.items[column]) ? field.width
                                                               : fmin(field.width, NARROWEST_TEXT);
    field.least = fmax(field.least, title_width);
    field.width = fmax(field.width, title_width);
    return field;
}

/* With text wrapped at `most`. */
static double table_width(const struct floats *floats, double most)
{
    double width = -2.0 * floats->setting->padding;

    for (size_t i = 0; i < floats->view->columns.count; i++)
        width += floats->setting->scale *
                     fmax(floats->fields[i].least, fmin(floats->fields[i].width, most)) +
                 2 * floats->setting->padding;
    return width;
}

static void lay_out(struct floats *floats)
{
    size_t count = floats->view->columns.count;
    double most = PAGE_WIDTH;

    floats->fields = arena_alloc(&floats->arena, count * sizeof *floats->fields);
    for (size_t i = 0; i < count; i++)
        floats->fields[i] = measure(floats, i);
    floats->setting = settings;
    floats->is_wide = table_width(floats, INFINITY) > COLUMN_WIDTH;
    /* Names stay on one line if the table spans two columns anyway. */
    double room = table_width(floats, 0) <= PAGE_WIDTH ? PAGE_WIDTH : SPREAD_WIDTH;
    while (floats->setting < &settings[COUNT_OF(settings) - 1] &&
           table_width(floats, 2 * NARROWEST_TEXT) > SPREAD_WIDTH)
        floats->setting++;
    while (most > 0 && table_width(floats, most) > room)
        most--;
    for (size_t i = 0; i < count; i++)
        floats->fields[i].width =
            fmax(floats->fields[i].least, fmin(floats->fields[i].width, most));
}

static void put_titles(const struct floats *floats)
{
    size_t count = floats->view->columns.count;
    bool has_upper = false;

    for (size_t i = 0; i < count; i++)
        has_upper |= *floats->fields[i].title[0] != '\0';
    for (int line = !has_upper; line < 2; line++)
        for (size_t i = 0; i < count; i++)
            put_words(floats->out, "", floats->fields[i].title[line],
                      i + 1 < count ? " & " : " \\\\\n");
    fputs("\\midrule\n", floats->out);
}

/* Gives about how many lines it takes. */
static double put_row(const struct floats *floats, size_t row)
{
    const struct view *view = floats->view;
    FILE *out = floats->out;
    double lines = 1;

    fputs(row == view->rows ? "\\midrule\n" : "", out);
    for (size_t i = 0; i < view->columns.count; i++) {
        double width = cell_width(view, row, i), room = floats->fields[i].width;
        double indent = fmin(indent_of(view, row, i), width > room ? room / 2 : room);
        const char *cell = view_cell(view, row, &view->columns.items[i]);
        if (indent > 0)
            fprintf(out, "\\hspace*{%.0fpt}", floor(floats->setting->scale * indent));
        if (strcmp(cell, "-") == 0) {
            fputs("--", out);
        } else if (view_is_figure(&view->columns.items[i]) && *cell == '-') {
            put_words(out, "$-$", cell + 1, "");
        } else if (width > room) {
            fprintf(out, "\\parbox[t]{%.0fpt}{\\raggedright ",
                    floor(floats->setting->scale * (room - indent)));
            put_text(out, cell, true);
            fputs("\\strut}", out);
            lines = fmax(lines, ceil(1.2 * width / (room - indent)));
        } else {
            put_text(out, cell, false);
        }
        fputs(i + 1 < view->columns.count ? " & " : " \\\\\n", out);
    }
    return lines;
}

/* From `row` on, as many as a page holds. Gives the row after them. */
static size_t put_tabular(const struct floats *floats, size_t row)
{
    const struct view *view = floats->view;
    FILE *out = floats->out;

    fputs("\\providecommand{\\resizebox}[3]{#3}%\n"
          "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
          "\\begin{tabular}{@{}",
          out);
    VEC_EACH (const struct view_column, column, &view->columns)
        fputs(view_is_figure(column) ? "r" : "l", out);
    fputs("@{}}\n\\toprule\n", out);
    if (view_has_titles(view))
        put_titles(floats);
    for (double lines = 0; lines < PAGE_LINES && row < view->rows + view->has_sums;)
        lines += put_row(floats, row++);
    fputs("\\bottomrule\n\\end{tabular}}\n", out);
    return row;
}

static void put_floats(struct floats *floats)
{
    const struct view *view = floats->view;
    size_t rows = view->rows + view->has_sums, row = 0;
    FILE *out = floats->out;

    lay_out(floats);
    do {
        fputs(row ? "\\clearpage\n" : "", out); /* LaTeX holds only so many floats */
        fputs(floats->is_wide ? "\\begin{table*}[tp]\n" : "\\begin{table}[htbp]\n", out);
        fputs("\\centering\n", out);
        if (!row && (view->title || floats->label))
            put_words(out, "\\caption{", view->title ? view->title : "", "}\n");
        if (!row && floats->label)
            fprintf(out, "\\label{%s}\n", floats->label);
        fprintf(out, "\\smallskip\n\\%s\\setlength{\\tabcolsep}{%dpt}\n", floats->setting->size,
                floats->setting->padding);
        row = put_tabular(floats, row);
        if (row == rows && *view->notes)
            fputs("\\par\\medskip\\footnotesize\\raggedright\n", out);
        for (const char **note = view->notes; row == rows && *note; note++)
            put_words(out, "", *note, "\\par\n");
        fputs(floats->is_wide ? "\\end{table*}\n\n" : "\\end{table}\n\n", out);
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
            put_text(out, view_cell(view, row, column), true);
            fputs("\n", out);
        }
        fputs("\n", out);
    }
    for (const char **note = view->notes; *note; note++)
        put_words(out, "", *note, "\n\n");
}

struct paper {
    FILE *out;
    struct render_options options;
    size_t floats;
};

/* The first table gets --label, and later ones that with their number. */
static void put_table(void *context, const struct view *view)
{
    struct paper *paper = context;
    struct floats floats = {paper->out, view, .label = paper->options.label};

    /* A chart's thousands of rows would be hundreds of floats. */
    if (view->table->layout == LAYOUT_SERIES && !paper->options.only_table)
        return;
    if (view->table->layout == LAYOUT_PROSE &&
        (!paper->options.no_notes || paper->options.only_table)) {
        fputs("\\begin{sloppypar}\n", paper->out);
        put_prose(paper->out, view);
        fputs("\\end{sloppypar}\n\n", paper->out);
    } else if (view->table->layout != LAYOUT_PROSE && view->columns.count) {
        if (paper->floats++ && floats.label)
            floats.label = arena_printf(&floats.arena, "%s-%zu", floats.label, paper->floats);
        put_floats(&floats);
    }
    arena_release(&floats.arena);
}

static void put_paragraph(void *context, enum paragraph kind, const char *words)
{
    const struct paper *paper = context;

    if (kind == PARAGRAPH_HEADING || paper->options.no_notes)
        return;
    fputs("\\begin{sloppypar}\n", paper->out);
    put_text(paper->out, words, true);
    fputs("\n\\end{sloppypar}\n\n", paper->out);
}

int render_latex(const struct result *result, const struct render_options *options, FILE *out,
                 struct error *err)
{
    struct paper paper = {out, .options = *options};

    (void)err;
    paper.options.medium = MEDIUM_PAPER;
    fputs("% Needs \\usepackage{booktabs}. With graphicx too, a table shrinks to fit a narrow "
          "page.\n",
          out);
    view_write(&(struct document){&paper, put_paragraph, put_table}, result, &paper.options);
    return 0;
}
