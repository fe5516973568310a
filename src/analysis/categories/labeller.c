/* Takes the blocks through the table of rules. */
#include "analysis/categories/rules.h"

/* The rows that a block could meet, given its phase and whether it has any trait that a row asks
 * for. Most blocks have none, and then meet only a few rows. */
struct shortlist {
    uint8_t rules[RULE_COUNT];
    size_t count;
};

static struct shortlist shortlist_for(enum phase phase, bool has_traits, enum rule first,
                                      enum rule end)
{
    struct shortlist list = {0};

    for (enum rule rule = first; rule < end; rule++) {
        const struct rule_row *row = &rule_table[rule];
        if ((row->phases || row->traits || row->test) && (has_traits || !row->traits) &&
            (!row->phases || (row->phases & (1U << phase))))
            list.rules[list.count++] = (uint8_t)rule;
    }
    return list;
}

static enum rule first_to_apply(const struct shortlist *list, const struct lifetime *lifetime)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct rule_row *row = &rule_table[list->rules[i]];
        if ((!row->traits || (row->traits & lifetime->traits)) &&
            (!row->test || row->test(lifetime)))
            return list->rules[i];
    }
    return RULE_NONE;
}

/* Tries the rules from `first` to before `end`, and drops the labelled blocks from the list. */
static void sweep(struct labeller *labeller, enum rule first, enum rule end)
{
    struct shortlist lists[PHASE_COUNT][2];
    uint32_t asked_for = 0;
    size_t count = 0;

    for (enum rule rule = first; rule < end; rule++)
        asked_for |= rule_table[rule].traits;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        for (int has_traits = 0; has_traits < 2; has_traits++)
            lists[phase][has_traits] = shortlist_for(phase, has_traits, first, end);
    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        struct block *block = *item;
        if (!block_is_unlabelled(block))
            continue;
        struct lifetime lifetime = lifetime_of(labeller, block);
        enum rule rule =
            first_to_apply(&lists[lifetime.born][(lifetime.traits & asked_for) != 0], &lifetime);
        if (rule == RULE_NONE)
            labeller->unlabelled.items[count++] = block;
        else
            rule_label(block, rule);
    }
    labeller->unlabelled.count = count;
}

static void start_labelling(struct labeller *labeller)
{
    const struct passes *passes = labeller->passes;
    int32_t first_pass = passes->list.count ? passes->list.items[0].first : EVENT_NEVER;

    VEC_RESERVE(&labeller->unlabelled, labeller->trace->blocks.count);
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        rule_label(block, RULE_NONE);
        VEC_PUSH(&labeller->unlabelled, block);
        if ((passes->facts[block->stack].traits & (TRAIT_MOVES_WEIGHTS | TRAIT_GATHERS_WEIGHTS)) ||
            passes->facts[block->stack].phase == PHASE_SETUP ||
            (block->alloc_event < first_pass && block->free_event == EVENT_NEVER))
            map_at(&labeller->weight_sizes, (uint64_t)block->requested_bytes, 0);
    }
}

void rules_apply(struct trace *trace, const struct passes *passes)
{
    struct labeller labeller = {.trace = trace, .passes = passes};

    start_labelling(&labeller);
    for (enum rule rule = 0, end; rule < RULE_NONE; rule = end) {
        end = rule + 1;
        if (rule_table[rule].search) {
            rule_table[rule].search(&labeller);
            continue;
        }
        while (end < RULE_NONE && !rule_table[end].search && !rule_table[end].prepare)
            end++;
        if (rule_table[rule].prepare)
            rule_table[rule].prepare(&labeller);
        sweep(&labeller, rule, end);
    }
    twins_lend_categories(&labeller);
    VEC_RELEASE(&labeller.twins);
    VEC_RELEASE(&labeller.unlabelled);
    map_release(&labeller.weight_sizes);
    map_release(&labeller.sites);
}
