/* Facts come before rules: a block that the job held as a parameter, a gradient or the like has
 * that category, and the rules after these read it as they read their own results. */
#include "analysis/describe/categories/rules.h"

const struct rule rule_like_named_blocks = {
    "made at the same place in its pass as a block that the job named", CATEGORY_UNKNOWN,
    .is_certain = true};

extern const struct rule rule_recorded_name;

static void search_names(struct labeller *labeller)
{
    struct trace *trace = labeller->trace;

    if (trace->description.kinds.count == 1)
        return;
    VEC_EACH (struct block, block, &trace->blocks) {
        const struct tensor_kind *kind = block_kind(trace, block);
        enum category category = role_category((enum role)kind->name.role);
        bool is_gathered = labeller->passes->facts[block->stack].traits & TRAIT_GATHERS_WEIGHTS;
        if (category == CATEGORY_UNKNOWN || (category == CATEGORY_PARAMETERS && is_gathered))
            continue; /* gathered weights have a rule that says more */
        rule_label(block,
                   kind->known == KNOWN_INFERRED ? &rule_like_named_blocks : &rule_recorded_name);
        block->category = (uint8_t)category;
        if (category == CATEGORY_PARAMETERS)
            map_at(&labeller->weight_sizes, (uint64_t)block->requested_bytes, 1);
    }
}

const struct rule rule_recorded_name = {"measured: the job held it as such", CATEGORY_UNKNOWN,
                                        .search = search_names, .is_certain = true};
