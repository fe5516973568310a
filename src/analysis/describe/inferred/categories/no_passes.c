/* A trace without stacks shows its passes only through a backward pass. With none, two kinds of job
 * can still be told by their shape, and any other stays unknown:
 *
 *   - decoding replaces each block of its cache with one that is longer by a token;
 *   - a first forward pass that runs out of memory piles up blocks that dwarf the model. */
#include "analysis/describe/categories/rules.h"

enum {
    /* Growths by one amount: two layers' keys and values, over four tokens. */
    FEWEST_GROWTHS = 16,
    FEWEST_WEIGHTS = 16, /* fewer blocks at the start may be data */
};

static void label(struct block *block, enum category category)
{
    if (block_is_unlabelled(block))
        rule_label_as(block, RULE_job_shape, category);
}

/* The somewhat smaller block that is freed right after this one is made; else NULL. */
static struct block *replaced_by(struct trace *trace, const struct block *block)
{
    int32_t event = block->alloc_event + 1;

    if (block->alloc_event == EVENT_BEFORE || event >= (int32_t)trace->events.count ||
        !block_freed_at(trace, event))
        return NULL;
    struct block *old = &trace->blocks.items[trace->events.items[event].index];
    return old->requested_bytes < block->requested_bytes &&
                   old->requested_bytes * 2 > block->requested_bytes
               ? old
               : NULL;
}

/* Two layers may differ in size by chance. So a growth counts only if the block that it replaces
 * had itself grown by the same amount. Returns the cache's first birth; else EVENT_NEVER. */
static int64_t label_decoding(struct trace *trace)
{
    struct map chains = {0};
    int64_t first = EVENT_NEVER;

    VEC_EACH (const struct block, block, &trace->blocks) {
        const struct block *old = replaced_by(trace, block),
                           *older = old ? replaced_by(trace, old) : NULL;
        int64_t growth = old ? block->requested_bytes - old->requested_bytes : 0;
        if (older && old->requested_bytes - older->requested_bytes == growth)
            ++*map_at(&chains, (uint64_t)growth, 0);
    }
    VEC_EACH (struct block, block, &trace->blocks) {
        struct block *old = chains.count ? replaced_by(trace, block) : NULL;
        const int64_t *count =
            old ? map_find(&chains, (uint64_t)(block->requested_bytes - old->requested_bytes))
                : NULL;
        if (count && *count >= FEWEST_GROWTHS) {
            label(block, CATEGORY_KV_CACHE);
            label(old, CATEGORY_KV_CACHE);
            first = smaller(first, old->alloc_event);
        }
    }
    map_release(&chains);
    return first;
}

/* How many blocks at the start of a whole trace are a model: none is freed, and the next is larger
 * than all of them. 0 if there is no such run. */
static size_t count_weights(const struct trace *trace)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        if (i >= FEWEST_WEIGHTS && block->requested_bytes > bytes)
            return i;
        if (block->free_event != EVENT_NEVER)
            break;
        bytes += block->requested_bytes;
    }
    return 0;
}

/* A free before the OOM shows that a pass ran, as loading data frees nothing. The first large block
 * stays unknown: it may be the batch or the first activation. */
static void label_first_forward(struct trace *trace, int64_t oom)
{
    size_t weights =
        trace->digest.history == HISTORY_WHOLE && trace_fatal_oom(trace) ? count_weights(trace) : 0;
    bool has_scratch = false;

    VEC_EACH (const struct block, block, &trace->blocks)
        has_scratch |= block->free_event < oom;
    for (size_t i = 0; weights && has_scratch && i < trace->blocks.count; i++) {
        struct block *block = &trace->blocks.items[i];
        if (i != weights)
            label(block, i < weights               ? CATEGORY_PARAMETERS
                         : block->free_event > oom ? CATEGORY_ACTIVATIONS
                                                   : CATEGORY_TEMPORARIES);
    }
}

void label_job_shape(struct labeller *labeller)
{
    if (labeller->passes->has_stacks || labeller->passes->list.count)
        return;
    int64_t first_cache = label_decoding(labeller->trace);
    if (first_cache == EVENT_NEVER)
        label_first_forward(labeller->trace, labeller->passes->last_oom);
    else
        VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled)
            if (lifetime->death == EVENT_NEVER && lifetime->birth <= first_cache)
                label(lifetime->block, CATEGORY_PARAMETERS);
}
