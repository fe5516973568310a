/* The frozen matrices of linear layers in 4 bits, as bitsandbytes keeps them: half a byte an
 * element, and a 32-bit scale for each 64. Each product unpacks its whole weight, in both passes.
 */
#include "analysis/predict/plan/change.h"

enum { BLOCK_ELEMENTS = 64 };

/* With 32-bit embeddings, all that the layers hand on has 32 bits, and autocast casts the head. */
static void widen_the_rest(struct schedule *schedule)
{
    struct tensor head = {0};

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_PARAMETERS && (tensor->roles & IS_HEAD))
            head = *tensor;
        if (tensor->width == 2 &&
            (tensor->category == CATEGORY_PARAMETERS ||
             (tensor->category == CATEGORY_TEMPORARIES && (tensor->roles & IS_BATCHED) &&
              !(tensor->roles & (IS_LOGITS | IS_OUTPUT | IS_INPUT_CAST))))) {
            tensor->bytes *= 2;
            tensor->width = 4;
        }
    }
    VEC_EACH (const struct round, round, &schedule->rounds) {
        struct tensor like = tensor_like(schedule, CATEGORY_ACTIVATIONS, PHASE_FORWARD);
        like.roles = IS_HEAD | IS_WEIGHT_CAST;
        if (head.width == 2 && !isnan(round->loss_first))
            schedule_add(schedule, &like, head.bytes, round->loss_first - INSTANT,
                         round->loss_last);
    }
}

void apply_quantize(struct schedule *schedule, double value, unsigned effects)
{
    struct tensor like = tensor_like(schedule, CATEGORY_TEMPORARIES, PHASE_FORWARD);
    int64_t most_elements = 0;

    (void)value;
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        int64_t elements = tensor_elements(weight);
        if (weight->category != CATEGORY_PARAMETERS || !(weight->roles & IS_LINEAR) ||
            (schedule->rounds.count && !(weight->roles & IS_FROZEN)))
            continue;
        most_elements = larger(most_elements, elements);
        weight->bytes = elements / 2 + 4 * (elements / BLOCK_ELEMENTS);
        weight->width = 0;
    }
    like.roles = IS_WEIGHT_SHAPED;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->op == OP_LINEAR && (tensor->roles & (IS_OUTPUT | IS_LOGITS)) == IS_OUTPUT)
            schedule_add(schedule, &like, 2 * most_elements, tensor->born, tensor->born + INSTANT);
        /* Autocast no longer casts such a weight. An adapter's cast is slight beside it. */
        if ((tensor->roles & (IS_WEIGHT_CAST | IS_HEAD)) == IS_WEIGHT_CAST &&
            !is_slight(tensor->bytes, 2 * most_elements))
            tensor->bytes = 0;
    }
    like.phase = PHASE_BACKWARD;
    VEC_EACH (const struct call, call, &schedule->calls)
        schedule_add(schedule, &like, 2 * most_elements, call->backward_first, call->backward_last);
    if (effects & EFFECT_WIDE_WEIGHTS)
        widen_the_rest(schedule);
}
