/* How each change is made under each trainer. A change predicts what its line of advice does, so
 * the line, its effects and the source that both were read from stand together in one table. */
#ifndef ANALYSIS_PREDICT_PLAN_WAYS_H
#define ANALYSIS_PREDICT_PLAN_WAYS_H

#include "analysis/predict/plan/change.h"

struct way {
    enum change_kind kind;
    int variant;    /* 0 for any */
    uint32_t needs; /* the job must use all of these (enum use) */
    /* Python, DeepSpeed's JSON, Megatron's flags or a shell's line, with the holes that
     * report/plan/advice.c fills. NULL if there is no way. */
    const char *how;
    const char *read_from;
    unsigned effects;       /* enum effect */
    const char *only_types; /* of model, between spaces; NULL for any */
    enum obstacle obstacle; /* why there is no way */
};

/* The first row that fits the job. */
const struct way *way_for(const struct job *job, enum change_kind kind, double value);

#endif
