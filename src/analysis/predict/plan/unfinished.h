/* A job that died had not reached its peak. This adds what it would have asked for next. */
#ifndef ANALYSIS_PREDICT_PLAN_UNFINISHED_H
#define ANALYSIS_PREDICT_PLAN_UNFINISHED_H

#include "analysis/predict/plan/change.h"

enum completion {
    COMPLETION_NONE,
    COMPLETION_EVALUATION, /* only an evaluation, which the trainer is set to run later */
    COMPLETION_REPEATED,   /* a step like the last whole one */
    COMPLETION_FIRST_STEP, /* the rest of the first step, and a second */
    COMPLETION_LOWER_BOUND /* what is sure to come; more may */
};

enum completion schedule_complete(struct schedule *schedule);

/* Adds the rest of a first step: layers, loss, backward pass and update, as far as they are not
 * there. Sets when that step ends, and returns whether all of it could be told. */
bool first_step_finish(struct schedule *schedule, double *end);

#endif
