/* Where frees have no stacks of their own, a pass is first seen to end at its last allocation.
 * Some of the frees that follow belong to it too, and that decides what outlives it. */
#include "analysis/describe/passes/passes.h"

enum {
    LOSS_BLOCKS = 16, /* the most that a model makes after its result, to compute a loss */
    SMALL_RATIO = 4,  /* a block so many times smaller than a result is a mask or a statistic */
};

/* The last event before the next allocation. */
static int32_t end_of_frees(const struct trace *trace, int32_t event)
{
    while (event + 1 < (int32_t)trace->events.count && !block_born_at(trace, event + 1) &&
           trace->events.items[event + 1].action != ACTION_OOM)
        event++;
    return event;
}

/* Whether the caller still holds the model's result at `end`, in which case `dropped` was only a
 * local of the model. The result is the pass's newest block, unless that is a scalar loss. Before a
 * loss, it is a block about as large as `dropped` that outlives the backward pass too. */
static bool output_is_held(const struct passes *passes, const struct pass *pass, int32_t end,
                           const struct block *dropped)
{
    const struct pass *backward = pass_at(&passes->list, pass->next_backward);
    int looked_at = 0;

    for (int32_t event = pass->last; event >= pass->first && looked_at < LOSS_BLOCKS; event--) {
        const struct block *block = block_born_at(passes->trace, event);
        if (!block)
            continue;
        bool is_newest = looked_at++ == 0;
        if (block->requested_bytes <= SCALAR_BYTES || block->free_event <= end)
            continue;
        /* A convolution's scratch space is newer than its result. */
        if (is_newest ||
            (looked_at == 2 && dropped->alloc_event == pass->last &&
             block->stack == dropped->stack) ||
            (block->requested_bytes * SMALL_RATIO >= dropped->requested_bytes &&
             (!backward || block->free_event > backward->last)))
            return true;
    }
    return false;
}

/* The frees after a forward pass come in this order: the model's locals as it returns, its result
 * if the caller drops that, and then only small blocks. So the last large free ends the pass, or is
 * the first event after it. */
void run_ends_place_forward(const struct passes *passes, struct pass *pass, int32_t first,
                            int32_t end)
{
    const struct block *dropped = NULL;
    int64_t largest = (int64_t)SCALAR_BYTES * SMALL_RATIO;

    for (int32_t event = first; event <= end; event++) {
        const struct block *block = block_freed_at(passes->trace, event);
        if (block && block->alloc_event >= pass->first &&
            block->requested_bytes * SMALL_RATIO > largest) {
            dropped = block;
            largest = larger(largest, block->requested_bytes);
        }
    }
    if (dropped)
        pass->last = dropped->free_event - !output_is_held(passes, pass, end, dropped);
}

/* Extends the pass over the frees of its own blocks. For a backward pass only its newest blocks
 * count: an earlier one is a gradient, which zero_grad() frees after the pass. */
static void stretch_over_own_frees(const struct trace *trace, struct pass *pass)
{
    enum { NEWEST_EVENTS = 24 }; /* about what the last operation of a backward pass takes */
    int32_t end = end_of_frees(trace, pass->last), recent = pass->last - NEWEST_EVENTS;
    const struct block *newest = block_born_at(trace, pass->last);
    bool is_over = false;

    for (int32_t event = pass->last + 1; event <= end; event++) {
        const struct block *block = block_freed_at(trace, event);
        if (block && block->alloc_event == EVENT_BEFORE && block->requested_bytes <= SCALAR_BYTES &&
            pass->phase == PHASE_BACKWARD) {
            pass->last = event; /* its root gradient */
            return;
        }
        /* An optimizer that makes new state frees the old right after. */
        if (block && pass->phase == PHASE_OPTIMIZER && event == newest->alloc_event + 1 &&
            block->requested_bytes == newest->requested_bytes)
            pass->last = event;
        if (!block || block->alloc_event < pass->first)
            continue;
        is_over |= pass->phase == PHASE_BACKWARD && block->alloc_event < recent;
        if (!is_over)
            pass->last = event;
    }
}

void run_ends_stretch(struct passes *passes)
{
    VEC_EACH (struct pass, pass, &passes->list) {
        if (pass->is_cut_short || !block_born_at(passes->trace, pass->last))
            continue;
        if (pass->phase == PHASE_FORWARD)
            run_ends_place_forward(passes, pass, pass->last + 1,
                                   end_of_frees(passes->trace, pass->last));
        else
            stretch_over_own_frees(passes->trace, pass);
    }
}
