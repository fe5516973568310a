/* The rows of a trace's recorded facts. The list of events is not stored: each block's row and each
 * segment event has its positions, from which it is made again. */
#include "store/rows.h"

enum { BLOCKS_AT_ONCE = 2048, ACTION_UNFILLED = 15 };

struct happening {
    int64_t event, time_us, stack;
};

struct block_row {
    uint64_t address, stream;
    int64_t pool, requested_bytes;
    struct happening alloc, free, done;
};

#define HAPPENING(member)                                                                          \
    FIELD(#member "_event", FIELD_INTEGER, member.event),                                          \
        FIELD(#member "_us", FIELD_INTEGER, member.time_us),                                       \
        FIELD(#member "_stack", FIELD_INTEGER, member.stack)

#define ROW struct block_row
static const struct row_type blocks =
    ROW_TYPE("fact_blocks", INTEGER(address), INTEGER(stream), INTEGER(pool),
             INTEGER(requested_bytes), HAPPENING(alloc), HAPPENING(free), HAPPENING(done));
#undef ROW

#define ROW struct segment_event
static const struct row_type segment_events =
    ROW_TYPE("fact_segment_events", INTEGER(event), INTEGER(action), INTEGER(time_us),
             INTEGER(stack), INTEGER(address), INTEGER(stream), INTEGER(size_bytes), INTEGER(pool),
             INTEGER(device_free_bytes));
#undef ROW

#define ROW struct event_note
static const struct row_type event_notes =
    ROW_TYPE("fact_event_notes", INTEGER(event), TEXT(key), TEXT(value));
#undef ROW

#define ROW struct dumped_segment
static const struct row_type dumped_segments = ROW_TYPE(
    "fact_dumped_segments", INTEGER(dump), INTEGER(address), INTEGER(stream), INTEGER(size_bytes),
    INTEGER(pool), INTEGER(is_large), INTEGER(is_expandable), INTEGER(stack));
#undef ROW

#define ROW struct dumped_block
static const struct row_type dumped_blocks =
    ROW_TYPE("fact_dumped_blocks", INTEGER(dump), INTEGER(address), INTEGER(stream),
             INTEGER(size_bytes), INTEGER(requested_bytes), INTEGER(state), INTEGER(stack));
#undef ROW

#define ROW struct annotation
static const struct row_type annotations =
    ROW_TYPE("fact_annotations", INTEGER(time_us), INTEGER(is_end), TEXT(name), INTEGER(device));
#undef ROW

#define ROW struct pool_id
static const struct row_type pools = ROW_TYPE("fact_pools", INTEGER(first), INTEGER(second));
#undef ROW

#define ROW struct gap
static const struct row_type gaps =
    ROW_TYPE("fact_gaps", INTEGER(first_event), INTEGER(last_event));
#undef ROW

void outline_rows(struct rows *rows, enum rows_verb verb, struct trace *trace)
{
    ROWS_APPLY(rows, verb, &pools, &trace->pools);
    ROWS_APPLY(rows, verb, &segment_events, &trace->segment_events);
    ROWS_APPLY(rows, verb, &dumped_segments, &trace->segments);
    ROWS_APPLY(rows, verb, &gaps, &trace->gaps);
    VEC_EACH (const struct dumped_segment, segment, &trace->segments)
        rows_require(rows, (uint64_t)segment->pool < trace->pools.count);
    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        rows_require(rows, event->action > ACTION_FREE_COMPLETED && event->action < ACTION_COUNT &&
                               (uint64_t)event->event < (uint64_t)trace->event_count &&
                               (uint64_t)larger(event->pool, 0) < trace->pools.count);
}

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

struct block_batch *block_batch_copy(const struct trace *trace, size_t first, size_t count)
{
    struct block_batch *batch = xreallocarray(NULL, sizeof *batch + count * sizeof *batch->rows, 1);

    *batch = (struct block_batch){trace->device, first, count};
    for (size_t index = first; index < first + count; index++) {
        const struct block *block = &trace->blocks.items[index];
        batch->rows[index - first] = (struct block_row){
            block->address,
            block->stream,
            block->pool_recorded ? block->pool : NO_VALUE,
            block->requested_bytes,
            happening_of(trace, index, block->alloc_event, ACTION_ALLOC),
            happening_of(trace, index, block->free_event, ACTION_FREE_REQUESTED),
            happening_of(trace, index, block->done_event, ACTION_FREE_COMPLETED),
        };
        batch->rows[index - first].alloc.stack = block->stack;
    }
    return batch;
}

int64_t block_batch_device(const struct block_batch *batch)
{
    return batch->device;
}

void block_rows_insert(struct rows *rows, const struct trace *trace, size_t first, size_t end)
{
    for (size_t count; first < end && rows->rc == 0; first += count) {
        count = end - first < BLOCKS_AT_ONCE ? end - first : BLOCKS_AT_ONCE;
        struct block_batch *batch = block_batch_copy(trace, first, count);
        rows_insert(rows, &blocks, first, batch->rows, count);
        free(batch);
    }
}

void block_rows_insert_early(struct rows *rows, const struct block_batch *batch,
                             struct early_blocks *early)
{
    if (batch->first != early->count)
        return;
    rows_insert(rows, &blocks, batch->first, batch->rows, batch->count);
    for (size_t i = 0; i < batch->count; i++)
        if (!known(batch->rows[i].done.event))
            VEC_PUSH(&early->unfinished, batch->first + i);
    early->count += batch->count;
}

struct loading {
    struct rows *rows;
    struct trace *trace;
};

static bool is_stack(const struct trace *trace, int64_t stack)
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
    rows_require(loading->rows, happening.event >= EVENT_BEFORE &&
                                    happening.event < trace->event_count &&
                                    (!known(happening.stack) || is_stack(trace, happening.stack)));
    if (loading->rows->rc == 0 && happening.event >= 0 && known(happening.stack))
        trace->events.items[happening.event] =
            (struct event){happening.time_us, (uint32_t)index,
                           (uint32_t)happening.stack & 0xfffffffU, action & 0xfU};
    return (int32_t)happening.event;
}

static void load_block(void *context, const void *item)
{
    const struct loading *loading = context;
    const struct block_row *row = item;
    size_t index = loading->trace->blocks.count;
    struct block block = {
        .address = row->address,
        .stream = row->stream,
        .requested_bytes = row->requested_bytes,
        .stack = (uint32_t)row->alloc.stack,
        .pool = (uint16_t)larger(row->pool, 0),
        .pool_recorded = known(row->pool),
    };

    block.alloc_event = restore_event(loading, row->alloc, index, ACTION_ALLOC);
    block.free_event = restore_event(loading, row->free, index, ACTION_FREE_REQUESTED);
    block.done_event = restore_event(loading, row->done, index, ACTION_FREE_COMPLETED);
    rows_require(loading->rows, known(row->alloc.event) && known(row->alloc.stack) &&
                                    block.alloc_event <= block.free_event &&
                                    block.free_event <= block.done_event && block.done_event >= 0 &&
                                    block.pool < loading->trace->pools.count &&
                                    (uint64_t)block.requested_bytes <= MAX_SIZE_BYTES);
    VEC_PUSH(&loading->trace->blocks, block);
}

static void load_events(struct rows *rows, struct trace *trace)
{
    struct loading loading = {rows, trace};

    VEC_RESERVE(&trace->events, (size_t)trace->event_count);
    while (trace->events.count < (size_t)trace->event_count)
        VEC_PUSH(&trace->events, (struct event){.action = ACTION_UNFILLED});
    rows_visit(rows, &blocks, load_block, &loading);
    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        restore_event(&loading, (struct happening){event->event, event->time_us, event->stack},
                      (size_t)(event - trace->segment_events.items), (unsigned)event->action);
    VEC_EACH (const struct event, event, &trace->events)
        rows_require(rows, event->action != ACTION_UNFILLED);
}

void history_rows(struct rows *rows, enum rows_verb verb, struct trace *trace)
{
    if (verb == ROWS_LOAD)
        load_events(rows, trace);
    else if (verb == ROWS_REMOVE)
        rows_remove(rows, &blocks);
    if (verb != ROWS_INSERT)
        block_name_rows(rows, verb, trace);
    ROWS_APPLY(rows, verb, &dumped_blocks, &trace->dumped_blocks);
    ROWS_APPLY(rows, verb, &annotations, &trace->annotations);
    ROWS_APPLY(rows, verb, &event_notes, &trace->notes);
    VEC_EACH (const struct dumped_block, block, &trace->dumped_blocks)
        rows_require(rows, is_stack(trace, block->stack));
    VEC_EACH (const struct annotation, annotation, &trace->annotations)
        rows_require(rows, annotation->name);
}
