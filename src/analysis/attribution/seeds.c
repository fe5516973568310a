/* Backward passes in a trace without stacks. backward() makes a scalar, the seed, and frees it on
 * return. In between, the graph unwinds: what the forward pass saved dies newest first, between
 * allocations. Other scalars, such as the loss, span the unwinding too, but the seed most tightly.
 */
#include "analysis/attribution/passes.h"

enum {
    FEWEST_STEPS = 3,
    /* How many events may pass before the unwinding's first step, and between later ones. */
    PATIENCE_AT_FIRST = 128,
    PATIENCE = 8192,
};

typedef VEC(int32_t) event_list;

static const struct block *scalar_born_at(const struct trace *trace, int32_t event)
{
    const struct block *block = block_born_at(trace, event);

    return block && block->requested_bytes <= SCALAR_BYTES ? block : NULL;
}

/* The frees, in the scalar's life, that each reach further back toward `since` than any before.
 * Returns the number of events looked at. */
static int32_t find_unwinding(const struct trace *trace, const struct block *scalar, int32_t since,
                              event_list *steps)
{
    int32_t oldest = scalar->alloc_event, event = oldest + 1;
    int64_t deadline = (int64_t)event + PATIENCE_AT_FIRST;
    bool allocated = false;

    steps->count = 0;
    for (; event < (int32_t)trace->events.count && event < scalar->free_event && event < deadline;
         event++) {
        const struct block *block = block_freed_at(trace, event);
        allocated |= block_born_at(trace, event) != NULL;
        if (!block || block->alloc_event >= oldest || block->alloc_event < since)
            continue;
        oldest = block->alloc_event;
        if (allocated) {
            VEC_PUSH(steps, event);
            deadline = (int64_t)event + PATIENCE;
        }
        allocated = false;
    }
    return event - scalar->alloc_event;
}

/* The shortest-lived scalar inside the life of `loss` that spans most of the steps; else NULL. */
static const struct block *find_seed(const struct trace *trace, const struct block *loss,
                                     const event_list *steps)
{
    const struct block *seed = NULL;
    size_t most = steps->count / 2 + 1, missed = 0;

    most = most < FEWEST_STEPS ? FEWEST_STEPS : most;
    for (int32_t event = loss->alloc_event + 1; missed + most <= steps->count; event++) {
        const struct block *scalar = scalar_born_at(trace, event);
        if (event == steps->items[missed])
            missed++;
        else if (scalar && scalar->requested_bytes == loss->requested_bytes &&
                 scalar->free_event <= loss->free_event &&
                 scalar->free_event > steps->items[missed + most - 1] &&
                 (!seed || scalar->free_event - event < seed->free_event - seed->alloc_event))
            seed = scalar;
    }
    return seed;
}

void seeds_find_backward_passes(struct passes *passes)
{
    const struct trace *trace = passes->trace;
    int32_t count = (int32_t)trace->events.count, since = 0;
    int64_t budget = (int64_t)count * PATIENCE_AT_FIRST; /* keeps any trace linear */
    event_list steps = {0};

    for (int32_t event = 0; event < count && budget > 0; event++) {
        const struct block *loss = scalar_born_at(trace, event);
        if (!loss)
            continue;
        budget -= find_unwinding(trace, loss, since, &steps);
        const struct block *seed = find_seed(trace, loss, &steps);
        if (!seed)
            continue;
        bool unfinished = seed->free_event == EVENT_NEVER;
        event = unfinished ? count - 1 : seed->free_event;
        since = event + 1;
        VEC_PUSH(&passes->list, (struct pass){seed->alloc_event, event, PHASE_BACKWARD,
                                              .is_cut_short = unfinished});
    }
    VEC_RELEASE(&steps);
}
