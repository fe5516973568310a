/* The figures that summaries, profilers and OOM messages give an allocator. */
#include "analysis/align/align_state.h"
#include "base/text.h"

static struct counters counters_of(const struct reading *reading)
{
    return (struct counters){reading->requested_bytes, reading->allocated_bytes,
                             reading->active_bytes, reading->reserved_bytes};
}

static void raise_to(struct counters *peak, struct counters other)
{
    *peak = (struct counters){
        larger(peak->requested, other.requested), larger(peak->allocated, other.allocated),
        larger(peak->active, other.active), larger(peak->reserved, other.reserved)};
}

struct counters readings_peak(const reading_list *readings)
{
    struct counters peak = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

    VEC_EACH (const struct reading *const, each, readings) {
        const struct reading *reading = *each;
        raise_to(&peak, counters_of(reading));
        raise_to(&peak,
                 (struct counters){reading->peak_requested_bytes, reading->peak_allocated_bytes,
                                   reading->peak_active_bytes, reading->peak_reserved_bytes});
    }
    return peak;
}

static void fill_in(int64_t *figure, int64_t value)
{
    *figure = known(*figure) ? *figure : value;
}

static void add_profiler_steps(struct tenant *tenant, const struct log *log, int64_t pid)
{
    VEC_EACH (const struct logged_range, range, &log->ranges)
        if (range->name && starts_with(range->name, "ProfilerStep#") &&
            may_equal(range->pid, pid) && known(time_checked(range->time.ns)) &&
            known(time_checked(range->end_ns)))
            VEC_PUSH(&tenant->profiler_steps, (struct interval){range->time.ns, range->end_ns});
}

static int compare_intervals(const void *a, const void *b)
{
    return COMPARE(((const struct interval *)a)->from_ns, ((const struct interval *)b)->from_ns);
}

static int compare_readings(const void *left, const void *right)
{
    const struct reading *const *a = left, *const *b = right;

    return (*a)->time.ns != (*b)->time.ns ? COMPARE((*a)->time.ns, (*b)->time.ns) : COMPARE(*a, *b);
}

void readings_add(struct tenant *tenant, const reading_list *added, const struct log *log)
{
    const struct reading *first = added->items[0];
    reading_list *readings = &tenant->readings[first->kind];
    size_t before = readings->count;

    /* A timeline is exported in two forms, which overlap; a profiler's files follow each other. */
    if (first->kind == READING_TIMELINE && before) {
        if (before >= added->count)
            return;
        before = readings->count = 0;
    }
    VEC_EACH (const struct reading *const, reading, added)
        VEC_PUSH(readings, *reading);
    if (first->kind == READING_PROFILER) {
        add_profiler_steps(tenant, log, first->pid);
        VEC_SORT(&tenant->profiler_steps, compare_intervals);
        if (before)
            VEC_SORT(readings, compare_readings);
    }
    if (!tenant->allocator.trace)
        raise_to(&tenant->allocator.peak, readings_peak(added));
}

static void draw_reserved(struct parts *parts, struct tenant *tenant, const reading_list *readings)
{
    const struct reading *first = readings->items[0], *last = *VEC_LAST(readings);
    const struct override *given = override_for_file(
        &parts->overrides.clock_shift, tenant->owner->file, tenant->owner->host, false);

    tenant->has_held = known(first->reserved_bytes);
    tenant->reserved = curve_flat(larger(first->reserved_bytes, 0));
    VEC_EACH (const struct reading *const, reading, readings)
        if (known((*reading)->reserved_bytes))
            curve_add(&tenant->reserved, time_checked((*reading)->time.ns),
                      (*reading)->reserved_bytes);
    if (!known(time_checked(first->time.ns)) || time_checked(last->time.ns) < first->time.ns)
        return;
    tenant->reserved.start_ns = first->time.ns;
    tenant->reserved.end_ns = last->time.ns;
    if (given ? !known(given->number) : first->time.clock != STAMP_EPOCH)
        return;
    tenant->clock = RUN_CLOCK;
    tenant_shift(tenant, given ? given->number : 0);
}

/* By more than a summary loses when it cuts a figure to a whole unit. */
static bool is_clearly_above(int64_t bytes, int64_t printed)
{
    return known(bytes) && known(printed) && bytes > printed + printed / 100 + MIB;
}

bool tenant_message_is_highest(const struct tenant *tenant)
{
    const struct message_ref *ref = tenant_message(tenant);
    const reading_list *summaries = &tenant->readings[READING_SUMMARY];

    return ref && tenant_readings(tenant) == summaries &&
           is_clearly_above(message_of(ref)->allocated_bytes, readings_peak(summaries).allocated);
}

/* The figures of an allocator that has no snapshot. */
static void finish_without_trace(struct parts *parts, struct tenant *tenant)
{
    struct allocator *allocator = &tenant->allocator;
    const reading_list *readings = tenant_readings(tenant);
    const struct message_ref *ref = tenant_message(tenant);

    if (readings->count)
        allocator->end = counters_of(*VEC_LAST(readings));
    if (ref && (!readings->count || tenant_message_is_highest(tenant))) {
        allocator->end = (struct counters){NO_VALUE, message_of(ref)->allocated_bytes, NO_VALUE,
                                           message_of(ref)->reserved_bytes};
        if (readings->count) {
            allocator->peak.requested = allocator->peak.active = NO_VALUE;
            raise_to(&allocator->peak, allocator->end);
        }
    }
    if (readings->count && readings != &tenant->readings[READING_SUMMARY]) {
        allocator->history = HISTORY_PARTIAL;
        allocator->events = (int64_t)readings->count;
        allocator->steps = (int64_t)tenant->profiler_steps.count;
        draw_reserved(parts, tenant, readings);
    } else if (known(allocator->end.reserved)) {
        tenant->has_held = true;
        tenant->reserved = curve_flat(larger(allocator->peak.reserved, allocator->end.reserved));
        curve_add(&tenant->reserved, 0, allocator->end.reserved);
    }
}

/* A snapshot without a history has no peaks, but a summary or a manifest may. */
static void borrow_peaks(const struct parts *parts, struct tenant *tenant)
{
    struct counters *peak = &tenant->allocator.peak;
    struct counters stated = readings_peak(&tenant->readings[READING_SUMMARY]);
    const struct owner *owner = tenant->owner;

    if (known(owner->pid) && !known(peak->allocated)) {
        int64_t device = tenant->allocator.device;
        peak->allocated =
            hosts_property(parts, "peak_allocated_bytes", owner->host, owner->pid, device);
        peak->reserved =
            hosts_property(parts, "peak_reserved_bytes", owner->host, owner->pid, device);
    }
    /* A summary that is below the snapshot was printed earlier, and its peaks are out of date. */
    if (is_clearly_above(tenant->allocator.end.allocated, stated.allocated) ||
        is_clearly_above(tenant->allocator.end.reserved, stated.reserved))
        return;
    fill_in(&peak->requested, stated.requested);
    fill_in(&peak->allocated, stated.allocated);
    fill_in(&peak->reserved, stated.reserved);
}

const reading_list *tenant_readings(const struct tenant *tenant)
{
    return &tenant->readings[tenant->readings[READING_PROFILER].count   ? READING_PROFILER
                             : tenant->readings[READING_TIMELINE].count ? READING_TIMELINE
                                                                        : READING_SUMMARY];
}

void readings_finish(struct parts *parts)
{
    VEC_EACH (struct tenant *, tenant, &parts->tenants)
        if ((*tenant)->allocator.trace)
            borrow_peaks(parts, *tenant);
        else
            finish_without_trace(parts, *tenant);
}
