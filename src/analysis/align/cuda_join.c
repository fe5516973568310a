/* Finds the snapshot of each process that CUPTI saw, by the addresses of its segments. These also
 * tie the two clocks, and what they leave over is the process's foreign memory. */
#include "analysis/align/segments.h"

enum {
    MAX_MARKS = 256, /* segments of one trace that are looked for */
    MAX_LAGS = 4096,
    FEWEST_TO_MOVE_A_CLOCK = 2,
};

#define SAME_LAG_NS (5 * MILLISECOND)
#define SAME_CLOCK_NS (50 * MILLISECOND)

struct mark {
    uint64_t address;
    int64_t size_bytes; /* NO_VALUE for mapped pages, which CUPTI reports one by one */
    int64_t time_ns;
};

typedef VEC(struct mark) mark_list;

struct pairing {
    struct cuda_use *use;
    struct tenant *tenant;
    int64_t matches;
    int64_t lag_ns; /* the trace's time less CUPTI's; NO_VALUE if the matches have no times */
};

static mark_list marks_of(const struct tenant *tenant)
{
    const struct trace *trace = tenant->allocator.trace;
    mark_list marks = {0};

    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        if (segment_event_change(event) > 0 && marks.count < MAX_MARKS)
            VEC_PUSH(&marks, (struct mark){
                                 event->address,
                                 event->action == ACTION_SEGMENT_MAP ? NO_VALUE : event->size_bytes,
                                 known_sum(time_from_us(event->time_us), tenant->shift_ns)});
    VEC_EACH (const struct dumped_segment, segment, &trace->segments)
        if (marks.count < MAX_MARKS)
            VEC_PUSH(&marks, (struct mark){segment->address,
                                           segment->is_expandable ? NO_VALUE : segment->size_bytes,
                                           NO_VALUE});
    return marks;
}

/* The allocations at one address form a chain, the earliest first. */
struct address_index {
    struct map first;
    int64_t *next;
};

static struct address_index index_addresses(const struct cuda_use *use)
{
    struct address_index index = {.next = xcalloc(use->allocations.count + 1, sizeof(int64_t))};

    for (size_t i = use->allocations.count; i-- > 0;) {
        if (use->allocations.items[i].size_bytes < MIB)
            continue; /* no segment is so small */
        int64_t *first = map_at(&index.first, use->allocations.items[i].address, -1);
        index.next[i] = *first;
        *first = (int64_t)i;
    }
    return index;
}

