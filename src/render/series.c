#include "render/series.h"

#include <math.h>
#include <string.h>

static void label_row(const struct view *view, size_t row, struct text *label)
{
    const struct table *table = view->table;

    text_clear(label);
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        if (!(column->hints & IS_GROUP) || table_cell_is_null(table, row, i))
            continue;
        const char *title = column->title ? column->title : column->name;
        text_printf(label, "%s%s%s", label->length ? ", " : "", title, *title ? " " : "");
        if (column->type == COLUMN_TEXT)
            view_append_line(label, table_cell(table, row, i).text);
        else
            text_printf(label, "%lld", (long long)table_cell(table, row, i).integer);
    }
}

struct curve series_curve(const struct view *view, const struct chart *chart,
                          const struct view_column *column)
{
    struct curve curve = {column, column->about->hints & IS_LINE, SIZE_MAX, 0};

    for (size_t i = 0; i < chart->rows.count; i++) {
        if (isnan(view_number(view, chart->rows.items[i], column)))
            continue;
        curve.first = curve.first < i ? curve.first : i;
        curve.last = i;
    }
    return curve;
}

/* Gives whether any is ever above 0. */
static bool find_curves(const struct view *view, struct chart *chart, enum column_hint hint)
{
    bool any_rises = false;

    VEC_EACH (const struct view_column, column, &view->columns) {
        double highest = -1;
        for (size_t i = 0; column->about->hints & hint && highest <= 0 && i < chart->rows.count;
             i++)
            highest = fmax(highest, view_number(view, chart->rows.items[i], column));
        if (highest > (hint == IS_LINE ? -1 : 0))
            VEC_PUSH(&chart->curves, series_curve(view, chart, column));
        any_rises |= highest > 0;
    }
    return any_rises;
}

static const struct result *attachment_of(const struct table *table, const char *label)
{
    const struct result *found = NULL;
    struct text title = {0};

    VEC_EACH_POINTER (struct result, attachment, &table->result->attachments) {
        text_clear(&title);
        view_append_line(&title, attachment->title ? attachment->title : "");
        found = !found && same_string(text_string(&title), label) ? attachment : found;
    }
    text_release(&title);
    return found;
}

static bool is_from_log(const struct view *view, size_t row)
{
    VEC_EACH (const struct view_column, column, &view->columns)
        if (column->about->hints & IS_SAMPLED && !isnan(view_number(view, row, column)))
            return true;
    return false;
}

/* A null ends a band, but the rows of a log leave it as it is. */
static void find_strip(const struct view *view, struct chart *chart,
                       const struct view_column *column)
{
    struct strip strip = {column, .is_mark = column->about->hints & IS_MARK};
    int64_t before = NO_VALUE;

    for (size_t point = 0; point < chart->rows.count; point++) {
        size_t row = chart->rows.items[point];
        bool is_null = table_cell_is_null(view->table, row, column->index);
        int64_t value = is_null ? NO_VALUE : table_cell(view->table, row, column->index).integer;
        if (is_null && (strip.is_mark || !known(before) || is_from_log(view, row)))
            continue;
        if (value != before || strip.is_mark)
            VEC_PUSH(&strip.points, point);
        before = value;
        strip.last = point;
    }
    if (strip.points.count)
        VEC_PUSH(&chart->strips, strip);
}

/* People need not see it. One that the table lacks is a column of text, which has no figures. */
static struct view_column column_hinted(const struct table *table, enum column_hint hint)
{
    static const struct column none = {.type = COLUMN_TEXT};
    int index = table_column_hinted(table, hint);

    return index < 0 ? (struct view_column){.about = &none}
                     : (struct view_column){(size_t)index, .about = &table->columns.items[index]};
}

void series_open(struct series *series, const struct view *view)
{
    struct text label = {0};

    *series = (struct series){view, column_hinted(view->table, IS_AXIS),
                              .events = column_hinted(view->table, IS_EVENT),
                              .refused = column_hinted(view->table, IS_REFUSED)};
    if (!view_is_figure(&series->axis))
        return;
    series->in_seconds = ends_with(series->axis.about->name, "_s");
    series->axis.title = series->in_seconds ? "seconds" : series->axis.about->title;
    series->axis.title = series->axis.title ? series->axis.title : series->axis.about->name;
    for (size_t row = 0; row < view->rows; row++) {
        if (isnan(view_number(view, row, &series->axis)))
            continue;
        label_row(view, row, &label);
        uint32_t number = intern_bytes(&series->labels, text_string(&label), label.length);
        if (number >= series->charts.count)
            VEC_PUSH(&series->charts,
                     (struct chart){.label = series->labels.entries.items[number].bytes});
        VEC_PUSH(&series->charts.items[number].rows, row);
    }
    VEC_EACH (struct chart, chart, &series->charts) {
        bool has_parts = find_curves(view, chart, IS_PART);
        if (!find_curves(view, chart, IS_LINE) && !has_parts)
            chart->curves.count = 0;
        chart->attachment = attachment_of(view->table, chart->label);
        VEC_EACH (const struct view_column, column, &view->columns)
            if (column->about->hints & (IS_BAND | IS_MARK))
                find_strip(view, chart, column);
    }
    text_release(&label);
}

