/* Reads a sampled series where it can be trusted: at quiet samples, around which the recorded
 * processes changed nothing, and where it lay level before they began. A sample's excess is what it
 * shows beyond all that those processes hold. */
#include "analysis/ledger/surroundings.h"

#define SETTLED_NS (400 * MILLISECOND) /* a CUDA context appears faster than this */
#define STARTUP_NS (120 * SECOND)      /* the longest from a job's context to its first tensor */
#define JITTER_BYTES (64 * MIB)        /* a desktop or an idle neighbour moves by less */
#define LEAST_CHANGE_BYTES MIB         /* CUPTI reports even a library's small variables */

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

/* The least and the most that they may have held together when the sample was taken. */
static struct byte_range held_at(const struct overlay *overlay, const struct point *sample)
{
    struct byte_range sum = {0, 0};

    for (size_t i = 0; i < overlay->count; i++) {
        struct byte_range own =
            series_window(overlay->series, sample->time_ns, &overlay->device_processes[i]->held);
        sum = (struct byte_range){sum.low + own.low, sum.high + own.high};
    }
    return sum;
}

static bool is_level_between(const struct overlay *overlay, int64_t from_ns, int64_t to_ns)
{
    for (size_t i = 0; i < overlay->count; i++) {
        struct byte_range level = curve_range(&overlay->device_processes[i]->held, from_ns, to_ns);
        if (level.high - level.low >= LEAST_CHANGE_BYTES)
            return false;
    }
    return true;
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
        struct byte_range held = held_at(overlay, sample);
        if (held.high - held.low < LEAST_CHANGE_BYTES && sample->bytes >= held.low)
            return (struct point){sample->time_ns, sample->bytes - held.low};
    }
    return (struct point){NO_VALUE, NO_VALUE};
}

static struct point nearest_quiet(const struct overlay *overlay, int64_t time_ns)
{
    int64_t resolution_ns = overlay->series->resolution_ns, middle_ns = time_ns - resolution_ns / 2;
    ptrdiff_t next = (ptrdiff_t)points_until(&overlay->series->points, middle_ns);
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

struct figure quiet_excess(const struct series *series,
                           struct device_process *const *device_processes, size_t count,
                           int64_t time_ns)
{
    struct overlay overlay = overlay_of(series, device_processes, count);
    struct point quiet = nearest_quiet(&overlay, time_ns);
    struct figure excess = {quiet.bytes, EVIDENCE_DERIVED};

    if (!known(quiet.bytes) || llabs(quiet.time_ns - time_ns) <= SETTLED_NS ||
        is_level_between(&overlay, smaller(quiet.time_ns, time_ns), larger(quiet.time_ns, time_ns)))
        return excess;
    excess.evidence = EVIDENCE_ESTIMATED;
    /* A sample since then, though not quiet, still shows that the excess was at least so much. */
    for (size_t i = points_until(&series->points, quiet.time_ns);
         i < points_until(&series->points, time_ns); i++) {
        const struct point *sample = &series->points.items[i];
        excess.bytes = larger(excess.bytes, sample->bytes - held_at(&overlay, sample).high);
    }
    return excess;
}

/* What the GPU held without the job, by the samples from `index` on, going away from the job while
 * the level falls. It is the first lasting level that leaves room for the job's contexts within
 * `excess`, or a lower one if the job can have been starting up in between. */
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
    /* Memory that came with the job, is too much for its contexts and stayed after it, is another
     * job's. */
    bool neighbour_stayed = known(before) && after > before &&
                            at_start - before > (int64_t)count * LARGE_CONTEXT_BYTES &&
                            at_start - after >= SMALLEST_CONTEXT_BYTES;
    return known(before) && !neighbour_stayed ? before : after;
}
