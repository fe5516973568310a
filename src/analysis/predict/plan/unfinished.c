#include "analysis/predict/plan/unfinished.h"

/* How much larger the step that was cut short is than the one before, as far as both go. */
static double growth_of(const struct schedule *schedule, double first, double next_first)
{
    const struct tensor *before = schedule_from(schedule, first);
    double before_bytes = 0, cut_bytes = 0;

    TENSORS_BETWEEN (tensor, schedule, next_first, NEVER) {
        /* The very last may be a cast, made for a product that then failed. */
        if (tensor->phase != PHASE_FORWARD || !(tensor->roles & IS_OUTPUT) ||
            tensor + 1 == schedule_end(schedule))
            continue;
        while (before->born < next_first && !(before->roles & IS_OUTPUT))
            before++;
        if (before->born >= next_first)
            break;
        before_bytes += (double)before++->bytes;
        cut_bytes += (double)tensor->bytes;
    }
    return before_bytes > 0 ? cut_bytes / before_bytes : 1;
}

/* Replaces all from `next_first` on with a step like the one from `first` to then. */
static void repeat_step(struct schedule *schedule, double first, double next_first)
{
    double shift = next_first - first, growth = growth_of(schedule, first, next_first);

    VEC_KEEP(const struct round, round, &schedule->rounds, round->forward_first < next_first);
    VEC_KEEP(const struct call, call, &schedule->calls, call->first < next_first);
    size_t rounds = schedule->rounds.count, calls = schedule->calls.count, repeated = 0;
    double backward_first = NEVER;
    for (size_t i = 0; i < rounds; i++) {
        struct round round = schedule->rounds.items[i];
        if (round.forward_first < first)
            continue;
        repeated++;
        backward_first = fmin(backward_first, round.backward_first + shift);
        VEC_PUSH(&schedule->rounds,
                 (struct round){round.forward_first + shift, round.backward_first + shift,
                                round.backward_last + shift, round.loss_first + shift,
                                round.loss_last + shift, round.step + 1});
    }
    for (size_t i = 0; i < calls; i++) {
        struct call call = schedule->calls.items[i];
        if (call.first >= first)
            VEC_PUSH(&schedule->calls,
                     (struct call){call.first + shift, call.last + shift,
                                   call.backward_first + shift, call.backward_last + shift,
                                   call.input + shift, call.result + shift, call.layer,
                                   call.round + (uint32_t)repeated, call.is_doubted});
    }
    TENSORS_BETWEEN (tensor, schedule, first, NEVER) {
        bool is_made_once = tensor->dies == NEVER && category_is_kept(tensor->category);
        if (is_made_once)
            continue;
        if (tensor->born >= next_first) {
            tensor->bytes = 0;
            continue;
        }
        tensor_scale_batch(schedule,
                           schedule_add(schedule, tensor, tensor->bytes, tensor->born + shift,
                                        tensor->dies + shift),
                           growth);
        /* The job may have been about to call zero_grad(). */
        if (tensor->category == CATEGORY_GRADIENTS)
            tensor->dies = fmin(tensor->dies, backward_first - INSTANT);
    }
    schedule_settle(schedule);
}

/* Whether the optimizer made its state in the only step, so that no pass ran beside it. */
static bool lacks_second_step(const struct schedule *schedule)
{
    return isnan(schedule->cut.before_first) && schedule->rounds.count &&
           schedule_find(schedule, schedule->rounds.items[0].forward_first, NEVER,
                         CATEGORY_OPTIMIZER_STATE, 0);
}

/* The request that was refused outside a step of training is like the last that was granted. */
static void add_refused(struct schedule *schedule)
{
    struct tensor like = schedule->tensors.count
                             ? *VEC_LAST(&schedule->tensors)
                             : (struct tensor){.lane = schedule_lane(schedule, (struct lane){0})};

    like.roles &= IS_BATCHED | IS_EVALUATED | WEIGHT_ROLES;
    like.phase = (uint8_t)schedule->cut.phase;
    schedule_add(schedule, &like, schedule->cut.refused_bytes, schedule->cut.time, NEVER);
    schedule_settle(schedule);
}

static enum completion complete_step(struct schedule *schedule)
{
    const struct cut *cut = &schedule->cut;
    double end;

    if (cut->is_in_step && isnan(cut->before_first)) {
        bool is_whole = first_step_finish(schedule, &end);
        repeat_step(schedule, cut->step_first, end + 1);
        return is_whole ? COMPLETION_FIRST_STEP : COMPLETION_LOWER_BOUND;
    }
    if (cut->is_in_step) {
        repeat_step(schedule, cut->before_first, cut->step_first);
    } else if (cut->refused_bytes) {
        add_refused(schedule);
        return COMPLETION_LOWER_BOUND;
    } else if (lacks_second_step(schedule)) {
        repeat_step(schedule, cut->step_first, cut->time + 1);
    } else {
        return COMPLETION_NONE;
    }
    return COMPLETION_REPEATED;
}

/* An evaluation is a forward pass like the last, at its own batch. It saves nothing, so a tensor
 * lasts only for a few operators; the logits and the casts of weights last until its end. */
static void add_evaluation(struct schedule *schedule)
{
    const struct job *job = &schedule->job;
    const struct round *round = VEC_LAST(&schedule->rounds);
    double factor = job->batch.value && job->eval_batch.known
                        ? (double)job->eval_batch.value / (double)job->batch.value
                        : 1;
    double start = VEC_LAST(&schedule->tensors)->born + 1;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        start = tensor->dies < NEVER ? fmax(start, tensor->dies + 1) : start;
    double shift = start - round->forward_first;
    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_first - INSTANT) {
        bool lasts = tensor->roles & IS_WEIGHT_CAST || !tensor_is_saved(tensor, round) ||
                     ((tensor->roles & IS_LOGITS) && tensor->op != OP_LOSS);
        if (!tensor_is_of_passes(tensor))
            continue;
        double dies =
            fmin(lasts ? tensor->dies : tensor->born + 2 * ADJACENT_EVENTS, round->backward_first);
        struct tensor *copy =
            schedule_add(schedule, tensor, tensor->bytes, tensor->born + shift, dies + shift);
        tensor_scale_batch(schedule, copy, factor);
        copy->roles |= IS_EVALUATED;
    }
    schedule_settle(schedule);
}

enum completion schedule_complete(struct schedule *schedule)
{
    enum completion completion = complete_step(schedule);

    if (!job_uses(&schedule->job, USES_EVALUATION) || !schedule->rounds.count ||
        schedule_has(schedule, CATEGORY_UNKNOWN, IS_EVALUATED))
        return completion;
    add_evaluation(schedule);
    return completion ? completion : COMPLETION_EVALUATION;
}
