/* A LAYOUT_SERIES table, taken apart into the charts that it holds. */
#ifndef RENDER_SERIES_H
#define RENDER_SERIES_H

#include "render/view.h"

/* A column with figures in a chart. A null between its first and last reading repeats the reading
 * before it. */
struct curve {
    const struct view_column *column;
    bool is_line;       /* else a part of the stack */
    size_t first, last; /* into the chart's `rows` */
};

/* The labels of an IS_BAND or IS_MARK column in a chart that has any. */
struct strip {
    const struct view_column *column;
    bool is_mark;
    VEC(size_t) points; /* where the band changes, also to null, or a mark stands */
    size_t last;        /* the point at which the last band ends */
};

struct chart {
    const char *label; /* its cells of the IS_GROUP columns, cleaned; may be "" */
    VEC(size_t) rows;
    VEC(struct curve)
    curves; /* the parts that are ever above 0, then the lines; none if all are 0 */
    VEC(struct strip) strips;
    const struct result *attachment; /* the one that has its label; else NULL */
};

struct series {
    const struct view *view;
    struct view_column axis, events, refused; /* the columns with those hints */
    bool in_seconds;
    VEC(struct chart) charts; /* none if the table has no axis */
    struct intern labels;
};

void series_open(struct series *series, const struct view *view);
void series_close(struct series *series);

/* The sentence that stands for the charts without curves; NULL if there are none. */
const char *series_blank_words(const struct series *series, struct arena *arena);

/* With `first` above `last` if the column has no figure in the chart. */
struct curve series_curve(const struct view *view, const struct chart *chart,
                          const struct view_column *column);
/* NULL where a band has ended. It lasts as view_cell's text does. */
const char *series_label(const struct series *series, const struct chart *chart,
                         const struct strip *strip, size_t point);
/* `point` counts the chart's rows. */
double series_x(const struct series *series, const struct chart *chart, size_t point);
/* A curve's value at a point, given its value at the one before; NaN outside its readings. */
double series_next(const struct series *series, const struct chart *chart,
                   const struct curve *curve, size_t point, double before);

/* A chart on an even grid. Each bin has the highest stack within its stretch of the axis, and each
 * line at its highest there, so no peak falls between two. */
struct bins {
    size_t count;
    double start, span; /* on the axis */
    double top;         /* the highest stack or line */
    double *values;     /* by bin, then curve; NaN without a reading. The caller frees it */
};

struct bins series_bin(const struct series *series, const struct chart *chart, size_t count);
size_t series_bin_at(const struct bins *bins, double x);

#endif
