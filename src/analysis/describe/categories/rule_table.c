/* The rules of rules.def, by number. */
#include "analysis/describe/categories/rules.h"

#define RULE(name) extern const struct rule rule_##name;
#include "analysis/describe/categories/rules.def"
#undef RULE

static const struct rule none = {"no evidence", CATEGORY_UNKNOWN, .caveat = CAVEAT_UNEXPLAINED};

#define RULE(name) &rule_##name,
const struct rule *const rule_table[] = {
    &none,
#include "analysis/describe/categories/rules.def"
};
#undef RULE

#define RULE(name) #name,
static const char *const names[] = {
    "none",
#include "analysis/describe/categories/rules.def"
};

_Static_assert(COUNT_OF(rule_table) <= 64, "labeller.c has a bit for each rule");

size_t rule_count(void)
{
    return COUNT_OF(rule_table);
}

struct rule_info rule_info(size_t rule)
{
    if (rule >= rule_count())
        return (struct rule_info){"user", NULL, "matches a line of --rules"};
    return (struct rule_info){names[rule], rule_table[rule]->detail, rule_table[rule]->evidence};
}
