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
    VEC_EACH (const struct block, block, &trace->blocks)
        apply(replay, block);
}

bool replay_advance(struct replay *replay)
{
    const struct trace *trace = replay->trace;

    if (replay->event + 1 >= (int64_t)trace->events.count)
        return false;
    const struct event *event = &trace->events.items[++replay->event];
    replay->ended = NULL;
    if (action_is_about_block(event->action))
        apply(replay, &trace->blocks.items[event->index]);
    else
        replay->bytes.reserved += segment_event_change(&trace->segment_events.items[event->index]);
    if (trace->unseen_ends.count) {
        const int64_t *ended = map_find(&trace->unseen_ends, (uint64_t)replay->event);
        if (ended)
            apply(replay, &trace->blocks.items[*ended]);
    }
    return true;
}
