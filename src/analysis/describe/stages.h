/* What the files of the describing stage call in each other, beyond its folders' own headers. */
#ifndef ANALYSIS_DESCRIBE_STAGES_H
#define ANALYSIS_DESCRIBE_STAGES_H

#include "analysis/describe/passes/passes.h"
#include "analysis/replay/moment.h"

/* Turns the name's shape and type into numbers. */
struct tensor_kind kind_of_name(struct name name, enum known known);
/* Gives the blocks of passes without names the kinds of those with names. */
void kinds_carry(struct trace *trace, const struct passes *passes);

/* Sets each block's category, rule and weak, and then derives the steps, which depend on them.
 * In the digest it adds the caveats, and sets category_peak_bytes to
 * NO_VALUE for each category that the recording cannot reveal. `rules` may be NULL. */
void categorise_trace(struct trace *trace, struct passes *passes, const struct user_rules *rules);

/* Fills in the description's list of rules. */
void categories_describe_rules(struct description *description);

/* The facts that the job recorded about itself. */
void job_take_recorded(struct job *job, const struct snapshot *snapshot);
/* Makes the description's schedule. Needs the modules and the digest's moments. */
void tensors_describe(struct trace *trace);
/* Gives the tensors what their kinds settle, before anything is inferred. */
void tensors_take_recorded(struct schedule *schedule, const struct trace *trace);

#endif
