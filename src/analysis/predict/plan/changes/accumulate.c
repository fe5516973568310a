/* The same batch in N parts. Each part is a round of its own, which runs beside the gradients of
 * the first; its own gradients are added to those and freed at once. */
#include "analysis/predict/plan/recipe.h"

/* The second part is the first to run beside gradients, and after the third the cache is settled.
 */
enum { MOST_PARTS = 3 };
/* From a gradient's birth to the end of the operator that made it. */
enum { OPERATOR_EVENTS = 6 };

static enum obstacle obstacle(const struct schedule *schedule, double parts)
{
    const struct job_facts *facts = &schedule->facts;

    if (obstacle_to_training(schedule))
        return obstacle_to_training(schedule);
    if (facts->has_names && facts->batch_size && (double)facts->batch_size < parts)
        return OBSTACLE_SMALL_BATCH;
    /* A job that updates each weight within backward has neither gradients nor state after it. */
    return facts->gradient_bytes || facts->optimizer != OPTIMIZER_STATELESS ? OBSTACLE_NONE
                                                                            : OBSTACLE_NO_GRADIENTS;
}

/* The parts share the time that the round took. */
static double within(const struct round *round, int part, int parts, double time)
{
    double length = round->backward_last + 1 - round->forward_first;

    return time < round->forward_first || time >= round->backward_last + 1
               ? time
               : round->forward_first + (part * length + time - round->forward_first) / parts;
}

static double death_in_later_part(const struct schedule *schedule, const struct round *round,
                                  const struct tensor *tensor)
{
    if (tensor->category != CATEGORY_GRADIENTS)
        return tensor->dies;
    /* A tied weight's first gradient waits for its second. */
    if ((tensor->roles & IS_HEAD) && schedule->facts.has_tied_head)
        return round->backward_last;
    return fmin(fmax(tensor->born, round->backward_first) + OPERATOR_EVENTS, round->backward_last);
}

static void repeat_round(struct schedule *schedule, const struct round *round, int parts)
{
    for (int part = 1; part < parts; part++) {
        TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_last + 0.5) {
            double dies = death_in_later_part(schedule, round, tensor);
            if (dies < round->backward_last + 1)
                schedule_add(schedule, tensor, tensor->bytes,
                             within(round, part, parts, tensor->born),
                             within(round, part, parts, dies));
        }
    }
    for (struct tensor *tensor = schedule->tensors.items;
         tensor < schedule_end(schedule) && tensor->born < round->backward_last + 1; tensor++) {
        tensor->born = within(round, 0, parts, tensor->born);
        tensor->dies = within(round, 0, parts, tensor->dies);
    }
}

static bool has_gradients_already(const struct schedule *schedule, const struct round *round)
{
    TENSORS_BETWEEN (tensor, schedule, round->forward_first, round->backward_last + 0.5)
        if (tensor->category == CATEGORY_GRADIENTS)
            return false;
    return true;
}

static void apply(struct schedule *schedule, double parts)
{
    /* Where the batch does not divide, the largest part counts. */
    double batch = schedule->facts.has_names ? (double)schedule->facts.batch_size : 0;

    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        tensor_scale_batch(tensor, batch ? ceil(batch / parts) / batch : 1 / parts);
    VEC_EACH (const struct round, round, &schedule->rounds)
        if (!has_gradients_already(schedule, round))
            repeat_round(schedule, round, (int)fmin(parts, MOST_PARTS));
}

const struct change accumulate_change = {
    "accumulate",
    {{NULL, false, 4}},
    {.least = 2, .most = 4096, .is_whole = true, .usual = 4, .first = 2, .rate = 2},
    obstacle,
    apply};
