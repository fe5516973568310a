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
    int depth_column;        /* in the table; -1 unless it is a tree */
    struct table unhidden;   /* what `table` points at once rows are hidden */
    struct arena arena;
};

/* The view must not move. */
void view_open(struct view *view, const struct table *table, const struct render_options *options);
/* With hidden rows, and with the columns for scripts after the others. `unit` may be NULL. */
void view_open_whole(struct view *view, const struct table *table, const struct unit *unit);
void view_close(struct view *view);

bool view_has_rows(const struct table *table);
/* Whether text, Markdown and LaTeX show the table. */
bool view_is_listed(const struct table *table, const struct render_options *options);

bool view_has_titles(const struct view *view);
size_t view_depth(const struct view *view, size_t row);
/* NaN for null and for text. */
double view_number(const struct view *view, size_t row, const struct view_column *column);
/* Replaces `text` with the cell on one line, free of controls and invalid UTF-8. */
void view_cell(const struct view *view, size_t row, const struct view_column *column,
               struct text *text);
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

/* For a table too wide for its page: the end of the band of columns that starts at `first` and
 * fits in `limit` together with column 0, which every band repeats. */
size_t view_band_end(const struct view *view, const size_t *widths, size_t first, size_t limit);

/* Appends `string` on one line, free of controls and invalid UTF-8. */
void view_append_line(struct text *text, const char *string);
/* The length of the `quoted command` at the start of `text`, with its backquotes; else 0. */
size_t view_command_length(const char *text);
/* Appends a part's title and run. */
void view_append_heading(struct text *text, const struct result *part);

#endif
