/* The data of the charts that the page's script draws; script/points.js describes it. */
#include <math.h>

#include "render/html/page.h"
#include "render/palette.h"
#include "render/series.h"

enum { MOST_CHARTS = 32 };

static void begin_figure(struct page *page, const char *kind)
{
    fprintf(page->out, "<figure class=%s><script type=application/json>{", kind);
}

static void end_figure(struct page *page)
{
    fputs("}</script><noscript>This figure needs JavaScript.</noscript></figure>\n", page->out);
}

/* The page holds each history once, however many figures show it. */
static size_t history_number(struct page *page, const struct result *history)
{
    size_t number = 0;

    while (number < page->histories.count && page->histories.items[number] != history)
        number++;
    if (number == page->histories.count)
        VEC_PUSH(&page->histories, history);
    return number;
}

void page_tensors(struct page *page, const struct result *attachment)
{
    begin_figure(page, "tensors");
    fprintf(page->out, "\"history\":%zu", history_number(page, attachment));
    end_figure(page);
}

/* Opens an object with a column's figures times `scale`, each as the change from the last. */
static void put_changes(struct page *page, const struct series *series, const struct chart *chart,
                        const struct curve *curve, double scale)
{
    double before = NAN;

    fprintf(page->out, "{\"first\":%zu,\"values\":[", curve->first);
    for (size_t point = curve->first; point <= curve->last; point++) {
        double value = series_next(series, chart, curve, point, before);
        fprintf(page->out, point == curve->first ? "%.0f" : ",%.0f",
                round(scale * value) - (point == curve->first ? 0 : round(scale * before)));
        before = value;
    }
    fputs("]", page->out);
}

/* The points at which a column has a figure. */
static void put_points(struct page *page, const struct series *series, const struct chart *chart,
                       const struct view_column *column, bool with_figures)
{
    const char *separator = "";

    for (size_t point = 0; point < chart->rows.count; point++) {
        double value = view_number(series->view, chart->rows.items[point], column);
        if (isnan(value))
            continue;
        fprintf(page->out, with_figures ? "%s[%zu,%.0f]" : "%s%zu", separator, point, value);
        separator = ",";
    }
}

static void put_curve(struct page *page, const struct series *series, const struct chart *chart,
                      const struct curve *curve)
{
    unsigned hints = curve->column->about->hints;

    fputs(curve == chart->curves.items ? "\n" : ",\n", page->out);
    put_changes(page, series, chart, curve, 1);
    page_json(page, ",\"name\":", curve->column->title);
    fprintf(page->out, ",\"colour\":\"#%06x\",\"kind\":\"%s\"",
            palette_column(page->options->rules, series->view->table, curve->column->index),
            hints & IS_PART    ? "part"
            : hints & IS_LIMIT ? "limit"
                               : "line");
    if (hints & IS_SAMPLED) {
        fputs(",\"readings\":[", page->out);
        put_points(page, series, chart, curve->column, false);
        fputs("]", page->out);
    }
    fputs("}", page->out);
}

static void put_strip(struct page *page, const struct series *series, const struct chart *chart,
                      const struct strip *strip)
{
    page_json(page,
              strip == chart->strips.items ? "{\"name\":" : ",{\"name\":", strip->column->title);
    fprintf(page->out, ",\"marks\":%d,\"last\":%zu,\"points\":[", strip->is_mark, strip->last);
    VEC_EACH (const size_t, point, &strip->points) {
        const char *label = series_label(series, chart, strip, *point);
        fprintf(page->out, point == strip->points.items ? "[%zu" : "],[%zu", *point);
        if (label)
            page_json(page, ",", label);
    }
    fputs("]]}", page->out);
}

static void put_chart(struct page *page, const struct series *series, const struct chart *chart,
                      const char *label)
{
    struct curve x = {&series->axis, .last = chart->rows.count - 1};
    struct curve events = series_curve(series->view, chart, &series->events);

    page_json(page, "{\"label\":", label);
    if (chart->attachment)
        fprintf(page->out, ",\"history\":%zu", history_number(page, chart->attachment));
    page_json(page, ",\"axis\":", series->axis.title);
    fputs(",\"x\":", page->out);
    put_changes(page, series, chart, &x, series->in_seconds ? 1e6 : 1);
    if (events.first <= events.last) {
        fputs("},\n\"events\":", page->out);
        put_changes(page, series, chart, &events, 1);
    }
    fputs("},\"curves\":[", page->out);
    VEC_EACH (const struct curve, curve, &chart->curves)
        put_curve(page, series, chart, curve);
    fputs("],\n\"strips\":[", page->out);
    VEC_EACH (const struct strip, strip, &chart->strips)
        put_strip(page, series, chart, strip);
    fputs("],\"refused\":[", page->out);
    put_points(page, series, chart, &series->refused, true);
    fputs("]}", page->out);
    page->has_chart = true;
}

void page_charts(struct page *page, const struct view *view)
{
    struct series series;
    size_t count = 0, blank = 0;

    series_open(&series, view);
    VEC_EACH (const struct chart, chart, &series.charts) {
        blank += !chart->curves.count;
        if (!chart->curves.count || count++ >= MOST_CHARTS)
            continue;
        if (count == 1)
            begin_figure(page, "timeline");
        fputs(count > 1 ? ",\n" : "\"charts\":[", page->out);
        put_chart(page, &series, chart, chart->label);
    }
    if (count) {
        fputs("]", page->out);
        end_figure(page);
    }
    if (count > MOST_CHARTS)
        fprintf(page->out, "<p class=note>The first %d of %zu charts.</p>\n", MOST_CHARTS, count);
    if (blank)
        page_words(page, "<p>", series_blank_words(&series, &page->arena), "</p>\n");
    series_close(&series);
}

static const struct table *series_of(const struct result *part)
{
    const struct table *first = part->tables.count ? part->tables.items[0] : NULL;

    return first && first->layout == LAYOUT_SERIES && view_has_rows(first) ? first : NULL;
}

bool page_can_compare(const struct result *result, const struct render_options *options)
{
    size_t count = 0;

    VEC_EACH_POINTER (struct result, part, &result->parts)
        count += series_of(part) && render_admits(options, series_of(part));
    return count > 1;
}

void page_compare(struct page *page, const struct result *result)
{
    const char *separator = "";
    struct series series;
    struct view view;

    begin_figure(page, "timeline");
    fputs("\"apart\":true,\"charts\":[", page->out);
    VEC_EACH_POINTER (struct result, part, &result->parts) {
        if (!series_of(part))
            continue;
        view_open(&view, series_of(part), page->options);
        series_open(&series, &view);
        const struct chart *first = series.charts.items;
        if (first && first->curves.count) {
            fputs(separator, page->out);
            put_chart(page, &series, first,
                      series.charts.count == 1
                          ? part->run
                          : arena_printf(&page->arena, "%s: %s", part->run, first->label));
            separator = ",\n";
        }
        series_close(&series);
        view_close(&view);
    }
    fputs("]", page->out);
    end_figure(page);
}
