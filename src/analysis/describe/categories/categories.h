/* Gives every block a category. */
#ifndef ANALYSIS_DESCRIBE_CATEGORIES_CATEGORIES_H
#define ANALYSIS_DESCRIBE_CATEGORIES_CATEGORIES_H

#include "analysis/describe/passes/passes.h"

/* Sets each block's category, rule and weak. Once the categories are known so are the steps, so it
 * also calls steps_derive. In the digest it adds the caveats, and sets category_peak_bytes to
 * NO_VALUE for each category that the recording cannot reveal. `rules` may be NULL. */
void categorise_trace(struct trace *trace, struct passes *passes, const struct user_rules *rules);

/* Rules from `rule_count()` on are the user's, and share one description. */
size_t rule_count(void);
struct rule_info rule_info(size_t rule);

#endif
