/* Backward passes in a trace without stacks. During a root gradient's life the graph unwinds: what
 * the forward pass saved dies, newest first, between allocations. Of overlapping scalars that span
 * the most of an unwinding, the root gradient is the last to be born. */
#include "analysis/describe/passes/passes.h"

enum {
    LOSS_WITHIN_EVENTS = 256, /* before the root gradient: the model's locals are freed between */
    /* So many steps of an unwinding are no chance. Following a loss halves what is needed, and so
     * does leaving gradients. */
    CERTAIN_STEPS = 8,
    PATIENCE_AT_FIRST = 64, /* events before the first step: the loss's backward is short */
    PATIENCE = 3000,        /* events between later steps: room to recompute a checkpoint */
    SLIVER = 50, /* real backward passes are more than one part in so many of a trace's events */
};

static bool is_scalar(const struct block *block)
{
    return block && block->requested_bytes <= SCALAR_BYTES;
}

static bool follows_loss(const struct trace *trace, const struct block *root, int32_t since)
{
    int32_t floor = (int32_t)larger(larger(since, 0), root->alloc_event - LOSS_WITHIN_EVENTS);

    for (int32_t event = root->alloc_event - 1; event >= floor; event--) {
        const struct block *loss = block_born_at(trace, event);
        if (loss && loss->requested_bytes == root->requested_bytes &&
            loss->free_event >= root->free_event)
            return true;
    }
    return false;
}

/* A step is the first free, since an allocation, of a block born between `since` and the scalar.
 * Counts those that go back in time, and gives 0 if they make no unwinding. */
static int count_steps(const struct trace *trace, const struct block *scalar, int32_t since,
                       int64_t *budget)
{
    int32_t previous = scalar->alloc_event, event = previous + 1;
    int64_t end = smaller(scalar->free_event, (int64_t)trace->events.count);
    int64_t deadline = (int64_t)event + PATIENCE_AT_FIRST;
    int back = 0, forth = 0, older = 0;
    bool allocated = false, leaves_blocks = false;

    for (; event < end && event < deadline; event++) {
        const struct block *born = block_born_at(trace, event);
        const struct block *freed = block_freed_at(trace, event);
        allocated |= born != NULL;
        leaves_blocks |= born && born->free_event > scalar->free_event;
        if (!freed || !allocated || freed->alloc_event > scalar->alloc_event ||
            freed->alloc_event < since)
            continue;
        /* Older blocks have no order, so many of them prove no more than a few. */
        if (freed->alloc_event != EVENT_BEFORE || older++ < CERTAIN_STEPS)
            ++*(freed->alloc_event <= previous ? &back : &forth);
        previous = freed->alloc_event;
        deadline = (int64_t)event + PATIENCE;
        allocated = false;
    }
    *budget -= event - scalar->alloc_event;
    if (event < end || back < CERTAIN_STEPS / 4 || 2 * back < 3 * forth)
        return 0;
    int needed = CERTAIN_STEPS >> leaves_blocks;
    return back >= needed || (2 * back >= needed && follows_loss(trace, scalar, since)) ? back : 0;
}

/* An unwinding of few steps is taken for chance if another has CERTAIN_STEPS times as many. */
static void add_pass(struct passes *passes, const struct block *root, int steps, int *longest)
{
    bool is_unfinished = root->free_event == EVENT_NEVER;
    int32_t last = is_unfinished ? (int32_t)passes->trace->events.count - 1 : root->free_event;

    if (steps < CERTAIN_STEPS && steps * CERTAIN_STEPS < *longest)
        return;
    if (*longest < CERTAIN_STEPS && *longest * CERTAIN_STEPS < steps)
        passes->list.count = 0;
    *longest = steps > *longest ? steps : *longest;
    VEC_PUSH(&passes->list,
             (struct pass){root->alloc_event, last, PHASE_BACKWARD, .is_cut_short = is_unfinished});
}

/* A trace that begins inside a backward pass has older blocks dying between allocations, until an
 * older scalar does. Returns that event; else -1. */
static int32_t end_of_opening_pass(const struct trace *trace, int32_t first_root)
{
    int steps = 0, steps_at_end = 0;
    int32_t end = -1;
    bool allocated = false;

    for (int32_t event = 0; event < first_root; event++) {
        const struct block *freed = block_freed_at(trace, event);
        allocated |= block_born_at(trace, event) != NULL;
        if (!freed || freed->alloc_event != EVENT_BEFORE)
            continue;
        steps += allocated;
        allocated = false;
        if (is_scalar(freed) && steps >= steps_at_end + CERTAIN_STEPS) {
            steps_at_end = steps;
            end = event;
        }
    }
    return end;
}

/* Short unwindings are chance, unless the model is small enough for them to fill the trace. */
static bool is_sliver(const struct passes *passes)
{
    size_t events = 0;

    VEC_EACH (const struct pass, pass, &passes->list)
        events += (size_t)(pass->last - pass->first);
    return events < passes->trace->events.count / SLIVER;
}

void backward_passes_find_by_shape(struct passes *passes)
{
    const struct trace *trace = passes->trace;
    int32_t count = (int32_t)trace->events.count, since = EVENT_BEFORE;
    int64_t budget = (int64_t)count * PATIENCE_AT_FIRST; /* keeps any trace linear */
    const struct block *root = NULL;
    int most_steps = 0, longest = 0;

    for (int32_t event = 0; event < count && budget > 0; event++) {
        const struct block *scalar = block_born_at(trace, event);
        if (root && event > root->free_event) {
            add_pass(passes, root, most_steps, &longest);
            since = most_steps < CERTAIN_STEPS ? since : event;
            root = NULL;
            most_steps = 0;
        }
        if (!is_scalar(scalar) || (scalar->free_event == EVENT_NEVER && !known(passes->last_oom)))
            continue;
        int steps = count_steps(trace, scalar, since, &budget);
        /* A scalar that is born in the pass and outlives it is the gradient of a small bias. */
        bool outlives_root = root && scalar->free_event > root->free_event;
        if (steps && (outlives_root ? 2 * steps > 3 * most_steps : 2 * steps >= most_steps)) {
            root = scalar;
            most_steps = steps > most_steps ? steps : most_steps;
        }
    }
    if (root)
        add_pass(passes, root, most_steps, &longest);
    if (longest < CERTAIN_STEPS && is_sliver(passes))
        passes->list.count = 0;
    int32_t end = passes->list.count ? end_of_opening_pass(trace, passes->list.items[0].first) : -1;
    if (end >= 0)
        VEC_PUSH(&passes->list, (struct pass){0, end, .phase = PHASE_BACKWARD});
    passes_sort(&passes->list);
}
