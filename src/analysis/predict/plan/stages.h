/* The stages by which schedule_of_trace makes sense of a trace's blocks, in the order that they
 * run. Each needs the ones before it. */
#ifndef ANALYSIS_PREDICT_PLAN_STAGES_H
#define ANALYSIS_PREDICT_PLAN_STAGES_H

#include "analysis/predict/plan/schedule.h"

/* Gives the roles that a forward pass shows by itself, and the job's precision and batch size. */
void roles_mark_forward(struct schedule *schedule, const struct operators *operators);

/* Where a recording ends. */
struct cut {
    double step_first; /* of the step that it ends in */
    double time;       /* of its last event */
    enum phase phase;
    int64_t refused_bytes; /* the request that killed the job; else 0 */
};

/* Adds the rest of a first step: layers, loss, backward pass and update, as far as they are not
 * there. Returns when that step ends. */
double first_step_finish(struct schedule *schedule, const struct cut *cut);

/* Gives the roles that need a backward pass, and the facts about weights and the optimizer. */
void roles_mark_backward(struct schedule *schedule);

/* Replaces all from `next_first` on with a step like the one from `first` to then. */
void step_repeat(struct schedule *schedule, double first, double next_first);

/* Autograd makes a gradient, and frees what it was made from, within this many events. */
enum { ADJACENT_EVENTS = 4 };

/* A tensor is slight beside another that is this many times its size. Statistics and biases are,
 * as they lack a dimension, and dimensions below this are rare. */
enum { SLIGHT_RATIO = 16 };

static inline bool is_slight(int64_t bytes, int64_t beside_bytes)
{
    return bytes * SLIGHT_RATIO <= beside_bytes;
}

/* The sizes of the weights, each with how many have it. */
void weight_sizes(const struct schedule *schedule, struct map *out);

#endif
