/* The large blocks of a trace, as stretches on the chart's axis. */
#include "analysis/rollup/labels.h"
#include "report/history/history.h"

/* Smaller blocks share segments, and would bury the rest in the viewer. Where more than MOST_SLICES
 * remain, the least size is doubled until they do not. */
#define LEAST_BYTES MIB
enum { MOST_SLICES = 50000 };

/* render/perfetto.c reads the first four by their place, and shows the others as they are. */
static const struct column columns[] = {
    {"category", NULL, COLUMN_TEXT, 0},      {"name", NULL, COLUMN_TEXT, 0},
    {"start", NULL, COLUMN_INTEGER, 0},      {"end", NULL, COLUMN_INTEGER, 0},
    {"bytes", NULL, COLUMN_BYTES, 0},        {"alloc_event", NULL, COLUMN_INTEGER, 0},
    {"free_event", NULL, COLUMN_INTEGER, 0}, {"line", NULL, COLUMN_TEXT, 0},
    {"module", NULL, COLUMN_TEXT, 0},        {"op", NULL, COLUMN_TEXT, 0},
    {"shape", NULL, COLUMN_TEXT, 0},         {"dtype", NULL, COLUMN_TEXT, 0},
};

static int64_t least_bytes(const struct trace *trace)
{
    for (int64_t bytes = LEAST_BYTES;; bytes *= 2) {
        size_t count = 0;
        VEC_EACH (const struct block, block, &trace->blocks)
            count += block->requested_bytes >= bytes;
        if (count <= MOST_SLICES)
            return bytes;
    }
}

/* In microseconds or, without times, in events. A life that passes an end of the trace is cut. */
static int64_t on_axis(const struct trace *trace, const struct chart *chart, int64_t event)
{
    event = smaller(larger(event, 0), trace->event_count - 1);
    return chart->events ? chart->events[event].time_ns / 1000 : event;
}

void history_attach_slices(const struct request *request, const struct allocator *allocator,
                           const struct chart *chart, const char *series, struct result *result)
{
    const struct subject *subject = request->subjects[0];
    const struct trace *trace = allocator->trace;
    struct result *slices = result_attach(result, series, subject->run.name);
    struct places *places = places_new(trace, subject->rules);
    int64_t least = least_bytes(trace);
    struct table *table = result_add_table(
        slices, "slices", result_printf(slices, "tensors from %s", SIZE_TEXT(least)), columns,
        COUNT_OF(columns));

    VEC_EACH (const struct block, block, &trace->blocks) {
        if (block->requested_bytes < least)
            continue;
        struct block_naming naming = naming_of(trace, places, block);
        const char *line = place_of_block(places, block)->label;
        table_put(table, category_words(category_name(subject->rules, block->category)),
                  result_printf(slices, "%s, %s", naming.tensor ? naming.tensor : line,
                                SIZE_TEXT(block->requested_bytes)),
                  on_axis(trace, chart, block->alloc_event),
                  on_axis(trace, chart, block->done_event), block->requested_bytes,
                  block->alloc_event,
                  block->free_event == EVENT_NEVER ? NO_VALUE : block->free_event);
        table_put(table, line, naming.module, naming.op, naming.shape, naming.dtype);
    }
    places_free(places);
}
