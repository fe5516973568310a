/* Finds a trace's phases and steps, and gives every block a category. */
#ifndef ANALYSIS_CATEGORIES_CATEGORIES_H
#define ANALYSIS_CATEGORIES_CATEGORIES_H

#include "model/snapshot.h"

/* Needs replay_describe. Sets each block's category, rule, weak, phase and step, and the trace's
 * spans. In the digest it adds the steps (number, first_event and last_event only; in order, not
 * overlapping) and the caveats, and sets category_peak_bytes to NO_VALUE for each category that the
 * recording cannot reveal; no block has such a category. `rules` may be NULL. */
void categorise_trace(struct trace *trace, const struct user_rules *rules);

/* What a block's `rule` stands for. */
struct rule_info {
    const char *name;     /* stable, for scripts: "outlives_backward" */
    const char *detail;   /* the finer name after the category's slash; often NULL */
    const char *evidence; /* for people: "made in backward and outlives it" */
};

/* Rules from `rule_count()` on are the user's, and share one description. */
size_t rule_count(void);
struct rule_info rule_info(size_t rule);

#endif
