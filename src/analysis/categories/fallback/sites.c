/* Between two forward passes, plain code both uses the last result and loads the next batch, and
 * one block's life does not tell which. Its line's other blocks do: a line that loads batches also
 * runs where no forward pass came before, and one that handles results where none follows. */
#include "analysis/categories/rules.h"

/* A site's entry in the map: flags, then a count and the latest gap of its blocks never freed. */
enum {
    LOADS_BATCHES = 1,
    HANDLES_RESULTS = 2,
    MAKES_ACTIVATIONS = 4,
    KEPT_ONE = 8,
    KEPT_MASK = 24,
    GAP_SHIFT = 5
};

/* Without stacks, the size stands in for the line. */
static uint64_t site_of(const struct life *life)
{
    return life->labeller->passes->has_stacks ? life->block->stack
                                              : (uint64_t)life->block->requested_bytes;
}

static void note(struct labeller *labeller, const struct life *life)
{
    bool follows_forward = life->before && life->before->phase == PHASE_FORWARD;
    bool precedes_forward = life->after && life->after->phase == PHASE_FORWARD;
    int64_t *entry = map_at(&labeller->sites, site_of(life), 0);

    /* What came before a partial trace is not known. */
    if (!life->before && labeller->trace->digest.history != HISTORY_WHOLE)
        return;
    if (precedes_forward && !follows_forward && life_reaches(life, life->after->first))
        *entry |= LOADS_BATCHES;
    if (follows_forward && !precedes_forward)
        *entry |= HANDLES_RESULTS;
    if (life->before && life->block->free_event == EVENT_NEVER &&
        (*entry & KEPT_MASK) != KEPT_MASK) {
        int64_t gap = (int64_t)life->before->first + 1;
        if (*entry >> GAP_SHIFT != gap)
            *entry = (gap << GAP_SHIFT) | ((*entry & ((1 << GAP_SHIFT) - 1)) + KEPT_ONE);
    }
}

void sites_survey(struct labeller *labeller)
{
    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        struct life life = life_of(labeller, *item);
        if (life.born == PHASE_BETWEEN && block_is_unlabelled(*item))
            note(labeller, &life);
    }
    if (labeller->passes->has_stacks)
        return;
    VEC_EACH (const struct block, block, &labeller->trace->blocks)
        if (block->category == CATEGORY_ACTIVATIONS)
            *map_at(&labeller->sites, (uint64_t)block->requested_bytes, 0) |= MAKES_ACTIVATIONS;
}

static int64_t entry_of(const struct life *life)
{
    const int64_t *entry = map_find(&life->labeller->sites, site_of(life));

    return entry ? *entry : 0;
}

bool site_loads_batches(const struct life *life)
{
    return entry_of(life) & LOADS_BATCHES;
}

bool site_handles_results(const struct life *life)
{
    return entry_of(life) & HANDLES_RESULTS;
}

bool site_makes_activations(const struct life *life)
{
    return entry_of(life) & MAKES_ACTIVATIONS;
}

/* It left blocks in three different gaps between passes. */
bool site_piles_up(const struct life *life)
{
    return life->block->free_event == EVENT_NEVER && (entry_of(life) & KEPT_MASK) == KEPT_MASK;
}
