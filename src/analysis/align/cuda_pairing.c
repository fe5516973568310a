/* Finds the snapshot of each process that CUPTI saw, by the addresses of its segments. These also
 * tie the two clocks, and what they leave over is the process's foreign memory. */
#include "analysis/align/segments.h"

enum {
    MAX_LANDMARKS = 256,        /* a trace's first segments tell it from others; more only cost */
    MAX_LAGS = 4096,            /* room for each of their addresses to be used 16 times */
    FEWEST_TO_MOVE_A_CLOCK = 2, /* every process gets the same first address, so one is chance */
};

/* The lags of one process differ by the duration of a cudaMalloc, usually a millisecond or so. */
#define SAME_LAG_NS (5 * MILLISECOND)
/* A lag below this is that duration on a busy host, and no error of the clock. */
#define SAME_CLOCK_NS (50 * MILLISECOND)

/* A segment of the trace that is looked for among CUPTI's allocations. */
struct landmark {
    uint64_t address;
    int64_t size_bytes; /* NO_VALUE for mapped pages, which CUPTI reports one by one */
    int64_t time_ns;
};

typedef VEC(struct landmark) landmark_list;

struct pairing {
    struct cuda_use *use;
    struct device_process *recorded;
    int64_t matches;
    int64_t lag_ns; /* the trace's time less CUPTI's; NO_VALUE if the matches have no times */
};

