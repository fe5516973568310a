/* A series as a chart of characters. */
#include <math.h>
#include <string.h>

#include "render/palette.h"
#include "render/series.h"
#include "render/text/terminal.h"

enum {
    HEIGHT = 16,       /* lines; with the axis and the legend, one screen */
    MARGIN = 11,       /* columns, for "1023.9 MiB" and a space */
    MOST_CHARTS = 8,   /* the GPUs of one node */
    TICK_SPACING = 18, /* columns, which gives five labels at the usual width */
    MARK_LINES = 4,    /* that marks may spread over where they would collide */
};

struct plot {
    struct terminal *terminal;
    const struct series *series;
    const struct chart *chart;
    struct bins bins; /* one for each column of characters */
};

/* Without colour, the characters tell the curves apart. */
static void put_glyph(const struct plot *plot, const struct curve *curve)
{
    static const char *const fills[] = {"█", "▒", "▓", "░", "▪", "▚", "▞", "▄", "▀", "▌"};
    static const char *const ascii_fills[] = {"#", "%", "@", ":", "o", "x", "&", "$", "/", "\\"};
    static const char *const lines[] = {"─", "═", "┄", "•", "×"};
    static const char *const ascii_lines[] = {"-", "=", "~", "*", "+"};
    struct terminal *terminal = plot->terminal;
    size_t nth = 0;

    for (const struct curve *other = plot->chart->curves.items; other < curve; other++)
        nth += other->is_line == curve->is_line;
    if (!curve->is_line && terminal->options->colour)
        nth = 0;
    nth %= curve->is_line ? COUNT_OF(lines) : COUNT_OF(fills);
    terminal_colour(terminal, palette_column(terminal->options->rules, plot->series->view->table,
                                             curve->column->index));
    terminal_puts(terminal, curve->is_line
                                ? terminal_glyph(terminal, lines[nth], ascii_lines[nth])
                                : terminal_glyph(terminal, fills[nth], ascii_fills[nth]));
    terminal_plain(terminal);
}

/* The part that covers the middle of a cell, else the highest line that passes through it. */
static const struct curve *curve_in_cell(const struct plot *plot, size_t column, int level)
{
    const double *values = &plot->bins.values[column * plot->chart->curves.count];
    const struct curve *line = NULL;
    double stack = 0, highest = 0;

    VEC_EACH (const struct curve, curve, &plot->chart->curves) {
        double height = *values++ / plot->bins.top * HEIGHT;
        if (!(height > 0))
            continue;
        if (!curve->is_line && (stack += height) > level + 0.5)
            return curve;
        if (curve->is_line && ceil(height) == level + 1 && height > highest)
            line = curve, highest = height;
    }
    return line;
}

static void put_margin(struct terminal *terminal, const char *label, const char *edge)
{
    size_t length = terminal_fit(label, MARGIN - 1);

    terminal->spaces = MARGIN - 1 - terminal_measure(label, length);
    terminal_append(terminal, label, length);
    terminal->spaces++;
    terminal_puts(terminal, edge);
}

static void put_level(const struct plot *plot, int level)
{
    struct terminal *terminal = plot->terminal;
    const struct unit *unit = plot->series->view->unit;
    double bytes = plot->bins.top * (level + 1) / HEIGHT;
    char label[48];

    unit = terminal->options->unit && unit ? unit : unit_for((int64_t)plot->bins.top);
    bytes /= (double)unit->bytes;
    snprintf(label, sizeof label, "%.*f %s", bytes >= 1000 ? 0 : 2, bytes, unit->name);
    if (level % 4 == 3)
        put_margin(terminal, label, terminal_glyph(terminal, "┤", "+"));
    else
        put_margin(terminal, "", terminal_glyph(terminal, "│", "|"));
    for (size_t column = 0; column < plot->bins.count; column++) {
        const struct curve *curve = curve_in_cell(plot, column, level);
        if (curve)
            put_glyph(plot, curve);
        else
            terminal->spaces++;
    }
    terminal_end_line(terminal);
}

/* Writes `text` at a column of the line being made, if it fits after `*used` columns. */
static void put_label(const struct plot *plot, size_t column, const char *text, size_t *used)
{
    size_t width = terminal_measure(text, strlen(text));

    if (column < *used || column + width > plot->bins.count)
        return;
    plot->terminal->spaces += column - *used;
    terminal_puts(plot->terminal, text);
    plot->terminal->spaces++;
    *used = column + width + 1;
}

