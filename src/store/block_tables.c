/* The rows of a trace's blocks. The list of events is not stored: each block's row and each
 * segment event has its positions, from which it is made again. */
#include "store/rows.h"

enum { BLOCKS_AT_ONCE = 8192, ACTION_UNFILLED = 15 };

/* What a block shares with the same block of other steps. */
struct block_kind {
    uint64_t address, stream;
    int64_t pool, requested_bytes, alloc_stack, free_stack, done_stack;
    int64_t events_to_free, events_to_done; /* from the allocation; NO_VALUE if it never came */
};

struct block_row {
    int64_t kind_number;
    int64_t alloc_event, alloc_us, free_us, done_us;
    struct block_kind kind; /* only on the way into the store */
};

#define ROW struct block_kind
static const struct row_type kinds =
    ROW_TYPE("fact_block_kinds", INTEGER(address), INTEGER(stream), INTEGER(pool),
             INTEGER(requested_bytes), INTEGER(alloc_stack), INTEGER(free_stack),
             INTEGER(done_stack), INTEGER(events_to_free), INTEGER(events_to_done));
#undef ROW

#define ROW struct block_row
static const struct row_type blocks =
    ROW_TYPE("fact_allocations", FIELD("kind", FIELD_INTEGER, kind_number), INTEGER(alloc_event),
             INTEGER(alloc_us), INTEGER(free_us), INTEGER(done_us));
#undef ROW

struct happening {
    int64_t event, time_us, stack;
};

static struct happening happening_of(const struct trace *trace, size_t block, int32_t position,
                                     enum action action)
{
    if (position == EVENT_NEVER)
        return (struct happening){NO_VALUE, NO_VALUE, NO_VALUE};
    const struct event *event = position >= 0 ? &trace->events.items[position] : NULL;
    if (event && event->action == action && event->index == block)
        return (struct happening){position, event->time_us, event->stack};
    return (struct happening){position, NO_VALUE, NO_VALUE};
}

struct block_batch {
    int64_t device;
    size_t first, count;
    struct block_row rows[];
};

static int64_t events_between(struct happening first, struct happening second)
{
    return known(second.event) ? second.event - first.event : NO_VALUE;
}

static struct block_row row_of(const struct trace *trace, size_t index)
{
    const struct block *block = &trace->blocks.items[index];
    struct happening alloc = happening_of(trace, index, block->alloc_event, ACTION_ALLOC);
    struct happening freed = happening_of(trace, index, block->free_event, ACTION_FREE_REQUESTED);
    struct happening done = happening_of(trace, index, block->done_event, ACTION_FREE_COMPLETED);

    return (struct block_row){0,
                              alloc.event,
                              alloc.time_us,
                              freed.time_us,
                              done.time_us,
                              {block->address, block->stream,
                               block->pool_recorded ? block->pool : NO_VALUE,
                               block->requested_bytes, block->stack, freed.stack, done.stack,
                               events_between(alloc, freed), events_between(alloc, done)}};
}

struct block_batch *block_batch_copy(const struct trace *trace, size_t first, size_t count)
{
    struct block_batch *batch = xreallocarray(NULL, sizeof *batch + count * sizeof *batch->rows, 1);

    *batch = (struct block_batch){trace->device, first, count};
    for (size_t i = 0; i < count; i++)
        batch->rows[i] = row_of(trace, first + i);
    return batch;
}

int64_t block_batch_device(const struct block_batch *batch)
{
    return batch->device;
}

static void insert_batch(struct rows *rows, struct block_batch *batch,
                         struct written_blocks *written)
{
    size_t first_kind = written->kinds.entries.count;
    VEC(struct block_kind) new_kinds = {0};
    uint32_t number = 0;

    for (struct block_row *row = batch->rows; row < batch->rows + batch->count; row++) {
        row->kind_number = number =
            intern_after(&written->kinds, number, &row->kind, sizeof row->kind);
        if ((size_t)row->kind_number == first_kind + new_kinds.count)
            VEC_PUSH(&new_kinds, row->kind);
    }
    rows_insert(rows, &kinds, first_kind, new_kinds.items, new_kinds.count);
    rows_insert(rows, &blocks, batch->first, batch->rows, batch->count);
    VEC_RELEASE(&new_kinds);
    if (batch->count == BLOCKS_AT_ONCE)
        store_file_start_syncing(rows->store);
}

void block_rows_insert_early(struct rows *rows, struct block_batch *batch,
                             struct written_blocks *written)
{
    if (batch->first != written->count)
        return;
    insert_batch(rows, batch, written);
    for (size_t i = 0; i < batch->count; i++)
        if (!known(batch->rows[i].kind.events_to_done))
            VEC_PUSH(&written->unfinished, batch->first + i);
    written->count += batch->count;
}

