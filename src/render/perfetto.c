/* A series in the Trace Event Format, which ui.perfetto.dev opens: a process for each chart, with
 * a counter track for each curve, slices for steps, phases and large tensors, and an instant for
 * each mark. */
#include <math.h>

#include "render/series.h"
#include "render/writer.h"

struct tracks {
    struct writer writer;
    const struct series *series;
    const struct chart *chart;
    bool started;
};

/* Leaves the event open for more keys. Without times, an event counts as a microsecond. */
static void begin_event_at(struct tracks *tracks, char kind, const char *name, size_t thread,
                           double time_us)
{
    struct text *buffer = &tracks->writer.buffer;

    writer_puts(&tracks->writer, tracks->started ? ",\n{\"name\": " : "\n{\"name\": ");
    spell_json(buffer, name);
    text_printf(buffer, ", \"ph\": \"%c\", \"pid\": %td, \"tid\": %zu, \"ts\": %.0f", kind,
                tracks->chart - tracks->series->charts.items + 1, thread, time_us);
    tracks->started = true;
}

static void begin_event(struct tracks *tracks, char kind, const char *name, size_t thread,
                        size_t point)
{
    const struct series *series = tracks->series;

    begin_event_at(tracks, kind, name, thread,
                   series_x(series, tracks->chart, point) * (series->in_seconds ? 1e6 : 1));
}

static void put_name(struct tracks *tracks, const char *of, size_t thread, const char *name)
{
    begin_event(tracks, 'M', of, thread, 0);
    writer_puts(&tracks->writer, ", \"args\": {\"name\": ");
    spell_json(&tracks->writer.buffer, name);
    writer_puts(&tracks->writer, "}}");
}

static void put_counter(struct tracks *tracks, const struct curve *curve)
{
    double before = NAN;

    for (size_t point = curve->first; point <= curve->last; point++) {
        double value = series_next(tracks->series, tracks->chart, curve, point, before);
        if (value != before || point == curve->last) {
            begin_event(tracks, 'C', curve->column->title, 0, point);
            text_printf(&tracks->writer.buffer, ", \"args\": {\"bytes\": %.0f}}", value);
        }
        before = value;
    }
}

/* A band's value is a slice until it changes; a mark is an instant. */
static void put_labels(struct tracks *tracks, const struct strip *strip)
{
    const struct chart *chart = tracks->chart;
    size_t thread =
        1000 * (size_t)(chart - tracks->series->charts.items + 1) + strip->column->index;

    put_name(tracks, "thread_name", thread, strip->column->title);
    VEC_EACH (const size_t, point, &strip->points) {
        const char *label = series_label(tracks->series, chart, strip, *point);
        if (!label)
            continue;
        begin_event(tracks, strip->is_mark ? 'i' : 'B', label, thread, *point);
        writer_puts(&tracks->writer, "}");
        if (strip->is_mark)
            continue;
        begin_event(tracks, 'E', "", thread,
                    point == VEC_LAST(&strip->points) ? strip->last : point[1]);
        writer_puts(&tracks->writer, "}");
    }
}

/* The columns of report/history/slices.c; any further ones are the slice's arguments. */
enum { SLICE_TRACK, SLICE_NAME, SLICE_START, SLICE_END, SLICE_ARGUMENTS };

static void begin_slice_end(struct tracks *tracks, const struct table *table, size_t row,
                            size_t name, size_t time)
{
    begin_event_at(tracks, time == SLICE_START ? 'b' : 'e', table_cell(table, row, name).text, 0,
                   (double)table_cell(table, row, time).integer);
    writer_puts(&tracks->writer, ", \"cat\": ");
    writer_string(&tracks->writer, table->title);
    text_printf(&tracks->writer.buffer, ", \"id2\": {\"local\": \"%zu\"}", row + 1);
}

/* Lives overlap, which only asynchronous slices may. The viewer gathers those into tracks by the
 * name of the outermost, so each tensor's slice lies within one that names its category. */
static void put_slices(struct tracks *tracks, const struct table *table)
{
    struct writer *writer = &tracks->writer;

    for (size_t row = 0; row < table_row_count(table); row++) {
        begin_slice_end(tracks, table, row, SLICE_TRACK, SLICE_START);
        writer_puts(writer, "}");
        begin_slice_end(tracks, table, row, SLICE_NAME, SLICE_START);
        for (size_t column = SLICE_ARGUMENTS; column < table->columns.count; column++) {
            if (table_cell_is_null(table, row, column))
                continue;
            writer_puts(writer, column == SLICE_ARGUMENTS ? ", \"args\": {" : ", ");
            writer_string(writer, table->columns.items[column].name);
            writer_puts(writer, ": ");
            writer_cell(writer, table, row, column);
        }
        writer_puts(writer, "}}");
        begin_slice_end(tracks, table, row, SLICE_NAME, SLICE_END);
        writer_puts(writer, "}");
        begin_slice_end(tracks, table, row, SLICE_TRACK, SLICE_END);
        writer_puts(writer, "}");
    }
}

int render_perfetto(const struct result *result, const struct render_options *options, FILE *out,
                    struct error *err)
{
    const struct table *table = render_main_table(result, options);
    struct view view;
    struct series series;
    struct tracks tracks = {.writer = {.out = out, .spell = spell_json}, .series = &series};

    if (!table || table->layout != LAYOUT_SERIES)
        return error_misuse(err, "--format=perfetto needs figures over time; try 'timeline'");
    view_open(&view, table, options);
    series_open(&series, &view);
    writer_puts(&tracks.writer, "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [");
    VEC_EACH (const struct chart, chart, &series.charts) {
        tracks.chart = chart;
        put_name(&tracks, "process_name", 0, *chart->label ? chart->label : "GPU memory");
        VEC_EACH (const struct curve, curve, &chart->curves)
            put_counter(&tracks, curve);
        VEC_EACH (const struct strip, strip, &chart->strips)
            put_labels(&tracks, strip);
        if (chart->attachment)
            put_slices(&tracks, chart->attachment->tables.items[0]);
    }
    writer_puts(&tracks.writer, "\n]}\n");
    writer_end(&tracks.writer);
    series_close(&series);
    view_close(&view);
    return 0;
}