static void put_axis(const struct plot *plot)
{
    struct terminal *terminal = plot->terminal;
    double step = plot->bins.span / (double)plot->bins.count * TICK_SPACING;
    int decimals = plot->series->in_seconds ? (int)fmin(6, fmax(0, 1 - floor(log10(step)))) : 0;
    size_t used = 0;

    put_margin(terminal, "0", terminal_glyph(terminal, "┼", "+"));
    for (size_t column = 0; column < plot->bins.count; column++)
        terminal_puts(terminal, column % TICK_SPACING ? terminal_glyph(terminal, "─", "-")
                                                      : terminal_glyph(terminal, "┬", "+"));
    terminal_end_line(terminal);
    put_margin(terminal, plot->series->axis.title, "");
    terminal->spaces++;
    for (size_t column = 0; column < plot->bins.count; column += TICK_SPACING) {
        char label[48];
        snprintf(label, sizeof label, "%.*f", decimals,
                 plot->bins.start + plot->bins.span * (double)column / (double)plot->bins.count);
        put_label(plot, column, label, &used);
    }
    terminal_end_line(terminal);
}

/* A line that says where each value of a column begins. */
static void put_strip(const struct plot *plot, const struct strip *strip)
{
    struct text label = {0};
    size_t used = 0, lines = 1;

    put_margin(plot->terminal, strip->is_mark ? "" : strip->column->title, "");
    plot->terminal->spaces++;
    VEC_EACH (const size_t, point, &strip->points) {
        const char *cell = series_label(plot->series, plot->chart, strip, *point);
        if (!cell)
            continue;
        size_t at = series_bin_at(&plot->bins, series_x(plot->series, plot->chart, *point));
        size_t width = terminal_measure(cell, strlen(cell));
        bool before = at + width >= plot->bins.count && at >= width;
        text_clear(&label);
        text_printf(&label, before ? "%s^" : "^%s", cell);
        if (strip->is_mark && at - before * width < used && lines++ < MARK_LINES) {
            terminal_end_line(plot->terminal);
            plot->terminal->spaces = MARGIN + 1;
            used = 0;
        }
        put_label(plot, before ? at - width : at, label.bytes, &used);
    }
    terminal_end_line(plot->terminal);
    text_release(&label);
}

static void put_legend(const struct plot *plot)
{
    struct terminal *terminal = plot->terminal;
    struct text title = {0};
    size_t used = 0;

    VEC_EACH (const struct curve, curve, &plot->chart->curves) {
        text_clear(&title);
        view_append_line(&title, curve->column->title);
        size_t width = terminal_measure(title.bytes, title.length) + 2;
        if (used && used + width > terminal->width) {
            terminal_end_line(terminal);
            used = 0;
        }
        put_glyph(plot, curve);
        terminal->spaces++;
        terminal_puts(terminal, title.bytes);
        terminal->spaces += 2;
        used += width + 2;
    }
    terminal_end_line(terminal);
    text_release(&title);
}

static void put_chart(struct terminal *terminal, const struct series *series,
                      const struct chart *chart)
{
    struct plot plot = {terminal, series, chart,
                        series_bin(series, chart, terminal->width - MARGIN - 1)};

    if (*chart->label)
        terminal_paragraph(terminal, "", chart->label, false);
    for (int level = HEIGHT - 1; level >= 0; level--)
        put_level(&plot, level);
    put_axis(&plot);
    /* Phases change too often to be told apart at this size; steps, which are numbers, do not. */
    VEC_EACH (const struct strip, strip, &chart->strips)
        if (strip->is_mark || view_is_figure(strip->column))
            put_strip(&plot, strip);
    put_legend(&plot);
    free(plot.bins.values);
}

void terminal_charts(struct terminal *terminal, const struct view *view)
{
    struct series series;
    size_t count = 0;

    series_open(&series, view);
    VEC_EACH (const struct chart, chart, &series.charts) {
        if (!chart->curves.count || count++ >= MOST_CHARTS)
            continue;
        if (count > 1)
            terminal_gap(terminal);
        put_chart(terminal, &series, chart);
    }
    if (count > MOST_CHARTS) {
        char note[96];
        snprintf(note, sizeof note, "... and %zu more; --rank and --device pick one.",
                 count - MOST_CHARTS);
        terminal_paragraph(terminal, "", note, false);
    }
    struct arena arena = {0};
    const char *blank = series_blank_words(&series, &arena);
    if (blank)
        terminal_paragraph(terminal, "", blank, false);
    arena_release(&arena);
    series_close(&series);
}
