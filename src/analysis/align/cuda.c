/* CUPTI's records as memory held: each allocation once, a pool at its own size, and host memory
 * apart. Managed memory may lie on either side, so it is counted apart too. */
#include "analysis/align/align_state.h"

struct ordered_event {
    const struct cuda_event *event;
    int64_t pid, time_ns;
};

/* Host or managed memory, of which only the peak is wanted. */
struct tally {
    struct map allocations;
    int64_t bytes, peak_bytes;
};

/* What a process holds on one device as its events are applied. */
struct holding {
    struct cuda_use *use;
    struct map allocations, pools;
};

typedef VEC(struct holding) holding_list;

static int compare_events(const void *left, const void *right)
{
    const struct ordered_event *a = left, *b = right;

    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->event, b->event);
}

/* What the event adds to the allocations in `sizes`, which are by address. A record may be there
 * twice, and a release may be of something older than the recording. */
static int64_t allocation_change(struct map *sizes, const struct cuda_event *event)
{
    int64_t *size = map_at(sizes, (uint64_t)event->address, 0), before = *size;

    if (event->operation == CUDA_ALLOCATE && !before)
        *size = larger(event->size_bytes, 0);
    else if (event->operation == CUDA_RELEASE)
        *size = 0;
    return *size - before;
}

/* The same for pools. Another process owns the memory of an imported pool. A new pool is reported
 * with a size, but nvidia-smi shows none of it until the first allocation. */
static int64_t pool_change(struct map *sizes, const struct cuda_event *event)
{
    int64_t *size = map_at(sizes, (uint64_t)event->pool_address, 0), before = *size;
    bool is_empty = event->operation == CUDA_POOL_DESTROYED ||
                    (event->operation == CUDA_POOL_CREATED && event->pool_used_bytes <= 0);

    if (event->pool_type != CUDA_POOL_IMPORTED && (is_empty || known(event->pool_size_bytes)))
        *size = is_empty ? 0 : event->pool_size_bytes;
    return *size - before;
}

static struct holding *holding_for(struct align_state *state, struct origin *origin,
                                   holding_list *holdings, const struct ordered_event *ordered)
{
    VEC_EACH (struct holding, holding, holdings)
        if (holding->use->device == ordered->event->device)
            return holding;
    struct cuda_use *use = arena_alloc(state->arena, sizeof *use);
    *use = (struct cuda_use){origin, ordered->pid, ordered->event->device,
                             known(ordered->time_ns) ? ordered->event->time.clock : STAMP_NONE,
                             .total = curve_flat(0)};
    use->total.start_ns = ordered->time_ns;
    ARENA_PUSH(state->arena, &state->cuda_uses, use);
    return ARENA_PUSH(&state->scratch, holdings, (struct holding){.use = use});
}

static void apply(struct arena *scratch, struct holding *holding,
                  const struct ordered_event *ordered)
{
    const struct cuda_event *event = ordered->event;
    struct curve *total = &holding->use->total;
    bool of_pool = event->operation > CUDA_RELEASE || event->pool_type == CUDA_POOL_IMPORTED ||
                   (event->pool_type == CUDA_POOL_LOCAL && known(event->pool_size_bytes));
    int64_t time_ns = known(ordered->time_ns) ? ordered->time_ns : 0;
    int64_t bytes = of_pool ? pool_change(&holding->pools, event)
                            : allocation_change(&holding->allocations, event);

    if (bytes)
        ARENA_PUSH(scratch, &holding->use->changes,
                   (struct cuda_change){time_ns, bytes, of_pool ? 0 : event->address});
    curve_add(total, time_ns, curve_final(total) + bytes);
}

static void gather_process(struct align_state *state, struct origin *origin,
                           const struct ordered_event *events, size_t count)
{
    holding_list holdings = {0};
    struct tally pinned = {0}, managed = {0};

    for (const struct ordered_event *ordered = events; ordered < events + count; ordered++) {
        int64_t kind = ordered->event->memory_kind;
        if (kind == CUDA_MEMORY_PINNED || kind == CUDA_MEMORY_MANAGED ||
            kind == CUDA_MEMORY_MANAGED_STATIC) {
            struct tally *tally = kind == CUDA_MEMORY_PINNED ? &pinned : &managed;
            tally->bytes += allocation_change(&tally->allocations, ordered->event);
            tally->peak_bytes = larger(tally->peak_bytes, tally->bytes);
        } else if (kind != CUDA_MEMORY_PAGEABLE) {
            apply(&state->scratch, holding_for(state, origin, &holdings, ordered), ordered);
        }
    }
    if (!holdings.count)
        holding_for(state, origin, &holdings, events);
    VEC_EACH (struct holding, holding, &holdings) {
        struct cuda_use *use = holding->use;
        use->total.end_ns = known(use->total.start_ns) ? events[count - 1].time_ns : NO_VALUE;
        use->peak_pinned_bytes = pinned.peak_bytes;
        use->peak_managed_bytes = managed.peak_bytes;
        map_release(&holding->allocations);
        map_release(&holding->pools);
    }
    map_release(&pinned.allocations);
    map_release(&managed.allocations);
}

void cuda_gather(struct align_state *state)
{
    VEC(struct ordered_event) events = {0};

    VEC_EACH (struct origin, origin, &state->origins) {
        bool in_order = true;

        events.count = 0;
        VEC_EACH (const struct cuda_event, event, &origin->log->cuda_events) {
            struct ordered_event ordered = {event, event->pid, time_checked(event->time.ns)};
            in_order &= !events.count || compare_events(VEC_LAST(&events), &ordered) < 0;
            VEC_PUSH(&events, ordered);
        }
        if (!in_order)
            VEC_SORT(&events, compare_events);
        for (size_t first = 0, end = 0; first < events.count; first = end) {
            while (end < events.count && events.items[end].pid == events.items[first].pid)
                end++;
            gather_process(state, origin, &events.items[first], end - first);
        }
    }
    VEC_RELEASE(&events);
}
