/* What a recipe would make of a recorded job. */
#ifndef ANALYSIS_PREDICT_PLAN_PLANNER_H
#define ANALYSIS_PREDICT_PLAN_PLANNER_H

#include "analysis/predict/estimate.h"
#include "analysis/predict/plan/play.h"
#include "analysis/predict/plan/recipe.h"
#include "analysis/predict/plan/unfinished.h"

struct prospect {
    struct recipe recipe;
    enum obstacle obstacles[CHANGE_COUNT];
    struct estimate estimate; /* missing if a change cannot be made */
    struct schedule_peak peak;
    int burden; /* by which a search ranks it */
};

typedef VEC(struct prospect) prospect_list;

struct planner {
    const struct trace *trace;
    struct schedule schedule; /* the description's, completed */
    struct schedule brief;    /* its last steps alone, which have the same peak */
    bool has_doubts;          /* about some tensor or call */
    /* The job died before its script could show whether it evaluates. The schedule then has an
     * evaluation, which only the high end of a range counts. */
    bool may_evaluate;
    enum completion completion;
    struct conf conf;
    time_list empties;
    struct limits limits;
    int64_t gpus;       /* the most that a search shards over */
    bool may_lack_peak; /* the caller sets it if the history may have lost the job's peak */
};

/* Borrows the trace, with its history. */
void planner_init(struct planner *planner, const struct trace *trace, struct limits limits,
                  int64_t gpus);
void planner_release(struct planner *planner);

struct prospect plan_estimate(const struct planner *planner, const struct recipe *recipe);
/* The estimate's allocated peak alone, for a recipe without obstacles. It costs one replay. */
int64_t plan_allocated(const struct planner *planner, const struct recipe *recipe);
/* How far the model of the recipe may be off, beyond what is doubted about single tensors. */
int plan_doubt_percent(const struct planner *planner, const struct recipe *recipe);
/* The most requested bytes, for a recipe without obstacles. It costs no replay of the allocator. */
struct schedule_peak plan_requested(const struct planner *planner, const struct recipe *recipe);

#endif
