#include "analysis/replay/reserved.h"

#include <string.h>

static size_t first_ending_after(const reserved_set *set, uint64_t address)
{
    VEC_BISECT(index, set, set->items[index].end > address);
    return index;
}

const struct reserved_range *reserved_find(const reserved_set *set, uint64_t address)
{
    size_t index = first_ending_after(set, address);

    return index < set->count && set->items[index].start <= address ? &set->items[index] : NULL;
}

static void insert_at(reserved_set *set, size_t index, struct reserved_range range)
{
    VEC_PUSH(set, range);
    memmove(&set->items[index + 1], &set->items[index], (set->count - 1 - index) * sizeof range);
    set->items[index] = range;
}

static void erase_at(reserved_set *set, size_t index)
{
    set->count--;
    memmove(&set->items[index], &set->items[index + 1], (set->count - index) * sizeof *set->items);
}

uint64_t reserved_remove(reserved_set *set, struct reserved_range range)
{
    uint64_t removed = 0;

    for (size_t i = first_ending_after(set, range.start);
         range.start < range.end && i < set->count && set->items[i].start < range.end;) {
        struct reserved_range below = set->items[i], above = below;
        removed += (above.end < range.end ? above.end : range.end) -
                   (below.start > range.start ? below.start : range.start);
        below.end = range.start;
        above.start = range.end;
        erase_at(set, i);
        if (below.start < below.end)
            insert_at(set, i++, below);
        if (above.start < above.end)
            insert_at(set, i++, above);
    }
    return removed;
}

static bool continues(const struct reserved_range *low, const struct reserved_range *high)
{
    return low->is_expandable && high->is_expandable && low->end == high->start &&
           low->stream == high->stream;
}

bool reserved_add(reserved_set *set, struct reserved_range range)
{
    if (range.start >= range.end)
        return range.start == range.end;
    bool was_free = !reserved_remove(set, range);
    size_t index = first_ending_after(set, range.start);

    /* A neighbour's pool and size class were recorded; those of pages from an event are guessed. */
    if (index < set->count && continues(&range, &set->items[index])) {
        set->items[index].start = range.start;
        range = set->items[index];
        erase_at(set, index);
    }
    if (index && continues(&set->items[index - 1], &range))
        set->items[index - 1].end = range.end;
    else
        insert_at(set, index, range);
    return was_free;
}

static struct reserved_range range_of_event(const struct segment_event *event)
{
    bool is_expandable =
        event->action == ACTION_SEGMENT_MAP || event->action == ACTION_SEGMENT_UNMAP;

    return (struct reserved_range){
        .start = event->address,
        .end = event->address + (uint64_t)event->size_bytes,
        .stream = event->stream,
        .pool = larger(event->pool, 0),
        .is_large = is_expandable ? event->size_bytes % LARGE_PAGE_BYTES == 0
                                  : event->size_bytes > SMALL_SEGMENT_BYTES,
        .is_expandable = is_expandable,
    };
}

bool reserved_at(const struct trace *trace, int64_t event, reserved_set *set,
                 struct reserved_range *made)
{
    bool sound = true;

    VEC_EACH (const struct dumped_segment, segment, &trace->segments)
        if (!segment->dump)
            sound &= reserved_add(
                set, (struct reserved_range){segment->address,
                                             segment->address + (uint64_t)segment->size_bytes,
                                             segment->stream, segment->pool, segment->is_large,
                                             segment->is_expandable});
    for (size_t i = trace->segment_events.count;
         i-- > 0 && trace->segment_events.items[i].event > event;) {
        int64_t change = segment_event_change(&trace->segment_events.items[i]);
        struct reserved_range range = range_of_event(&trace->segment_events.items[i]);
        const struct reserved_range *held = reserved_find(set, range.start);
        if (change > 0 && held) {
            range.pool = held->pool;
            range.is_large = held->is_large;
        }
        if (made)
            made[i] = range;
        if (change)
            sound &= change > 0 ? reserved_remove(set, range) == range.end - range.start
                                : reserved_add(set, range);
    }
    return sound;
}
