#include "analysis/align/segments.h"

/* The longest that a cudaMalloc takes. CUPTI may give the time of its start, and PyTorch its end.
 */
#define MALLOC_DURATION_NS SECOND

static int compare_lifetimes(const void *left, const void *right)
{
    const struct segment_lifetime *a = left, *b = right;

    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->to_ns, b->to_ns);
}

static void add_mapped(struct segment_lifetimes *lifetimes, struct segment_lifetime pages)
{
    reserved_add(&lifetimes->mapped,
                 (struct reserved_range){pages.address, pages.address + (uint64_t)pages.size_bytes,
                                         .is_expandable = true});
}

struct segment_lifetimes segment_lifetimes_of(const struct trace *trace)
{
    struct segment_lifetimes lifetimes = {0};
    struct map open = {0}; /* address to its place in `whole` */

    VEC_EACH (const struct segment_event, event, &trace->segment_events) {
        struct segment_lifetime lifetime = {event->address, event->size_bytes, NO_VALUE, INT64_MAX};
        int64_t time_ns = time_from_us(event->time_us);
        if (event->action == ACTION_SEGMENT_MAP || event->action == ACTION_SEGMENT_UNMAP) {
            add_mapped(&lifetimes, lifetime);
        } else if (event->action == ACTION_SEGMENT_ALLOC) {
            lifetime.from_ns = time_ns;
            *map_at(&open, lifetime.address, 0) = (int64_t)lifetimes.whole.count;
            VEC_PUSH(&lifetimes.whole, lifetime);
        } else if (event->action == ACTION_SEGMENT_FREE) {
            const int64_t *index = map_find(&open, lifetime.address);
            lifetime.to_ns = known(time_ns) ? time_ns : INT64_MAX;
            if (index && (size_t)*index < lifetimes.whole.count)
                lifetimes.whole.items[*index].to_ns = lifetime.to_ns;
            else
                VEC_PUSH(&lifetimes.whole, lifetime);
            map_remove(&open, lifetime.address);
        }
    }
    VEC_EACH (const struct dumped_segment, segment, &trace->segments) {
        struct segment_lifetime lifetime = {segment->address, segment->size_bytes, NO_VALUE,
                                            INT64_MAX};
        if (segment->is_expandable)
            add_mapped(&lifetimes, lifetime);
        else if (!segment->dump && !map_find(&open, lifetime.address))
            VEC_PUSH(&lifetimes.whole, lifetime);
    }
    map_release(&open);
    VEC_SORT(&lifetimes.whole, compare_lifetimes);
    return lifetimes;
}

void segment_lifetimes_release(struct segment_lifetimes *lifetimes)
{
    VEC_RELEASE(&lifetimes->whole);
    VEC_RELEASE(&lifetimes->mapped);
}

bool segment_lifetimes_include(const struct segment_lifetimes *lifetimes,
                               const struct cuda_allocation *allocation, int64_t shift_ns)
{
    uint64_t address = allocation->address;
    int64_t time_ns = known_sum(allocation->from_ns, shift_ns);
    const struct segment_lifetime key = {address, .to_ns = time_ns};

    if (reserved_find(&lifetimes->mapped, address))
        return true;
    VEC_BISECT(i, &lifetimes->whole, compare_lifetimes(&lifetimes->whole.items[i], &key) >= 0);
    for (; i < lifetimes->whole.count && lifetimes->whole.items[i].address == address; i++) {
        const struct segment_lifetime *lifetime = &lifetimes->whole.items[i];
        if (known(time_ns) && lifetime->from_ns > time_ns + MALLOC_DURATION_NS)
            break;
        if (lifetime->size_bytes == allocation->size_bytes)
            return true;
    }
    return false;
}
