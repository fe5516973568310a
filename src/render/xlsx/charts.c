/* Native charts, drawn from cells: parts as stacked bars, a HAS_BAR column as bars, and a series as
 * stacked areas and lines. */
#include <math.h>

#include "render/palette.h"
#include "render/series.h"
#include "render/xlsx/book.h"

enum {
    MOST_BARS = 40,
    MOST_SERIES_CHARTS = 8,
    BINS = 400,
    CHART_WIDTH = 860, /* pixels */
    SERIES_ROWS = 21,  /* that a series' chart covers */
    CHART_COLUMNS = 7, /* likewise */
    ROW_PIXELS = 20,
};

/* A name that begins with an equals sign would be taken for a reference. */
static const char *chart_name(const struct table_sheet *page, const char *name, const char *label)
{
    struct text text = {0};

    text_puts(&text, *name == '=' ? " " : "");
    book_append_text(&text, name);
    text_puts(&text, *label ? ": " : "");
    book_append_text(&text, label);
    name = arena_strdup(&page->book->arena, text_string(&text));
    text_release(&text);
    return name;
}

static lxw_chart *new_chart(const struct table_sheet *page, uint8_t type, const char *label)
{
    lxw_chart *chart = memory_check(workbook_add_chart(page->book->workbook, type));

    chart_title_set_name(chart, chart_name(page, page->title, label));
    chart_title_set_name_font(chart, &(lxw_chart_font){.size = 12, .bold = LXW_TRUE});
    chart_legend_set_position(chart, LXW_CHART_LEGEND_BOTTOM);
    return chart;
}

/* Left to itself, a spreadsheet may start the axis far from 0, which exaggerates differences. */
static void label_sizes(const struct table_sheet *page, lxw_chart_axis *axis, double lowest,
                        double highest)
{
    axis->is_value = LXW_TRUE; /* libxlsxwriter 1.1.4 omits this for some charts, and then warns */
    if (lowest == 0)
        chart_axis_set_min(axis, 0);
    else if (highest == 0)
        chart_axis_set_max(axis, 0);
    chart_axis_set_name(axis, page->unit->name);
    chart_axis_set_num_format(axis, "General");
    chart_axis_major_gridlines_set_line(axis, &(lxw_chart_line){.color = 0xdddddd});
}

static void insert(lxw_worksheet *sheet, lxw_row_t row, lxw_col_t column, lxw_chart *chart,
                   double height)
{
    lxw_chart_options size = {
        .x_offset = 4, .x_scale = CHART_WIDTH / 480.0, .y_scale = height / 288};

    worksheet_insert_chart_opt(sheet, row, column, chart, &size);
}

static lxw_chart_series *add_bars(const struct table_sheet *page, lxw_chart *chart,
                                  const struct view_column *column, lxw_row_t bars)
{
    const struct view_column *columns = page->view.columns.items;
    lxw_chart_series *series = memory_check(chart_add_series(chart, NULL, NULL));
    lxw_col_t at = (lxw_col_t)(column - columns), last_name = 0;

    /* The rank or device after a run's name tells its rows apart. */
    while (column->about->hints & IS_PART && !column_is_size(columns[last_name + 1].about))
        last_name++;
    chart_series_set_categories(series, page->sheet->name, 1, 0, bars, last_name);
    chart_series_set_values(series, page->sheet->name, 1, at, bars, at);
    chart_series_set_name(series, chart_name(page, column->title, ""));
    return series;
}

static void colour_bars(const struct table_sheet *page, lxw_chart_series *series, lxw_row_t bars)
{
    lxw_chart_fill fills[MOST_BARS] = {0};
    lxw_chart_point points[MOST_BARS] = {0}, *list[MOST_BARS + 1] = {0};

    for (lxw_row_t row = 0; row < bars; row++) {
        fills[row].color = palette_row(page->book->options->rules, page->view.table, row);
        points[row].fill = &fills[row];
        list[row] = &points[row];
    }
    chart_series_set_points(series, list);
}

