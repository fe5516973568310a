/* The one stage that makes a trace's description (model/step.h). What the job recorded comes first
 * and is never edited; inferred/ guesses from stacks and sizes, and only fills the gaps. */
#ifndef ANALYSIS_DESCRIBE_DESCRIBE_H
#define ANALYSIS_DESCRIBE_DESCRIBE_H

#include "analysis/describe/frames/frames.h"

/* The stage has three parts, to be called in this order, so that other work can run beside each. */

/* Needs replay_describe. Gives places, kinds, passes and categories, the trace's spans, and the
 * digest's caveats and steps (their numbers and events only). `rules` may be NULL. */
void describe_blocks(struct trace *trace, const struct user_rules *rules, struct code *out);
/* Releases the code. */
void describe_modules(struct trace *trace, struct code *code);
/* Needs the digest's moments. Gives the facts about the job and its schedule. */
void describe_job(struct trace *trace);

/* For a stored excerpt, whose blocks have their categories and modules: gives places and kinds. */
void describe_excerpt(struct trace *trace);

#endif
