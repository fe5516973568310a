/* What a call stack says about the operator that made a block, and about the libraries in use. */
#ifndef ANALYSIS_PREDICT_PLAN_OPERATORS_H
#define ANALYSIS_PREDICT_PLAN_OPERATORS_H

#include <stdbool.h>

#include "model/stacks.h"

enum operator_kind {
    OP_OTHER, /* a tensor's own methods and arithmetic leave no frame */
    OP_LINEAR,
    OP_CONVOLUTION,
    OP_NORM, /* one that autocast runs in 32 bits, so not batch norm */
    OP_BATCH_NORM,
    OP_DROPOUT,
    OP_MAX_POOL,
    OP_EMBEDDING,
    OP_SOFTMAX,
    OP_RELU,      /* unlike most activation functions, it saves its result */
    OP_ATTENTION, /* a fused kernel */
    OP_FORMULA,   /* an activation function of Transformers, which may be written out in Python */
    OP_LOSS,
};

enum library_use {
    USES_TRANSFORMERS = 1 << 0, /* a model of it */
    USES_TRAINER = 1 << 1,      /* its training loop */
    USES_CAUSAL_LOSS = 1 << 2,  /* its loss, which turns the logits into 32 bits */
    USES_GENERATE = 1 << 3,
    USES_LIGHTNING = 1 << 4,
    USES_DEEPSPEED = 1 << 5,
    USES_SHARDING = 1 << 6,   /* of the weights */
    USES_PARTITIONS = 1 << 7, /* a trainer's flat buffers, of which each rank may hold a part */
    USES_ADAPTERS = 1 << 8,
    USES_FUSED_LOSS = 1 << 9,
    USES_8BIT_STATE = 1 << 10,
    USES_ADAM = 1 << 11,
    USES_SGD = 1 << 12,
    USES_COMPILER = 1 << 13,
    USES_BATCH_NORM = 1 << 14,
    USES_EMBEDDING = 1 << 15,
    USES_CONVOLUTION = 1 << 16,
    USES_REPLICAS = 1 << 17, /* DataParallel, whose loss is of all replicas' outputs together */
};

struct operators {
    const struct stacks *stacks;
    uint8_t *of_frame; /* enum operator_kind */
    uint32_t uses;     /* enum library_use, of all frames together */
    /* By stack: the first with the same Python frames. One call of an operator makes its casts, its
     * result and its workspace under different C++ frames. */
    uint32_t *python_stack;
};

void operators_init(struct operators *operators, const struct stacks *stacks);
void operators_release(struct operators *operators);

enum operator_kind operator_of(const struct operators *operators, uint32_t stack);
/* Whether the two stacks were taken in calls of one `forward` from one place. */
bool operators_share_module(const struct operators *operators, uint32_t a, uint32_t b);

#endif
