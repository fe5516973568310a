/* Allocators from snapshots, and what every device process needs once its sources are gathered. */
#include "analysis/align/align_state.h"

static struct curve reserved_curve(const struct trace *trace)
{
    const struct digest *digest = &trace->digest;
    int64_t bytes = digest->start_reserved_bytes;

    if (digest->history == HISTORY_NONE || !known(bytes))
        return curve_flat(larger(digest->moments[MOMENT_END].bytes.reserved, 0));
    struct curve curve = curve_flat(bytes);
    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        curve_add(&curve, time_from_us(event->time_us), bytes += segment_event_change(event));
    if (known(time_from_us(digest->start_us)) &&
        time_from_us(digest->end_us) >= time_from_us(digest->start_us)) {
        curve.start_ns = time_from_us(digest->start_us);
        curve.end_ns = time_from_us(digest->end_us);
    }
    return curve;
}

static void add_trace(struct align_state *state, struct process *process, struct origin *origin,
                      struct trace *trace)
{
    struct device_process *recorded =
        state_add_device_process(state, process, origin, trace->device);
    struct allocator *allocator = &recorded->allocator;
    struct source_clock clock = state_stated_clock(state, origin, true);

    recorded->has_allocator = recorded->has_held = true;
    allocator->trace = trace;
    allocator->history = trace->digest.history;
    allocator->events = trace->event_count;
    allocator->steps = (int64_t)trace->digest.steps.count;
    allocator->peak = trace->digest.peak; /* for matching logs, until peaks_decide */
    allocator->end = trace->digest.moments[MOMENT_END].bytes;
    recorded->reserved = reserved_curve(trace);
    if (known(recorded->reserved.start_ns) && known(clock.shift_ns)) {
        device_process_shift(recorded, RUN_CLOCK, clock.shift_ns);
        *origin->clock = clock;
    }
}

void device_processes_from_snapshots(struct align_state *state)
{
    struct lookup files = {.arena = &state->scratch};

    VEC_EACH (const struct origin, origin, &state->origins)
        lookup_add(&files, key_of(origin->file), origin);
    VEC_EACH_POINTER (struct snapshot, snapshot, &state->run->snapshots) {
        item_list named = lookup_find(&files, key_of(snapshot->file));
        struct origin *origin = named.count ? named.items[0] : state->origins.items;
        struct process *process = state_add_process(state, origin);

        process->snapshot = snapshot;
        process->rank = snapshot->rank;
        if (!known(process->rank))
            process->rank = process_stated(state, process, "rank", NO_VALUE);
        VEC_EACH_POINTER (struct trace, trace, &snapshot->traces)
            add_trace(state, process, origin, trace);
    }
}

const struct message_ref *device_process_message(const struct device_process *recorded)
{
    const struct message_ref *found = NULL;

    VEC_EACH (const struct message_ref, ref, &recorded->allocator.messages)
        if (known(message_of(ref)->allocated_bytes) &&
            (!found || message_of(ref)->in_traceback == 1 || message_of(found)->in_traceback != 1))
            found = ref;
    return found;
}

struct counters device_process_oom_bytes(const struct device_process *recorded)
{
    const struct message_ref *ref = device_process_message(recorded);

    return ref ? (struct counters){NO_VALUE, message_of(ref)->allocated_bytes, NO_VALUE,
                                   message_of(ref)->reserved_bytes}
               : no_counters;
}

/* The GPU that a manifest, Nsight or a profiler says this device is; one with a UUID if any. Such
 * `statements` are looked up by the pid that they give, or else by their file. */
static const struct logged_gpu *stated_gpu(const struct lookup *statements,
                                           const struct device_process *recorded)
{
    int64_t keys[] = {recorded->process->pid, key_of(recorded->origin->file),
                      key_of(recorded->cuda ? recorded->cuda->origin->file : NULL)};
    const struct logged_gpu *found = NULL;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        ITEMS_EACH (const struct logged_gpu, gpu,
                    known(keys[i]) ? lookup_find(statements, keys[i]) : (item_list){0})
            if (gpu->device == recorded->allocator.device &&
                names_may_equal(gpu->host, recorded->process->host) && (!found || !found->uuid))
                found = gpu;
    return found;
}

static void find_limits(const struct align_state *state, struct device_process *recorded)
{
    struct allocator *allocator = &recorded->allocator;

    if (recorded->stated_gpu)
        allocator->gpu_total_bytes = recorded->stated_gpu->total_bytes;
    VEC_EACH (const struct message_ref, ref, &allocator->messages) {
        const struct oom_message *message = message_of(ref);
        if (known(message->capacity_bytes) && !known(allocator->gpu_total_bytes))
            allocator->gpu_total_bytes = message->capacity_bytes;
        if (known(message->allowed_bytes))
            allocator->cap_bytes = message->allowed_bytes;
    }
    int64_t cap_bytes = process_stated(state, recorded->process, "cap_bytes", allocator->device);
    if (cap_bytes > 0)
        allocator->cap_bytes = cap_bytes;
}

void device_processes_finish(struct align_state *state)
{
    struct lookup statements = {.arena = &state->scratch};

    VEC_EACH (const struct origin, origin, &state->origins)
        VEC_EACH (const struct logged_gpu, gpu, &origin->log->gpus)
            if (known(gpu->device))
                lookup_add(&statements, known(gpu->pid) ? gpu->pid : key_of(origin->file), gpu);
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        struct process *process = recorded->process;
        struct curve steady = curve_flat(recorded->untimed_foreign_bytes);

        recorded->held = curve_sum(&recorded->reserved,
                                   known(steady.initial_bytes) ? &steady : &recorded->foreign);
        if (!known(process->rank))
            process->rank = process_stated(state, process, "rank", NO_VALUE);
        recorded->stated_gpu = stated_gpu(&statements, recorded);
        find_limits(state, recorded);
    }
}
