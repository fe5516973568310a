/* Moments that a trace alone cannot name: times on the run's clock, and those of an allocator that
 * only a profiler, summaries or messages show. */
#include "analysis/align/align_state.h"

int64_t moment_time_ns(const struct device_process *recorded, const struct moment *moment)
{
    if (!known(recorded->reserved.start_ns))
        return NO_VALUE;
    int64_t time_ns = known_sum(time_from_us(moment->time_us), recorded->shift_ns);
    /* The moment before a trace's first event has no time of its own. */
    return known(time_ns) || moment->event != -1 ? time_ns : recorded->reserved.start_ns;
}

int moment_time_from_start(const struct align_state *state, int64_t clock, struct when when,
                           int64_t *time_ns, struct error *err)
{
    *time_ns = time_checked(known_sum(state_clock_start(state, clock), time_from_us(when.value)));
    return known(*time_ns) ? 0
                           : error_set(err, "the run has no such time; use --at=peak or --at=end");
}

int64_t moment_fullest_gpu(const struct device_process *recorded)
{
    const struct series *series = recorded->gpu ? &recorded->gpu->used.series : NULL;
    const struct curve *held = &recorded->held;
    const struct point *best = NULL;
    int64_t best_level = NO_VALUE;

    if (!series || !device_process_is_timed(recorded) || series->clock != recorded->clock)
        return NO_VALUE;
    size_t end = points_until(&series->points, held->end_ns + series->period_ns);
    for (size_t i = points_until(&series->points, held->start_ns - series->resolution_ns - 1);
         i < end; i++) {
        const struct point *point = &series->points.items[i];
        if (best && point->bytes < best->bytes)
            continue;
        /* Of equal samples, the first that surely came after the allocation that it shows. */
        int64_t level = series_window(series, point->time_ns, held).low;
        if (!best || point->bytes > best->bytes || level > best_level) {
            best = point;
            best_level = level;
        }
    }
    return best ? smaller(larger(best->time_ns, held->start_ns), held->end_ns) : NO_VALUE;
}

int align_trace_time(const struct alignment *alignment, const struct allocator *allocator,
                     struct when when, int64_t *time_us, struct error *err)
{
    const struct device_process *recorded = allocator->device_process;
    const struct curve *reserved = &recorded->reserved;
    int64_t time_ns = moment_fullest_gpu(recorded);

    if (!known(reserved->start_ns))
        return error_set(err, "'%s' has no times; use --at=peak or --at=end",
                         recorded->process->file);
    if (when.kind == WHEN_PEAK_GPU_USED && !known(time_ns))
        return error_set(
            err,
            "--at=peak:gpu_used needs a log of memory.used that was written while '%s' "
            "was recorded; use --at=peak:reserved",
            recorded->process->file);
    if (when.kind == WHEN_TIME) {
        int64_t start_ns = state_clock_start(alignment->state, recorded->clock);
        if (moment_time_from_start(alignment->state, recorded->clock, when, &time_ns, err) < 0)
            return -1;
        /* The ends are printed in milliseconds. */
        if (time_ns < reserved->start_ns - MILLISECOND || time_ns > reserved->end_ns + MILLISECOND)
            return error_set(
                err, "'%s' covers the run from %.3f s to %.3f s; give --at a time in between",
                recorded->process->file, (double)(reserved->start_ns - start_ns) / SECOND,
                (double)(reserved->end_ns - start_ns) / SECOND);
        time_ns = larger(time_ns, reserved->start_ns);
    }
    *time_us = (time_ns - recorded->shift_ns) / MICROSECOND;
    return 0;
}

/* The last at or before the time; the first if there is none. */
static size_t reading_at(const reading_list *readings, int64_t time_ns)
{
    size_t at = 0;

    while (at + 1 < readings->count && readings->items[at + 1]->time.ns <= time_ns)
        at++;
    return at;
}

static int64_t measure(const struct reading *reading, enum when_kind kind)
{
    int64_t reserved = larger(reading->reserved_bytes, reading->peak_reserved_bytes);
    int64_t allocated = larger(reading->allocated_bytes, reading->peak_allocated_bytes);

    if (known(reserved) && (kind == WHEN_PEAK_RESERVED || !known(allocated)))
        return reserved;
    return known(allocated) ? allocated : reading->requested_bytes;
}

static size_t highest_reading(const reading_list *readings, size_t first, size_t end,
                              enum when_kind kind)
{
    size_t best = first;

    for (size_t i = first; i < end; i++)
        if (measure(readings->items[i], kind) > measure(readings->items[best], kind))
            best = i;
    return best;
}

int64_t moment_profiler_step(const struct device_process *recorded, int64_t time_ns)
{
    VEC_BISECT(begun, &recorded->profiler_steps,
               recorded->profiler_steps.items[begun].from_ns > time_ns);
    return begun && time_ns <= recorded->profiler_steps.items[begun - 1].to_ns ? (int64_t)begun
                                                                               : NO_VALUE;
}

