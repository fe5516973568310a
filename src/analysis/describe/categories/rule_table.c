/* The rows of rules.def, by number. */
#include "analysis/describe/categories/rules.h"

#define WEAK(kind) .is_weak = true, .caveat = CAVEAT_##kind
#define RULE(name, what, ...) {#name, .category = CATEGORY_##what, __VA_ARGS__},

const struct rule rule_table[] = {
#include "analysis/describe/categories/rules.def"
};
