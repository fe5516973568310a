/* A trace gives each request, but memory_allocated() counts blocks: the request rounded, and in a
 * large segment also a tail too short to split off. The tail shows in the addresses, as the gap to
 * the next live block or the segment's end. */
#include "analysis/replay/replay.h"
#include "analysis/replay/reserved.h"

/* Addresses are looked up by the MiB, or "stretch": at most one large block starts in each. The
 * allocator splits off any tail above 1 MiB, unless the block is above max_split_size_mb; the tail
 * of such a block is bounded by a setting, which 1 GiB exceeds in practice. */
enum { STRETCH_LOG2 = 20, LONGEST_TAIL_BYTES = 1 << 20, LONGEST_OVERSIZE_TAIL_BYTES = 1 << 30 };

struct walk {
    struct trace *trace;
    struct sizing sizing;
    reserved_set reserved;
    struct map large_starts; /* stretch to the address of the live large block that starts in it */
    struct map older_ends;   /* stretch to the older large block whose rounded size ends in it */
    int64_t strays;          /* blocks outside every segment */
};

static bool is_large(const struct block *block)
{
    return block->size_bytes > SMALL_REQUEST_BYTES;
}

static uint64_t end_of(const struct block *block)
{
    return block->address + (uint64_t)block->size_bytes;
}

static void add_tail(const struct walk *walk, struct block *block,
                     const struct reserved_range *range)
{
    bool oversize = block->size_bytes >= walk->sizing.max_split_bytes;
    uint64_t end = end_of(block), next = range->end;
    uint64_t longest = oversize ? LONGEST_OVERSIZE_TAIL_BYTES : LONGEST_TAIL_BYTES;

    if (range->is_expandable || end >= next)
        return;
    uint64_t farthest = next - end < longest ? next : end + longest;
    for (uint64_t stretch = end >> STRETCH_LOG2; stretch <= farthest >> STRETCH_LOG2; stretch++) {
        const int64_t *start = map_find(&walk->large_starts, stretch);
        if (start && (uint64_t)*start >= end && (uint64_t)*start < next)
            next = (uint64_t)*start;
    }
    if (next - end <= longest)
        block->size_bytes += (int64_t)(next - end);
}

static void place(struct walk *walk, struct block *block)
{
    const struct reserved_range *range = reserved_find(&walk->reserved, block->address);

    walk->strays += !range;
    if (range && !block->pool_recorded)
        block->pool = (uint16_t)range->pool;
    if (range && is_large(block))
        add_tail(walk, block, range);
}

/* An older block's tail hides while free memory follows it, until a block is placed right there. */
static void reveal_older_tail(struct walk *walk, uint64_t address, int64_t event)
{
    for (uint64_t back = 0; back <= 1; back++) {
        const int64_t *index = map_find(&walk->older_ends, (address >> STRETCH_LOG2) - back);
        struct block *older = index ? &walk->trace->blocks.items[*index] : NULL;
        const struct reserved_range *range = reserved_find(&walk->reserved, address);
        if (older && block_is_live(older, event) && range && range->start <= older->address &&
            end_of(older) < address)
            add_tail(walk, older, range);
    }
}

static void begin(struct walk *walk)
{
    struct trace *trace = walk->trace;

    VEC_EACH (struct block, block, &trace->blocks) {
        block->size_bytes = sizing_round(&walk->sizing, block->requested_bytes);
        if (block->alloc_event == EVENT_BEFORE && is_large(block)) {
            *map_at(&walk->large_starts, block->address >> STRETCH_LOG2, 0) =
                (int64_t)block->address;
            *map_at(&walk->older_ends, end_of(block) >> STRETCH_LOG2, 0) =
                block - trace->blocks.items;
        }
    }
    VEC_EACH (struct block, block, &trace->blocks)
        if (block->alloc_event == EVENT_BEFORE)
            place(walk, block);
}