static void insert_range(struct rows *rows, const struct trace *trace, size_t first, size_t end,
                         struct written_blocks *written)
{
    for (size_t count; first < end && rows->rc == 0; first += count) {
        count = end - first < BLOCKS_AT_ONCE ? end - first : BLOCKS_AT_ONCE;
        struct block_batch *batch = block_batch_copy(trace, first, count);
        insert_batch(rows, batch, written);
        free(batch);
    }
}

void block_rows_insert_rest(struct rows *rows, const struct trace *trace,
                            struct written_blocks *written)
{
    insert_range(rows, trace, written->count, trace->blocks.count, written);
    VEC_EACH (const size_t, index, &written->unfinished)
        insert_range(rows, trace, *index, *index + 1, written);
}

struct loading {
    struct rows *rows;
    struct trace *trace;
    VEC(struct block_kind) kinds;
};

bool rows_is_stack(const struct trace *trace, int64_t stack)
{
    return (uint64_t)stack < stacks_count(&trace->snapshot->stacks);
}

/* Returns the position as a block holds it. */
static int32_t restore_event(const struct loading *loading, struct happening happening,
                             size_t index, unsigned action)
{
    struct trace *trace = loading->trace;

    if (!known(happening.event))
        return EVENT_NEVER;
    rows_require(loading->rows,
                 happening.event >= EVENT_BEFORE && happening.event < trace->event_count &&
                     (!known(happening.stack) || rows_is_stack(trace, happening.stack)));
    if (loading->rows->rc == 0 && happening.event >= 0 && known(happening.stack))
        trace->events.items[happening.event] =
            (struct event){happening.time_us, (uint32_t)index,
                           (uint32_t)happening.stack & 0xfffffffU, action & 0xfU};
    return (int32_t)happening.event;
}

/* Wraps round on a damaged store's figures, which restore_event then refuses. */
static int64_t event_after(int64_t event, int64_t count)
{
    return known(count) ? (int64_t)((uint64_t)event + (uint64_t)count) : NO_VALUE;
}

static void load_block(void *context, const void *item)
{
    const struct loading *loading = context;
    const struct block_row *row = item;
    size_t index = loading->trace->blocks.count;

    rows_require(loading->rows, (uint64_t)row->kind_number < loading->kinds.count);
    if (loading->rows->rc < 0)
        return;
    const struct block_kind *kind = &loading->kinds.items[row->kind_number];
    struct happening alloc = {row->alloc_event, row->alloc_us, kind->alloc_stack};
    struct happening freed = {event_after(alloc.event, kind->events_to_free), row->free_us,
                              kind->free_stack};
    struct happening done = {event_after(alloc.event, kind->events_to_done), row->done_us,
                             kind->done_stack};
    struct block block = {
        .address = kind->address,
        .stream = kind->stream,
        .requested_bytes = kind->requested_bytes,
        .stack = (uint32_t)alloc.stack,
        .pool = (uint16_t)larger(kind->pool, 0),
        .pool_recorded = known(kind->pool),
    };

    block.alloc_event = restore_event(loading, alloc, index, ACTION_ALLOC);
    block.free_event = restore_event(loading, freed, index, ACTION_FREE_REQUESTED);
    block.done_event = restore_event(loading, done, index, ACTION_FREE_COMPLETED);
    rows_require(loading->rows, known(alloc.event) && known(alloc.stack) &&
                                    block.alloc_event <= block.free_event &&
                                    block.free_event <= block.done_event && block.done_event >= 0 &&
                                    block.pool < loading->trace->pools.count &&
                                    (uint64_t)block.requested_bytes <= MAX_SIZE_BYTES);
    VEC_PUSH(&loading->trace->blocks, block);
}

void block_rows_load(struct rows *rows, struct trace *trace)
{
    struct loading loading = {.rows = rows, .trace = trace};

    VEC_RESERVE(&trace->events, (size_t)trace->event_count);
    while (trace->events.count < (size_t)trace->event_count)
        VEC_PUSH(&trace->events, (struct event){.action = ACTION_UNFILLED});
    ROWS_APPLY(rows, ROWS_LOAD, &kinds, &loading.kinds);
    rows_visit(rows, &blocks, load_block, &loading);
    VEC_RELEASE(&loading.kinds);
    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        restore_event(&loading, (struct happening){event->event, event->time_us, event->stack},
                      (size_t)(event - trace->segment_events.items), (unsigned)event->action);
    VEC_EACH (const struct event, event, &trace->events)
        rows_require(rows, event->action != ACTION_UNFILLED);
}

void block_rows_remove(struct rows *rows)
{
    rows_remove(rows, &kinds);
    rows_remove(rows, &blocks);
}
