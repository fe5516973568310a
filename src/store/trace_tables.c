/* The rows of a trace's recorded facts, other than its blocks. */
#include "store/rows.h"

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

void history_rows(struct rows *rows, enum rows_verb verb, struct trace *trace)
{
    if (verb == ROWS_LOAD)
        block_rows_load(rows, trace);
    else if (verb == ROWS_REMOVE)
        block_rows_remove(rows);
    if (verb != ROWS_INSERT)
        block_name_rows(rows, verb, trace);
    ROWS_APPLY(rows, verb, &dumped_blocks, &trace->dumped_blocks);
    ROWS_APPLY(rows, verb, &annotations, &trace->annotations);
    ROWS_APPLY(rows, verb, &event_notes, &trace->notes);
    VEC_EACH (const struct dumped_block, block, &trace->dumped_blocks)
        rows_require(rows, rows_is_stack(trace, block->stack));
    VEC_EACH (const struct annotation, annotation, &trace->annotations)
        rows_require(rows, annotation->name);
}
