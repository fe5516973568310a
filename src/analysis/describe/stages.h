/* What the files of the describing stage call in each other, beyond its folders' own headers. */
#ifndef ANALYSIS_DESCRIBE_STAGES_H
#define ANALYSIS_DESCRIBE_STAGES_H

#include "analysis/describe/passes/passes.h"

/* Turns the name's shape and type into numbers. */
struct tensor_kind kind_of_name(struct name name, enum known known);
/* Gives the blocks of passes without names the kinds of those with names. */
void kinds_carry(struct trace *trace, const struct passes *passes);

#endif
