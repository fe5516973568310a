/* The data of the figures that the page's script draws. Each script describes its own. */
#include <math.h>

#include "render/html/page.h"
#include "render/palette.h"
#include "render/series.h"
#include "render/writer.h"

enum { MOST_PIECES = 20000, MOST_CHARTS = 32 };

/* Nothing in the JSON may end the element that holds it. */
static void put_string(struct page *page, const char *before, const char *string)
{
    struct text json = {0};

    spell_json(&json, string);
    fputs(before, page->out);
    for (const char *next = json.bytes; *next; next++) {
        if (*next == '<')
            fputs("\\u003c", page->out);
        else
            fputc(*next, page->out);
    }
    text_release(&json);
}

static void begin_figure(struct page *page, const char *kind)
{
    fprintf(page->out, "<figure class=%s><script type=application/json>{", kind);
}

static void end_figure(struct page *page)
{
    fputs("}</script><noscript>This figure needs JavaScript.</noscript></figure>\n", page->out);
}

static void put_curve(struct page *page, const struct series *series, const struct chart *chart,
                      const struct curve *curve)
{
    double before = NAN;

    put_string(page, "{\"name\":", curve->column->title);
    fprintf(page->out, ",\"colour\":\"#%06x\",\"line\":%s,\"first\":%zu,\"values\":[",
            palette_column(page->options->rules, series->view->table, curve->column->index),
            curve->is_line ? "true" : "false", curve->first);
    for (size_t point = curve->first; point <= curve->last; point++) {
        double value = series_next(series, chart, curve, point, before);
        fprintf(page->out, point == curve->first ? "%.0f" : ",%.0f",
                point == curve->first ? value : value - before);
        before = value;
    }
    fputs("]}", page->out);
}

static void put_strip(struct page *page, const struct view *view, const struct chart *chart,
                      const struct strip *strip)
{
    put_string(page,
               strip == chart->strips.items ? "{\"name\":" : ",{\"name\":", strip->column->title);
    fprintf(page->out, ",\"marks\":%d,\"points\":[", strip->is_mark);
    VEC_EACH (const size_t, point, &strip->points) {
        fprintf(page->out, point == strip->points.items ? "[%zu" : "],[%zu", *point);
        put_string(page, ",", view_cell(view, chart->rows.items[*point], strip->column));
    }
    fputs("]]}", page->out);
}

static void put_chart(struct page *page, const struct series *series, const struct chart *chart)
{
    begin_figure(page, "timeline");
    put_string(page, "\"label\":", chart->label);
    put_string(page, ",\"axis\":", series->axis.title);
    fputs(",\"x\":[", page->out);
    for (size_t point = 0; point < chart->rows.count; point++)
        fprintf(page->out, point ? ",%.14g" : "%.14g", series_x(series, chart, point));
    fputs("],\"curves\":[", page->out);
    VEC_EACH (const struct curve, curve, &chart->curves) {
        fputs(curve == chart->curves.items ? "\n" : ",\n", page->out);
        put_curve(page, series, chart, curve);
    }
    fputs("],\n\"strips\":[", page->out);
    VEC_EACH (const struct strip, strip, &chart->strips)
        put_strip(page, series->view, chart, strip);
    fputs("]", page->out);
    end_figure(page);
    page->has_chart = true;
}

void page_charts(struct page *page, const struct view *view)
{
    struct series series;
    size_t count = 0;

    series_open(&series, view);
    VEC_EACH (const struct chart, chart, &series.charts)
        if (chart->curves.count && count++ < MOST_CHARTS)
            put_chart(page, &series, chart);
    if (count > MOST_CHARTS)
        fprintf(page->out, "<p class=note>The first %d of %zu charts.</p>\n", MOST_CHARTS, count);
    series_close(&series);
}

/* The size from which on at most MOST_PIECES rows remain. Those below are far less than a pixel. */
static double smallest_drawn(const struct view *view, const struct view_column *size)
{
    for (int power = 0;; power++) {
        size_t count = 0;
        for (size_t row = 0; row < view->rows; row++)
            count += view_number(view, row, size) >= ldexp(1, power);
        if (count <= MOST_PIECES)
            return ldexp(1, power);
    }
}

