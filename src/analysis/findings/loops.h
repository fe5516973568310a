/* The loops of a trace in which memory can pile up, each as the turns that it took. */
#ifndef ANALYSIS_FINDINGS_LOOPS_H
#define ANALYSIS_FINDINGS_LOOPS_H

#include "model/trace.h"

enum loop_kind {
    LOOP_OF_STEPS,
    LOOP_OF_PASSES,      /* of one caller, in an evaluation or a generation */
    LOOP_OF_GENERATIONS, /* each from its prompt to its last token */
};

struct turn {
    int32_t first_event, last_event; /* inclusive; the next turn begins right after */
};

struct loop {
    enum loop_kind kind;
    VEC(struct turn) turns; /* numbered from 1 */
    int32_t last_event;     /* of its last pass or step */
};

typedef VEC(struct loop) loop_list;

/* Those with at least `least_turns`; that of the steps comes first. The trace needs its history. */
loop_list loops_find(const struct trace *trace, size_t least_turns, struct arena *arena);

#endif
