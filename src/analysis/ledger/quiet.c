/* Reads a sampled series where it can be trusted: at quiet samples, around which the recorded
 * processes changed nothing, and where it lay level before they began. A sample's excess is what it
 * shows beyond all that those processes hold. */
#include "analysis/ledger/surroundings.h"

#define SETTLED_NS (400 * MILLISECOND) /* a context takes less to appear */
#define STARTUP_NS (120 * SECOND)      /* and a job less from its context to its first tensor */
#define JITTER_BYTES (64 * MIB)        /* a desktop or an idle neighbour moves by less */

/* A series, and the processes whose memory is part of it. */
struct overlay {
    const struct series *series;
    struct device_process *const *device_processes;
    size_t count;
    struct interval span; /* in which all of them were recorded */
};

static struct overlay overlay_of(const struct series *series,
                                 struct device_process *const *device_processes, size_t count)
{
    struct overlay overlay = {series, device_processes, count, {NO_VALUE, NO_VALUE}};

    for (size_t i = 0; i < count; i++) {
        overlay.span.from_ns = smaller(overlay.span.from_ns, device_processes[i]->held.start_ns);
        overlay.span.to_ns = larger(overlay.span.to_ns, device_processes[i]->held.end_ns);
    }
    return overlay;
}

/* NO_VALUE unless the sample is quiet and lies above what is held. */
static int64_t excess_at(const struct overlay *overlay, const struct point *sample)
{
    int64_t excess = sample->bytes;

    for (size_t i = 0; i < overlay->count; i++) {
        struct byte_range level =
            series_window(overlay->series, sample->time_ns, &overlay->device_processes[i]->held);
        /* CUPTI reports each of a library's small variables. */
        if (level.high - level.low >= MIB)
            return NO_VALUE;
        excess -= level.low;
    }
    return excess >= 0 ? excess : NO_VALUE;
}

/* The first quiet sample from `index` on, in the direction; its `bytes` is the excess. */
static struct point next_quiet(const struct overlay *overlay, ptrdiff_t index, int direction)
{
    const point_list *points = &overlay->series->points;
    int64_t reach_ns = series_reach_ns(overlay->series);

    for (; index >= 0 && (size_t)index < points->count; index += direction) {
        const struct point *sample = &points->items[index];
        if (sample->time_ns < overlay->span.from_ns - reach_ns ||
            sample->time_ns > overlay->span.to_ns + reach_ns)
            break;
        int64_t excess = excess_at(overlay, sample);
        if (known(excess))
            return (struct point){sample->time_ns, excess};
    }
    return (struct point){NO_VALUE, NO_VALUE};
}

static bool is_level_between(const struct overlay *overlay, int64_t from_ns, int64_t to_ns)
{
    for (size_t i = 0; i < overlay->count; i++) {
        struct byte_range level = curve_range(&overlay->device_processes[i]->held, from_ns, to_ns);
        if (level.high - level.low >= MIB)
            return false;
    }
    return true;
}

static struct point nearest_quiet(const struct overlay *overlay, ptrdiff_t next, int64_t time_ns)
{
    int64_t resolution_ns = overlay->series->resolution_ns, middle_ns = time_ns - resolution_ns / 2;
    struct point before = next_quiet(overlay, next - 1, -1), after = next_quiet(overlay, next, 1);

    if (!known(before.bytes) || !known(after.bytes))
        return known(before.bytes) ? before : after;
    /* Once the trace has ended, the job may shut down or grow unseen: a rise of a quarter of a
     * large context is more than newly loaded kernels. */
    bool level_before = is_level_between(overlay, before.time_ns, time_ns);
    if (after.time_ns + resolution_ns > overlay->span.to_ns &&
        (after.bytes < before.bytes ||
         (level_before && after.bytes > before.bytes + LARGE_CONTEXT_BYTES / 4)))
        return before;
    /* Kernels are loaded as the job first runs them, which is also when its allocator grows. */
    if (level_before != is_level_between(overlay, time_ns, after.time_ns))
        return level_before ? before : after;
    return middle_ns - before.time_ns <= after.time_ns - middle_ns ? before : after;
}

