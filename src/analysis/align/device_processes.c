/* Allocators from snapshots, and what every tenant needs once its sources are gathered. */
#include "analysis/align/align_state.h"
#include "base/text.h"

static size_t source_of(const struct run *run, const struct snapshot *snapshot)
{
    for (size_t i = 0; i < run->sources.count; i++)
        if (same_string(run->sources.items[i].file, snapshot->file))
            return i;
    return 0;
}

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

static void add_trace(struct parts *parts, struct owner *owner, size_t source, struct trace *trace)
{
    struct tenant *tenant = parts_add_tenant(parts, owner, source, trace->device);
    struct allocator *allocator = &tenant->allocator;
    const struct override *given =
        override_for_file(&parts->overrides.clock_shift, owner->file, owner->host, false);

    tenant->has_allocator = tenant->has_held = true;
    allocator->trace = trace;
    allocator->history = trace->digest.history;
    allocator->events = trace->event_count;
    allocator->steps = (int64_t)trace->digest.steps.count;
    allocator->peak = trace->digest.peak;
    allocator->end = trace->digest.moments[MOMENT_END].bytes;
    tenant->reserved = reserved_curve(trace);
    if (!known(tenant->reserved.start_ns) || (given && !known(given->number)))
        return;
    tenant->clock = RUN_CLOCK;
    tenant_shift(tenant, given ? given->number : 0);
    parts->joined->clocks.items[source] = (struct source_clock){
        NO_VALUE, tenant->shift_ns,
        given ? "given by --clock-shift" : "its times count from the Unix epoch"};
}

void tenants_from_snapshots(struct parts *parts)
{
    VEC_EACH (struct snapshot *const, each, &parts->run->snapshots) {
        const struct snapshot *snapshot = *each;
        size_t source = source_of(parts->run, snapshot);
        struct owner *owner = parts_add_owner(parts, source);

        owner->snapshot = snapshot;
        owner->rank = snapshot->rank;
        if (!known(owner->rank) && known(owner->pid))
            owner->rank = hosts_property(parts, "rank", owner->host, owner->pid, NO_VALUE);
        VEC_EACH (struct trace *const, trace, &snapshot->traces)
            add_trace(parts, owner, source, *trace);
    }
}

void tenant_shift(struct tenant *tenant, int64_t shift_ns)
{
    tenant->shift_ns += shift_ns;
    tenant->foreign_until_ns = known_sum(tenant->foreign_until_ns, shift_ns);
    curve_shift(&tenant->reserved, shift_ns);
    curve_shift(&tenant->foreign, shift_ns);
    curve_shift(&tenant->held, shift_ns);
    if (tenant->cuda)
        curve_shift(&tenant->cuda->total, shift_ns);
}

const struct message_ref *tenant_message(const struct tenant *tenant)
{
    const struct message_ref *found = NULL;

    VEC_EACH (const struct message_ref, ref, &tenant->allocator.messages)
        if (known(message_of(ref)->allocated_bytes) &&
            (!found || message_of(ref)->in_traceback == 1 || message_of(found)->in_traceback != 1))
            found = ref;
    return found;
}

/* The GPU that a manifest, Nsight or a profiler says this device is; one with a UUID if any. */
static const struct logged_gpu *stated_gpu(const struct parts *parts, const struct tenant *tenant)
{
    const struct logged_gpu *found = NULL;

    for (size_t source = 0; source < parts->run->sources.count; source++) {
        bool own = source == tenant->source || (tenant->cuda && source == tenant->cuda->source);
        VEC_EACH (const struct logged_gpu, gpu, &parts_source(parts, source)->log.gpus)
            if (known(gpu->device) && gpu->device == tenant->allocator.device &&
                (known(gpu->pid) ? gpu->pid == tenant->owner->pid : own) &&
                hosts_may_equal(gpu->host, tenant->owner->host) && (!found || !found->uuid))
                found = gpu;
    }
    return found;
}

static void find_limits(const struct parts *parts, struct tenant *tenant)
{
    struct allocator *allocator = &tenant->allocator;
    const struct owner *owner = tenant->owner;

    if (tenant->stated_gpu)
        allocator->gpu_total_bytes = tenant->stated_gpu->total_bytes;
    VEC_EACH (const struct message_ref, ref, &allocator->messages) {
        const struct oom_message *message = message_of(ref);
        if (known(message->capacity_bytes) && !known(allocator->gpu_total_bytes))
            allocator->gpu_total_bytes = message->capacity_bytes;
        if (known(message->allowed_bytes))
            allocator->cap_bytes = message->allowed_bytes;
    }
    int64_t cap_bytes = known(owner->pid) ? hosts_property(parts, "cap_bytes", owner->host,
                                                           owner->pid, allocator->device)
                                          : NO_VALUE;
    if (cap_bytes > 0)
        allocator->cap_bytes = cap_bytes;
}

void tenants_finish(struct parts *parts)
{
    VEC_EACH (struct tenant *, each, &parts->tenants) {
        struct tenant *tenant = *each;
        struct owner *owner = tenant->owner;
        struct curve steady = curve_flat(tenant->untimed_foreign_bytes);

        tenant->held =
            curve_sum(&tenant->reserved, known(steady.initial_bytes) ? &steady : &tenant->foreign);
        if (!known(owner->rank) && known(owner->pid))
            owner->rank = hosts_property(parts, "rank", owner->host, owner->pid, NO_VALUE);
        tenant->stated_gpu = stated_gpu(parts, tenant);
        find_limits(parts, tenant);
    }
}
