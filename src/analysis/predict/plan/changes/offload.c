/* The optimizer's state and master weights in host memory, where the CPU updates them. Each rank's
 * share of the gradients goes there as soon as it is reduced. */
#include "analysis/predict/plan/change.h"

void apply_offload(struct schedule *schedule, double value, unsigned effects)
{
    struct tensor like = tensor_like(schedule, CATEGORY_COMMUNICATION, PHASE_SETUP);
    int64_t gradient_bytes = 0;

    (void)value;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_GRADIENTS && (tensor->rows || (tensor->roles & IS_HEAD)) &&
            !tensor_is_shard(schedule, tensor))
            gradient_bytes = larger(gradient_bytes, tensor->bytes);
        if (tensor->category == CATEGORY_OPTIMIZER_STATE || tensor->phase == PHASE_OPTIMIZER ||
            ((effects & EFFECT_MOVES_SHARDS) && tensor_is_shard(schedule, tensor)))
            tensor->bytes = 0;
    }
    /* ZeRO keeps a buffer for the way there, as large as the largest gradient. */
    if (!(effects & EFFECT_MOVES_SHARDS))
        schedule_add(schedule, &like, gradient_bytes, schedule->tensors.items[0].born, NEVER);
}
