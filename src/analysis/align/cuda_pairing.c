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

struct pairing {
    struct cuda_use *use;
    struct device_process *recorded;
    const struct segments *segments; /* of its trace */
    int64_t matches;
    int64_t lag_ns; /* the trace's time less CUPTI's; NO_VALUE if the matches have no times */
};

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

/* Counts the trace's segments that are among CUPTI's `allocations`, which are by address. */
static void find_matches(struct pairing *pairing, const struct lookup *allocations)
{
    item_list landmarks = pairing->segments->lifetimes.all;
    int64_t lags[MAX_LAGS];
    size_t count = 0;

    landmarks.count = landmarks.count < MAX_LANDMARKS ? landmarks.count : MAX_LANDMARKS;
    ITEMS_EACH (const struct segment_lifetime, segment, landmarks) {
        item_list there = lookup_find(allocations, segment->address);
        int64_t made_ns = known_sum(segment->from_ns, pairing->recorded->shift_ns);
        bool found = false;
        for (size_t i = 0; i < there.count && count < MAX_LAGS; i++) {
            const struct cuda_change *allocation = there.items[i];
            if (!may_equal(segment->size_bytes, allocation->bytes))
                continue;
            found = true;
            if (known(made_ns) && pairing->use->stamps != STAMP_NONE)
                lags[count++] = made_ns - allocation->time_ns;
        }
        pairing->matches += found;
    }
    if (count)
        find_common_lag(pairing, lags, count);
    if (pairing->use->stamps == STAMP_EPOCH && count && llabs(pairing->lag_ns) > SAME_CLOCK_NS &&
        pairing->matches < FEWEST_TO_MOVE_A_CLOCK)
        pairing->matches = 0;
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
    return may_equal(process->pid, use->pid) && names_may_equal(process->host, use->origin->host);
}

/* `shift_ns` puts CUPTI's times on the trace's own clock; NO_VALUE if nothing can. */
static void find_foreign(const struct pairing *pairing, int64_t shift_ns)
{
    struct curve *foreign = &pairing->recorded->foreign;
    struct map are_segments = {0}; /* by address: whether the latest allocation there is one */
    int64_t last_segment_ns = pairing->use->total.end_ns;

    VEC_EACH (const struct cuda_change, change, &pairing->use->changes) {
        int64_t *is_segment = map_at(&are_segments, (uint64_t)change->address, false);
        if (change->bytes > 0)
            *is_segment = segments_include(pairing->segments, change, shift_ns);
        if (!*is_segment)
            curve_add(foreign, change->time_ns, curve_final(foreign) + change->bytes);
        else if (change->bytes > 0)
            last_segment_ns = change->time_ns;
    }
    if (!known(shift_ns))
        pairing->recorded->untimed_foreign_bytes = curve_at(foreign, last_segment_ns);
    map_release(&are_segments);
}

static void attach(const struct align_state *state, struct cuda_use *use,
                   struct device_process *recorded)
{
    struct process *process = recorded->process;

    use->device_process = recorded;
    recorded->cuda = use;
    process->pid = known(use->pid) ? use->pid : process->pid;
    process->host = process->host ? process->host : use->origin->host;
    process->cuda = use;
    recorded->foreign_until_ns =
        time_checked(process_stated(state, process, "cupti_ended_ns", NO_VALUE));
}

static struct source_clock clock_of(const struct align_state *state, const struct pairing *pairing)
{
    bool on_epoch = pairing->use->stamps == STAMP_EPOCH;
    struct source_clock clock =
        state_stated_clock(state, pairing->use->origin, on_epoch && !known(pairing->lag_ns));

    if (clock.evidence)
        return clock;
    if (!known(pairing->lag_ns))
        return (struct source_clock){NO_VALUE, NO_VALUE, "no segment that it shares has a time"};
    clock.shift_ns = on_epoch && llabs(pairing->lag_ns) <= SAME_CLOCK_NS ? 0 : pairing->lag_ns;
    clock.evidence =
        arena_printf(state->arena, "the times at which it and %s made %lld of the same segments",
                     pairing->recorded->process->file, (long long)pairing->matches);
    return clock;
}

static void accept_pairing(struct align_state *state, const struct pairing *pairing)
{
    struct cuda_use *use = pairing->use;
    struct device_process *recorded = pairing->recorded;
    struct source_clock clock = clock_of(state, pairing);
    bool timed = known(clock.shift_ns) && known(recorded->reserved.start_ns);

    attach(state, use, recorded);
    find_foreign(pairing, timed ? clock.shift_ns - recorded->shift_ns : NO_VALUE);
    if (timed) {
        curve_shift(&recorded->foreign, clock.shift_ns);
        curve_shift(&use->total, clock.shift_ns);
    }
    if (!use->origin->clock->evidence)
        state_infer_clock(state, use->origin, clock, false);
    const char *evidence =
        arena_printf(state->arena, "%lld segments lie at addresses that it saw allocated",
                     (long long)pairing->matches);
    state_infer(
        state, (struct inference){use->origin->file, "allocator", recorded->process->file,
                                  .evidence = pairing->matches ? evidence : "it has the same pid"});
}

static bool is_left_out(const struct align_state *state, const struct cuda_use *use)
{
    return !known(state_stated_clock(state, use->origin, true).shift_ns);
}

void cuda_pair_with_snapshots(struct align_state *state)
{
    VEC(struct pairing) pairings = {0};
    size_t count = state->cuda_uses.count ? state->device_processes.count : 0;
    struct segments *segments = arena_alloc(&state->scratch, count * sizeof *segments);

    for (size_t i = 0; i < count; i++)
        segments[i] =
            segments_of(&state->scratch, state->device_processes.items[i]->allocator.trace);
    VEC_EACH_POINTER (struct cuda_use, use, &state->cuda_uses) {
        struct lookup allocations = {.arena = &state->scratch};
        VEC_EACH (const struct cuda_change, change, &use->changes)
            if (change->bytes >= MIB && known(change->address)) /* no segment is smaller */
                lookup_add(&allocations, change->address, change);
        for (size_t i = 0; i < count; i++) {
            struct device_process *recorded = state->device_processes.items[i];
            struct pairing pairing = {use, recorded, &segments[i], 0, NO_VALUE};
            if (!may_be_of(use, recorded->process) || is_left_out(state, use))
                continue;
            find_matches(&pairing, &allocations);
            if (pairing.matches || (known(use->pid) && recorded->process->pid == use->pid &&
                                    recorded->allocator.device == use->device))
                ARENA_PUSH(&state->scratch, &pairings, pairing);
        }
    }
    VEC_SORT(&pairings, compare_pairings);
    VEC_EACH (const struct pairing, pairing, &pairings)
        if (!pairing->use->device_process && !pairing->recorded->cuda &&
            may_be_of(pairing->use, pairing->recorded->process))
            accept_pairing(state, pairing);
    for (size_t i = 0; i < count; i++)
        VEC_RELEASE(&segments[i].mapped);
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
    struct source_clock clock = state_stated_clock(state, use->origin, use->stamps == STAMP_EPOCH);

    if (known(clock.shift_ns))
        curve_shift(&use->total, clock.shift_ns);
    if (known(clock.shift_ns) && !use->origin->clock->evidence)
        *use->origin->clock = clock;
    if (!recorded || recorded->cuda) {
        recorded = state_add_device_process(state, process, use->origin, use->device);
        recorded->clock =
            known(clock.shift_ns) ? RUN_CLOCK : use->origin->private_clock + use->stamps;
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
