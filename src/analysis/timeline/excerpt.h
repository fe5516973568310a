/* The events of a trace at which a page can stop. Up to a budget that is all of them. Of a longer
 * trace, the steps that a reader will ask about are kept whole, and of the others what the chart
 * needs for their outline. */
#ifndef ANALYSIS_TIMELINE_EXCERPT_H
#define ANALYSIS_TIMELINE_EXCERPT_H

#include "analysis/timeline/chart.h"

/* From `first` to `last`, inclusive. */
struct event_range {
    int64_t first, last;
};

struct excerpt {
    bool *keeps;                     /* by event */
    VEC(struct event_range) thinned; /* in order */
};

typedef VEC(int64_t) wanted_events;

/* `budget` counts the events in the whole stretches: the steps of the `wanted` events, which are in
 * order of need, and then the first steps. */
struct excerpt excerpt_take(const struct trace *trace, const struct chart *chart,
                            const wanted_events *wanted, int64_t budget);
void excerpt_release(struct excerpt *excerpt);

#endif
