/* The rollup of a run that has a profiler's [memory] events in place of a snapshot.
 *
 * The profiler gives sizes as allocated, with their rounding, and neither segments nor whole
 * stacks, so no category is worked out. A block's stack is its operator and, where the trace has
 * Python functions, the user's innermost one, at the line where that is defined. */
#ifndef ANALYSIS_PROFILED_H
#define ANALYSIS_PROFILED_H

#include "analysis/rollup/rollup.h"
#include "model/alignment.h"

bool profiled_has_blocks(const struct allocator *allocator);
bool profiled_has_callers(const struct allocator *allocator);
bool profiled_knows(enum dimension dimension);

/* As rollup_take, at a moment from align_moment. What was allocated before the profiler started
 * counts as one block. */
struct rollup profiled_rollup(const struct allocator *allocator, const struct moment *moment,
                              const enum dimension *dimensions, size_t dimension_count);

#endif
