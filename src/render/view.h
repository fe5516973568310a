/* A table as people see it in any format: which columns, in what unit, with which words. */
#ifndef RENDER_VIEW_H
#define RENDER_VIEW_H

#include "base/text.h"
#include "render/render.h"

struct view_column {
    size_t index; /* in the table */
    const struct column *about;
    const char *title;
    union cell sum;         /* null unless IS_SUMMED */
    double largest;         /* magnitude of any cell */
    double lowest, highest; /* of its cells and 0 */
    int decimals;           /* of a real, or of a size in the view's unit */
};

struct view {
    const struct table *table;
    VEC(struct view_column) columns;
    size_t rows;
    bool has_sums;           /* they make one more row, numbered `rows` */
    const struct unit *unit; /* of all its sizes; NULL if each cell names its own */
    const char *title;       /* with that unit; NULL for none */
    size_t labels;           /* how many of the first columns are IS_LABEL */
    const char **notes;      /* the table's, as view_notes gives them */
    int depth_column;        /* in the table; -1 unless it is a tree */
    struct table unhidden;   /* what `table` points at once rows are hidden */
    struct text *cell;       /* what view_cell gave last */
    struct arena arena;
};

/* The view must not move. */
void view_open(struct view *view, const struct table *table, const struct render_options *options);
/* With hidden rows, and with the columns for scripts after the others. */
void view_open_whole(struct view *view, const struct table *table,
                     const struct render_options *options);
void view_close(struct view *view);

/* The sentences that these readers get, and then a NULL. */
const char **view_notes(struct arena *arena, const note_list *notes,
                        const struct render_options *options);

bool view_has_rows(const struct table *table);

bool view_has_titles(const struct view *view);
size_t view_depth(const struct view *view, size_t row);
/* NaN for null and for text. */
double view_number(const struct view *view, size_t row, const struct view_column *column);
/* The cell on one line, free of controls and invalid UTF-8. It lasts until the next call. */
const char *view_cell(const struct view *view, size_t row, const struct view_column *column);
/* The first with any of the hints, or NULL. */
const struct view_column *view_column_hinted(const struct view *view, unsigned hints);

/* One bar alone would have nothing to be compared with. */
static inline bool view_has_bar(const struct view *view, const struct view_column *column)
{
    return column->about->hints & HAS_BAR && view->rows > 1;
}

static inline bool view_is_figure(const struct view_column *column)
{
    return column->about->type != COLUMN_TEXT;
}

/* Appends `string` on one line, free of controls and invalid UTF-8. */
void view_append_line(struct text *text, const char *string);
/* Takes from `*words` a piece of code, and gives true, or else the text up to the next CODE_MARK.
 * `piece` becomes either, as one clean line and without the marks. */
bool view_next_piece(const char **words, struct text *piece);
/* A part's title and run. */
const char *view_heading(struct arena *arena, const struct result *part);

/* Text, Markdown and LaTeX show the same things in the same order. */
enum paragraph { PARAGRAPH_HEADING, PARAGRAPH_LEAD, PARAGRAPH_PLAIN, PARAGRAPH_FIRST_NOTE };

struct document {
    void *out;
    void (*put_paragraph)(void *out, enum paragraph kind, const char *words);
    void (*put_table)(void *out, const struct view *view); /* with its notes */
};

void view_write(const struct document *document, const struct result *result,
                const struct render_options *options);

#endif
