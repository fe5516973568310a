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

/* Opens an object with a column's figures, times `scale`, each as the change from the one before.
 */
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
    put_string(page, ",\"name\":", curve->column->title);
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
    put_string(page,
               strip == chart->strips.items ? "{\"name\":" : ",{\"name\":", strip->column->title);
    fprintf(page->out, ",\"marks\":%d,\"last\":%zu,\"points\":[", strip->is_mark, strip->last);
    VEC_EACH (const size_t, point, &strip->points) {
        const char *label = series_label(series, chart, strip, *point);
        fprintf(page->out, point == strip->points.items ? "[%zu" : "],[%zu", *point);
        if (label)
            put_string(page, ",", label);
    }
    fputs("]]}", page->out);
}

static void put_chart(struct page *page, const struct series *series, const struct chart *chart,
                      const char *label)
{
    struct curve x = {&series->axis, .last = chart->rows.count - 1};
    struct curve events = series_curve(series->view, chart, &series->events);

    put_string(page, "{\"label\":", label);
    put_string(page, ",\"axis\":", series->axis.title);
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
    size_t count = 0;

    series_open(&series, view);
    if (page->compares_runs && series.charts.count == 1) {
        fputs("<p><a href=\"#timelines\">The chart stands with those of the other runs.</a></p>\n",
              page->out);
    } else {
        begin_figure(page, "timeline");
        fputs("\"charts\":[", page->out);
        VEC_EACH (const struct chart, chart, &series.charts)
            if (chart->curves.count && count++ < MOST_CHARTS) {
                fputs(count > 1 ? ",\n" : "", page->out);
                put_chart(page, &series, chart, chart->label);
            }
        fputs("]", page->out);
        end_figure(page);
    }
    if (count > MOST_CHARTS)
        fprintf(page->out, "<p class=note>The first %d of %zu charts.</p>\n", MOST_CHARTS, count);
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

    fputs("<div id=timelines>", page->out);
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
    fputs("</div>\n", page->out);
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
    int name = table_column_named(view->table, "line");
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
            end_piece(page, &words, view->table, row, name);
            separator = ",";
        }
        offset += bytes;
        if (row + 1 == view->rows ||
            view_number(view, row + 1, group) != view_number(view, row, group)) {
            fprintf(page->out, "],\"bytes\":%.0f}", offset);
            offset = 0;
        }
    }
    fputs("],\"yardsticks\":[", page->out);
    for (size_t i = 0; i < COUNT_OF(view->table->yardsticks) && view->table->yardsticks[i].name;
         i++) {
        const struct yardstick *yardstick = &view->table->yardsticks[i];
        put_string(page, i ? ",[" : "[", yardstick->name);
        fprintf(page->out, ",%lld,%d]", (long long)yardstick->bytes, yardstick->is_refused);
    }
    end_pieces(page, &words);
}
