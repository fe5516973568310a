/* A block that is older than the trace and dies in it has no stack, but a loop repeats itself: a
 * traced block of the same size that is freed in the same way is its twin, and lends its category.
 * Of several twins the longest-lived counts, as the older block has lived long too. */
#include "analysis/attribution/rules.h"

static bool needs_twin(struct labeller *labeller, const struct block *block)
{
    if (block->alloc_event != EVENT_BEFORE || !block_is_unlabelled(block))
        return false;
    struct life life = life_of(labeller, block);
    return life.born == PHASE_UNKNOWN && !life_is_lasting(&life);
}

/* Sizes change from step to step in a growing cache, so the manner of death alone is a key too. */
static uint64_t death_key(const struct life *life, bool with_size)
{
    uint64_t manner = (uint64_t)life_free_stack(life) * PHASE_COUNT + life_death_phase(life);

    return manner * UINT64_C(0x9e3779b97f4a7c15) +
           (with_size ? (uint64_t)life->block->requested_bytes + 1 : 0);
}

static int64_t age_at_death(const struct block *block)
{
    return (int64_t)block->free_event - block->alloc_event;
}

static void offer(struct map *twins, uint64_t key, const struct trace *trace,
                  const struct block *block)
{
    int64_t *best = map_find(twins, key);

    if (best && (*best < 0 || age_at_death(block) > age_at_death(&trace->blocks.items[*best])))
        *best = block - trace->blocks.items;
}

static void adopt(struct labeller *labeller, struct block *block, const struct block *twin)
{
    enum category category = twin->category;

    if (block_is_unlabelled(twin)) {
        /* Plain code made it, and the rules for that come later. */
        struct life life = life_of(labeller, twin);
        if (life.born == PHASE_UNKNOWN)
            return;
        if (life.after && life.after->phase == PHASE_BACKWARD &&
            life_reaches(&life, life.after->first))
            category = CATEGORY_ACTIVATIONS;
        else
            category =
                life_reaches(&life, life.next_forward) ? CATEGORY_INPUTS : CATEGORY_TEMPORARIES;
    }
    rule_label(block, RULE_LIKE_TRACED_BLOCKS);
    block->category = (uint8_t)category;
    block->weak = twin->weak;
}

void twins_search(struct labeller *labeller)
{
    const struct trace *trace = labeller->trace;
    struct map twins = {0}; /* death_key to the index of a block, or -1 */
    block_list older = {0};

    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        if (!needs_twin(labeller, *item))
            continue;
        struct life life = life_of(labeller, *item);
        map_at(&twins, death_key(&life, true), -1);
        if (life_free_stack(&life) != STACK_EMPTY)
            map_at(&twins, death_key(&life, false), -1);
        VEC_PUSH(&older, *item);
    }
    for (size_t i = 0; older.count && i < trace->blocks.count; i++) {
        struct life life = {labeller, &trace->blocks.items[i], .pass = NULL};
        if (life.block->alloc_event == EVENT_BEFORE || life.block->free_event == EVENT_NEVER)
            continue;
        offer(&twins, death_key(&life, true), trace, life.block);
        if (life.block->category == CATEGORY_KV_CACHE || life.block->category == CATEGORY_GRADIENTS)
            offer(&twins, death_key(&life, false), trace, life.block);
    }
    VEC_EACH (struct block *, item, &older) {
        struct life life = life_of(labeller, *item);
        const int64_t *twin = map_find(&twins, death_key(&life, true));
        if (!twin || *twin < 0)
            twin = map_find(&twins, death_key(&life, false));
        if (twin && *twin >= 0)
            adopt(labeller, *item, &trace->blocks.items[*twin]);
    }
    VEC_RELEASE(&older);
    map_release(&twins);
}
