/* Between two forward passes, plain code both uses the last result and loads the next batch, and
 * one block's lifetime does not tell which. Its line's other blocks do: a line that loads batches
 * also runs where no forward pass came before, and one that handles results where none follows. */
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
static uint64_t site_of(const struct lifetime *lifetime)
{
    return lifetime->labeller->passes->has_stacks ? lifetime->block->stack
                                                  : (uint64_t)lifetime->block->requested_bytes;
}

static void note(struct labeller *labeller, const struct lifetime *lifetime)
{
    bool follows_forward = lifetime->before && lifetime->before->phase == PHASE_FORWARD;
    bool precedes_forward = lifetime->after && lifetime->after->phase == PHASE_FORWARD;
    int64_t *entry = map_at(&labeller->sites, site_of(lifetime), 0);

    /* What came before a partial trace is not known. */
    if (!lifetime->before && labeller->trace->digest.history != HISTORY_WHOLE)
        return;
    if (precedes_forward && !follows_forward && lifetime_reaches(lifetime, lifetime->after->first))
        *entry |= LOADS_BATCHES;
    if (follows_forward && !precedes_forward)
        *entry |= HANDLES_RESULTS;
    if (lifetime->before && lifetime->block->free_event == EVENT_NEVER &&
        (*entry & KEPT_MASK) != KEPT_MASK) {
        int64_t gap = (int64_t)lifetime->before->first + 1;
        if (*entry >> GAP_SHIFT != gap)
            *entry = (gap << GAP_SHIFT) | ((*entry & ((1 << GAP_SHIFT) - 1)) + KEPT_ONE);
    }
}

void sites_survey(struct labeller *labeller)
{
    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        struct lifetime lifetime = lifetime_of(labeller, *item);
        if (lifetime.born == PHASE_BETWEEN && block_is_unlabelled(*item))
            note(labeller, &lifetime);
    }
    if (labeller->passes->has_stacks)
        return;
    VEC_EACH (const struct block, block, &labeller->trace->blocks)
        if (block->category == CATEGORY_ACTIVATIONS)
            *map_at(&labeller->sites, (uint64_t)block->requested_bytes, 0) |= MAKES_ACTIVATIONS;
}

static int64_t entry_of(const struct lifetime *lifetime)
{
    const int64_t *entry = map_find(&lifetime->labeller->sites, site_of(lifetime));

    return entry ? *entry : 0;
}

bool site_loads_batches(const struct lifetime *lifetime)
{
    return entry_of(lifetime) & LOADS_BATCHES;
}

bool site_handles_results(const struct lifetime *lifetime)
{
    return entry_of(lifetime) & HANDLES_RESULTS;
}

bool site_makes_activations(const struct lifetime *lifetime)
{
    return entry_of(lifetime) & MAKES_ACTIVATIONS;
}

/* It left blocks in three different gaps between passes. */
bool site_piles_up(const struct lifetime *lifetime)
{
    return lifetime->block->free_event == EVENT_NEVER &&
           (entry_of(lifetime) & KEPT_MASK) == KEPT_MASK;
}
