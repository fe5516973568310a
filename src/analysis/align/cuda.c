/* CUPTI's records as memory held: each allocation once, a pool at its own size, and host memory
 * apart. Managed memory may lie on either side, so it is counted apart too. */
#include "analysis/align/align_state.h"

struct ordered_event {
    const struct cuda_event *event;
    int64_t pid, time_ns;
};

/* Live allocations whose only figure of interest is their peak. */
struct tally {
    struct map sizes;
    int64_t bytes, peak_bytes;
};

struct device_state {
    struct cuda_use *use;
    struct map live;  /* address to allocation */
    struct map pools; /* address to size */
    int64_t direct_bytes, pool_bytes;
};

struct process_state {
    VEC(struct device_state) devices;
    struct tally pinned, managed;
};

static int compare_events(const void *left, const void *right)
{
    const struct ordered_event *a = left, *b = right;

    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->event, b->event);
}

static void tally_event(struct tally *tally, const struct cuda_event *event)
{
    const int64_t *size = map_find(&tally->sizes, event->address);

    if (event->operation == CUDA_ALLOCATE && !size) {
        tally->bytes += *map_at(&tally->sizes, event->address, larger(event->size_bytes, 0));
        tally->peak_bytes = larger(tally->peak_bytes, tally->bytes);
    } else if (event->operation == CUDA_RELEASE && size) {
        tally->bytes -= *size;
        map_remove(&tally->sizes, event->address);
    }
}

static struct device_state *device_for(struct align_state *state, struct origin *origin,
                                       struct process_state *process,
                                       const struct ordered_event *ordered)
{
    VEC_EACH (struct device_state, device, &process->devices)
        if (device->use->device == ordered->event->device)
            return device;
    struct cuda_use *use = arena_alloc(state->arena, sizeof *use);
    *use = (struct cuda_use){.origin = origin,
                             .pid = ordered->pid,
                             .device = ordered->event->device,
                             .stamps =
                                 known(ordered->time_ns) ? ordered->event->time.clock : STAMP_NONE,
                             .pools = curve_flat(0),
                             .total = curve_flat(0)};
    use->total.start_ns = ordered->time_ns;
    ARENA_PUSH(state->arena, &state->cuda_uses, use);
    return VEC_PUSH(&process->devices, (struct device_state){.use = use});
}

/* Another process owns the memory of an imported pool. A new pool is reported with a size, but
 * nvidia-smi shows none of it until the first allocation. */
static void apply_to_pool(struct device_state *device, const struct cuda_event *event)
{
    bool is_empty = event->operation == CUDA_POOL_DESTROYED ||
                    (event->operation == CUDA_POOL_CREATED && event->pool_used_bytes <= 0);
    int64_t size = is_empty ? 0 : event->pool_size_bytes;

    if (event->pool_type == CUDA_POOL_IMPORTED || !known(size))
        return;
    int64_t *held = map_at(&device->pools, event->pool_address, 0);
    device->pool_bytes += size - *held;
    *held = size;
}

/* A record may be there twice, and a release may be of something older than the recording. */
static void apply_directly(struct device_state *device, const struct cuda_event *event,
                           int64_t time_ns)
{
    struct cuda_use *use = device->use;
    const int64_t *live = map_find(&device->live, event->address);

    if (event->operation == CUDA_ALLOCATE && !live && event->size_bytes > 0) {
        map_at(&device->live, event->address, (int64_t)use->allocations.count);
        VEC_PUSH(&use->allocations,
                 (struct cuda_allocation){event->address, event->size_bytes, time_ns, INT64_MAX});
        device->direct_bytes += event->size_bytes;
    } else if (event->operation == CUDA_RELEASE && live) {
        use->allocations.items[*live].to_ns = time_ns;
        device->direct_bytes -= use->allocations.items[*live].size_bytes;
        map_remove(&device->live, event->address);
    }
}

static void apply(struct device_state *device, const struct ordered_event *ordered)
{
    const struct cuda_event *event = ordered->event;
    int64_t time_ns = known(ordered->time_ns) ? ordered->time_ns : 0;

    if (event->operation > CUDA_RELEASE || event->pool_type == CUDA_POOL_IMPORTED ||
        (event->pool_type == CUDA_POOL_LOCAL && known(event->pool_size_bytes)))
        apply_to_pool(device, event);
    else
        apply_directly(device, event, time_ns);
    curve_add(&device->use->pools, time_ns, device->pool_bytes);
    curve_add(&device->use->total, time_ns, device->pool_bytes + device->direct_bytes);
}

static void gather_process(struct align_state *state, struct origin *origin,
                           const struct ordered_event *events, size_t count)
{
    struct process_state process = {0};

    for (const struct ordered_event *ordered = events; ordered < events + count; ordered++) {
        int64_t kind = ordered->event->memory_kind;
        if (kind == CUDA_MEMORY_PINNED)
            tally_event(&process.pinned, ordered->event);
        else if (kind == CUDA_MEMORY_MANAGED || kind == CUDA_MEMORY_MANAGED_STATIC)
            tally_event(&process.managed, ordered->event);
        else if (kind != CUDA_MEMORY_PAGEABLE)
            apply(device_for(state, origin, &process, ordered), ordered);
    }
    if (!process.devices.count)
        device_for(state, origin, &process, events);
    VEC_EACH (struct device_state, device, &process.devices) {
        struct cuda_use *use = device->use;
        use->total.end_ns = known(use->total.start_ns) ? events[count - 1].time_ns : NO_VALUE;
        use->peak_pinned_bytes = process.pinned.peak_bytes;
        use->peak_managed_bytes = process.managed.peak_bytes;
        map_release(&device->live);
        map_release(&device->pools);
    }
    VEC_RELEASE(&process.devices);
    map_release(&process.pinned.sizes);
    map_release(&process.managed.sizes);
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
