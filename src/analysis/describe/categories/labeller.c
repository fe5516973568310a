/* Takes the blocks through the table of rules. */
#include "analysis/describe/categories/rules.h"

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

static bool applies(const struct rule *rule, const struct lifetime *lifetime)
{
    return (!rule->traits || (rule->traits & lifetime->traits)) &&
           (!rule->test || rule->test(lifetime));
}

/* Tries the rules from `first` to before `end`, and drops the labelled blocks from the list. */
static void sweep(struct labeller *labeller, size_t first, size_t end)
{
    uint64_t by_phase[PHASE_COUNT] = {0}, need_traits = 0; /* sets of rules, a bit for each */
    uint32_t asked_for = 0;
    size_t count = 0;
    bool has_tests = false;

    for (size_t number = first; number < end; number++) {
        const struct rule *rule = rule_table[number];
        asked_for |= rule->traits;
        has_tests |= rule->phases || rule->traits || rule->test;
        need_traits |= (uint64_t)(rule->traits != 0) << number;
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
            if (rule->phases ? rule->phases & (1U << phase) : rule->traits || rule->test)
                by_phase[phase] |= UINT64_C(1) << number;
    }
    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        if (!block_is_unlabelled(*item))
            continue;
        if (!has_tests) {
            labeller->unlabelled.items[count++] = *item;
            continue;
        }
        struct lifetime lifetime = lifetime_of(labeller, *item);
        uint64_t left =
            by_phase[lifetime.born] & (lifetime.traits & asked_for ? UINT64_MAX : ~need_traits);
        while (left && !applies(rule_table[__builtin_ctzll(left)], &lifetime))
            left &= left - 1;
        if (left)
            label(*item, (size_t)__builtin_ctzll(left));
        else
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
            (block->alloc_event < first_pass && block->free_event == EVENT_NEVER &&
             !(passes->facts[block->stack].traits & TRAIT_OPTIMIZER)))
            ++*map_at(&labeller->weight_sizes, (uint64_t)block->requested_bytes, 0);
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
    VEC_RELEASE(&labeller.counterparts);
    VEC_RELEASE(&labeller.unlabelled);
    map_release(&labeller.weight_sizes);
}