/* The names and categories of a figure, which its pieces give by number. */
struct vocabulary {
    struct intern names, categories;
};

/* Goes on with ",NAME,CATEGORY]"; -1 stands for null. */
static void end_piece(struct page *page, struct vocabulary *words, const struct table *table,
                      size_t row, int name_column)
{
    int columns[] = {name_column, table_column_hinted(table, NAMES_CATEGORY)};
    struct intern *lists[] = {&words->names, &words->categories};
    struct text clean = {0};

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        const char *text = columns[i] < 0 ? NULL : table_cell(table, row, (size_t)columns[i]).text;
        text_clear(&clean);
        view_append_line(&clean, text ? text : "");
        fprintf(page->out, ",%ld",
                text ? (long)intern_bytes(lists[i], clean.bytes, clean.length) : -1);
    }
    fputs("]", page->out);
    text_release(&clean);
}

static void end_pieces(struct page *page, struct vocabulary *words)
{
    fputs("],\n\"names\":[", page->out);
    VEC_EACH (const struct interned, name, &words->names.entries)
        put_string(page, name == words->names.entries.items ? "" : ",", name->bytes);
    fputs("],\n\"categories\":[", page->out);
    VEC_EACH (const struct interned, name, &words->categories.entries) {
        put_string(page, name == words->categories.entries.items ? "{\"name\":" : ",{\"name\":",
                   name->bytes);
        fprintf(page->out, ",\"order\":%d,\"colour\":\"#%06x\"}",
                category_named(page->options->rules, name->bytes),
                palette_named(page->options->rules, name->bytes));
    }
    fprintf(page->out, "],\"plain\":\"#%06x\"", COLOUR_PLAIN);
    end_figure(page);
    intern_release(&words->names);
    intern_release(&words->categories);
}

void page_icicle(struct page *page, const struct view *view)
{
    const struct view_column *size = view_column_hinted(view, HAS_BAR);
    double smallest = smallest_drawn(view, size), total = 0;
    struct vocabulary words = {0};
    const char *separator = "";

    for (size_t row = 0; row < view->rows; row++)
        total += view_depth(view, row) ? 0 : fmax(0, view_number(view, row, size));
    begin_figure(page, "icicle");
    fprintf(page->out, "\"bytes\":%.0f,\"pieces\":[", total);
    for (size_t row = 0; row < view->rows; row++) {
        if (!(view_number(view, row, size) >= smallest))
            continue;
        fprintf(page->out, "%s[%zu,%.0f", separator, view_depth(view, row),
                view_number(view, row, size));
        end_piece(page, &words, view->table, row, (int)view->columns.items[0].index);
        separator = ",";
    }
    end_pieces(page, &words);
}

void page_map(struct page *page, const struct view *view)
{
    const struct view_column *size = view_column_hinted(view, HAS_BAR);
    const struct view_column *group = view_column_hinted(view, IS_GROUP);
    double smallest = smallest_drawn(view, size), offset = 0;
    struct vocabulary words = {0};
    const char *separator = "";

    begin_figure(page, "segments");
    fputs("\"segments\":[", page->out);
    for (size_t row = 0; row < view->rows; row++) {
        double bytes = view_number(view, row, size);
        if (offset == 0) {
            put_string(page,
                       row ? ",\n{\"address\":" : "{\"address\":", view_cell(view, row, group));
            fputs(",\"pieces\":[", page->out);
            separator = "";
        }
        if (bytes >= smallest) {
            fprintf(page->out, "%s[%.0f,%.0f", separator, offset, bytes);
            end_piece(page, &words, view->table, row, table_column_named(view->table, "line"));
            separator = ",";
        }
        offset += bytes;
        if (row + 1 == view->rows ||
            view_number(view, row + 1, group) != view_number(view, row, group)) {
            fprintf(page->out, "],\"bytes\":%.0f}", offset);
            offset = 0;
        }
    }
    end_pieces(page, &words);
}