/* A sample that is not quiet still shows that the excess was at least so much. */
static int64_t least_excess(const struct overlay *overlay, const struct point *sample)
{
    int64_t excess = sample->bytes;

    for (size_t i = 0; i < overlay->count; i++)
        excess -=
            series_window(overlay->series, sample->time_ns, &overlay->device_processes[i]->held)
                .high;
    return excess;
}

struct figure quiet_excess(const struct series *series,
                           struct device_process *const *device_processes, size_t count,
                           int64_t time_ns)
{
    struct overlay overlay = overlay_of(series, device_processes, count);
    size_t next = points_until(&series->points, time_ns - series->resolution_ns / 2);
    struct point quiet = nearest_quiet(&overlay, (ptrdiff_t)next, time_ns);
    struct figure excess = {quiet.bytes, EVIDENCE_DERIVED};

    if (!known(quiet.bytes) || llabs(quiet.time_ns - time_ns) <= SETTLED_NS ||
        is_level_between(&overlay, smaller(quiet.time_ns, time_ns), larger(quiet.time_ns, time_ns)))
        return excess;
    excess.evidence = EVIDENCE_ESTIMATED;
    for (size_t i = points_until(&series->points, quiet.time_ns);
         i < series->points.count && series->points.items[i].time_ns <= time_ns; i++)
        excess.bytes = larger(excess.bytes, least_excess(&overlay, &series->points.items[i]));
    return excess;
}

/* Walks away from the job for as long as the level falls, and takes the first settled level that
 * leaves room for its contexts; or a lower one, if that was just the job starting up. */
static int64_t level_beside(const struct overlay *overlay, ptrdiff_t index, int direction,
                            int64_t excess)
{
    const struct point *points = overlay->series->points.items;
    ptrdiff_t count = (ptrdiff_t)overlay->series->points.count;
    int64_t contexts = (int64_t)overlay->count, found = NO_VALUE, lowest = INT64_MAX / 2;

    while (index >= 0 && index < count && points[index].bytes <= lowest + JITTER_BYTES) {
        const struct point *first = &points[index];
        int64_t lasted_ns = 0;
        for (; index >= 0 && index < count && points[index].bytes == first->bytes;
             index += direction)
            lasted_ns = llabs(points[index].time_ns - first->time_ns) + overlay->series->period_ns;
        bool is_last =
            index < 0 || index >= count || points[index].bytes > first->bytes + JITTER_BYTES;
        lowest = smaller(lowest, first->bytes);
        if ((lasted_ns < SETTLED_NS && !is_last) ||
            excess - first->bytes < contexts * SMALLEST_CONTEXT_BYTES)
            continue;
        if (known(found) && excess - first->bytes > contexts * LARGE_CONTEXT_BYTES)
            break;
        found = smaller(found, first->bytes);
        if (lasted_ns > STARTUP_NS)
            break;
    }
    return found;
}

int64_t quiet_baseline(const struct series *series, struct device_process *const *device_processes,
                       size_t count)
{
    struct overlay overlay = overlay_of(series, device_processes, count);
    int64_t at_start = quiet_excess(series, device_processes, count, overlay.span.from_ns).bytes;
    int64_t at_end = quiet_excess(series, device_processes, count, overlay.span.to_ns).bytes;

    if (!known(at_start) || !known(at_end))
        return NO_VALUE;
    /* The nearest quiet sample may be older than the context. */
    ptrdiff_t first = (ptrdiff_t)points_until(&series->points, overlay.span.from_ns);
    at_start = larger(at_start, next_quiet(&overlay, first, 1).bytes);
    int64_t before = level_beside(&overlay, first - 1, -1, at_start);
    int64_t after = level_beside(
        &overlay, (ptrdiff_t)points_until(&series->points, overlay.span.to_ns), 1, at_end);
    /* What came with the job, was too much for a context and stayed on, is a neighbour. */
    bool neighbour_stayed = known(before) && after > before &&
                            at_start - before > (int64_t)count * LARGE_CONTEXT_BYTES &&
                            at_start - after >= SMALLEST_CONTEXT_BYTES;
    return known(before) && !neighbour_stayed ? before : after;
}