static void chart_bars(const struct table_sheet *page)
{
    const struct view *view = &page->view;
    const struct view_column *bar = view_column_hinted(view, HAS_BAR);
    bool stacked = view_column_hinted(view, IS_PART);
    lxw_row_t bars = (lxw_row_t)smaller((int64_t)page->rows, MOST_BARS);

    if (!bars || !(stacked || (bar && view_has_bar(view, bar) && column_is_size(bar->about))))
        return;
    lxw_chart *chart = new_chart(page, stacked ? LXW_CHART_BAR_STACKED : LXW_CHART_BAR,
                                 bars < page->rows ? "the first rows" : "");
    VEC_EACH (const struct view_column, column, &view->columns)
        if (column->about->hints & IS_PART && column->largest > 0)
            chart_series_set_fill(
                add_bars(page, chart, column, bars),
                &(lxw_chart_fill){.color = palette_column(page->book->options->rules, view->table,
                                                          column->index)});
    if (!stacked) {
        colour_bars(page, add_bars(page, chart, bar, bars), bars);
        chart_legend_set_position(chart, LXW_CHART_LEGEND_NONE);
    }
    if (STAILQ_EMPTY(chart->series_list))
        return;
    /* In a bar chart, libxlsxwriter's x is the horizontal axis: that of the values. */
    label_sizes(page, chart->x_axis, stacked ? 0 : bar->lowest, stacked ? 1 : bar->highest);
    chart_axis_set_crossing_max(chart->y_axis);
    chart_axis_set_reverse(chart->y_axis);
    chart_axis_set_label_position(chart->y_axis, LXW_CHART_AXIS_LABEL_POSITION_LOW);
    chart_axis_set_interval_unit(chart->y_axis, 1);
    chart_set_series_gap(chart, 40);
    double height = stacked ? 170 + 36.0 * bars : 130 + 22.0 * bars;
    if (page->rows > MOST_BARS) {
        insert(page->sheet, 1, (lxw_col_t)(page->columns + 1), chart, height);
        return;
    }
    insert(page->sheet, page->end_row + 1, 0, chart, height);
    worksheet_fit_to_pages(page->sheet, 1, 1);
}

/* A chart's cells: the titles in `row`, then a row for each bin. */
struct binned {
    const struct table_sheet *page;
    lxw_worksheet *sheet;
    const struct series *series;
    const struct chart *chart;
    lxw_row_t row;
};

static void put_bins(const struct binned *binned)
{
    struct book *book = binned->page->book;
    const struct chart *chart = binned->chart;
    struct bins bins = series_bin(binned->series, chart, BINS);

    book_put_text(book, binned->sheet, binned->row, 0, binned->series->axis.title,
                  book->styles[STYLE_TEXT_HEADER]);
    for (size_t i = 0; i < chart->curves.count; i++)
        book_put_text(book, binned->sheet, binned->row, (lxw_col_t)(i + 1),
                      chart->curves.items[i].column->title, book->styles[STYLE_TEXT_HEADER]);
    for (lxw_row_t bin = 0; bin < BINS; bin++) {
        worksheet_write_number(
            binned->sheet, binned->row + 1 + bin, 0, bins.start + bins.span * bin / BINS,
            book->styles[binned->series->in_seconds ? STYLE_SIZE : STYLE_INTEGER]);
        for (size_t i = 0; i < chart->curves.count; i++) {
            double bytes = bins.values[bin * chart->curves.count + i];
            if (!isnan(bytes))
                worksheet_write_number(binned->sheet, binned->row + 1 + bin, (lxw_col_t)(i + 1),
                                       bytes / (double)binned->page->unit->bytes,
                                       book->styles[STYLE_SIZE]);
        }
    }
    free(bins.values);
}

