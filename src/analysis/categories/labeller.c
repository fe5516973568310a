/* Takes the blocks through the table of rules. */
#include "analysis/categories/rules.h"

static void label(struct block *block, size_t number)
{
    block->rule = (uint16_t)number;
    block->category = (uint8_t)rule_table[number]->category;
    block->weak = rule_table[number]->is_weak;
}

void rule_label(struct block *block, const struct rule *rule)
{
    size_t number = 0;

    while (rule_table[number] != rule)
        number++;
    label(block, number);
}

/* The rules that a block could meet, given its phase and whether it has any trait that a rule asks
 * for. Most blocks have none, and then meet only a few rules. It ends with 0. */
typedef uint8_t shortlist[UINT8_MAX];

static void fill_shortlist(shortlist list, enum phase phase, bool has_traits, size_t first,
                           size_t end)
{
    for (size_t number = first; number < end; number++) {
        const struct rule *rule = rule_table[number];
        if ((rule->phases || rule->traits || rule->test) && (has_traits || !rule->traits) &&
            (!rule->phases || (rule->phases & (1U << phase))))
            *list++ = (uint8_t)number;
    }
    *list = 0;
}

static size_t first_to_apply(const uint8_t *list, const struct lifetime *lifetime)
{
    for (; *list; list++) {
        const struct rule *rule = rule_table[*list];
        if ((!rule->traits || (rule->traits & lifetime->traits)) &&
            (!rule->test || rule->test(lifetime)))
            break;
    }
    return *list;
}

/* Tries the rules from `first` to before `end`, and drops the labelled blocks from the list. */
static void sweep(struct labeller *labeller, size_t first, size_t end)
{
    shortlist lists[PHASE_COUNT][2];
    uint32_t asked_for = 0;
    size_t count = 0;

    for (size_t number = first; number < end; number++)
        asked_for |= rule_table[number]->traits;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        for (int has_traits = 0; has_traits < 2; has_traits++)
            fill_shortlist(lists[phase][has_traits], phase, has_traits, first, end);
    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        if (first < end && block_is_unlabelled(*item)) {
            struct lifetime lifetime = lifetime_of(labeller, *item);
            label(*item, first_to_apply(lists[lifetime.born][(lifetime.traits & asked_for) != 0],
                                        &lifetime));
        }
        if (block_is_unlabelled(*item))
            labeller->unlabelled.items[count++] = *item;
    }
    labeller->unlabelled.count = count;
}

static void start_labelling(struct labeller *labeller)
{
    const struct passes *passes = labeller->passes;
    int32_t first_pass = passes->list.count ? passes->list.items[0].first : EVENT_NEVER;

    VEC_RESERVE(&labeller->unlabelled, labeller->trace->blocks.count);
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        label(block, 0);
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
    for (size_t first = 1, end = 1; end <= rule_count(); end++) {
        if (end < rule_count() && !rule_table[end]->search)
            continue;
        if (end > 1)
            sweep(&labeller, first, end);
        if (end < rule_count())
            rule_table[end]->search(&labeller);
        first = end + 1;
    }
    counterparts_lend_categories(&labeller);
    VEC_RELEASE(&labeller.counterparts);
    VEC_RELEASE(&labeller.unlabelled);
    map_release(&labeller.weight_sizes);
}
