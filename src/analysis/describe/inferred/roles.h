/* The guesses that complete the description of a schedule's tensors, in the order in which they
 * run. Each needs those before it, and none overrules what was recorded. */
#ifndef ANALYSIS_DESCRIBE_INFERRED_ROLES_H
#define ANALYSIS_DESCRIBE_INFERRED_ROLES_H

#include "analysis/describe/inferred/categories/size_set.h"

/* Casts, outputs and norms; the job's precision, batch and length; each tensor's width. */
void roles_infer_forward(struct schedule *schedule, const struct trace *trace);
/* Which weights learn, and which are tables, the head or linear layers; the layers and the
 * optimizer. */
void roles_infer_weights(struct schedule *schedule, const struct trace *trace);
/* Its last part, for a compiled model only: the layers' calls, which nothing else shows. */
void calls_infer_compiled(struct schedule *schedule, const struct size_set *weights);
/* Reductions, what is sized by a weight, and the logits. */
void roles_infer_backward(struct schedule *schedule, const struct trace *trace);
/* Attention's scores, and how each tensor grows with the batch and the length. */
void roles_infer_growth(struct schedule *schedule, const struct trace *trace);

static inline void tensor_infer(struct tensor *tensor, uint32_t roles)
{
    tensor->roles |= roles & ~tensor->recorded;
}

static inline const struct tensor_kind *tensor_kind(const struct trace *trace,
                                                    const struct tensor *tensor)
{
    return block_kind(trace, &trace->blocks.items[tensor->block]);
}

static inline int64_t count_products(const struct schedule *schedule, double first, double last)
{
    int64_t count = 0;

    TENSORS_BETWEEN (tensor, schedule, first, last)
        count += (tensor->roles & IS_OUTPUT) != 0;
    return count;
}

/* Whether a product's output has as many elements, in this type or another, or split in three. */
static inline bool is_like_output(const struct map *outputs, int64_t bytes)
{
    static const int64_t quarters[] = {4, 2, 8, 1, 16, 12, 6};

    for (size_t i = 0; i < COUNT_OF(quarters); i++)
        if (bytes * quarters[i] % 4 == 0 && map_find(outputs, (uint64_t)(bytes * quarters[i] / 4)))
            return true;
    return false;
}

#endif
