/* Compiled code runs no module, so neither stacks nor names show its layers. Their number is what
 * the counts of the common weights have in common. Each is then taken to save an equal run of the
 * forward pass's tensors, and to make an equal run of the gradients. */
#include "analysis/describe/inferred/roles.h"

/* A model has a table, a head and a matrix or two outside its layers. */
enum { FEWEST_COMMON = 4 };

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

static void divide_round(struct schedule *schedule, uint32_t index, size_t layers)
{
    const struct round *round = &schedule->rounds.items[index];
    VEC(double) saved = {0}, gradients = {0};

    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_last) {
        if (tensor->bytes < MATRIX_BYTES || (tensor->roles & (IS_HEAD | IS_TABLE)))
            continue;
        if (tensor->category == CATEGORY_ACTIVATIONS && tensor_is_saved(tensor, round))
            VEC_PUSH(&saved, tensor->born);
        else if (tensor->category == CATEGORY_GRADIENTS)
            VEC_PUSH(&gradients, tensor->born);
    }
    /* What is left over at the end of forward, and so at the start of backward, is the head's. */
    size_t each = saved.count / layers, made = gradients.count / layers;
    for (size_t layer = 0; each && made && layer < layers; layer++) {
        size_t end = gradients.count - layer * made;
        double first = saved.items[layer * each], last = saved.items[(layer + 1) * each - 1];
        VEC_PUSH(&schedule->calls,
                 (struct call){first, last, gradients.items[end - made] - 1,
                               gradients.items[end - 1], first, NAN, (int32_t)layer, index, true});
    }
    VEC_RELEASE(&saved);
    VEC_RELEASE(&gradients);
}

void calls_infer_compiled(struct schedule *schedule, const struct size_set *weights)
{
    int64_t layers = 0;

    VEC_EACH (const struct size_count, size, &weights->sizes)
        if (size->bytes >= MATRIX_BYTES && size->count >= FEWEST_COMMON)
            layers = greatest_common_divisor(layers, size->count);
    for (uint32_t round = 0; layers > 1 && round < schedule->rounds.count; round++)
        divide_round(schedule, round, (size_t)layers);
}
