#include "model/trace.h"

#include "model/stacks.h"

static uint32_t add_block(struct trace *trace, struct block block)
{
    uint32_t index = (uint32_t)trace->blocks.count;

    VEC_PUSH(&trace->blocks, block);
    *map_at(&trace->live, block.address, 0) = index;
    return index;
}

/* For a trace that leaves out free events (skip_actions): the block died by `event` at the latest.
 * Its counters then move at that event, which belongs to another block; see replay_advance. */
static void end_unseen(struct block *block, int32_t event)
{
    bool was_requested = block->free_event != EVENT_NEVER && block->free_event != EVENT_BEFORE;

    block->done_event = was_requested ? block->free_event : event;
    if (block->free_event == EVENT_NEVER)
        block->free_event = event;
}

/* The live block at the entry's address. Most frees complete at once, which needs no search. */
static bool find_live(const struct trace *trace, const struct trace_entry *entry, uint32_t *index)
{
    const struct event *last = trace->events.count ? VEC_LAST(&trace->events) : NULL;

    if (last && last->action == ACTION_FREE_REQUESTED && entry->action == ACTION_FREE_COMPLETED &&
        trace->blocks.items[last->index].address == entry->address &&
        trace->blocks.items[last->index].done_event == EVENT_NEVER) {
        *index = last->index;
        return true;
    }
    const int64_t *found = map_find(&trace->live, entry->address);
    *index = found ? (uint32_t)*found : 0;
    return found;
}

static uint32_t pair_with_block(struct trace *trace, const struct trace_entry *entry, int32_t event)
{
    uint32_t index;
    bool found = find_live(trace, entry, &index), is_alloc = entry->action == ACTION_ALLOC;

    if (found && (is_alloc || (entry->action == ACTION_FREE_REQUESTED &&
                               trace->blocks.items[index].free_event != EVENT_NEVER))) {
        end_unseen(&trace->blocks.items[index], event);
        found = false;
    }
    if (!found)
        index = add_block(trace, (struct block){
                                     .address = entry->address,
                                     .stream = entry->stream,
                                     .requested_bytes = entry->size_bytes,
                                     .alloc_event = is_alloc ? event : EVENT_BEFORE,
                                     .free_event = EVENT_NEVER,
                                     .done_event = EVENT_NEVER,
                                     .stack = is_alloc ? entry->stack : STACK_EMPTY,
                                     .pool = known(entry->pool) ? (uint16_t)entry->pool : 0,
                                     .pool_recorded = known(entry->pool),
                                 });
    struct block *block = &trace->blocks.items[index];
    if (entry->action == ACTION_FREE_REQUESTED)
        block->free_event = event;
    if (entry->action == ACTION_FREE_COMPLETED) {
        if (block->free_event == EVENT_NEVER)
            block->free_event = found ? event : EVENT_BEFORE;
        block->done_event = event;
        map_remove(&trace->live, entry->address);
    }
    return index;
}

void trace_append(struct trace *trace, const struct trace_entry *entry)
{
    int32_t event = (int32_t)trace->event_count++;
    uint32_t index = (uint32_t)trace->segment_events.count;

    if (action_is_about_block(entry->action))
        index = pair_with_block(trace, entry, event);
    else
        VEC_PUSH(&trace->segment_events,
                 (struct segment_event){event, entry->action, entry->time_us, entry->stack,
                                        entry->address, entry->stream, entry->size_bytes,
                                        entry->pool, entry->device_free_bytes});
    VEC_PUSH(&trace->events, (struct event){entry->time_us, index, entry->stack & 0xfffffffU,
                                            entry->action & 0xfU});
}

static int compare_segments(const void *left, const void *right)
{
    const struct dumped_segment *a = left, *b = right;

    return a->dump != b->dump ? COMPARE(a->dump, b->dump) : COMPARE(a->address, b->address);
}

static int compare_blocks(const void *left, const void *right)
{
    const struct dumped_block *a = left, *b = right;

    return a->dump != b->dump ? COMPARE(a->dump, b->dump) : COMPARE(a->address, b->address);
}

