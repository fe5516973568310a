#include "analysis/timeline/excerpt.h"

/* Outside any step, this share of the budget is kept on each side of an event. */
enum { NEIGHBOURHOOD_SHARE = 16 };

struct choice {
    const struct trace *trace;
    bool *keeps;
    int64_t budget, left;
};

static void keep_range(struct choice *choice, int64_t first, int64_t last)
{
    for (int64_t event = larger(first, 0); event <= smaller(last, choice->trace->event_count - 1);
         event++) {
        choice->left -= !choice->keeps[event];
        choice->keeps[event] = true;
    }
}

static void keep_around(struct choice *choice, int64_t event)
{
    const struct digest *digest = &choice->trace->digest;
    int64_t reach = smaller(choice->budget / NEIGHBOURHOOD_SHARE, choice->left / 2);

    if (event < 0)
        return;
    VEC_BISECT(index, &digest->steps, digest->steps.items[index].last_event >= event);
    const struct step *step = index < digest->steps.count ? &digest->steps.items[index] : NULL;

    if (step && step->first_event <= event && step->last_event - step->first_event < choice->left)
        keep_range(choice, step->first_event, step->last_event);
    else
        keep_range(choice, event - larger(reach, 0), event + larger(reach, 0));
}

/* As far as the budget reaches, but not into the middle of a step. */
static void keep_opening(struct choice *choice)
{
    int64_t end = 0;

    for (int64_t left = choice->left; end < choice->trace->event_count; end++)
        if ((left -= !choice->keeps[end]) < 0)
            break;
    VEC_EACH (const struct step, step, &choice->trace->digest.steps)
        if (step->first_event < end && end <= step->last_event)
            end = step->first_event;
    keep_range(choice, 0, end - 1);
}

struct excerpt excerpt_take(const struct trace *trace, const struct chart *chart,
                            const wanted_events *wanted, int64_t budget)
{
    const struct digest *digest = &trace->digest;
    struct excerpt excerpt = {.keeps =
                                  xcalloc((size_t)trace->event_count + 1, sizeof *excerpt.keeps)};
    struct choice choice = {trace, excerpt.keeps, budget, budget};

    VEC_EACH (const int64_t, event, wanted)
        keep_around(&choice, *event);
    keep_opening(&choice);
    for (int64_t event = 0; event < trace->event_count; event++) {
        if (excerpt.keeps[event])
            continue;
        if (!event || excerpt.keeps[event - 1])
            VEC_PUSH(&excerpt.thinned, (struct event_range){event, event});
        VEC_LAST(&excerpt.thinned)->last = event;
    }
    VEC_EACH (const struct chart_point, point, &chart->points)
        if (known(point->event))
            excerpt.keeps[point->event] = true;
    VEC_EACH (const struct step, step, &digest->steps) {
        keep_range(&choice, step->first_event, step->first_event);
        keep_range(&choice, step->peak_event, step->peak_event);
        keep_range(&choice, step->last_event, step->last_event);
    }
    return excerpt;
}

void excerpt_release(struct excerpt *excerpt)
{
    free(excerpt->keeps);
    VEC_RELEASE(&excerpt->thinned);
}
