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
        text_printf(label, "%s%s ", label->length ? ", " : "",
                    column->title ? column->title : column->name);
        if (column->type == COLUMN_TEXT)
            view_append_line(label, table_cell(table, row, i).text);
        else
            text_printf(label, "%lld", (long long)table_cell(table, row, i).integer);
    }
}

static void find_curves(const struct view *view, struct chart *chart, enum column_hint hint)
{
    VEC_EACH (const struct view_column, column, &view->columns) {
        struct curve curve = {column, hint == IS_LINE, SIZE_MAX, 0};
        bool shows = false;
        for (size_t i = 0; column->about->hints & hint && i < chart->rows.count; i++) {
            double value = view_number(view, chart->rows.items[i], column);
            if (isnan(value))
                continue;
            curve.first = curve.first < i ? curve.first : i;
            curve.last = i;
            shows |= curve.is_line || value > 0;
        }
        if (shows)
            VEC_PUSH(&chart->curves, curve);
    }
}

void series_open(struct series *series, const struct view *view)
{
    int axis = table_column_hinted(view->table, IS_AXIS);
    struct text label = {0};

    *series = (struct series){.view = view};
    if (axis < 0)
        return;
    series->axis.index = (size_t)axis;
    series->axis.about = &view->table->columns.items[axis];
    series->in_seconds = ends_with(series->axis.about->name, "_s");
    series->axis.title = series->in_seconds ? "seconds" : series->axis.about->name;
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
        find_curves(view, chart, IS_PART);
        find_curves(view, chart, IS_LINE);
    }
    text_release(&label);
}

void series_close(struct series *series)
{
    VEC_EACH (struct chart, chart, &series->charts) {
        VEC_RELEASE(&chart->rows);
        VEC_RELEASE(&chart->curves);
    }
    VEC_RELEASE(&series->charts);
    intern_release(&series->labels);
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
