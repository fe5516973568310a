/* What every command gives and every output format takes: named tables with typed columns.
 *
 * Table and column names are promises to scripts. Titles, headlines, notes and hints are for people
 * and may change. A result owns all its text, which is as recorded: renderers make it safe. */
#ifndef RESULT_RESULT_H
#define RESULT_RESULT_H

#include "base/intern.h"
#include "base/text.h"
#include "base/units.h"

enum column_type {
    COLUMN_TEXT,
    COLUMN_INTEGER,
    COLUMN_BYTES,   /* its name is "bytes" or ends in "_bytes" */
    COLUMN_DELTA,   /* bytes, shown with a sign */
    COLUMN_BOOLEAN, /* 0 or 1 */
    COLUMN_ADDRESS, /* shown as a hexadecimal string */
    COLUMN_REAL,
    COLUMN_PERCENT, /* a real: 12.5 is 12.5% */
};

enum column_hint {
    FOR_SCRIPTS = 1 << 0,    /* left out of text, Markdown, LaTeX and HTML */
    FOR_PEOPLE = 1 << 1,     /* left out of JSON and CSV */
    HIDE_IF_EMPTY = 1 << 2,  /* people do not see it if every cell is null or 0 */
    IS_PART = 1 << 3,        /* a term of the row's total, and a series of a stacked chart */
    IS_TOTAL = 1 << 4,       /* the sum of the row's parts: a formula in a workbook */
    IS_SUMMED = 1 << 5,      /* people get a last row with its sum (of depth 0, in a tree) */
    HAS_BAR = 1 << 6,        /* drawn as a bar beside the figure, and charted in a workbook */
    IS_DEPTH = 1 << 7,       /* of a LAYOUT_TREE row, from 0; children follow their parent */
    NAMES_CATEGORY = 1 << 8, /* its text, where it names a category, gives the row that colour */
    IS_AXIS = 1 << 9,        /* the x of a LAYOUT_SERIES, in seconds or events */
    IS_LINE = 1 << 10,       /* a series drawn as a line over the stacked parts */
    IS_GROUP = 1 << 11,      /* LAYOUT_SERIES: rows that differ in it are charted apart */
    IS_BAND = 1 << 12,       /* LAYOUT_SERIES: a strip under the chart, such as steps or phases */
    IS_MARK = 1 << 13,       /* LAYOUT_SERIES: text that, where it is not null, flags the point */
    /* A boolean that no format shows. Where it is 1, the row is only in JSON, CSV, workbooks and
     * under --table. */
    HIDES_ROW = 1 << 14,
    SHARES_UNIT = 1 << 15,    /* all the table's sizes get one unit, as they do with IS_PART */
    FOR_TERMINAL = 1 << 16,   /* it names our flags, so only text and Markdown show it to people */
    NOT_FOR_PAPERS = 1 << 17, /* left out of LaTeX */
    /* The next four are for a LAYOUT_SERIES. */
    IS_EVENT = 1 << 18,   /* counts the trace's events: a second axis for a page */
    IS_SAMPLED = 1 << 19, /* an IS_LINE from a log, which has rows of its own */
    IS_LIMIT = 1 << 20,   /* an IS_LINE that the others may not cross */
    IS_REFUSED = 1 << 21, /* the size of a request that failed at this point */
    IS_CODE = 1 << 22,    /* LAYOUT_PROSE: lines to paste, which a page sets as code */
    IS_LABEL = 1 << 23, /* names the row: people see it first, though scripts find it where it is */
    ONLY_IN_FILES = 1 << 24, /* people see it only in a page or a workbook, whose charts need it */
};

struct column {
    const char *name;
    const char *title; /* for people; NULL gives the name with spaces, less "_bytes" */
    enum column_type type;
    unsigned hints;
};

enum table_layout {
    LAYOUT_GRID,
    LAYOUT_TREE,   /* the first column that people see is indented by the IS_DEPTH column */
    LAYOUT_PROSE,  /* each row is a paragraph: its first shown cell, then one line for each other */
    LAYOUT_SERIES, /* a chart over the IS_AXIS column; in the terminal it replaces the rows */
    LAYOUT_NONE,   /* not in text, Markdown or LaTeX, unless --table asks for it */
    LAYOUT_DATA,   /* only in JSON and CSV, unless --table asks for it */
};

/* Null is NO_VALUE, NaN or NULL. */
union cell {
    int64_t integer;
    double real;
    const char *text;
};

enum note_kind {
    NOTE_PLAIN,
    NOTE_DETAIL, /* it changes nothing that the reader does, so text has it only under --verbose */
    NOTE_DOUBT,  /* for the author of a paper, and so on the terminal in place of the LaTeX */
};

/* Whoever reads a page, a workbook or a paper has no command line, so all that names our flags or
 * commands goes into the hint. */
struct note {
    const char *text;       /* NULL if there is only a hint */
    const char *hint;       /* follows the text in the terminal and in Markdown; may be NULL */
    bool is_about_unlisted; /* it refers to a LAYOUT_NONE table, and is shown only beside that */
    enum note_kind kind;
};

typedef VEC(struct note) note_list;

struct table {
    const char *name;
    const char *title; /* NULL for none */
    enum table_layout layout;
    size_t terminal_rows; /* text shows this many and counts the rest; 0 shows all */
    const char *unbuilt;  /* what follows those, if it was built without: "1200 more"; else NULL */
    VEC(struct column) columns;
    VEC(union cell) cells; /* row by row */
    note_list notes;       /* sentences under the table */
    struct result *result;
};

/* How a page shows a part. */
enum prominence {
    PART_OPEN,
    PART_FOLDED,   /* on demand */
    PART_STAND_IN, /* only where the script does not run, which shows the same for any moment */
};

