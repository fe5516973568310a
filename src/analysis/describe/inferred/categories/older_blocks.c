/* A block that is older than the trace and dies in it has no stack, but a loop repeats itself: a
 * traced block that is like it is its counterpart, and lends its category. Of several the
 * longest-lived counts, as the older block has lived long too. */
#include "analysis/describe/categories/rules.h"

/* How a counterpart is like the older block, best first. */
enum match {
    SAME_SIZE_AND_DEATH,
    SAME_DEATH,  /* for a cache, which grows from step to step */
    REPLACEMENT, /* of the same size, made and kept by an optimizer, which frees the older one */
    SAME_SIZE,   /* where the trace ends before the traced block is freed in its turn */
    MATCHES
};

struct search {
    struct labeller *labeller;
    struct map longest_lived; /* a key to the index of a block, or to -1 */
};

static uint64_t key_of(enum match match, int64_t bytes, uint32_t stack, enum phase phase)
{
    uint64_t death = match == SAME_SIZE ? 0 : (uint64_t)stack * PHASE_COUNT + phase;

    return (death * MATCHES + match) * UINT64_C(0x9e3779b97f4a7c15) +
           (match == SAME_DEATH ? 0 : (uint64_t)bytes);
}

static uint64_t own_key(enum match match, const struct lifetime *lifetime)
{
    uint32_t stack = lifetime->passes->has_free_stacks && match != REPLACEMENT
                         ? lifetime_free_stack(lifetime)
                         : STACK_EMPTY;

    return key_of(match, lifetime->block->requested_bytes, stack, lifetime_death_phase(lifetime));
}

static void offer(struct search *search, uint64_t key, const struct block *block)
{
    const struct block *blocks = search->labeller->trace->blocks.items;
    int64_t *best = map_find(&search->longest_lived, key);

    if (best && (*best < 0 || (int64_t)block->free_event - block->alloc_event >
                                  (int64_t)blocks[*best].free_event - blocks[*best].alloc_event))
        *best = block - blocks;
}

static void offer_in_every_way(struct search *search, const struct block *block)
{
    struct lifetime lifetime = lifetime_of(search->labeller, block);
    bool is_kept = block->free_event == EVENT_NEVER;

    if (block->alloc_event == EVENT_BEFORE || block->category == CATEGORY_WORKSPACE)
        return;
    if (!is_kept)
        offer(search, own_key(SAME_SIZE_AND_DEATH, &lifetime), block);
    if (!is_kept && block->category == CATEGORY_KV_CACHE)
        offer(search, own_key(SAME_DEATH, &lifetime), block);
    if (is_kept && lifetime.born == PHASE_OPTIMIZER)
        offer(search, key_of(REPLACEMENT, block->requested_bytes, STACK_EMPTY, PHASE_OPTIMIZER),
              block);
    if (is_kept || block->category == CATEGORY_GRADIENTS)
        offer(search, own_key(SAME_SIZE, &lifetime), block);
    /* The last block of `x = f(x)` is never freed, but the line that made it would free it. */
    if (is_kept && block->stack != STACK_EMPTY)
        offer(search,
              key_of(SAME_SIZE_AND_DEATH, block->requested_bytes, block->stack, lifetime.born),
              block);
}

static const struct block *find_counterpart(const struct search *search,
                                            const struct lifetime *lifetime)
{
    const struct block *blocks = search->labeller->trace->blocks.items;

    for (enum match match = 0; match < MATCHES; match++) {
        const int64_t *index = map_find(&search->longest_lived, own_key(match, lifetime));
        if (*index < 0 || !blocks)
            continue;
        const struct block *traced = &blocks[*index];
        int64_t bytes = lifetime->block->requested_bytes;
        if (traced->category == CATEGORY_TEMPORARIES && lifetime->death > lifetime->after->last &&
            lifetime_death_phase(lifetime) != PHASE_BETWEEN)
            continue; /* the older block lived through a pass, so it is no temporary */
        if (match == SAME_DEATH && llabs(traced->requested_bytes - bytes) > bytes / 2)
            continue;
        if (match == SAME_SIZE &&
            (lifetime_death_phase(lifetime) == PHASE_BACKWARD ||
             (lifetime_death_phase(lifetime) == PHASE_FORWARD &&
              lifetime->death <= lifetime->after->last && traced->category != CATEGORY_KV_CACHE)))
            continue;
        return traced;
    }
    return NULL;
}

void counterparts_lend_categories(struct labeller *labeller)
{
    VEC_EACH (const struct counterpart, pair, &labeller->counterparts) {
        pair->older->category = pair->traced->category;
        pair->older->weak = pair->traced->weak;
    }
}

void label_like_traced_blocks(struct labeller *labeller)
{
    const pass_list *passes = &labeller->passes->list;
    struct search search = {.labeller = labeller};
    block_list older = {0};

    VEC_EACH_POINTER (struct block, block, &labeller->unlabelled) {
        struct lifetime lifetime = lifetime_of(labeller, block);
        if (lifetime.birth != EVENT_BEFORE || lifetime.born != PHASE_UNKNOWN || !passes->count ||
            lifetime.death > VEC_LAST(passes)->last)
            continue;
        for (enum match match = 0; match < MATCHES; match++)
            map_at(&search.longest_lived, own_key(match, &lifetime), -1);
        VEC_PUSH(&older, block);
    }
    for (size_t i = 0; older.count && i < labeller->trace->blocks.count; i++)
        offer_in_every_way(&search, &labeller->trace->blocks.items[i]);
    VEC_EACH_POINTER (struct block, block, &older) {
        struct lifetime lifetime = lifetime_of(labeller, block);
        const struct block *traced = find_counterpart(&search, &lifetime);
        if (!traced)
            continue;
        rule_label(block, RULE_like_traced_blocks);
        VEC_PUSH(&labeller->counterparts, (struct counterpart){block, traced});
    }
    counterparts_lend_categories(labeller);
    VEC_RELEASE(&older);
    map_release(&search.longest_lived);
}