void trace_finish(struct trace *trace)
{
    VEC_SORT(&trace->segments, compare_segments);
    VEC_SORT(&trace->dumped_blocks, compare_blocks);
    VEC_EACH (const struct dumped_block, dumped, &trace->dumped_blocks) {
        if (dumped->dump || dumped->state == BLOCK_INACTIVE)
            continue;
        if (!map_find(&trace->live, dumped->address))
            add_block(trace, (struct block){
                                 .address = dumped->address,
                                 .stream = dumped->stream,
                                 .requested_bytes = dumped->requested_bytes,
                                 .alloc_event = EVENT_BEFORE,
                                 .free_event =
                                     dumped->state == BLOCK_ALLOCATED ? EVENT_NEVER : EVENT_BEFORE,
                                 .done_event = EVENT_NEVER,
                                 .stack = (uint32_t)dumped->stack,
                             });
        map_remove(&trace->live, dumped->address);
    }
    /* What is left is not in the final state, so its free has completed if it was requested. */
    for (size_t slot = 0; slot < trace->live.slot_count; slot++) {
        if (trace->live.slots[slot].used) {
            struct block *block = &trace->blocks.items[trace->live.slots[slot].value];
            if (block->free_event != EVENT_BEFORE)
                block->done_event = block->free_event;
        }
    }
    map_release(&trace->live);
    trace->has_history = true;
}

void trace_reopen(struct trace *trace)
{
    for (size_t index = 0; index < trace->blocks.count; index++)
        if (trace->blocks.items[index].done_event == EVENT_NEVER)
            *map_at(&trace->live, trace->blocks.items[index].address, 0) = (int64_t)index;
}

int64_t trace_pool(struct trace *trace, struct pool_id id)
{
    for (size_t i = 0; i < trace->pools.count; i++)
        if (trace->pools.items[i].first == id.first && trace->pools.items[i].second == id.second)
            return (int64_t)i;
    if (trace->pools.count >= UINT16_MAX)
        return -1;
    VEC_PUSH(&trace->pools, id);
    return (int64_t)trace->pools.count - 1;
}

struct trace_entry trace_entry_at(const struct trace *trace, size_t event)
{
    const struct event *at = &trace->events.items[event];
    struct trace_entry entry = {.action = at->action, .stack = at->stack, .time_us = at->time_us};

    if (action_is_about_block(at->action)) {
        const struct block *block = &trace->blocks.items[at->index];
        entry.address = block->address;
        entry.stream = block->stream;
        entry.size_bytes = block->requested_bytes;
        entry.pool = block->pool_recorded ? block->pool : NO_VALUE;
        entry.device_free_bytes = NO_VALUE;
    } else {
        const struct segment_event *other = &trace->segment_events.items[at->index];
        entry.address = other->address;
        entry.stream = other->stream;
        entry.size_bytes = other->size_bytes;
        entry.pool = other->pool;
        entry.device_free_bytes = other->device_free_bytes;
    }
    return entry;
}

void trace_drop_history(struct trace *trace)
{
    VEC_RELEASE(&trace->events);
    VEC_RELEASE(&trace->blocks);
    VEC_RELEASE(&trace->dumped_blocks);
    VEC_RELEASE(&trace->annotations);
    VEC_RELEASE(&trace->notes);
    VEC_RELEASE(&trace->spans);
    modules_release(&trace->modules);
    description_release(&trace->description);
    map_release(&trace->unseen_ends);
    map_release(&trace->live);
    trace->has_history = false;
}

void trace_release(struct trace *trace)
{
    trace_drop_history(trace);
    VEC_RELEASE(&trace->segment_events);
    VEC_RELEASE(&trace->segments);
    VEC_RELEASE(&trace->pools);
    VEC_RELEASE(&trace->gaps);
    digest_release(&trace->digest);
}

const char *action_name(enum action action)
{
    static const char *const names[ACTION_COUNT] = {
        "alloc",        "free_requested", "free_completed", "segment_alloc",
        "segment_free", "segment_map",    "segment_unmap",  "oom",
        "snapshot",     "other",
    };

    return names[action];
}

int64_t segment_event_change(const struct segment_event *event)
{
    if (event->action == ACTION_SEGMENT_ALLOC || event->action == ACTION_SEGMENT_MAP)
        return event->size_bytes;
    if (event->action == ACTION_SEGMENT_FREE || event->action == ACTION_SEGMENT_UNMAP)
        return -event->size_bytes;
    return 0;
}

int64_t trace_last_oom_event(const struct trace *trace)
{
    for (size_t at = trace->segment_events.count; at-- > 0;)
        if (trace->segment_events.items[at].action == ACTION_OOM)
            return trace->segment_events.items[at].event;
    return NO_VALUE;
}

const struct segment_event *trace_fatal_oom(const struct trace *trace)
{
    for (size_t at = trace->events.count; at-- > 0;) {
        const struct event *event = &trace->events.items[at];
        if (event->action == ACTION_ALLOC)
            break;
        if (event->action == ACTION_OOM)
            return &trace->segment_events.items[event->index];
    }
    return NULL;
}
