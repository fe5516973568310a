/* The changes to a job's training, and recipes, which are sets of them. */
#ifndef ANALYSIS_PREDICT_PLAN_RECIPE_H
#define ANALYSIS_PREDICT_PLAN_RECIPE_H

#include "analysis/predict/plan/schedule.h"
#include "base/text.h"

enum change_kind {
#define CHANGE(name) CHANGE_##name,
#include "analysis/predict/plan/changes.def"
    CHANGE_COUNT
};

/* Why a change is not made. Those up to OBSTACLE_IN_USE leave the rest of a recipe with figures. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_SAME_WIDTH, /* sizes cannot tell bf16 from fp16 */
    OBSTACLE_IN_USE,
    OBSTACLE_NO_PASSES,
    OBSTACLE_NO_TRAINING,
    OBSTACLE_NO_LAYERS,
    OBSTACLE_NO_OPERATORS,
    OBSTACLE_NO_LOGITS,
    OBSTACLE_NO_LINEAR_LAYERS,
    OBSTACLE_NO_GRADIENTS,
    OBSTACLE_LESS_STATE,
    OBSTACLE_NARROWER,
    OBSTACLE_PARTITIONED,
    OBSTACLE_SMALL_BATCH,
    OBSTACLE_COUNT
};

/* One way to make a change. A search prefers the lower burden, which only ranks them: by what they
 * cost in speed, or where they change the training, by how much. */
struct variant {
    const char *name; /* NULL if the change has only this one */
    bool changes_training;
    int burden;
};

enum { MOST_VARIANTS = 4 };

/* A change has a value: 1 if it takes none, a number, or the place of a variant from 1. */
struct change {
    const char *name;
    struct variant variants[MOST_VARIANTS];
    struct {
        double least, most; /* both 0 unless it takes a number */
        bool is_whole;
        double usual;       /* for the listing, and where none is given */
        double first, rate; /* a search tries first, first * rate, and so on, if there is a rate */
    } number;
    enum obstacle (*obstacle)(const struct schedule *schedule, double value);
    void (*apply)(struct schedule *schedule, double value);
};

#define CHANGE(name) extern const struct change name##_change;
#include "analysis/predict/plan/changes.def"

extern const struct change *const change_table[CHANGE_COUNT];

/* Zeroed, it is the job as recorded. */
struct recipe {
    double values[CHANGE_COUNT];
};

/* "checkpoint,optimizer=sgd", in any order and letter case. Refuses anything else as misuse. */
int recipe_parse(const char *text, struct recipe *out, struct error *err);
/* Each appends what recipe_parse reads. */
void recipe_format(const struct recipe *recipe, struct text *out);
void change_format(enum change_kind kind, double value, struct text *out);

const struct variant *change_variant(enum change_kind kind, double value);
/* 0 for a change that has no named ones. */
int change_variant_count(enum change_kind kind);
bool recipe_changes_training(const struct recipe *recipe);

bool recipe_equals(const struct recipe *a, const struct recipe *b);
int recipe_count(const struct recipe *recipe);
/* One change by itself, at its usual number, or at its mildest if the batch is too small for that.
 */
struct recipe recipe_usual(const struct schedule *schedule, enum change_kind kind, int variant);
/* Whether the batch, as far as it is known, can be divided as far as the recipe does. */
bool recipe_can_divide(const struct recipe *recipe, const struct schedule *schedule);
/* The most requested bytes, which takes no replay of the allocator. */
int64_t recipe_requested_peak(const struct recipe *recipe, const struct schedule *schedule);
/* Drops the changes that take under 1% off that. */
void recipe_drop_idle(struct recipe *recipe, const struct schedule *schedule);

/* Makes those changes that nothing stands in the way of, as judged on `schedule` as it is. */
void recipe_apply(const struct recipe *recipe, int lean, const struct schedule *schedule,
                  struct schedule *out);

/* What stands in the way of any change to the training. */
static inline enum obstacle obstacle_to_training(const struct schedule *schedule)
{
    return schedule->rounds.count ? OBSTACLE_NONE : OBSTACLE_NO_TRAINING;
}

/* The same, for a change that must know which operator made each tensor. */
static inline enum obstacle obstacle_to_operators(const struct schedule *schedule)
{
    bool has_operators = schedule->facts.has_stacks && !(schedule->facts.uses & USES_COMPILER);

    return !schedule->rounds.count ? OBSTACLE_NO_TRAINING
           : has_operators         ? OBSTACLE_NONE
                                   : OBSTACLE_NO_OPERATORS;
}

#endif
