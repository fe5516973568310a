/* torch.utils.checkpoint around each repeated layer, without reentrancy. The layer saves only its
 * input. When backward first needs one of its tensors, it runs again as far as the last that it
 * would have saved, and those copies are freed when the originals were. */
#include "analysis/predict/plan/change.h"

/* A tensor that is not saved lasts until Python drops it, which a trace with it saved cannot show.
 * Backward frees in the reverse order of use, so it is needed beyond any later tensor that backward
 * frees after it. From there it is taken to be the input of the next operator or two. */
enum { OUTLIVED_TENSORS = 3 };

/* All that is added must fit between two recorded events, which are 1 apart. Counted back from the
 * operator that needs them: the layer's result is freed, the copies begin, and how long they take.
 */
#define RESULT_LEAD 0.9
#define RECOMPUTE_LEAD 0.75
#define RECOMPUTE_SPAN 0.5

struct layer {
    struct schedule *schedule;
    const struct call *call;
    const struct round *round;
    struct tensor *first, *end;
    const struct tensor *last_saved; /* NULL if it saves nothing */
    double first_freed;              /* of those that it saves */
    int64_t largest_bytes;
    double autocast_end;
};

/* An activation, as opposed to a workspace, a statistic or a cast of a weight. Within one layer
 * the narrowest can be slight beside the widest. */
static bool is_sizeable(const struct layer *layer, const struct tensor *tensor)
{
    return !(tensor->roles & (IS_SCRATCH | IS_REDUCTION | IS_WEIGHT_CAST)) &&
           !is_slight(4 * tensor->bytes, layer->largest_bytes);
}

/* Whether the layer itself saved it. Its result may be saved by what comes next. */
static bool is_own(const struct layer *layer, const struct tensor *tensor)
{
    return tensor_is_saved(tensor, layer->round) && tensor->dies > layer->call->backward_first &&
           tensor->category != CATEGORY_GRADIENTS;
}

/* The layer runs again when the first operator that needs a saved tensor starts. That operator
 * makes its results before it frees the tensor, so it starts after the last sizeable free before
 * those. */
static double recompute_time(const struct layer *layer)
{
    double last_freed = layer->call->backward_first - 1;
    const struct tensor *start = schedule_from(layer->schedule, layer->first_freed);

    for (const struct tensor *tensor = schedule_from(layer->schedule, last_freed); tensor < start;
         tensor++)
        if (is_sizeable(layer, tensor) && tensor->dies < start[-1].born)
            last_freed = fmax(last_freed, tensor->dies);
    return fmin(schedule_next_birth(layer->schedule, last_freed + INSTANT), layer->first_freed);
}

/* A copy is freed as soon as its operator is done, so before gradients are summed to a bias's
 * shape. Each sum makes its result, its scratch and a flag. */
static double death_of_copy(const struct layer *layer, const struct tensor *saved)
{
    double dies = saved->dies;

    for (const struct tensor *next = schedule_from(layer->schedule, dies);
         next[-1].born > layer->call->backward_first &&
         next - layer->schedule->tensors.items >= 2 && (next[-2].roles & IS_REDUCTION);
         next -= 3)
        dies = next[-2].born - INSTANT;
    return dies;
}

static void recompute(const struct layer *layer)
{
    const struct tensor *last = layer->last_saved;
    double start = recompute_time(layer) - RECOMPUTE_LEAD, first = layer->first->born;
    double pace = RECOMPUTE_SPAN / (last->born + 1 - first);

    for (const struct tensor *tensor = layer->first; tensor <= last; tensor++) {
        if (!tensor_is_of_passes(tensor))
            continue;
        double dies = is_own(layer, tensor)
                          ? fmax(death_of_copy(layer, tensor), start + RECOMPUTE_SPAN)
                          : start + pace * (fmin(tensor->dies, last->born + 1) - first);
        schedule_add(layer->schedule, tensor, tensor->bytes, start + pace * (tensor->born - first),
                     dies)
            ->phase = PHASE_RECOMPUTE;
    }
}

static double early_death(const struct layer *layer, const struct tensor *saved)
{
    int outlived = 0;

    /* Autocast keeps the cast of a weight that is trained until its block of code ends. */
    if ((saved->roles & IS_WEIGHT_CAST) && !job_uses(&layer->schedule->job, USES_ADAPTERS))
        return layer->autocast_end;
    const struct tensor *last = saved;
    for (const struct tensor *tensor = saved + 1; tensor < layer->end; tensor++)
        if (is_sizeable(layer, tensor) && is_own(layer, tensor) && tensor->dies > saved->dies)
            last = tensor;
    for (const struct tensor *tensor = last + 1; tensor < layer->end; tensor++)
        if (is_sizeable(layer, tensor) && ++outlived == OUTLIVED_TENSORS)
            return tensor->born - INSTANT;
    return layer->call->last;
}

/* What follows the layer may have saved its result too, as pooling does, so that one stays. */
static void forget(const struct layer *layer)
{
    for (struct tensor *tensor = layer->first; tensor < layer->end; tensor++)
        if (is_own(layer, tensor))
            tensor->dies = tensor->born == layer->call->result
                               ? layer->call->backward_first - RESULT_LEAD
                               : early_death(layer, tensor);
}

static struct layer layer_of(struct schedule *schedule, const struct call *call,
                             double autocast_end)
{
    struct layer layer = {schedule,
                          call,
                          &schedule->rounds.items[call->round],
                          .first = schedule_from(schedule, call->first),
                          .end = schedule_from(schedule, call->last + 1),
                          .first_freed = NEVER,
                          .autocast_end = autocast_end};

    for (const struct tensor *tensor = layer.first; tensor < layer.end; tensor++) {
        if (!(tensor->roles & (IS_SCRATCH | IS_WEIGHT_CAST)))
            layer.largest_bytes = larger(layer.largest_bytes, tensor->bytes);
        if (is_own(&layer, tensor)) {
            layer.last_saved = tensor;
            layer.first_freed = fmin(layer.first_freed, tensor->dies);
        }
    }
    return layer;
}

/* Autocast ends just after the loss, and before a trainer widens the model's outputs. */
static double end_of_autocast(const struct schedule *schedule, const struct round *round)
{
    double end = round->backward_first - 1;

    TENSORS_BETWEEN (tensor, schedule, round->loss_first, round->backward_first - 1)
        end = tensor->op == OP_LOSS ? tensor->born + 0.5 : end;
    return end;
}

void apply_checkpoint(struct schedule *schedule, double value, unsigned effects)
{
    double autocast_end = NEVER;

    (void)value, (void)effects;
    VEC_EACH (const struct call, call, &schedule->calls) {
        if (call == schedule->calls.items || call->round != call[-1].round)
            autocast_end = end_of_autocast(schedule, &schedule->rounds.items[call->round]);
        if (call->is_doubted && schedule->lean > 0)
            continue;
        struct layer layer = layer_of(schedule, call, autocast_end);
        if (layer.last_saved)
            recompute(&layer);
        forget(&layer);
        struct tensor *input = schedule_born_at(schedule, call->input);
        if (input)
            input->dies = fmax(input->dies, call->backward_last);
    }
}