static int compare_lags(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* Addresses are used again, so the true lag is the one that most pairs agree on. */
static void find_common_lag(struct pairing *pairing, int64_t *lags, size_t count)
{
    size_t best = 0, best_count = 0;

    qsort(lags, count, sizeof *lags, compare_lags);
    for (size_t first = 0, end = 0; first < count; first++) {
        while (end < count && lags[end] - SAME_LAG_NS <= lags[first])
            end++;
        if (end - first > best_count) {
            best = first;
            best_count = end - first;
        }
    }
    pairing->matches = (int64_t)best_count;
    pairing->lag_ns = lags[best + best_count / 2];
}

static struct pairing pair_up(struct cuda_use *use, const struct address_index *index,
                              struct tenant *tenant, const mark_list *marks)
{
    struct pairing pairing = {use, tenant, 0, NO_VALUE};
    int64_t lags[MAX_LAGS];
    size_t count = 0;

    VEC_EACH (const struct mark, mark, marks) {
        const int64_t *first = map_find(&index->first, mark->address);
        bool found = false;
        for (int64_t i = first ? *first : -1; i >= 0 && count < MAX_LAGS; i = index->next[i]) {
            if (!may_equal(mark->size_bytes, use->allocations.items[i].size_bytes))
                continue;
            found = true;
            if (known(mark->time_ns) && use->stamps != STAMP_NONE)
                lags[count++] = mark->time_ns - use->allocations.items[i].from_ns;
        }
        pairing.matches += found;
    }
    if (count)
        find_common_lag(&pairing, lags, count);
    if (use->stamps == STAMP_EPOCH && count && llabs(pairing.lag_ns) > SAME_CLOCK_NS &&
        pairing.matches < FEWEST_TO_MOVE_A_CLOCK)
        pairing.matches = 0;
    return pairing;
}

static int compare_pairings(const void *left, const void *right)
{
    const struct pairing *a = left, *b = right;

    if (a->matches != b->matches)
        return COMPARE(b->matches, a->matches);
    if (known(a->lag_ns) && known(b->lag_ns) && llabs(a->lag_ns) != llabs(b->lag_ns))
        return COMPARE(llabs(a->lag_ns), llabs(b->lag_ns));
    return a->use->source != b->use->source ? COMPARE(a->use->source, b->use->source)
                                            : COMPARE(a->tenant->source, b->tenant->source);
}

static bool may_be_of(const struct parts *parts, const struct cuda_use *use,
                      const struct owner *owner)
{
    return may_equal(owner->pid, use->pid) &&
           hosts_may_equal(owner->host, parts->origins[use->source].host);
}

static int compare_changes(const void *left, const void *right)
{
    const struct point *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(b->bytes, a->bytes);
}

/* `shift_ns` puts CUPTI's times on the trace's own clock; NO_VALUE if nothing can. */
static void find_foreign(struct tenant *tenant, int64_t shift_ns)
{
    const struct cuda_use *use = tenant->cuda;
    struct segment_lives lives = segment_lives_of(tenant->allocator.trace);
    struct curve direct = curve_flat(0);
    point_list changes = {0};
    int64_t bytes = 0, last_segment_ns = use->total.end_ns;

    VEC_EACH (const struct cuda_allocation, allocation, &use->allocations) {
        if (segment_lives_include(&lives, allocation, shift_ns)) {
            last_segment_ns = allocation->from_ns;
            continue;
        }
        VEC_PUSH(&changes, (struct point){allocation->from_ns, allocation->size_bytes});
        if (allocation->to_ns != INT64_MAX)
            VEC_PUSH(&changes, (struct point){allocation->to_ns, -allocation->size_bytes});
    }
    VEC_SORT(&changes, compare_changes);
    VEC_EACH (const struct point, change, &changes)
        curve_add(&direct, change->time_ns, bytes += change->bytes);
    tenant->foreign = curve_sum(&direct, &use->pools);
    if (!known(shift_ns))
        tenant->untimed_foreign_bytes = curve_at(&tenant->foreign, last_segment_ns);
    VEC_RELEASE(&changes);
    VEC_RELEASE(&direct.points);
    segment_lives_release(&lives);
}

static void attach(const struct parts *parts, struct cuda_use *use, struct tenant *tenant)
{
    struct owner *owner = tenant->owner;

    use->tenant = tenant;
    tenant->cuda = use;
    tenant->foreign_until_ns =
        time_checked(hosts_property(parts, "cupti_ended_ns", owner->host, use->pid, NO_VALUE));
    owner->pid = known(use->pid) ? use->pid : owner->pid;
    owner->host = owner->host ? owner->host : parts->origins[use->source].host;
    owner->peak_pinned_bytes = use->peak_pinned_bytes;
    owner->peak_managed_bytes = use->peak_managed_bytes;
}

static const struct override *shift_given(const struct parts *parts, const struct cuda_use *use)
{
    return override_for_file(&parts->overrides.clock_shift, parts_source(parts, use->source)->file,
                             parts->origins[use->source].host, false);
}

static struct source_clock clock_of(const struct parts *parts, const struct pairing *pairing)
{
    const struct override *given = shift_given(parts, pairing->use);
    bool on_epoch = pairing->use->stamps == STAMP_EPOCH;

    if (given)
        return (struct source_clock){NO_VALUE, given->number, "given by --clock-shift"};
    if (known(pairing->lag_ns))
        return (struct source_clock){
            NO_VALUE, on_epoch && llabs(pairing->lag_ns) <= SAME_CLOCK_NS ? 0 : pairing->lag_ns,
            arena_printf(parts->arena,
                         "the times at which it and %s made %lld of the same segments",
                         pairing->tenant->owner->file, (long long)pairing->matches)};
    if (on_epoch)
        return (struct source_clock){NO_VALUE, 0, "its times count from the Unix epoch"};
    return (struct source_clock){NO_VALUE, NO_VALUE, "no segment that it shares has a time"};
}

static void join_pair(struct parts *parts, const struct pairing *pairing)
{
    struct cuda_use *use = pairing->use;
    struct tenant *tenant = pairing->tenant;
    struct source_clock clock = clock_of(parts, pairing);
    bool timed = known(clock.shift_ns) && known(tenant->reserved.start_ns);

    attach(parts, use, tenant);
    find_foreign(tenant, timed ? clock.shift_ns - tenant->shift_ns : NO_VALUE);
    if (timed) {
        curve_shift(&tenant->foreign, clock.shift_ns);
        curve_shift(&use->total, clock.shift_ns);
    }
    if (!parts->joined->clocks.items[use->source].evidence)
        parts_infer_clock(parts, use->source, clock, false);
    parts_infer(
        parts,
        (struct inference){
            parts_source(parts, use->source)->file, "allocator", tenant->owner->file,
            .evidence = pairing->matches
                            ? arena_printf(parts->arena,
                                           "%lld segments lie at addresses that it saw allocated",
                                           (long long)pairing->matches)
                            : "it has the same pid"});
}

static bool is_left_out(const struct parts *parts, const struct cuda_use *use)
{
    const struct override *given = shift_given(parts, use);

    return given && !known(given->number);
}

void cuda_join_snapshots(struct parts *parts)
{
    VEC(struct pairing) pairings = {0};
    size_t count = parts->cuda_uses.count ? parts->tenants.count : 0;
    mark_list *marks = xcalloc(count + 1, sizeof *marks);

    for (size_t i = 0; i < count; i++)
        marks[i] = marks_of(parts->tenants.items[i]);
    VEC_EACH (struct cuda_use *, each, &parts->cuda_uses) {
        struct cuda_use *use = *each;
        struct address_index index = index_addresses(use);
        for (size_t i = 0; i < count; i++) {
            struct tenant *tenant = parts->tenants.items[i];
            if (!may_be_of(parts, use, tenant->owner) || is_left_out(parts, use))
                continue;
            struct pairing pairing = pair_up(use, &index, tenant, &marks[i]);
            if (pairing.matches || (known(use->pid) && tenant->owner->pid == use->pid &&
                                    tenant->allocator.device == use->device))
                VEC_PUSH(&pairings, pairing);
        }
        map_release(&index.first);
        free(index.next);
    }
    VEC_SORT(&pairings, compare_pairings);
    VEC_EACH (const struct pairing, pairing, &pairings)
        if (!pairing->use->tenant && !pairing->tenant->cuda &&
            may_be_of(parts, pairing->use, pairing->tenant->owner))
            join_pair(parts, pairing);
    for (size_t i = 0; i < count; i++)
        VEC_RELEASE(&marks[i]);
    free(marks);
    VEC_RELEASE(&pairings);
}

/* Summaries and messages have no addresses and rarely a pid. Of the allocators that they show in
 * this file, or for its rank, or as the only one: the largest that fits in what CUPTI saw. */
static struct owner *printing_owner(const struct parts *parts, const struct cuda_use *use)
{
    int64_t rank = rank_in_path(parts_source(parts, use->source)->file);
    const struct tenant *best = NULL;

    VEC_EACH (struct tenant *const, each, &parts->tenants) {
        const struct tenant *tenant = *each;
        bool belongs = tenant->source == use->source || parts->owners.count == 1 ||
                       (known(rank) && tenant->owner->rank == rank);
        if (belongs && !tenant->owner->snapshot && !tenant->cuda && tenant->has_held &&
            may_equal(tenant->allocator.device, use->device) &&
            may_be_of(parts, use, tenant->owner) &&
            tenant->reserved.peak_bytes <= use->total.peak_bytes + use->total.peak_bytes / 100 &&
            (!best || tenant->reserved.peak_bytes > best->reserved.peak_bytes))
            best = tenant;
    }
    return best && !is_left_out(parts, use) ? best->owner : NULL;
}

/* The same process on another device, in a profiler's trace or in its output; else a new one. */
static struct owner *owner_for(struct parts *parts, const struct cuda_use *use)
{
    VEC_EACH (struct tenant *const, each, &parts->tenants) {
        const struct tenant *tenant = *each;
        if (tenant->cuda ? tenant->cuda->source == use->source && tenant->cuda->pid == use->pid
                         : known(use->pid) && tenant->owner->pid == use->pid &&
                               may_be_of(parts, use, tenant->owner) && !is_left_out(parts, use))
            return tenant->owner;
    }
    struct owner *owner = printing_owner(parts, use);
    if (owner)
        return owner;
    owner = parts_add_owner(parts, use->source);
    owner->rank = rank_in_path(owner->file);
    return owner;
}

/* Without segments to go by, foreign memory is not known: an allocator keeps its own curve, and a
 * process without one holds all that CUPTI saw. */
static void add_tenant(struct parts *parts, struct cuda_use *use)
{
    struct owner *owner = owner_for(parts, use);
    struct tenant *tenant = parts_tenant(parts, owner, use->device);
    const struct override *given = shift_given(parts, use);
    int64_t shift_ns = given ? given->number : use->stamps == STAMP_EPOCH ? 0 : NO_VALUE;

    if (known(shift_ns))
        curve_shift(&use->total, shift_ns);
    if (known(shift_ns) && !parts->joined->clocks.items[use->source].evidence)
        parts->joined->clocks.items[use->source] = (struct source_clock){
            NO_VALUE, shift_ns,
            given ? "given by --clock-shift" : "its times count from the Unix epoch"};
    if (!tenant || tenant->cuda) {
        tenant = parts_add_tenant(parts, owner, use->source, use->device);
        tenant->clock = known(shift_ns) ? RUN_CLOCK : parts_private_clock(use->source, use->stamps);
        tenant->foreign = curve_sum(&use->total, &tenant->reserved);
        tenant->reserved.start_ns = use->total.start_ns;
        tenant->reserved.end_ns = use->total.end_ns;
        tenant->has_held = true;
    }
    attach(parts, use, tenant);
}

void cuda_add_tenants(struct parts *parts)
{
    VEC_EACH (struct cuda_use *, use, &parts->cuda_uses)
        if (!(*use)->tenant)
            add_tenant(parts, *use);
}