/* Zeroed, it is empty. It must not move once it has tables. */
struct result {
    const char *command;
    VEC(const char *) headlines; /* the answer in a sentence or a few, before the tables */
    VEC(struct table *) tables;  /* people do not see empty ones; CSV holds the first */
    note_list notes;             /* sentences after the tables */
    VEC(const char *) warnings;  /* for standard error, whatever the format */
    bool threshold_passed;       /* exit 3 */
    /* `report` has a part for each command that it ran, each of which has these three. */
    VEC(struct result *) parts;
    const char *title;
    const char *run; /* NULL if it is about all the runs */
    enum prominence prominence;
    /* What one format draws beside a chart, whose label is the attachment's title. A report makes
     * them only for that format. */
    VEC(struct result *) attachments;
    struct intern strings;
};

void result_release(struct result *result);
/* An empty result that `result` owns. */
struct result *result_add_part(struct result *result, const char *command, const char *title,
                               const char *run);
/* Likewise. */
struct result *result_attach(struct result *result, const char *chart, const char *run);
/* Takes back the last part. */
void result_drop_part(struct result *result);
/* The result's own copy of a formatted string. Only backquotes in `format` itself mark code. */
const char *result_printf(struct result *result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The result's own copy of a text, which it releases. */
const char *result_take(struct result *result, struct text *text);
#define result_add_headline(result, ...)                                                           \
    VEC_PUSH(&(result)->headlines, result_printf(result, __VA_ARGS__))
#define result_warn(result, ...) VEC_PUSH(&(result)->warnings, result_printf(result, __VA_ARGS__))
struct note *note_add(note_list *notes, struct note note);
/* Each evaluates to the note, which may be given a hint that lasts as long as the result. */
#define result_add_note(result, ...) ADD_NOTE(result, result, text, NOTE_PLAIN, __VA_ARGS__)
#define result_add_hint(result, ...) ADD_NOTE(result, result, hint, NOTE_PLAIN, __VA_ARGS__)
#define result_add_detail(result, ...) ADD_NOTE(result, result, text, NOTE_DETAIL, __VA_ARGS__)
#define table_add_note(table, ...) ADD_NOTE(table, (table)->result, text, NOTE_PLAIN, __VA_ARGS__)
#define table_add_hint(table, ...) ADD_NOTE(table, (table)->result, hint, NOTE_PLAIN, __VA_ARGS__)
#define table_add_detail(table, ...)                                                               \
    ADD_NOTE(table, (table)->result, text, NOTE_DETAIL, __VA_ARGS__)
#define table_add_doubt(table, ...) ADD_NOTE(table, (table)->result, text, NOTE_DOUBT, __VA_ARGS__)
#define ADD_NOTE(owner, result, part, its_kind, ...)                                               \
    note_add(&(owner)->notes,                                                                      \
             (struct note){.part = result_printf(result, __VA_ARGS__), .kind = its_kind})

struct table *result_add_table(struct result *result, const char *name, const char *title,
                               const struct column *columns, size_t column_count);
/* The first of that name, in the result or its parts; NULL if there is none. */
struct table *result_table(const struct result *result, const char *name);
/* Between parts of one result, as the table's text stays with `from`. It need not exist. */
void result_move_table(struct result *from, struct result *to, const char *name);

/* Before the first cell. */
void table_add_column(struct table *table, struct column column);

/* Each appends the next cell, which must be of that kind; rows wrap by themselves. */
void table_put_text(struct table *table, const char *text);
void table_put_integer(struct table *table, int64_t value);
void table_put_real(struct table *table, double value);
/* Appends up to eight cells, each through the one of those three that its C type calls for. */
#define table_put(table, ...)                                                                      \
    PUT_NINTH(__VA_ARGS__, PUT8, PUT7, PUT6, PUT5, PUT4, PUT3, PUT2, PUT1, 0)(table, __VA_ARGS__)
#define PUT_NINTH(a, b, c, d, e, f, g, h, put, ...) put
#define PUT1(table, cell)                                                                          \
    _Generic(cell, const char *: table_put_text, char *: table_put_text, void *: table_put_text, double: table_put_real, default: table_put_integer)(table, cell)
#define PUT2(table, cell, ...) (PUT1(table, cell), PUT1(table, __VA_ARGS__))
#define PUT3(table, cell, ...) (PUT1(table, cell), PUT2(table, __VA_ARGS__))
#define PUT4(table, cell, ...) (PUT1(table, cell), PUT3(table, __VA_ARGS__))
#define PUT5(table, cell, ...) (PUT1(table, cell), PUT4(table, __VA_ARGS__))
#define PUT6(table, cell, ...) (PUT1(table, cell), PUT5(table, __VA_ARGS__))
#define PUT7(table, cell, ...) (PUT1(table, cell), PUT6(table, __VA_ARGS__))
#define PUT8(table, cell, ...) (PUT1(table, cell), PUT7(table, __VA_ARGS__))

size_t table_row_count(const struct table *table);
union cell table_cell(const struct table *table, size_t row, size_t column);
bool table_cell_is_null(const struct table *table, size_t row, size_t column);
/* Each gives the first such column; -1 if there is none. */
int table_column_named(const struct table *table, const char *name);
int table_column_hinted(const struct table *table, enum column_hint hint);

static inline bool column_is_real(const struct column *column)
{
    return column->type == COLUMN_REAL || column->type == COLUMN_PERCENT;
}

static inline bool column_is_size(const struct column *column)
{
    return column->type == COLUMN_BYTES || column->type == COLUMN_DELTA;
}

#endif
