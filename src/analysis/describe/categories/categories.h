/* Gives every block a category. */
#ifndef ANALYSIS_DESCRIBE_CATEGORIES_CATEGORIES_H
#define ANALYSIS_DESCRIBE_CATEGORIES_CATEGORIES_H

#include "analysis/describe/passes/passes.h"

/* Sets each block's category, rule and weak, and then derives the steps, which depend on them.
 * In the digest it adds the caveats, and sets category_peak_bytes to
 * NO_VALUE for each category that the recording cannot reveal. `rules` may be NULL. */
void categorise_trace(struct trace *trace, struct passes *passes, const struct user_rules *rules);

/* Fills in the description's list of rules. */
void categories_describe_rules(struct description *description);

#endif