static struct moment moment_of_reading(const struct device_process *recorded,
                                       const reading_list *readings, size_t index, bool at_peak)
{
    const struct reading *reading = readings->items[index];
    const reading_list *labelled = &recorded->readings[READING_TIMELINE];
    struct moment moment = moment_missing();
    struct counters *bytes = &moment.bytes;

    moment.event = (int64_t)index;
    *bytes = reading_counters(reading);
    if (reading->kind == READING_SUMMARY) {
        if (at_peak && known(larger(reading->peak_allocated_bytes, reading->peak_reserved_bytes)))
            *bytes = reading_peaks(reading);
        /* Each cell is cut to a unit of its own. */
        if (known(bytes->reserved) && known(bytes->allocated) &&
            bytes->allocated - bytes->reserved < reading->precision_bytes)
            bytes->reserved = larger(bytes->reserved, larger(bytes->allocated, bytes->active));
        if (!at_peak)
            moment.fragmented_bytes = reading->unreleasable_bytes;
        return moment;
    }
    if (known(time_checked(reading->time.ns))) {
        moment.time_us = reading->time.ns / MICROSECOND;
        moment.step = moment_profiler_step(recorded, reading->time.ns);
    }
    if (labelled->count && reading->kind != READING_TIMELINE) {
        if (reading->time.ns < labelled->items[0]->time.ns ||
            reading->time.ns > (*VEC_LAST(labelled))->time.ns + MILLISECOND)
            return moment;
        reading = labelled->items[reading_at(labelled, reading->time.ns)];
    }
    if (reading->kind == READING_TIMELINE) {
        bytes->requested = reading->requested_bytes;
        for (int category = 0; category < BUILTIN_CATEGORIES; category++) {
            moment.category_bytes[category] = reading->category_bytes[category];
            moment.pending_bytes[category] = 0;
        }
    }
    return moment;
}

static struct moment moment_of_message(const struct device_process *recorded)
{
    const struct message_ref *ref = device_process_message(recorded);
    struct moment moment = moment_missing();

    if (!ref)
        return moment;
    const struct oom_message *message = message_of(ref);
    moment.event = ref - recorded->allocator.messages.items;
    moment.bytes = device_process_oom_bytes(recorded);
    if (message->time.clock == STAMP_EPOCH && known(time_checked(message->time.ns)))
        moment.time_us = message->time.ns / MICROSECOND;
    return moment;
}

static int peak_of_step(const struct device_process *recorded, int64_t step, size_t *index,
                        struct error *err)
{
    const reading_list *readings = device_process_readings(recorded);
    int64_t count = (int64_t)recorded->profiler_steps.count;

    step = step < 0 ? step + count + 1 : step;
    if (step < 1 || step > count)
        return error_set(err, "'%s' does not show that step, only %lld in all; use --at=peak",
                         recorded->process->file, (long long)count);
    const struct interval *range = &recorded->profiler_steps.items[step - 1];
    size_t last = reading_at(readings, range->to_ns), first = reading_at(readings, range->from_ns);
    *index = highest_reading(readings, first + (first < last), last + 1, WHEN_PEAK);
    return 0;
}

int align_moment(const struct alignment *alignment, const struct allocator *allocator,
                 struct when when, struct moment *out, struct error *err)
{
    const struct device_process *recorded = allocator->device_process;
    const reading_list *readings = device_process_readings(recorded);
    bool at_peak = when.kind <= WHEN_PEAK_RESERVED || when.kind == WHEN_EACH;
    bool ends_in_message = !readings->count || device_process_message_is_highest(recorded);
    size_t index = readings->count - 1;
    int64_t time_us;

    if (when.kind == WHEN_OOM && !allocator->messages.count)
        return error_set(err, "'%s' shows no OOM; use --at=peak", recorded->process->file);
    if (when.kind == WHEN_OOM || (ends_in_message && (at_peak || when.kind == WHEN_END))) {
        *out = moment_of_message(recorded);
        return 0;
    }
    if (at_peak) {
        index = highest_reading(readings, 0, readings->count, when.kind);
    } else if (when.kind == WHEN_STEP) {
        if (peak_of_step(recorded, when.value, &index, err) < 0)
            return -1;
    } else if (when.kind == WHEN_EVENT) {
        index = (size_t)when.value;
        if (index >= readings->count)
            return error_set(err,
                             "'%s' has no such reading, only %zu, counted from 0; use --at=peak",
                             recorded->process->file, readings->count);
    } else if (when.kind != WHEN_END) {
        if (align_trace_time(alignment, allocator, when, &time_us, err) < 0)
            return -1;
        index = reading_at(readings, time_us * MICROSECOND);
    }
    *out = moment_of_reading(recorded, readings, index, at_peak);
    if (when.kind == WHEN_EACH)
        VEC_EACH_POINTER (const struct reading, reading, &recorded->readings[READING_TIMELINE])
            for (int i = 0; i < BUILTIN_CATEGORIES; i++)
                out->category_bytes[i] = larger(out->category_bytes[i], reading->category_bytes[i]);
    return 0;
}
