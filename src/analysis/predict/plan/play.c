#include "analysis/predict/plan/play.h"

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

struct schedule_peak schedule_play(const struct schedule *schedule, const time_list *empties,
                                   struct workload *workload)
{
    const struct tensor *tensors = schedule->tensors.items;
    struct death *heap = xreallocarray(NULL, schedule->tensors.count + 1, sizeof *heap);
    struct schedule_peak peak = {0};
    size_t live = 0, emptied = 0;
    int64_t live_bytes = 0;

    if (workload) {
        VEC_RESERVE(&workload->requests, schedule->tensors.count);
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
            peak = (struct schedule_peak){live_bytes, tensors[i].phase,
                                          tensors[i].roles & IS_EVALUATED};
        if (!workload)
            continue;
        for (; emptied < empties->count && empties->items[emptied] <= tensors[i].born; emptied++)
            workload_add_demand(workload, DEMAND_EMPTY, 0);
        VEC_PUSH(&workload->requests,
                 (struct workload_request){tensors[i].bytes, EVENT_BEFORE, tensors[i].lane});
        workload_add_demand(workload, DEMAND_ALLOCATE, i);
    }
    free(heap);
    return peak;
}