static landmark_list landmarks_of(const struct device_process *recorded)
{
    const struct trace *trace = recorded->allocator.trace;
    landmark_list landmarks = {0};

    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        if (segment_event_change(event) > 0 && landmarks.count < MAX_LANDMARKS)
            VEC_PUSH(&landmarks,
                     (struct landmark){
                         event->address,
                         event->action == ACTION_SEGMENT_MAP ? NO_VALUE : event->size_bytes,
                         known_sum(time_from_us(event->time_us), recorded->shift_ns)});
    VEC_EACH (const struct dumped_segment, segment, &trace->segments)
        if (landmarks.count < MAX_LANDMARKS)
            VEC_PUSH(&landmarks,
                     (struct landmark){segment->address,
                                       segment->is_expandable ? NO_VALUE : segment->size_bytes,
                                       NO_VALUE});
    return landmarks;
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

/* Addresses are used again, so the true lag is the one that most pairs agree on. */
static void find_common_lag(struct pairing *pairing, int64_t *lags, size_t count)
{
    size_t best = 0, best_count = 0;

    qsort(lags, count, sizeof *lags, compare_keys);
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
                              struct device_process *recorded, const landmark_list *landmarks)
{
    struct pairing pairing = {use, recorded, 0, NO_VALUE};
    int64_t lags[MAX_LAGS];
    size_t count = 0;

    VEC_EACH (const struct landmark, landmark, landmarks) {
        const int64_t *first = map_find(&index->first, landmark->address);
        bool found = false;
        for (int64_t i = first ? *first : -1; i >= 0 && count < MAX_LAGS; i = index->next[i]) {
            if (!may_equal(landmark->size_bytes, use->allocations.items[i].size_bytes))
                continue;
            found = true;
            if (known(landmark->time_ns) && use->stamps != STAMP_NONE)
                lags[count++] = landmark->time_ns - use->allocations.items[i].from_ns;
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
    return a->use->origin != b->use->origin ? COMPARE(a->use->origin, b->use->origin)
                                            : COMPARE(a->recorded->origin, b->recorded->origin);
}

static bool may_be_of(const struct cuda_use *use, const struct process *process)
{
    return may_equal(process->pid, use->pid) && hosts_may_equal(process->host, use->origin->host);
}

static int compare_changes(const void *left, const void *right)
{
    const struct point *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(b->bytes, a->bytes);
}

/* `shift_ns` puts CUPTI's times on the trace's own clock; NO_VALUE if nothing can. */
static void find_foreign(struct device_process *recorded, int64_t shift_ns)
{
    const struct cuda_use *use = recorded->cuda;
    struct segment_lifetimes lifetimes = segment_lifetimes_of(recorded->allocator.trace);
    struct curve direct = curve_flat(0);
    point_list changes = {0};
    int64_t bytes = 0, last_segment_ns = use->total.end_ns;

    VEC_EACH (const struct cuda_allocation, allocation, &use->allocations) {
        if (segment_lifetimes_include(&lifetimes, allocation, shift_ns)) {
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
    recorded->foreign = curve_sum(&direct, &use->pools);
    if (!known(shift_ns))
        recorded->untimed_foreign_bytes = curve_at(&recorded->foreign, last_segment_ns);
    VEC_RELEASE(&changes);
    VEC_RELEASE(&direct.points);
    segment_lifetimes_release(&lifetimes);
}

static void attach(const struct align_state *state, struct cuda_use *use,
                   struct device_process *recorded)
{
    struct process *process = recorded->process;

    use->device_process = recorded;
    recorded->cuda = use;
    recorded->foreign_until_ns =
        time_checked(hosts_property(state, "cupti_ended_ns", process->host, use->pid, NO_VALUE));
    process->pid = known(use->pid) ? use->pid : process->pid;
    process->host = process->host ? process->host : use->origin->host;
    process->peak_pinned_bytes = use->peak_pinned_bytes;
    process->peak_managed_bytes = use->peak_managed_bytes;
}

static struct source_clock clock_of(const struct align_state *state, const struct pairing *pairing)
{
    const struct override *given = state_given_shift(state, pairing->use->origin);
    bool on_epoch = pairing->use->stamps == STAMP_EPOCH;

    if (given || (on_epoch && !known(pairing->lag_ns)))
        return clock_as_stated(given);
    if (known(pairing->lag_ns))
        return (struct source_clock){
            NO_VALUE, on_epoch && llabs(pairing->lag_ns) <= SAME_CLOCK_NS ? 0 : pairing->lag_ns,
            arena_printf(state->arena,
                         "the times at which it and %s made %lld of the same segments",
                         pairing->recorded->process->file, (long long)pairing->matches)};

    return (struct source_clock){NO_VALUE, NO_VALUE, "no segment that it shares has a time"};
}

static void accept_pairing(struct align_state *state, const struct pairing *pairing)
{
    struct cuda_use *use = pairing->use;
    struct device_process *recorded = pairing->recorded;
    struct source_clock clock = clock_of(state, pairing);
    bool timed = known(clock.shift_ns) && known(recorded->reserved.start_ns);

    attach(state, use, recorded);
    find_foreign(recorded, timed ? clock.shift_ns - recorded->shift_ns : NO_VALUE);
    if (timed) {
        curve_shift(&recorded->foreign, clock.shift_ns);
        curve_shift(&use->total, clock.shift_ns);
    }
    if (!use->origin->clock->evidence)
        state_infer_clock(state, use->origin, clock, false);
    state_infer(
        state,
        (struct inference){
            use->origin->file, "allocator", recorded->process->file,
            .evidence = pairing->matches
                            ? arena_printf(state->arena,
                                           "%lld segments lie at addresses that it saw allocated",
                                           (long long)pairing->matches)
                            : "it has the same pid"});
}

static bool is_left_out(const struct align_state *state, const struct cuda_use *use)
{
    const struct override *given = state_given_shift(state, use->origin);

    return given && !known(given->number);
}

void cuda_pair_with_snapshots(struct align_state *state)
{
    VEC(struct pairing) pairings = {0};
    size_t count = state->cuda_uses.count ? state->device_processes.count : 0;
    landmark_list *landmarks = xcalloc(count + 1, sizeof *landmarks);

    for (size_t i = 0; i < count; i++)
        landmarks[i] = landmarks_of(state->device_processes.items[i]);
    VEC_EACH_POINTER (struct cuda_use, use, &state->cuda_uses) {
        struct address_index index = index_addresses(use);
        for (size_t i = 0; i < count; i++) {
            struct device_process *recorded = state->device_processes.items[i];
            if (!may_be_of(use, recorded->process) || is_left_out(state, use))
                continue;
            struct pairing pairing = pair_up(use, &index, recorded, &landmarks[i]);
            if (pairing.matches || (known(use->pid) && recorded->process->pid == use->pid &&
                                    recorded->allocator.device == use->device))
                VEC_PUSH(&pairings, pairing);
        }
        map_release(&index.first);
        free(index.next);
    }
    VEC_SORT(&pairings, compare_pairings);
    VEC_EACH (const struct pairing, pairing, &pairings)
        if (!pairing->use->device_process && !pairing->recorded->cuda &&
            may_be_of(pairing->use, pairing->recorded->process))
            accept_pairing(state, pairing);
    for (size_t i = 0; i < count; i++)
        VEC_RELEASE(&landmarks[i]);
    free(landmarks);
    VEC_RELEASE(&pairings);
}

/* Summaries and messages have no addresses and rarely a pid. Of the allocators that they show in
 * this file, or for its rank, or as the only one: the largest that fits in what CUPTI saw. */
static struct process *printing_process(const struct align_state *state, const struct cuda_use *use)
{
    int64_t rank = rank_in_path(use->origin->file);
    const struct device_process *best = NULL;

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        bool belongs = recorded->origin == use->origin || state->processes.count == 1 ||
                       (known(rank) && recorded->process->rank == rank);
        if (belongs && !recorded->process->snapshot && !recorded->cuda && recorded->has_held &&
            may_equal(recorded->allocator.device, use->device) &&
            may_be_of(use, recorded->process) &&
            recorded->reserved.peak_bytes <= use->total.peak_bytes + use->total.peak_bytes / 100 &&
            (!best || recorded->reserved.peak_bytes > best->reserved.peak_bytes))
            best = recorded;
    }
    return best && !is_left_out(state, use) ? best->process : NULL;
}

/* The same process on another device, in a profiler's trace or in its output; else a new one. */
static struct process *process_for(struct align_state *state, const struct cuda_use *use)
{
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        if (recorded->cuda
                ? recorded->cuda->origin == use->origin && recorded->cuda->pid == use->pid
                : known(use->pid) && recorded->process->pid == use->pid &&
                      may_be_of(use, recorded->process) && !is_left_out(state, use))
            return recorded->process;
    }
    struct process *process = printing_process(state, use);
    if (process)
        return process;
    process = state_add_process(state, use->origin);
    process->rank = rank_in_path(process->file);
    return process;
}

/* Without segments to go by, foreign memory is not known: an allocator keeps its own curve, and a
 * process without one holds all that CUPTI saw. */
static void add_device_process(struct align_state *state, struct cuda_use *use)
{
    struct process *process = process_for(state, use);
    struct device_process *recorded = state_device_process(state, process, use->device);
    const struct override *given = state_given_shift(state, use->origin);
    int64_t shift_ns = given ? given->number : use->stamps == STAMP_EPOCH ? 0 : NO_VALUE;

    if (known(shift_ns))
        curve_shift(&use->total, shift_ns);
    if (known(shift_ns) && !use->origin->clock->evidence)
        *use->origin->clock = clock_as_stated(given);
    if (!recorded || recorded->cuda) {
        recorded = state_add_device_process(state, process, use->origin, use->device);
        recorded->clock = known(shift_ns) ? RUN_CLOCK : use->origin->private_clock + use->stamps;
        recorded->foreign = curve_sum(&use->total, &recorded->reserved);
        recorded->reserved.start_ns = use->total.start_ns;
        recorded->reserved.end_ns = use->total.end_ns;
        recorded->has_held = true;
    }
    attach(state, use, recorded);
}

void cuda_add_device_processes(struct align_state *state)
{
    VEC_EACH_POINTER (struct cuda_use, use, &state->cuda_uses)
        if (!use->device_process)
            add_device_process(state, use);
}
