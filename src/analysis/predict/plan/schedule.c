#include "analysis/predict/plan/schedule.h"

#include <string.h>

#include "base/hash.h"

/* A reduction launches no more thread blocks than the GPU can hold at once, which bounds its
 * partial sums: at 1 MiB for each of the 132 multiprocessors of an H100 or H200. */
#define MOST_REDUCTION_BYTES (132 * MIB)

#define VEC_COPY(to, from)                                                                         \
    do {                                                                                           \
        (to)->items = xcalloc((from)->count + 1, sizeof *(to)->items);                             \
        (to)->capacity = (from)->count + 1;                                                        \
        if ((from)->count)                                                                         \
            memcpy((to)->items, (from)->items, (from)->count * sizeof *(to)->items);               \
    } while (0)

void schedule_copy(const struct schedule *schedule, struct schedule *out)
{
    *out = *schedule;
    out->lane_numbers = (struct map){0};
    memset(&out->added, 0, sizeof out->added);
    VEC_COPY(&out->tensors, &schedule->tensors);
    VEC_COPY(&out->rounds, &schedule->rounds);
    VEC_COPY(&out->calls, &schedule->calls);
    VEC_COPY(&out->lanes, &schedule->lanes);
    VEC_COPY(&out->empties, &schedule->empties);
}

void schedule_release(struct schedule *schedule)
{
    VEC_RELEASE(&schedule->tensors);
    VEC_RELEASE(&schedule->added);
    VEC_RELEASE(&schedule->rounds);
    VEC_RELEASE(&schedule->calls);
    VEC_RELEASE(&schedule->lanes);
    map_release(&schedule->lane_numbers);
    VEC_RELEASE(&schedule->empties);
}

struct tensor *schedule_add(struct schedule *schedule, const struct tensor *model, int64_t bytes,
                            double born, double dies)
{
    struct tensor tensor = *model;

    tensor.bytes = bytes;
    tensor.born = born;
    tensor.dies = dies;
    tensor.serial = (uint32_t)schedule->added.count;
    return VEC_PUSH(&schedule->added, tensor);
}

static int compare_births(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;

    return a->born != b->born ? COMPARE(a->born, b->born) : COMPARE(a->serial, b->serial);
}

/* Merges from the back, in place. Most changes add in order, and so need no sort. */
void schedule_settle(struct schedule *schedule)
{
    tensor_list *all = &schedule->tensors, *added = &schedule->added;
    size_t kept = 0, in_order = 1;

    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].bytes > 0)
            all->items[kept++] = all->items[i];
    all->count = kept;
    for (size_t i = kept = 0; i < added->count; i++)
        if (added->items[i].bytes > 0)
            added->items[kept++] = added->items[i];
    added->count = kept;
    while (in_order < kept && added->items[in_order - 1].born <= added->items[in_order].born)
        in_order++;
    if (in_order < kept)
        VEC_SORT(added, compare_births);

    size_t old = all->count;
    all->count += added->count;
    VEC_RESERVE(all, all->count + 1);
    for (size_t at = all->count; added->count;)
        all->items[--at] = old && all->items[old - 1].born > VEC_LAST(added)->born
                               ? all->items[--old]
                               : added->items[--added->count];
}

uint32_t schedule_lane(struct schedule *schedule, struct lane lane)
{
    size_t count = schedule->lanes.count;
    int64_t number =
        *map_at(&schedule->lane_numbers, hash_mix(lane.pool, lane.stream), (int64_t)count);

    if ((size_t)number == count)
        VEC_PUSH(&schedule->lanes, lane);
    return (uint32_t)number;
}

struct tensor *schedule_from(const struct schedule *schedule, double time)
{
    size_t low = 0, high = schedule->tensors.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (schedule->tensors.items[middle].born < time)
            low = middle + 1;
        else
            high = middle;
    }
    return schedule->tensors.items + low;
}

struct tensor *schedule_born_at(const struct schedule *schedule, double time)
{
    struct tensor *tensor = schedule_from(schedule, time);

    return tensor < schedule_end(schedule) && tensor->born == time ? tensor : NULL;
}

/* The live tensors are a heap, with the first to die on top. */
struct death {
    double time;
    uint32_t tensor;
};

static void heap_push(struct death *heap, size_t *count, struct death death)
{
    size_t at = (*count)++;

    for (; at && heap[(at - 1) / 2].time > death.time; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = death;
}

static uint32_t heap_pop(struct death *heap, size_t *count)
{
    struct death top = heap[0], moved = heap[--*count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < *count; at = child) {
        child += child + 1 < *count && heap[child + 1].time < heap[child].time;
        if (heap[child].time >= moved.time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return top.tensor;
}

struct schedule_peak schedule_play(const struct schedule *schedule, struct workload *workload)
{
    const struct tensor *tensors = schedule->tensors.items;
    struct death *heap = xreallocarray(NULL, schedule->tensors.count + 1, sizeof *heap);
    struct schedule_peak peak = {0};
    size_t live = 0, emptied = 0;
    int64_t live_bytes = 0;

    if (workload) {
        *workload = (struct workload){.oldest_first = schedule->oldest_first};
        VEC_EACH (const struct lane, lane, &schedule->lanes)
            VEC_PUSH(&workload->lanes, *lane);
    }
    for (uint32_t i = 0; i < schedule->tensors.count; i++) {
        while (live && heap[0].time <= tensors[i].born) {
            uint32_t dead = heap_pop(heap, &live);
            live_bytes -= tensors[dead].bytes;
            if (workload)
                workload_add_demand(workload, DEMAND_FREE, dead);
        }
        if (tensors[i].dies < NEVER)
            heap_push(heap, &live, (struct death){tensors[i].dies, i});
        if ((live_bytes += tensors[i].bytes) > peak.requested_bytes)
            peak = (struct schedule_peak){live_bytes, tensors[i].phase};
        if (!workload)
            continue;
        for (; emptied < schedule->empties.count &&
               schedule->empties.items[emptied] <= tensors[i].born;
             emptied++)
            workload_add_demand(workload, DEMAND_EMPTY, 0);
        VEC_PUSH(&workload->requests,
                 (struct workload_request){tensors[i].bytes, EVENT_BEFORE, tensors[i].lane});
        workload_add_demand(workload, DEMAND_ALLOCATE, i);
    }
    free(heap);
    return peak;
}

static int64_t times(int64_t bytes, double factor)
{
    return (int64_t)fmin(ceil((double)bytes * factor), (double)MAX_SIZE_BYTES);
}

void tensor_scale_batch(struct tensor *tensor, double factor)
{
    bool is_of_passes = tensor->category == CATEGORY_TEMPORARIES &&
                        tensor->phase != PHASE_OPTIMIZER && tensor->phase != PHASE_SETUP;

    if (tensor->roles & (IS_WEIGHT_SHAPED | IS_WEIGHT_CAST | IS_UNBATCHED))
        return;
    if (tensor->roles & IS_REDUCTION) {
        bool is_at_bound = tensor->unbounded_bytes > tensor->bytes;
        tensor->unbounded_bytes = times(tensor->unbounded_bytes, factor);
        tensor->bytes = smaller(tensor->unbounded_bytes,
                                larger(tensor->bytes, is_at_bound ? 0 : MOST_REDUCTION_BYTES));
    } else if (is_of_passes || tensor->category == CATEGORY_ACTIVATIONS ||
               tensor->category == CATEGORY_INPUTS || tensor->category == CATEGORY_KV_CACHE) {
        tensor->bytes = times(tensor->bytes, factor);
    }
}
