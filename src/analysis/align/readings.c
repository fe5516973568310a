/* The figures that summaries, profilers and OOM messages give an allocator. */
#include "analysis/align/align_state.h"
#include "base/text.h"

struct counters reading_counters(const struct reading *reading)
{
    return (struct counters){reading->requested_bytes, reading->allocated_bytes,
                             reading->active_bytes, reading->reserved_bytes};
}

struct counters reading_peaks(const struct reading *reading)
{
    return (struct counters){reading->peak_requested_bytes, reading->peak_allocated_bytes,
                             reading->peak_active_bytes, reading->peak_reserved_bytes};
}

struct counters readings_peak(const reading_list *readings)
{
    struct counters peak = no_counters;

    VEC_EACH_POINTER (const struct reading, reading, readings)
        peak = counters_larger(counters_larger(peak, reading_counters(reading)),
                               reading_peaks(reading));
    return peak;
}

static void add_profiler_steps(struct arena *arena, struct device_process *recorded,
                               const struct log *log, int64_t pid)
{
    VEC_EACH (const struct logged_range, range, &log->ranges)
        if (range->name && starts_with(range->name, "ProfilerStep#") &&
            may_equal(range->pid, pid) && known(time_checked(range->time.ns)) &&
            known(time_checked(range->end_ns)))
            ARENA_PUSH(arena, &recorded->profiler_steps,
                       (struct interval){range->time.ns, range->end_ns});
}

static int compare_readings(const void *left, const void *right)
{
    const struct reading *const *a = left, *const *b = right;

    return (*a)->time.ns != (*b)->time.ns ? COMPARE((*a)->time.ns, (*b)->time.ns) : COMPARE(*a, *b);
}

void readings_add(struct arena *arena, struct device_process *recorded, const reading_list *added,
                  const struct log *log)
{
    const struct reading *first = added->items[0];
    reading_list *readings = &recorded->readings[first->kind];
    size_t before = readings->count;

    /* A timeline is exported in two forms, which overlap; a profiler's files follow each other. */
    if (first->kind == READING_TIMELINE && before) {
        if (before >= added->count)
            return;
        before = readings->count = 0;
    }
    VEC_EACH_POINTER (const struct reading, reading, added)
        ARENA_PUSH(arena, readings, reading);
    if (first->kind == READING_PROFILER) {
        add_profiler_steps(arena, recorded, log, first->pid);
        VEC_SORT(&recorded->profiler_steps, compare_keys);
        if (before)
            VEC_SORT(readings, compare_readings);
    }
    if (!recorded->allocator.trace)
        recorded->allocator.peak = counters_larger(recorded->allocator.peak, readings_peak(added));
}

static void draw_reserved(const struct align_state *state, struct device_process *recorded,
                          const reading_list *readings)
{
    const struct reading *first = readings->items[0], *last = *VEC_LAST(readings);
    const struct override *given =
        state_given_shift(state, recorded->process->file, recorded->process->host);

    recorded->has_held = known(first->reserved_bytes);
    recorded->reserved = curve_flat(larger(first->reserved_bytes, 0));
    VEC_EACH_POINTER (const struct reading, reading, readings)
        if (known(reading->reserved_bytes))
            curve_add(&recorded->reserved, time_checked(reading->time.ns), reading->reserved_bytes);
    if (!known(time_checked(first->time.ns)) || time_checked(last->time.ns) < first->time.ns)
        return;
    recorded->reserved.start_ns = first->time.ns;
    recorded->reserved.end_ns = last->time.ns;
    if (given ? known(given->number) : first->time.clock == STAMP_EPOCH)
        device_process_shift(recorded, RUN_CLOCK, given ? given->number : 0);
}

bool device_process_message_is_highest(const struct device_process *recorded)
{
    const reading_list *readings = device_process_readings(recorded);

    return readings == &recorded->readings[READING_SUMMARY] &&
           is_clearly_above(device_process_oom_bytes(recorded).allocated,
                            readings_peak(readings).allocated);
}

void readings_finish(const struct align_state *state, struct device_process *recorded)
{
    struct allocator *allocator = &recorded->allocator;
    const reading_list *readings = device_process_readings(recorded);

    allocator->end = !readings->count || device_process_message_is_highest(recorded)
                         ? device_process_oom_bytes(recorded)
                         : reading_counters(*VEC_LAST(readings));
    if (readings->count && readings != &recorded->readings[READING_SUMMARY]) {
        allocator->history = HISTORY_PARTIAL;
        allocator->events = (int64_t)readings->count;
        allocator->steps = (int64_t)recorded->profiler_steps.count;
        draw_reserved(state, recorded, readings);
    } else if (known(allocator->end.reserved)) {
        recorded->has_held = true;
        recorded->reserved = curve_flat(larger(allocator->peak.reserved, allocator->end.reserved));
        curve_add(&recorded->reserved, 0, allocator->end.reserved);
    }
}

const reading_list *device_process_readings(const struct device_process *recorded)
{
    return &recorded->readings[recorded->readings[READING_PROFILER].count   ? READING_PROFILER
                               : recorded->readings[READING_TIMELINE].count ? READING_TIMELINE
                                                                            : READING_SUMMARY];
}
