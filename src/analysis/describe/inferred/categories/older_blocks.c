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

static uint64_t key_of(enum match match, int64_t bytes, uint32_t stack, enum phase phase)
{
    uint64_t death = match == SAME_SIZE ? 0 : (uint64_t)stack * PHASE_COUNT + phase;

    return (death * MATCHES + match) * UINT64_C(0x9e3779b97f4a7c15) +
           (match == SAME_DEATH ? 0 : (uint64_t)bytes);
}

static uint64_t own_key(enum match match, const struct lifetime *lifetime)
{
    uint32_t stack = match == REPLACEMENT ? STACK_EMPTY : lifetime->free_stack;

    return key_of(match, lifetime->block->requested_bytes, stack, lifetime_death_phase(lifetime));
}

/* `best` maps each key that an older block has to the index of a traced one, or to -1. */
static void offer(struct map *best, uint64_t key, const struct lifetime *lifetime)
{
    const struct block *blocks = lifetime->passes->trace->blocks.items;
    int64_t *index = map_find(best, key);

    if (index && (*index < 0 || lifetime->death - lifetime->birth >
                                    blocks[*index].free_event - blocks[*index].alloc_event))
        *index = lifetime->block - blocks;
}

static void offer_in_every_way(struct map *best, const struct passes *passes, struct block *block)
{
    struct lifetime lifetime = lifetime_of(passes, block);
    int64_t bytes = block->requested_bytes;
    bool is_kept = block->free_event == EVENT_NEVER;

    if (block->alloc_event == EVENT_BEFORE || block->category == CATEGORY_WORKSPACE)
        return;
    if (!is_kept)
        offer(best, own_key(SAME_SIZE_AND_DEATH, &lifetime), &lifetime);
    if (!is_kept && block->category == CATEGORY_KV_CACHE)
        offer(best, own_key(SAME_DEATH, &lifetime), &lifetime);
    if (is_kept && lifetime.born == PHASE_OPTIMIZER)
        offer(best, key_of(REPLACEMENT, bytes, STACK_EMPTY, PHASE_OPTIMIZER), &lifetime);
    if (is_kept || block->category == CATEGORY_GRADIENTS)
        offer(best, own_key(SAME_SIZE, &lifetime), &lifetime);
    /* The last block of `x = f(x)` is never freed, but the line that made it would free it. */
    if (is_kept && block->stack != STACK_EMPTY)
        offer(best, key_of(SAME_SIZE_AND_DEATH, bytes, block->stack, lifetime.born), &lifetime);
}

static bool needs_counterpart(const struct lifetime *lifetime)
{
    return lifetime->birth == EVENT_BEFORE && lifetime->born == PHASE_UNKNOWN && lifetime->after &&
           lifetime->death <= lifetime->passes->last_event;
}

static const struct block *find_counterpart(const struct map *best, const struct lifetime *lifetime)
{
    enum phase died = lifetime_death_phase(lifetime);
    bool outlives_pass = lifetime->death > lifetime->after->last;

    for (enum match match = 0; match < MATCHES; match++) {
        const int64_t *index = map_find(best, own_key(match, lifetime));
        if (*index < 0)
            continue;
        const struct block *traced = &lifetime->passes->trace->blocks.items[*index];
        int64_t bytes = lifetime->block->requested_bytes;
        if (traced->category == CATEGORY_TEMPORARIES && outlives_pass && died != PHASE_BETWEEN)
            continue; /* the older block lived through a pass, so it is no temporary */
        if (match == SAME_DEATH && llabs(traced->requested_bytes - bytes) > bytes / 2)
            continue;
        if (match == SAME_SIZE &&
            (died == PHASE_BACKWARD ||
             (died == PHASE_FORWARD && !outlives_pass && traced->category != CATEGORY_KV_CACHE)))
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
    struct map best = {0};

    VEC_EACH (const struct lifetime, older, &labeller->unlabelled)
        for (enum match match = 0; match < MATCHES && needs_counterpart(older); match++)
            map_at(&best, own_key(match, older), -1);
    for (size_t i = 0; best.count && i < labeller->trace->blocks.count; i++)
        offer_in_every_way(&best, labeller->passes, &labeller->trace->blocks.items[i]);
    VEC_EACH (const struct lifetime, older, &labeller->unlabelled) {
        const struct block *traced =
            needs_counterpart(older) ? find_counterpart(&best, older) : NULL;
        if (!traced)
            continue;
        rule_label(older->block, RULE_like_traced_blocks);
        ARENA_PUSH(&labeller->arena, &labeller->counterparts,
                   (struct counterpart){older->block, traced});
    }
    counterparts_lend_categories(labeller);
    map_release(&best);
}
