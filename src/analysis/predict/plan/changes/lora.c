/* Frozen weights, with an adapter on each linear layer of the repeated layers, in the weights' own
 * type. Gradients and state shrink to the adapters'. Activations mostly stay, since an adapter
 * saves the input that its frozen layer no longer needs. */
#include "analysis/predict/plan/change.h"

/* An adapter saves its narrow middle, and briefly has its result and that result scaled. Under
 * autocast its input is cast anew, which doubles one that its maker saved too. */
static void add_adapter(struct schedule *schedule, const struct tensor *output,
                        const struct tensor *activation, const struct call *call, double rank)
{
    const struct tensor *result = schedule_born_at(schedule, call->result);
    struct tensor like = *output;
    int64_t hidden = schedule->job.width.value;

    like.roles = IS_BATCHED;
    for (int i = 0; i < 2; i++)
        schedule_add(schedule, &like, output->bytes, output->born + INSTANT, output->born + 0.5);
    if (result && hidden)
        schedule_add(schedule, &like, (int64_t)((double)result->bytes * rank / (double)hidden),
                     output->born, call->backward_last);
    if (schedule->job.precision.value == PRECISION_AUTOCAST && activation &&
        (activation->op == OP_ATTENTION || activation->op == OP_RELU))
        schedule_add(schedule, &like, activation->bytes, output->born, activation->dies);
}

/* In backward the frozen layer and its adapter each make a gradient of the input, and the two are
 * summed. That of the input is made next to that of the weight, and is the larger neighbour. */
static void add_second_gradient(struct schedule *schedule, const struct tensor *gradient)
{
    const struct tensor *input = NULL;

    for (const struct tensor *next = gradient - 1;
         next <= gradient + 1 && next < schedule_end(schedule); next += 2)
        if (next->category == CATEGORY_TEMPORARIES &&
            !(next->roles & (IS_WEIGHT_SHAPED | IS_REDUCTION | IS_SCRATCH)) &&
            next->dies > gradient->born && (!input || next->bytes > input->bytes))
            input = next;
    if (input)
        schedule_add(schedule, input, input->bytes, gradient->born, gradient->born + 1.5);
}

/* Lets a saved tensor live only until the next operator has made its result. */
static void unsave(const struct schedule *schedule, struct tensor *tensor)
{
    const struct tensor *next = tensor + 1;

    while (next + 1 < schedule_end(schedule) && (next->roles & (IS_FIXED_TYPE | IS_WEIGHT_CAST)))
        next++;
    if (next < schedule_end(schedule))
        tensor->dies = fmin(tensor->dies, next->born + 0.5);
}

static void adapt_round(struct schedule *schedule, const struct round *round)
{
    struct tensor *activation = NULL; /* the latest */
    bool is_past_adapter = false;

    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_first) {
        bool is_linear = (tensor->roles & IS_OUTPUT) && tensor->op == OP_LINEAR;
        /* Nothing before the first adapter needs a gradient. */
        if (is_linear && !is_past_adapter) {
            TENSORS_BETWEEN (early, schedule, round->forward_first, tensor->born - INSTANT)
                if (early != activation && tensor_is_saved(early, round))
                    unsave(schedule, early);
            is_past_adapter = true;
        }
        /* These were saved only for the gradients of the head's weight and of a norm's scale. */
        if (is_linear && (tensor->roles & IS_LOGITS) && activation)
            unsave(schedule, activation);
        if (tensor->roles & IS_NORMALISED)
            unsave(schedule, tensor);
        if (!(tensor->roles & (IS_FIXED_TYPE | IS_WEIGHT_CAST)))
            activation = tensor;
    }
}

/* An adapter has `rank` rows and as many columns beside each of its matrix's. */
static void shrink_to_adapters(struct schedule *schedule, double rank, unsigned effects)
{
    double adapter_bytes = 0, weight_bytes = 1;

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        double share = (tensor->roles & (IS_LINEAR | IS_FROZEN)) == IS_LINEAR && tensor->rows &&
                               tensor->columns
                           ? rank / tensor->rows + rank / tensor->columns
                           : 0;
        int64_t bytes = (int64_t)(share * (double)tensor->bytes);
        if (tensor->category == CATEGORY_PARAMETERS) {
            adapter_bytes += (double)bytes;
            weight_bytes += (double)tensor->bytes;
            schedule_add(schedule, tensor, bytes, tensor->born, tensor->dies)->roles = 0;
            tensor->bytes =
                (effects & EFFECT_NO_REFERENCE) && (tensor->roles & IS_FROZEN) ? 0 : tensor->bytes;
            tensor->roles |= IS_FROZEN;
        } else if (tensor->category == CATEGORY_GRADIENTS || tensor_is_of_update(tensor) ||
                   tensor->category == CATEGORY_OPTIMIZER_STATE) {
            tensor->bytes = bytes;
            tensor->rows = tensor->columns = 0;
        } else if ((tensor->roles & (IS_WEIGHT_SHAPED | IS_REDUCTION)) &&
                   !tensor_is_of_forward(tensor)) {
            tensor->bytes = 0; /* they were for the gradients of weights and biases */
        }
    }
    VEC_EACH (struct tensor, bucket, &schedule->tensors)
        if (bucket->category == CATEGORY_COMMUNICATION)
            bucket->bytes = (int64_t)((double)bucket->bytes * adapter_bytes / weight_bytes);
}

void apply_lora(struct schedule *schedule, double rank, unsigned effects)
{
    VEC_EACH (const struct call, call, &schedule->calls) {
        const struct tensor *activation = NULL;
        TENSORS_BETWEEN (tensor, schedule, call->first, call->last) {
            if ((tensor->roles & IS_OUTPUT) && tensor->op == OP_LINEAR)
                add_adapter(schedule, tensor, activation, call, rank);
            if (!(tensor->roles & (IS_FIXED_TYPE | IS_WEIGHT_CAST)))
                activation = tensor;
        }
    }
    VEC_EACH (const struct round, round, &schedule->rounds)
        adapt_round(schedule, round);
    VEC_EACH (const struct call, call, &schedule->calls)
        TENSORS_BETWEEN (tensor, schedule, call->backward_first, call->backward_last)
            if (tensor->category == CATEGORY_GRADIENTS && (tensor->roles & IS_LINEAR) &&
                tensor > schedule->tensors.items)
                add_second_gradient(schedule, tensor);
    shrink_to_adapters(schedule, rank, effects);
    schedule->job.uses |= USES_ADAPTERS;
}
