#include "analysis/predict/plan/change.h"

/* A reduction launches no more thread blocks than the GPU can hold at once, which bounds its
 * partial sums at 1 MiB for each multiprocessor. Where their number was not recorded, it is taken
 * to be an H100's, as few GPUs have more. */
enum { USUAL_MULTIPROCESSORS = 132 };

const struct tensor *schedule_find(const struct schedule *schedule, double first, double last,
                                   enum category category, uint32_t roles)
{
    TENSORS_BETWEEN (tensor, schedule, first, last)
        if ((category == CATEGORY_UNKNOWN || tensor->category == category) &&
            (!roles || (tensor->roles & roles)))
            return tensor;
    return NULL;
}

bool tensor_is_shard(const struct schedule *schedule, const struct tensor *tensor)
{
    const struct round *rounds = schedule->rounds.items;

    VEC_BISECT(next, &schedule->rounds, rounds[next].backward_last >= tensor->born);
    if (tensor->category == CATEGORY_PARAMETERS)
        return tensor->phase != PHASE_FORWARD && tensor->phase != PHASE_BACKWARD &&
               tensor->phase != PHASE_RECOMPUTE;
    return tensor->category == CATEGORY_GRADIENTS &&
           (next == schedule->rounds.count || tensor->dies > rounds[next].backward_last + 1);
}

static int64_t times(int64_t bytes, double factor)
{
    return (int64_t)fmin(ceil((double)bytes * factor), (double)MAX_SIZE_BYTES);
}

void tensor_scale(const struct schedule *schedule, struct tensor *tensor, double factor)
{
    const struct fact *count = &schedule->job.multiprocessors;
    int64_t bound_bytes = (count->known ? count->value : USUAL_MULTIPROCESSORS) * MIB;

    if (!(tensor->roles & IS_REDUCTION)) {
        tensor->bytes = times(tensor->bytes, factor);
        return;
    }
    bool is_at_bound = tensor->unbounded_bytes > tensor->bytes;
    tensor->unbounded_bytes = times(tensor->unbounded_bytes, factor);
    tensor->bytes =
        smaller(tensor->unbounded_bytes, larger(tensor->bytes, is_at_bound ? 0 : bound_bytes));
}

void tensor_scale_batch(const struct schedule *schedule, struct tensor *tensor, double factor)
{
    if ((tensor->doubted & IS_BATCHED) && schedule->lean * (factor - 1) < 0)
        return;
    if ((tensor->roles & (IS_BATCHED | IS_EVALUATED)) == IS_BATCHED)
        tensor_scale(schedule, tensor, factor);
}

void tensor_halve(struct tensor *tensor)
{
    tensor->bytes = (tensor->bytes + 1) / 2;
    tensor->width = 2;
}

struct tensor tensor_like(const struct schedule *schedule, enum category category, enum phase phase)
{
    const struct tensor *model = schedule_find(schedule, -NEVER, NEVER, CATEGORY_ACTIVATIONS, 0);

    model = model ? model : schedule->tensors.items;
    return (struct tensor){.block = NO_BLOCK,
                           .lane = model ? model->lane : 0,
                           .layer = NO_LAYER,
                           .category = (uint8_t)category,
                           .phase = (uint8_t)phase,
                           .width = schedule->job.precision.value == PRECISION_16 ? 2 : 4};
}

static int by_layer(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;

    return a->layer != b->layer ? COMPARE(a->layer, b->layer) : COMPARE(a->born, b->born);
}

void tensors_sort_by_layer(tensor_list *weights)
{
    VEC_SORT(weights, by_layer);
}