void series_close(struct series *series)
{
    VEC_EACH (struct chart, chart, &series->charts) {
        VEC_EACH (struct strip, strip, &chart->strips)
            VEC_RELEASE(&strip->points);
        VEC_RELEASE(&chart->strips);
        VEC_RELEASE(&chart->rows);
        VEC_RELEASE(&chart->curves);
    }
    VEC_RELEASE(&series->charts);
    intern_release(&series->labels);
}

const char *series_blank_words(const struct series *series, struct arena *arena)
{
    const char *first = NULL;
    size_t count = 0;

    VEC_EACH (const struct chart, chart, &series->charts)
        if (!chart->curves.count && !count++)
            first = *chart->label ? chart->label : "this series";
    if (!count)
        return NULL;
    return arena_printf(arena, "There is no chart of %s%s, as no reading is above 0.", first,
                        count > 1 ? arena_printf(arena, " and %zu more", count - 1) : "");
}

const char *series_label(const struct series *series, const struct chart *chart,
                         const struct strip *strip, size_t point)
{
    size_t row = chart->rows.items[point];

    return table_cell_is_null(series->view->table, row, strip->column->index)
               ? NULL
               : view_cell(series->view, row, strip->column);
}

double series_x(const struct series *series, const struct chart *chart, size_t point)
{
    return view_number(series->view, chart->rows.items[point], &series->axis);
}

double series_next(const struct series *series, const struct chart *chart,
                   const struct curve *curve, size_t point, double before)
{
    if (point < curve->first || point > curve->last)
        return NAN;
    double value = view_number(series->view, chart->rows.items[point], curve->column);
    return isnan(value) ? before : value;
}

size_t series_bin_at(const struct bins *bins, double x)
{
    double count = (double)bins->count;

    return (size_t)fmax(0, fmin((x - bins->start) / bins->span * count, count - 1));
}

static double stack_of(const struct chart *chart, const double *values)
{
    double stack = 0;

    for (size_t i = 0; i < chart->curves.count; i++)
        if (!chart->curves.items[i].is_line && !isnan(values[i]))
            stack += values[i];
    return stack;
}

static void raise_bin(struct bins *bins, size_t bin, const struct chart *chart,
                      const double *values)
{
    double *kept = &bins->values[bin * chart->curves.count], stack = stack_of(chart, values);
    bool higher = stack > stack_of(chart, kept);

    for (size_t i = 0; i < chart->curves.count; i++) {
        if (chart->curves.items[i].is_line)
            kept[i] = fmax(kept[i], values[i]);
        else if (higher)
            kept[i] = values[i];
        bins->top = fmax(bins->top, fmax(stack, values[i]));
    }
}

struct bins series_bin(const struct series *series, const struct chart *chart, size_t count)
{
    size_t curves = chart->curves.count, points = chart->rows.count;
    struct bins bins = {count, series_x(series, chart, 0), .top = 1};
    double *values = xcalloc(curves, sizeof *values);

    bins.span = series_x(series, chart, points - 1) - bins.start;
    bins.span = bins.span > 0 ? bins.span : 1;
    bins.values = xcalloc(count * curves, sizeof(double));
    for (size_t i = 0; i < count * curves; i++)
        bins.values[i] = NAN;
    for (size_t point = 0; point < points; point++) {
        size_t bin = series_bin_at(&bins, series_x(series, chart, point));
        for (size_t i = 0; i < curves; i++)
            values[i] = series_next(series, chart, &chart->curves.items[i], point, values[i]);
        raise_bin(&bins, bin, chart, values);
        if (point + 1 == points)
            break;
        for (size_t i = 0; i < curves; i++)
            if (point == chart->curves.items[i].last)
                values[i] = NAN;
        for (size_t next = series_bin_at(&bins, series_x(series, chart, point + 1)); ++bin < next;)
            raise_bin(&bins, bin, chart, values);
    }
    free(values);
    return bins;
}
