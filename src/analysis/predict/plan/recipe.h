/* A recipe is a set of changes to a job's training. */
#ifndef ANALYSIS_PREDICT_PLAN_RECIPE_H
#define ANALYSIS_PREDICT_PLAN_RECIPE_H

#include "analysis/predict/plan/ways.h"
#include "base/error.h"
#include "base/text.h"

extern const struct change change_table[CHANGE_COUNT];

/* Zeroed, it is the job as recorded. */
struct recipe {
    double values[CHANGE_COUNT];
};

/* "checkpoint,optimizer=sgd", in any order and letter case. Refuses anything else as misuse. */
int recipe_parse(const char *text, struct recipe *out, struct error *err);
/* Writes what recipe_parse reads into an empty text. */
void recipe_format(const struct recipe *recipe, const char *separator, struct text *out);

const struct variant *change_variant(enum change_kind kind, double value);
/* 0 for a change that has no named ones. */
int change_variant_count(enum change_kind kind);
/* Whether it leaves a sample or more in each pass. A batch that is known less well than `trusted`
 * is taken to be `assumed_batch`. */
bool change_keeps_sample(const struct job *job, enum change_kind kind, double value,
                         enum known trusted, double assumed_batch);

bool recipe_changes_training(const struct recipe *recipe);
int recipe_count(const struct recipe *recipe);
/* Orders them by their first change that differs; one that lacks it comes last. */
int recipe_compare(const struct recipe *a, const struct recipe *b);

/* What stands in the way of one of the recipe's changes, in the job as it is. */
enum obstacle recipe_obstacle(const struct recipe *recipe, enum change_kind kind,
                              const struct schedule *schedule);
bool recipe_is_blocked(const struct recipe *recipe, const struct schedule *schedule);
/* Makes each change that has a value, on a copy. The caller has taken out those with obstacles. */
void recipe_apply(const struct recipe *recipe, int lean, const struct schedule *schedule,
                  struct schedule *out);

#endif
