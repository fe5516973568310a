#include "analysis/align/segments.h"

/* The longest that a cudaMalloc takes. CUPTI may give the time of its start, and PyTorch its end.
 */
#define MALLOC_DURATION_NS SECOND

/* Notes that PyTorch held the range. Gives the latest lifetime at its address, which is a new one
 * if the segment `is_made` now or was not seen before. */
static struct segment_lifetime *note(struct segments *segments, uint64_t address,
                                     int64_t size_bytes, bool is_mapped, bool is_made)
{
    item_list there = lookup_find(&segments->lifetimes, (int64_t)address);

    if (is_mapped)
        reserved_add(&segments->mapped,
                     (struct reserved_range){address, address + (uint64_t)size_bytes,
                                             .is_expandable = true});
    if (there.count && !is_made)
        return *VEC_LAST(&there);
    struct segment_lifetime *lifetime = arena_alloc(segments->lifetimes.arena, sizeof *lifetime);
    *lifetime = (struct segment_lifetime){(int64_t)address, is_mapped ? NO_VALUE : size_bytes,
                                          NO_VALUE, INT64_MAX};
    lookup_add(&segments->lifetimes, lifetime->address, lifetime);
    return lifetime;
}

struct segments segments_of(struct arena *arena, const struct trace *trace)
{
    struct segments segments = {.lifetimes.arena = arena};

    VEC_EACH (const struct segment_event, event, &trace->segment_events) {
        int64_t change = segment_event_change(event), time_ns = time_from_us(event->time_us);
        bool is_mapped =
            event->action == ACTION_SEGMENT_MAP || event->action == ACTION_SEGMENT_UNMAP;
        if (change > 0)
            note(&segments, event->address, change, is_mapped, true)->from_ns = time_ns;
        else if (change < 0)
            note(&segments, event->address, -change, is_mapped, false)->to_ns =
                known(time_ns) ? time_ns : INT64_MAX;
    }
    VEC_EACH (const struct dumped_segment, segment, &trace->segments)
        note(&segments, segment->address, segment->size_bytes, segment->is_expandable, false);
    return segments;
}

bool segments_include(const struct segments *segments, const struct cuda_change *allocation,
                      int64_t shift_ns)
{
    item_list there = lookup_find(&segments->lifetimes, allocation->address);
    int64_t time_ns = known_sum(allocation->time_ns, shift_ns);

    if (reserved_find(&segments->mapped, (uint64_t)allocation->address))
        return true;
    VEC_BISECT(i, &there, ((const struct segment_lifetime *)there.items[i])->to_ns >= time_ns);
    for (; i < there.count; i++) {
        const struct segment_lifetime *lifetime = there.items[i];
        if (known(time_ns) && lifetime->from_ns > time_ns + MALLOC_DURATION_NS)
            break;
        if (lifetime->address == allocation->address && lifetime->size_bytes == allocation->bytes)
            return true;
    }
    return false;
}
