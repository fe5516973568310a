/* The same batch in N parts. Each part is a round of its own, which runs beside the gradients of
 * the first; its own gradients are added to those and freed at once. */
#include "analysis/predict/plan/change.h"

/* The second part is the first to run beside gradients, and after the third the cache is settled.
 */
enum { MOST_PARTS = 3 };
/* From a gradient's birth to the end of the operator that made it. */
enum { OPERATOR_EVENTS = 6 };

/* Where a time within the round falls in one of its parts, which share the time that it took. */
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
    if ((tensor->roles & IS_HEAD) && schedule->job.has_tied_head.value)
        return round->backward_last;
    /* A loss in chunks adds up its own parts first. */
    if ((tensor->roles & IS_HEAD) && job_uses(&schedule->job, USES_CHUNKED_LOSS))
        return round->loss_last;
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
}

/* Moves a time into the first part of its round. */
static double hasten(const struct schedule *schedule, int parts, double time)
{
    const struct round *rounds = schedule->rounds.items;

    VEC_BISECT(index, &schedule->rounds, rounds[index].backward_last + 1 > time);
    return index < schedule->rounds.count ? within(&rounds[index], 0, parts, time) : time;
}

void apply_accumulate(struct schedule *schedule, double parts, unsigned effects)
{
    double batch = (double)schedule->job.batch.value;
    int count = (int)fmin(parts * (schedule->owes_parts ? MOST_PARTS : 1), MOST_PARTS);

    /* Where the batch does not divide, the largest part counts. */
    apply_batch(schedule, batch >= parts ? ceil(batch / parts) / batch : 1 / parts, effects);
    /* A round that makes no gradients runs beside them already. No later change needs it. */
    VEC_KEEP(const struct round, round, &schedule->rounds,
             schedule_find(schedule, round->forward_first, round->backward_last + 0.5,
                           CATEGORY_GRADIENTS, 0));
    VEC_EACH (const struct round, round, &schedule->rounds)
        repeat_round(schedule, round, count);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        tensor->born = hasten(schedule, count, tensor->born);
        tensor->dies = hasten(schedule, count, tensor->dies);
    }
}
