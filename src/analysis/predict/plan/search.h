/* The searches among recipes: what each change saves, and which recipes fit a limit. */
#ifndef ANALYSIS_PREDICT_PLAN_SEARCH_H
#define ANALYSIS_PREDICT_PLAN_SEARCH_H

#include "analysis/predict/plan/planner.h"

/* One change by itself, at its usual number, or at the nearest that this job allows. */
struct recipe recipe_usual(const struct planner *planner, enum change_kind kind, int variant);
/* Whether a search would try that change alone. It divides no batch further than it is known to go.
 */
bool plan_offers(const struct planner *planner, enum change_kind kind, double value);

/* Appends each change by itself, the largest saving first. */
void plan_list(const struct planner *planner, prospect_list *out);
/* Appends the `most` best recipes, in order: those that fit and leave the training as it is, then
 * those that fit and change it, then those that may fit. If none may, it appends the nearest, with
 * and without changing the training. The job as recorded is always among them. */
void plan_search(const struct planner *planner, size_t most, prospect_list *out);

/* The largest batch or length, by `kind`, that fits with the recipe, if only tightly: in samples or
 * tokens, 0 if none does, and NO_VALUE if only a factor can be given. `out` gets that recipe, or
 * with 0 the one given. */
int64_t plan_largest(const struct planner *planner, const struct recipe *recipe,
                     enum change_kind kind, struct prospect *out);

#endif
