#include "analysis/replay/replay.h"

static void count_active(struct replay *replay, const struct block *block, int64_t sign)
{
    replay->bytes.requested += sign * block->requested_bytes;
    replay->bytes.active += sign * block->size_bytes;
    replay->category_bytes[block->category] += sign * block->requested_bytes;
}

static void apply(struct replay *replay, const struct block *block)
{
    if (replay->event == block->alloc_event) {
        count_active(replay, block, 1);
        replay->bytes.allocated += block->size_bytes;
    }
    if (replay->event == block->free_event)
        replay->bytes.allocated -= block->size_bytes;
    if (replay->event == block->done_event)
        count_active(replay, replay->ended = block, -1);
}

void replay_begin(struct replay *replay, const struct trace *trace)
{
    *replay = (struct replay){.trace = trace, .event = EVENT_BEFORE};
    replay->bytes.reserved = trace->digest.start_reserved_bytes;
    for (size_t index = 0; index < trace->blocks.count; index++) {
        const struct block *block = &trace->blocks.items[index];
        apply(replay, block);
        /* A block whose free was not recorded ends when another takes its address. */
        if ((block->free_event == block->done_event || block->free_event == EVENT_BEFORE) &&
            block->done_event != EVENT_NEVER &&
            trace->events.items[block->done_event].index != index)
            *map_at(&replay->unseen_ends, (uint64_t)block->done_event, 0) = (int64_t)index;
    }
}

bool replay_advance(struct replay *replay)
{
    const struct trace *trace = replay->trace;

    if (replay->event + 1 >= (int64_t)trace->events.count) {
        replay_end(replay);
        return false;
    }
    const struct event *event = &trace->events.items[++replay->event];
    replay->ended = NULL;
    if (action_is_about_block(event->action))
        apply(replay, &trace->blocks.items[event->index]);
    else
        replay->bytes.reserved += segment_event_change(&trace->segment_events.items[event->index]);
    if (replay->unseen_ends.count) {
        const int64_t *ended = map_find(&replay->unseen_ends, (uint64_t)replay->event);
        if (ended)
            apply(replay, &trace->blocks.items[*ended]);
    }
    return true;
}

void replay_end(struct replay *replay)
{
    map_release(&replay->unseen_ends);
}