static void follow_block_event(struct walk *walk, const struct event *event, int64_t position)
{
    struct block *block = &walk->trace->blocks.items[event->index];

    if (position == block->alloc_event && (is_large(block) || walk->trace->pools.count > 1))
        place(walk, block);
    if (!is_large(block))
        return;
    if (position == block->alloc_event) {
        *map_at(&walk->large_starts, block->address >> STRETCH_LOG2, 0) = (int64_t)block->address;
        if (walk->older_ends.count)
            reveal_older_tail(walk, block->address, position);
    } else if (position == block->done_event) {
        map_remove(&walk->large_starts, block->address >> STRETCH_LOG2);
    }
}

/* The blocks that outlive the trace have their sizes on record. Counts those that are not there. */
static int64_t take_recorded_sizes(struct trace *trace)
{
    struct map recorded = {0};
    int64_t missing = 0;

    VEC_EACH (const struct dumped_block, dumped, &trace->dumped_blocks)
        if (!dumped->dump && dumped->state != BLOCK_INACTIVE)
            *map_at(&recorded, dumped->address, 0) = dumped->size_bytes;
    VEC_EACH (struct block, block, &trace->blocks) {
        if (block->done_event != EVENT_NEVER)
            continue;
        const int64_t *size = map_find(&recorded, block->address);
        if (size && *size >= block->requested_bytes)
            block->size_bytes = *size;
        else
            missing++;
    }
    map_release(&recorded);
    return missing;
}

void replay_describe(struct trace *trace)
{
    struct digest *digest = &trace->digest;
    bool has_older = trace->gaps.count > 0;

    digest->start_reserved_bytes = 0;
    VEC_EACH (const struct dumped_segment, segment, &trace->segments)
        digest->start_reserved_bytes += segment->dump ? 0 : segment->size_bytes;
    int64_t lowest = digest->start_reserved_bytes;
    for (size_t i = trace->segment_events.count; i-- > 0;) {
        digest->start_reserved_bytes -= segment_event_change(&trace->segment_events.items[i]);
        lowest = smaller(lowest, digest->start_reserved_bytes);
    }
    if (lowest < 0) /* the final segments cannot be this trace's, so count from the trace alone */
        digest->start_reserved_bytes -= lowest;
    VEC_EACH (const struct block, block, &trace->blocks) {
        int64_t index = block - trace->blocks.items;
        has_older |= block->alloc_event == EVENT_BEFORE;
        if ((block->free_event == block->done_event || block->free_event == EVENT_BEFORE) &&
            block->done_event != EVENT_NEVER &&
            trace->events.items[block->done_event].index != index)
            *map_at(&trace->unseen_ends, (uint64_t)block->done_event, 0) = index;
    }
    digest->history = !trace->event_count                         ? HISTORY_NONE
                      : has_older || digest->start_reserved_bytes ? HISTORY_PARTIAL
                                                                  : HISTORY_WHOLE;
    digest->start_us = trace->events.count ? trace->events.items[0].time_us : NO_VALUE;
    digest->end_us = trace->events.count ? VEC_LAST(&trace->events)->time_us : NO_VALUE;
}

void replay_size_blocks(struct trace *trace)
{
    struct walk walk = {.trace = trace, .sizing = snapshot_sizing(trace->snapshot)};
    struct reserved_range *made = xcalloc(trace->segment_events.count, sizeof *made);
    bool segments_agree = reserved_at(trace, EVENT_BEFORE, &walk.reserved, made);

    begin(&walk);
    for (size_t position = 0; position < trace->events.count; position++) {
        const struct event *event = &trace->events.items[position];
        if (action_is_about_block(event->action))
            follow_block_event(&walk, event, (int64_t)position);
        else if (segment_event_change(&trace->segment_events.items[event->index]) > 0)
            reserved_add(&walk.reserved, made[event->index]);
        else if (segment_event_change(&trace->segment_events.items[event->index]) < 0)
            reserved_remove(&walk.reserved, made[event->index]);
    }
    int64_t missing = take_recorded_sizes(trace);
    if (!segments_agree || walk.strays || missing)
        trace->digest.contradiction = !segments_agree ? "segments"
                                      : walk.strays   ? "stray_blocks"
                                                      : "lost_blocks";
    free(made);
    VEC_RELEASE(&walk.reserved);
    map_release(&walk.large_starts);
    map_release(&walk.older_ends);
}
