#include "analysis/align/segments.h"

/* CUPTI may time a large cudaMalloc from its start, and PyTorch does from its end. */
#define BIRTH_SLACK_NS SECOND

static int compare_lives(const void *left, const void *right)
{
    const struct segment_life *a = left, *b = right;

    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->to_ns, b->to_ns);
}

static void merge_mapped(struct segment_lives *lives)
{
    size_t count = 0;

    VEC_SORT(&lives->mapped, compare_lives);
    VEC_EACH (const struct segment_life, life, &lives->mapped) {
        struct segment_life *last = count ? &lives->mapped.items[count - 1] : NULL;
        if (last && life->address - last->address <= (uint64_t)last->size_bytes)
            last->size_bytes = larger(last->size_bytes,
                                      (int64_t)(life->address - last->address) + life->size_bytes);
        else
            lives->mapped.items[count++] = *life;
    }
    lives->mapped.count = count;
}

struct segment_lives segment_lives_of(const struct trace *trace)
{
    struct segment_lives lives = {0};
    struct map open = {0}; /* address to its place in `whole` */

    VEC_EACH (const struct segment_event, event, &trace->segment_events) {
        struct segment_life life = {event->address, event->size_bytes, NO_VALUE, INT64_MAX};
        int64_t time_ns = time_from_us(event->time_us);
        if (event->action == ACTION_SEGMENT_MAP || event->action == ACTION_SEGMENT_UNMAP) {
            VEC_PUSH(&lives.mapped, life);
        } else if (event->action == ACTION_SEGMENT_ALLOC) {
            life.from_ns = time_ns;
            *map_at(&open, life.address, 0) = (int64_t)lives.whole.count;
            VEC_PUSH(&lives.whole, life);
        } else if (event->action == ACTION_SEGMENT_FREE) {
            const int64_t *index = map_find(&open, life.address);
            life.to_ns = known(time_ns) ? time_ns : INT64_MAX;
            if (index && (size_t)*index < lives.whole.count)
                lives.whole.items[*index].to_ns = life.to_ns;
            else
                VEC_PUSH(&lives.whole, life);
            map_remove(&open, life.address);
        }
    }
    VEC_EACH (const struct dumped_segment, segment, &trace->segments) {
        struct segment_life life = {segment->address, segment->size_bytes, NO_VALUE, INT64_MAX};
        if (segment->is_expandable)
            VEC_PUSH(&lives.mapped, life);
        else if (!segment->dump && !map_find(&open, life.address))
            VEC_PUSH(&lives.whole, life);
    }
    map_release(&open);
    VEC_SORT(&lives.whole, compare_lives);
    merge_mapped(&lives);
    return lives;
}

void segment_lives_release(struct segment_lives *lives)
{
    VEC_RELEASE(&lives->whole);
    VEC_RELEASE(&lives->mapped);
}

/* How many sort before the key. */
static size_t lives_before(const struct segment_life *lives, size_t count, uint64_t address,
                           int64_t to_ns)
{
    struct segment_life key = {.address = address, .to_ns = to_ns};
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (compare_lives(&lives[middle], &key) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

bool segment_lives_include(const struct segment_lives *lives,
                           const struct cuda_allocation *allocation, int64_t shift_ns)
{
    uint64_t address = allocation->address;
    int64_t time_ns = known_sum(allocation->from_ns, shift_ns);
    size_t i = lives_before(lives->mapped.items, lives->mapped.count, address + 1, NO_VALUE);

    if (i && address - lives->mapped.items[i - 1].address <
                 (uint64_t)lives->mapped.items[i - 1].size_bytes)
        return true;
    for (i = lives_before(lives->whole.items, lives->whole.count, address, time_ns);
         i < lives->whole.count && lives->whole.items[i].address == address; i++) {
        const struct segment_life *life = &lives->whole.items[i];
        if (known(time_ns) && life->from_ns > time_ns + BIRTH_SLACK_NS)
            break;
        if (life->size_bytes == allocation->size_bytes)
            return true;
    }
    return false;
}
