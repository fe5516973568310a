/* The file of --against: a header with the run's column and a column per figure, each with its
 * unit ("parameters [GiB]", "total_bytes"), and then a row per run. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/intern.h"
#include "base/units.h"
#include "import/csv.h"
#include "import/user_files.h"

#define EXAMPLE "'run,parameters [GiB],gradients [GiB]'"

enum { MAX_COLUMNS = 256, MAX_FIGURES = 1 << 20 };

struct column {
    const char *heading; /* as written */
    const char *name;    /* "optimizer_state" */
    int64_t unit_bytes;  /* 0 if the heading states none */
};

struct sheet {
    struct published *out;
    struct csv_row row;
    char separator; /* 0 until the header is found */
    VEC(struct column) columns;
    size_t run_column;
    struct intern runs;
};

/* "Optimizer State (GiB)" and "optimizer_state_gib" are one column. */
static struct column read_heading(struct arena *arena, const char *heading)
{
    static const char gaps[] = " \t_-[](),";
    struct column column = {.heading = arena_strdup(arena, heading)};
    char *name = arena_alloc(arena, strlen(heading) + 1), *end = name;

    for (const char *word = heading; *(word += strspn(word, gaps));) {
        size_t length = strcspn(word, gaps);
        const struct unit *unit = length > 1 ? unit_named(word, length) : NULL; /* B: billions */
        if (unit || (length == 5 && strncasecmp(word, "bytes", 5) == 0)) {
            column.unit_bytes = unit ? unit->bytes : 1;
        } else {
            if (end != name)
                *end++ = '_';
            for (size_t i = 0; i < length; i++)
                *end++ = (char)tolower((unsigned char)word[i]);
        }
        word += length;
    }
    column.name = name;
    return column;
}

/* Also with any words after it: "parameters_g" is a figure in a unit that is not known. */
static bool starts_with_figure_name(const char *name)
{
    char start[64];

    for (const char *end = name;
         (end = strchr(end + 1, '_')) && end - name < (ptrdiff_t)sizeof start;) {
        snprintf(start, sizeof start, "%.*s", (int)(end - name), name);
        if (category_named(NULL, start) >= 0 || strcmp(start, "total") == 0)
            return true;
    }
    return false;
}

static bool is_figure_name(const char *name)
{
    return category_named(NULL, name) >= 0 || strcmp(name, "total") == 0 ||
           starts_with(name, "peak_");
}

/* A line is the header if it has a column of runs beside one of figures; titles above it are not.
 */
static bool read_header(struct sheet *sheet, const char *line)
{
    char separator = csv_separator(line);
    size_t figures = 0;

    csv_split(&sheet->row, line, separator);
    sheet->columns.count = 0;
    sheet->run_column = SIZE_MAX;
    for (size_t i = 0; i < sheet->row.cells.count && i < MAX_COLUMNS; i++) {
        struct column column = read_heading(&sheet->out->arena, sheet->row.cells.items[i]);
        bool is_figure = column.unit_bytes ? *column.name
                                           : *column.name && (is_figure_name(column.name) ||
                                                              starts_with_figure_name(column.name));
        figures += is_figure;
        if (strcmp(column.name, "run") == 0 || (!i && !is_figure && *column.name))
            sheet->run_column = i;
        VEC_PUSH(&sheet->columns, column);
    }
    if (figures && sheet->run_column != SIZE_MAX)
        sheet->separator = separator;
    return sheet->separator;
}

static int check_header(const struct sheet *sheet, struct error *err)
{
    VEC_EACH (const struct column, column, &sheet->columns) {
        if (!column->unit_bytes && *column->name && starts_with_figure_name(column->name) &&
            column != &sheet->columns.items[sheet->run_column])
            return error_set(err,
                             "column '%.60s' has no unit that is known; write one such as GiB, GB, "
                             "MiB or bytes, or give the column another name",
                             column->heading);
        if (!column->unit_bytes && is_figure_name(column->name))
            return error_set(err,
                             "column '%.60s' states no unit, and GB and GiB differ by 7%%; write "
                             "it as '%.60s [GiB]'",
                             column->heading, column->name);
        for (const struct column *other = sheet->columns.items; other < column; other++)
            if (column->unit_bytes && other->unit_bytes && strcmp(other->name, column->name) == 0)
                return error_set(err, "there are two columns '%.60s'; remove one", column->name);
    }
    return 0;
}

