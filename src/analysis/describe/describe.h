/* The one stage that makes a trace's description (model/step.h). What the job recorded comes first
 * and is never edited; inferred/ guesses from stacks and sizes, and only fills the gaps. */
#ifndef ANALYSIS_DESCRIBE_DESCRIBE_H
#define ANALYSIS_DESCRIBE_DESCRIBE_H

#include "model/snapshot.h"

/* What the parts of the stage hand on to each other. There are three, to be called in this order,
 * so that other work can run beside each. */
struct describer;

/* Needs replay_describe. Gives places, kinds, passes and categories, the trace's spans, and the
 * digest's caveats and steps (their numbers and events only). `rules` may be NULL. */
struct describer *describe_blocks(struct trace *trace, const struct user_rules *rules);
void describe_modules(struct describer *describer);
/* Needs the digest's moments. Gives the facts about the job and its schedule, and frees the
 * describer. */
void describe_job(struct describer *describer);

/* For a stored excerpt, whose blocks have their categories and modules: gives places and kinds. */
void describe_excerpt(struct trace *trace);

#endif
