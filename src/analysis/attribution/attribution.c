/* PENDING: not built yet. */
#include "analysis/attribution/attribution.h"

void attribute_trace(struct trace *trace, const struct user_rules *rules)
{
    (void)rules;
    VEC_EACH (struct block, block, &trace->blocks)
        block->category = CATEGORY_UNKNOWN;
}
size_t rule_count(void)
{
    return 1;
}
struct rule_info rule_info(size_t rule)
{
    (void)rule;
    return (struct rule_info){"none", NULL, "no evidence"};
}
