/* The tree of modules with the bytes that each holds at one moment, and its folding for people. */
#ifndef REPORT_MODULES_TREE_H
#define REPORT_MODULES_TREE_H

#include "analysis/rollup/rollup.h"
#include "result/result.h"

/* One module or, once folded, several that are alike. Its figures include its children's. */
struct branch {
    const struct module *first, *last; /* the same unless it is folded */
    int64_t times;                     /* how many siblings it stands for */
    int64_t parameter_count;
    int64_t bytes, category_bytes[MAX_CATEGORIES];
    VEC(struct branch *) children; /* in the model's order */
};

struct module_tree {
    struct branch root;      /* its children are the models, and last what no module holds */
    struct branch *branches; /* by module */
    size_t count;
};

/* Borrows the trace's modules. */
struct module_tree module_tree_take(const struct trace *trace, int64_t event,
                                    const struct user_rules *rules);
void module_tree_release(struct module_tree *tree);

/* Merges numbered siblings that follow each other and hold much the same, and puts the items of a
 * ModuleList in its place. Afterwards only the root leads to the right branches. */
void module_tree_fold(struct branch *branch);

/* From stacks, a type that is only another line tells people little, and is NULL. */
const char *module_type_for_people(const struct modules *modules, const struct module *module);
/* From stacks, a model is named by the first line that calls it, but an evaluation calls it from
 * another. This is its label by the call that made the block; NULL if the block does not tell. */
const char *model_label_at(const struct trace *trace, const struct block *block,
                           struct result *result);

#endif