/* NULL if the chart has no curve of that kind. libxlsxwriter cannot lay one kind over another. */
static lxw_chart *chart_curves(const struct binned *binned, bool lines)
{
    const struct table_sheet *page = binned->page;
    const char *name = binned->sheet->name;
    lxw_row_t first = binned->row + 1, last = binned->row + BINS;
    lxw_chart *chart = NULL;

    VEC_EACH (const struct curve, curve, &binned->chart->curves) {
        lxw_col_t at = (lxw_col_t)(curve - binned->chart->curves.items + 1);
        if (curve->is_line != lines)
            continue;
        if (!chart)
            chart = new_chart(page, lines ? LXW_CHART_LINE : LXW_CHART_AREA_STACKED,
                              binned->chart->label);
        lxw_chart_series *series = memory_check(chart_add_series(chart, NULL, NULL));
        lxw_color_t colour =
            palette_column(page->book->options->rules, page->view.table, curve->column->index);
        chart_series_set_name_range(series, name, binned->row, at);
        chart_series_set_categories(series, name, first, 0, last, 0);
        chart_series_set_values(series, name, first, at, last, at);
        if (lines)
            chart_series_set_line(series, &(lxw_chart_line){.color = colour, .width = 1.5f});
        else
            chart_series_set_fill(series, &(lxw_chart_fill){.color = colour});
    }
    if (!chart)
        return NULL;
    label_sizes(page, chart->y_axis, 0, 1);
    chart_axis_set_num_format(chart->x_axis, binned->series->in_seconds ? "0.00" : "0");
    chart_axis_set_name(chart->x_axis, binned->series->axis.title);
    chart_axis_set_interval_unit(chart->x_axis, BINS / 10);
    chart_axis_set_major_tick_mark(chart->x_axis, LXW_CHART_AXIS_TICK_MARK_NONE);
    return chart;
}

/* The charts stand at the left of their sheet, and the cells that they draw below them. */
static lxw_worksheet *chart_series(const struct table_sheet *page, const struct series *series)
{
    size_t count = (size_t)smaller((int64_t)series->charts.count, MOST_SERIES_CHARTS);
    struct binned binned = {.page = page, .series = series};
    struct text text = {0};
    lxw_row_t row = 0;

    text_printf(&text, "%s chart", page->sheet->name);
    binned.sheet = book_add_sheet(page->book, text.bytes);
    worksheet_set_column(binned.sheet, 0, 2 * MAX_CATEGORIES, 20, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct chart *chart = &series->charts.items[i];
        bool mixed = chart->curves.count &&
                     chart->curves.items->is_line != VEC_LAST(&chart->curves)->is_line;
        binned.row += SERIES_ROWS * (1 + mixed);
    }
    for (size_t i = 0; i < count; i++, binned.row += BINS + 2) {
        binned.chart = &series->charts.items[i];
        text_clear(&text);
        text_printf(&text, "%s%sthe highest figures in each of %d equal stretches, in %s",
                    binned.chart->label, *binned.chart->label ? ": " : "", BINS, page->unit->name);
        book_put_text(page->book, binned.sheet, binned.row++, 0, text.bytes, NULL);
        put_bins(&binned);
        for (int lines = 0; lines < 2; lines++) {
            lxw_chart *chart = chart_curves(&binned, lines);
            if (!chart)
                continue;
            insert(binned.sheet, row, 0, chart, (SERIES_ROWS - 1) * ROW_PIXELS);
            row += SERIES_ROWS;
        }
    }
    worksheet_set_portrait(binned.sheet);
    worksheet_print_area(binned.sheet, 0, 0, row ? row - 1 : 0, CHART_COLUMNS - 1);
    text_release(&text);
    return binned.sheet;
}

lxw_worksheet *table_sheet_chart(const struct table_sheet *page)
{
    struct view view;
    struct series series;

    if (page->view.table->layout != LAYOUT_SERIES) {
        chart_bars(page);
        return NULL;
    }
    view_open(&view, page->view.table, page->book->options); /* less its hidden rows */
    series_open(&series, &view);
    lxw_worksheet *sheet = series.charts.count ? chart_series(page, &series) : NULL;
    series_close(&series);
    view_close(&view);
    return sheet;
}
