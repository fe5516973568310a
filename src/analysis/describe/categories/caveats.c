/* A category with no block is 0 only if the recording would have shown one. Otherwise it is null,
 * and a caveat says how to record it. Labels that rest on weak evidence get a caveat too. */
#include "analysis/describe/categories/rules.h"

struct tally {
    bool has_category[MAX_CATEGORIES];
    /* Live at the dump or at the reference event, by their rule's caveat. */
    int64_t kept_bytes[CAVEAT_KINDS];
    int64_t total_kept_bytes;
    bool has_stacks;
};

static void say(struct digest *digest, enum caveat_kind kind)
{
    VEC_PUSH(&digest->caveats, (struct caveat){.kind = kind});
}

#define OF(category) (1U << CATEGORY_##category)

/* Makes each category of the set null unless it has blocks, and says whether it made any. */
static bool hide(struct digest *digest, const struct tally *tally, unsigned categories)
{
    bool hid = false;

    for (enum category category = 0; category < CATEGORY_UNKNOWN; category++)
        if (((categories >> category) & 1) && !tally->has_category[category]) {
            hid |= known(digest->category_peak_bytes[category]);
            digest->category_peak_bytes[category] = NO_VALUE;
        }
    return hid;
}

/* Less than 1% of the bytes would not show in a table. */
static bool matters(const struct tally *tally, enum caveat_kind kind)
{
    return tally->kept_bytes[kind] > tally->total_kept_bytes / 100;
}

static void add_for_missing_evidence(struct trace *trace, const struct passes *passes,
                                     const struct tally *tally)
{
    struct digest *digest = &trace->digest;

    if (!tally->has_stacks && !passes->has_backward) {
        hide(digest, tally, OF(UNKNOWN) - 1);
        say(digest,
            tally->has_category[CATEGORY_PARAMETERS] ? CAVEAT_NO_STACKS : CAVEAT_NO_EVIDENCE);
    } else if (!tally->has_stacks) {
        hide(digest, tally, OF(KV_CACHE) | OF(COMMUNICATION));
        say(digest, CAVEAT_NO_STACKS);
    } else if (matters(tally, CAVEAT_UNEXPLAINED)) {
        hide(digest, tally, OF(PARAMETERS) | OF(GRADIENTS) | OF(OPTIMIZER_STATE));
        say(digest, CAVEAT_UNEXPLAINED);
    }
    if (tally->has_stacks && !passes->has_stacks && !passes->has_backward) {
        hide(digest, tally, OF(TEMPORARIES) | OF(INPUTS) | OF(GRADIENTS));
        if (matters(tally, CAVEAT_WEIGHTS_BY_LASTING))
            hide(digest, tally, OF(OPTIMIZER_STATE));
        say(digest, CAVEAT_NO_PASS);
    }
    if (passes->has_backward && !passes->has_free_stacks && hide(digest, tally, OF(GRADIENTS)))
        say(digest, CAVEAT_NO_FREE_STACKS);
}

void caveats_add(struct trace *trace, const struct passes *passes)
{
    struct tally tally = {.has_stacks = passes->has_stacks};

    VEC_EACH (const struct block, block, &trace->blocks) {
        tally.has_category[block->category] = true;
        if (block->free_event != EVENT_NEVER && !block_is_live(block, passes->reference_event))
            continue;
        tally.total_kept_bytes += block->requested_bytes;
        if (block->rule < RULE_user)
            tally.kept_bytes[rule_table[block->rule].caveat] += block->requested_bytes;
        tally.has_stacks |= passes->facts[block->stack].traits & TRAIT_MAIN_ROOT;
    }
    if (!trace->blocks.count)
        return;
    add_for_missing_evidence(trace, passes, &tally);
    if (matters(&tally, CAVEAT_DOUBTFUL_INPUTS))
        hide(&trace->digest, &tally,
             OF(PARAMETERS) | OF(GRADIENTS) | OF(OPTIMIZER_STATE) | OF(KV_CACHE) |
                 OF(COMMUNICATION));
    for (enum caveat_kind kind = CAVEAT_WEIGHTS_BY_LASTING; kind < CAVEAT_KINDS; kind++)
        if (matters(&tally, kind))
            say(&trace->digest, kind);
}
