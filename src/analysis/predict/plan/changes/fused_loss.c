/* Liger's fused linear cross entropy. It makes the logits for a few rows at a time, and at once
 * their part of the gradients of the head's input and weight, so both are made in forward. */
#include "analysis/predict/plan/change.h"

/* What the head reads: the last activation that is saved before the logits. */
static const struct tensor *head_input(const struct schedule *schedule, const struct round *round,
                                       const struct tensor *logits)
{
    const struct tensor *input = logits;

    while (input > schedule->tensors.items && (--input)->born > round->forward_first &&
           ((input->roles & (IS_HEAD | IS_FIXED_TYPE)) || input->dies <= logits->born))
        continue;
    return input;
}

/* Where a tied weight's two gradients were summed into a third, the first now takes the sum. */
static double take_sum(struct schedule *schedule, const struct tensor *gradient)
{
    struct tensor *sum = NULL;

    if (gradient->category == CATEGORY_GRADIENTS)
        return gradient->dies;
    TENSORS_BETWEEN (tensor, schedule, gradient->born, gradient->dies)
        sum = tensor->category == CATEGORY_GRADIENTS && tensor->bytes == gradient->bytes ? tensor
                                                                                         : sum;
    if (!sum)
        return gradient->dies;
    sum->bytes = 0;
    return sum->dies;
}

/* A chunk's share of the weight's gradient is a product of that size. With 16-bit weights it is
 * then widened to be added; under autocast it has 16 bits, and so has the cast of the weight. */
static void add_chunk(struct schedule *schedule, const struct tensor *logits,
                      const struct tensor *input, int64_t weight_bytes)
{
    static const double shares[][2] = {
        [PRECISION_32] = {1, 0}, [PRECISION_AUTOCAST] = {0.5, 0}, [PRECISION_16] = {1, 2}};
    struct tensor like = *logits;
    double now = logits->born;

    like.category = CATEGORY_TEMPORARIES;
    like.roles = IS_BATCHED;
    like.length_power = 1;
    /* Liger sizes a chunk's logits to be about as large as the input; two overlap. */
    for (int i = 0; i < 2; i++)
        schedule_add(schedule, &like, smaller(input->bytes, logits->bytes), now, now + 0.5);
    like.roles = IS_WEIGHT_SHAPED;
    like.length_power = 0;
    for (int i = 0; i < 2; i++)
        schedule_add(schedule, &like,
                     (int64_t)(shares[schedule->job.precision.value][i] * (double)weight_bytes),
                     now + INSTANT, now + 0.5);
}

static void fuse(struct schedule *schedule, const struct round *round)
{
    struct tensor *gradient = NULL;
    const struct tensor *logits = schedule_from(schedule, round->loss_first);

    if (logits == schedule_end(schedule))
        return;
    TENSORS_BETWEEN (tensor, schedule, round->backward_first, round->backward_last)
        if ((tensor->roles & IS_HEAD) && (!gradient || tensor->dies > gradient->dies))
            gradient = tensor;
    const struct tensor *input = head_input(schedule, round, logits);
    schedule_add(schedule, input, input->bytes, logits->born, round->backward_first + 1)->roles =
        IS_BATCHED;
    if (gradient) {
        struct tensor *moved = schedule_add(schedule, gradient, gradient->bytes, logits->born,
                                            take_sum(schedule, gradient));
        moved->category = moved->dies > round->backward_last ? CATEGORY_GRADIENTS : moved->category;
        moved->phase = PHASE_FORWARD;
    }
    add_chunk(schedule, logits, input, gradient ? gradient->bytes : 0);
    double end = logits->born + 0.5;
    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_last) {
        if ((tensor->roles & IS_HEAD) && (tensor->roles & IS_WEIGHT_CAST))
            tensor->dies = end;
        else if (tensor->roles & (IS_LOGITS | IS_HEAD))
            tensor->bytes = 0;
    }
}

/* The gate's backward writes its two gradients over the two tensors that it saved. So each is born
 * only when one of those is freed, and the gradient of the gate's result is never made. */
static void fuse_gate_backward(struct schedule *schedule, struct tensor *gradient)
{
    for (struct tensor *tensor = gradient;
         tensor >= schedule->tensors.items && gradient - tensor < 3; tensor--) {
        if (tensor->bytes != gradient->bytes && tensor < gradient)
            continue;
        if (tensor->dies > gradient->born + 2 * ADJACENT_EVENTS)
            schedule_add(schedule, tensor, tensor->bytes, gradient->born + 2 * ADJACENT_EVENTS,
                         tensor->dies);
        if (tensor < gradient)
            tensor->bytes = 0;
    }
    gradient->bytes = 0;
}

/* Liger's norm saves only its input, as it is, and its backward works in place. Its rotary
 * embedding works in place too, and its gated MLP does not keep the gate's result. */
static void fuse_layers(struct schedule *schedule)
{
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        const struct tensor *next = tensor;
        if (!tensor_is_of_passes(tensor) || !tensor->bytes ||
            (tensor->op != OP_NORM && tensor->op != OP_ROTARY && tensor->op != OP_SILU))
            continue;
        while (next < schedule_end(schedule) && next->op == tensor->op &&
               next - tensor < 4 * SLIGHT_RATIO)
            next++;
        bool is_passing = next == schedule_end(schedule) || tensor->dies < next->born;
        bool is_input =
            tensor->op == OP_NORM && (tensor->roles & IS_NORM_INPUT) && (tensor->roles & IS_UPCAST);
        if (tensor->op == OP_SILU && tensor->phase == PHASE_BACKWARD)
            fuse_gate_backward(schedule, tensor);
        else if (is_input && tensor->width == 4)
            tensor_halve(tensor);
        else if (!is_input &&
                 (tensor->op == OP_SILU || is_passing || (tensor->roles & IS_NORMALISED)))
            tensor->bytes = 0;
    }
}

void apply_fused_loss(struct schedule *schedule, double value, unsigned effects)
{
    (void)value;
    VEC_EACH (const struct round, round, &schedule->rounds)
        fuse(schedule, round);
    if (effects & EFFECT_FUSED_LAYERS)
        fuse_layers(schedule);
}
