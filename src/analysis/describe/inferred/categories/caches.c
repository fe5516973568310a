/* A key-value cache that no library class names. Each decoding step leaves a set of equal blocks,
 * one or two for each layer, which the next step uses or replaces with slightly larger ones. Their
 * lifetimes alone have made them activations, so these searches label them again. */
#include "analysis/describe/categories/rules.h"

/* The set of equal blocks, among those that outlive a pass, that holds the most bytes. */
struct kept_set {
    const struct pass *pass;
    int64_t size_bytes, count, first_death;
};

static struct kept_set find_set(const struct trace *trace, const struct pass *pass)
{
    struct kept_set set = {pass, 0, 0, EVENT_NEVER};
    struct map counts = {0}, first_deaths = {0}; /* by size */

    BLOCKS_BETWEEN (block, trace, pass->first, pass->last) {
        if (block->rule != RULE_outlives_forward)
            continue;
        int64_t bytes = block->requested_bytes, count = ++*map_at(&counts, (uint64_t)bytes, 0);
        int64_t *death = map_at(&first_deaths, (uint64_t)bytes, EVENT_NEVER);
        *death = smaller(*death, block->free_event);
        if (count >= 2 && count * bytes > set.count * set.size_bytes)
            set = (struct kept_set){pass, bytes, count, *death};
    }
    map_release(&counts);
    map_release(&first_deaths);
    return set;
}

static bool replaces(const struct kept_set *newer, const struct kept_set *older)
{
    return older->count && newer->count >= older->count && newer->size_bytes > older->size_bytes &&
           newer->size_bytes <= 2 * older->size_bytes && older->first_death > newer->pass->first &&
           older->first_death < newer->pass->next_forward;
}

void label_growing_caches(struct labeller *labeller)
{
    struct trace *trace = labeller->trace;
    struct kept_set sets[3] = {0}; /* newest first; one growth alone may be a larger batch */

    VEC_EACH (const struct pass, pass, &labeller->passes->list) {
        if (pass->phase != PHASE_FORWARD || pass->is_differentiated)
            continue;
        sets[2] = sets[1];
        sets[1] = sets[0];
        sets[0] = find_set(trace, pass);
        if (replaces(&sets[0], &sets[1]) && replaces(&sets[1], &sets[2]) &&
            sets[0].size_bytes - sets[1].size_bytes == sets[1].size_bytes - sets[2].size_bytes)
            for (size_t i = 0; i < COUNT_OF(sets); i++)
                BLOCKS_BETWEEN (block, trace, sets[i].pass->first, sets[i].pass->last)
                    if (block->rule == RULE_outlives_forward &&
                        block->requested_bytes == sets[i].size_bytes)
                        rule_label(&trace->blocks.items[block - trace->blocks.items],
                                   RULE_growing_cache);
    }
}

/* Under generate(), what a forward pass keeps is its logits, once, and each layer's cache. */
void label_decoding_caches(struct labeller *labeller)
{
    struct block *blocks = labeller->trace->blocks.items;
    struct map firsts = {0}; /* by stack, size and pass: the index of the first such block */

    if (!(labeller->passes->traits & TRAIT_GENERATES))
        return;
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        if (block->rule != RULE_outlives_forward)
            continue;
        struct lifetime lifetime = lifetime_of(labeller->passes, block);
        uint64_t key = hash_mix(stack_and_size(block), (uint64_t)lifetime.pass_end);
        if ((lifetime.traits & TRAIT_GENERATES) && lifetime.death >= lifetime.next_forward &&
            *map_at(&firsts, key, block - blocks) != block - blocks) {
            rule_label(&blocks[*map_find(&firsts, key)], RULE_decoding_cache);
            rule_label(block, RULE_decoding_cache);
        }
    }
    map_release(&firsts);
}
