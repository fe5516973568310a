/* What a call stack says about the operator that made a block, and about the libraries in use. */
#ifndef ANALYSIS_PREDICT_PLAN_OPERATORS_H
#define ANALYSIS_PREDICT_PLAN_OPERATORS_H

#include <stdbool.h>

#include "model/snapshot.h"

struct operators {
    const struct stacks *stacks;
    const struct description *description;
    uint32_t uses; /* enum library_use, of all frames together */
    /* By stack: the first with the same Python frames. One call of an operator makes its casts, its
     * result and its workspace under different C++ frames. */
    uint32_t *python_stack;
};

void operators_init(struct operators *operators, const struct trace *trace);
void operators_release(struct operators *operators);

enum operator_kind operator_of(const struct operators *operators, uint32_t stack);
/* Whether the two stacks were taken in calls of one `forward` from one place. */
bool operators_share_module(const struct operators *operators, uint32_t a, uint32_t b);

#endif