static bool is_empty(const char *cell)
{
    return !*cell || strcasecmp(cell, "n/a") == 0 || strcasecmp(cell, "na") == 0 ||
           strcasecmp(cell, "nan") == 0 || !cell[strspn(cell, "-")] || strcmp(cell, "–") == 0 ||
           strcmp(cell, "—") == 0;
}

static int read_figure(struct sheet *sheet, const char *run, const struct column *column,
                       const char *cell, struct error *err)
{
    struct csv_number number;
    bool is_number = csv_number(cell, &number);
    const struct unit *own = is_number ? unit_named(number.rest, strlen(number.rest)) : NULL;
    double unit_bytes = (double)(own ? own->bytes : column->unit_bytes);

    if (!is_number || (*number.rest && !own) || number.value * unit_bytes > (double)MAX_SIZE_BYTES)
        return error_set(err, "'%.60s' under '%.60s' is not a size; write a number, or nothing",
                         cell, column->heading);
    if (number.doubtful_mark == ',' || csv_point_may_group(&number, unit_bytes, sheet->separator))
        return error_set(err,
                         "'%.60s' may have a decimal mark or a thousands separator; write it "
                         "without the separator, or with another decimal",
                         cell);
    double precision_bytes = fmin(number.last_digit * unit_bytes, (double)MAX_SIZE_BYTES);
    VEC_PUSH(&sheet->out->figures,
             (struct published_figure){run, column->name, llround(number.value * unit_bytes),
                                       larger(llround(precision_bytes), 1)});
    return 0;
}

static int read_row(struct sheet *sheet, const char *line, struct error *err)
{
    size_t runs = sheet->runs.entries.count, figures = sheet->out->figures.count;

    csv_split(&sheet->row, line, sheet->separator);
    const char *run = arena_strdup(&sheet->out->arena, csv_cell(&sheet->row, sheet->run_column));
    if (*run == '"' && !strchr(run + 1, '"'))
        return error_set(err, "a quote is not closed; keep each name on one line");
    if (sheet->row.cells.count > sheet->columns.count)
        return error_set(err, "it has more cells than the header; write decimals with a point, "
                              "and put a name that has a separator in quotes");
    for (size_t i = 0; i < sheet->columns.count; i++) {
        const struct column *column = &sheet->columns.items[i];
        const char *cell = csv_cell(&sheet->row, i);
        if (column->unit_bytes && !is_empty(cell) && read_figure(sheet, run, column, cell, err) < 0)
            return -1;
    }
    if (figures == sheet->out->figures.count)
        return 0;
    if (!*run)
        return error_set(err, "the row names no run; put the run's name in its first column");
    if (intern_bytes(&sheet->runs, run, strlen(run)) != runs)
        return error_set(err, "run '%.60s' has a row already; remove one of them", run);
    if (sheet->out->figures.count > MAX_FIGURES)
        return error_set(err, "it has more than %d figures; keep those to compare", MAX_FIGURES);
    return 0;
}

static int read_lines(struct sheet *sheet, struct stream *stream, struct error *err)
{
    enum { MAX_TITLE_LINES = 100 };
    struct line line;

    while (stream_line(stream, &line) && (sheet->separator || line.number <= MAX_TITLE_LINES)) {
        int rc = 0;
        if (line.overlong || strlen(line.text) != line.length)
            rc = error_set(err, "it is not a line of text; save the table as CSV");
        else if (*line.text == '#')
            continue;
        else if (sheet->separator)
            rc = read_row(sheet, line.text, err);
        else if (read_header(sheet, line.text))
            rc = check_header(sheet, err);
        if (rc < 0)
            return error_prefix(err, "line %" PRId64, line.number);
    }
    if (!sheet->separator)
        return error_set(err, "it has no header with runs and units; start it like " EXAMPLE);
    if (!sheet->out->figures.count)
        return error_set(err, "it has no figures; add a row for each run under the header");
    return 0;
}

int published_read(struct stream *stream, struct published *out, struct error *err)
{
    struct sheet sheet = {.out = out};

    stream_decode_text(stream);
    int rc = read_lines(&sheet, stream, err);
    csv_release(&sheet.row);
    VEC_RELEASE(&sheet.columns);
    intern_release(&sheet.runs);
    return stream_check(stream, err) < 0 ? -1 : rc;
}
