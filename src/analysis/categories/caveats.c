/* A category with no block is 0 only if the recording would have shown one. Otherwise it is null,
 * and a caveat says how to record it. Labels that rest on weak evidence get a caveat too. */
#include "analysis/categories/rules.h"

#define RECORD_WITH_STACKS                                                                         \
    "call torch.cuda.memory._record_memory_history(stacks=\"python\") before building the model"

struct tally {
    bool has_category[MAX_CATEGORIES];
    int64_t kept_bytes[RULE_COUNT]; /* by rule, of the blocks live at the dump */
    int64_t total_kept_bytes;
    bool has_stacks;
};

static void say(struct digest *digest, int category, const char *text)
{
    VEC_PUSH(&digest->caveats, (struct caveat){category, arena_strdup(&digest->arena, text)});
}

/* Makes the category null unless it has blocks, and says whether it did. */
static bool hide(struct digest *digest, const struct tally *tally, enum category category)
{
    if (tally->has_category[category] || !known(digest->category_peak_bytes[category]))
        return false;
    digest->category_peak_bytes[category] = NO_VALUE;
    return true;
}

/* Whether the rule's blocks are at least 1% of those at the dump. */
static bool matters(const struct tally *tally, enum rule rule)
{
    return tally->kept_bytes[rule] > tally->total_kept_bytes / 100;
}

static void add_for_missing_evidence(struct trace *trace, const struct passes *passes,
                                     const struct tally *tally)
{
    struct digest *digest = &trace->digest;

    if (!tally->has_stacks && !passes->has_backward) {
        for (enum category category = 0; category < CATEGORY_UNKNOWN; category++)
            hide(digest, tally, category);
        say(digest, -1,
            "Categories are unknown, as the snapshot has neither PyTorch's call stacks nor a "
            "backward pass: " RECORD_WITH_STACKS ".");
    } else if (!tally->has_stacks) {
        hide(digest, tally, CATEGORY_KV_CACHE);
        hide(digest, tally, CATEGORY_COMMUNICATION);
        say(digest, -1,
            "The snapshot has no call stacks, so categories rest on lifetimes and sizes, and miss "
            "recomputed activations, caches and communication buffers: " RECORD_WITH_STACKS ".");
    } else if (matters(tally, RULE_NONE)) {
        for (enum category category = 0; category <= CATEGORY_OPTIMIZER_STATE; category++)
            hide(digest, tally, category);
        say(digest, -1,
            "Some lasting blocks have no evidence, and may be parameters, gradients or optimizer "
            "state: " RECORD_WITH_STACKS ", and record a whole step.");
    }
    if (tally->has_stacks && !passes->has_stacks && !passes->has_backward) {
        hide(digest, tally, CATEGORY_TEMPORARIES);
        hide(digest, tally, CATEGORY_INPUTS);
        hide(digest, tally, CATEGORY_GRADIENTS);
        if (matters(tally, RULE_LASTING_LEFTOVER))
            hide(digest, tally, CATEGORY_OPTIMIZER_STATE);
        say(digest, -1,
            "The snapshot shows no pass, so categories rest on call stacks alone: record with "
            "enabled=\"all\" and a large max_entries.");
    }
    if (passes->has_backward && !passes->has_free_stacks && hide(digest, tally, CATEGORY_GRADIENTS))
        say(digest, CATEGORY_GRADIENTS,
            "No gradient outlives its backward pass, and without the stacks of frees they count "
            "as temporaries: record with context=\"all\".");
}

static void add_for_weak_evidence(struct digest *digest, const struct tally *tally)
{
    static const struct {
        enum rule rule;
        enum category category;
        const char *text;
    } doubts[] = {
        {RULE_LASTING_LEFTOVER, CATEGORY_PARAMETERS,
         "Some blocks count as parameters only because they last from the start; they may be data "
         "or state."},
        {RULE_COPY_OF_WEIGHTS, CATEGORY_PARAMETERS,
         "A further copy of the weights counts as parameters; it may be optimizer state."},
        {RULE_GRADIENT_SIZES, CATEGORY_GRADIENTS,
         "Gradients that are older than the trace were recognised by their sizes."},
        {RULE_STATE_SIZES, CATEGORY_OPTIMIZER_STATE,
         "Optimizer state was recognised by its sizes, which match the parameters'; an averaged or "
         "second model would look the same."},
        {RULE_GROWING_CACHE, CATEGORY_KV_CACHE,
         "The KV cache was recognised by its growth from one forward pass to the next."},
        {RULE_OLDER_BUCKETS, CATEGORY_COMMUNICATION,
         "DDP's buckets are older than the trace, and were recognised by their total size."},
        {RULE_PILES_UP, CATEGORY_UNKNOWN,
         "Unknown blocks pile up from step to step; `top --at=end` shows the line that makes "
         "them."},
    };

    for (size_t i = 0; i < COUNT_OF(doubts); i++)
        if (matters(tally, doubts[i].rule))
            say(digest, doubts[i].category, doubts[i].text);
}

void caveats_add(struct trace *trace, const struct passes *passes)
{
    struct tally tally = {.has_stacks = passes->has_stacks};

    VEC_EACH (const struct block, block, &trace->blocks) {
        tally.has_category[block->category] = true;
        if (block->free_event != EVENT_NEVER)
            continue;
        tally.total_kept_bytes += block->requested_bytes;
        if (block->rule < RULE_COUNT)
            tally.kept_bytes[block->rule] += block->requested_bytes;
        tally.has_stacks |= passes->facts[block->stack].traits & TRAIT_MAIN_ROOT;
    }
    if (!trace->blocks.count)
        return;
    add_for_missing_evidence(trace, passes, &tally);
    add_for_weak_evidence(&trace->digest, &tally);
}
