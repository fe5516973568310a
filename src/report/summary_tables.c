/* The tables of `summary` that list what a run holds: allocators, processes and GPUs. */
#include "report/summary.h"

static const struct column allocator_columns[] = {
    {"process", NULL, COLUMN_TEXT, 0},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, 0},
    {"gpu", "GPU", COLUMN_TEXT, 0},
    {"history", NULL, COLUMN_TEXT, 0},
    {"events", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"steps", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"peak_requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"peak_allocated_bytes", NULL, COLUMN_BYTES, HAS_BAR | HIDE_IF_EMPTY},
    {"peak_reserved_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"end_requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"end_allocated_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"end_reserved_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
};

static void put_counters(struct table *table, const struct counters *counters)
{
    table_put_integer(table, counters->requested);
    table_put_integer(table, counters->allocated);
    table_put_integer(table, counters->reserved);
}

void summary_add_allocators(const struct joined *joined, const struct selection *selection,
                            struct result *result)
{
    struct table *table = result_add_table(result, "allocators", "PyTorch's allocators",
                                           allocator_columns, COUNT_OF(allocator_columns));

    VEC_EACH (const struct allocator, allocator, &joined->allocators) {
        if (!selection_admits(selection, allocator))
            continue;
        table_put_text(table, allocator->process);
        table_put_integer(table, allocator->rank);
        table_put_integer(table, allocator->device);
        table_put_text(table, allocator->gpu);
        table_put_text(table, history_name(allocator->history));
        table_put_integer(table, allocator->events);
        table_put_integer(table, allocator->steps);
        put_counters(table, &allocator->peak);
        put_counters(table, &allocator->end);
    }
}
