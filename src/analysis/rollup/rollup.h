/* Blocks summed into a tree, one level for each dimension asked for. */
#ifndef ANALYSIS_ROLLUP_ROLLUP_H
#define ANALYSIS_ROLLUP_ROLLUP_H

#include "analysis/stacks/places.h"
#include "base/text.h"

enum dimension {
    BY_CATEGORY,
    BY_LINE,
    BY_FUNCTION,
    BY_FILE,
    BY_STACK, /* a level for each frame, outermost first */
    BY_PHASE,
    BY_STEP,
    BY_RULE,
    BY_SIZE,
    BY_STREAM,
    BY_POOL,
    DIMENSION_COUNT
};

const char *dimension_name(enum dimension dimension);

struct rollup_node {
    const char *name;
    enum dimension dimension;
    struct place place; /* as much of it as the dimension tells; else NULL and NO_VALUE */
    int64_t bytes, blocks;
    int category;                       /* the one that holds most of its bytes */
    VEC(struct rollup_node *) children; /* largest first */
};

/* Set the first three fields, add the blocks, and finish. The names die with the rollup. */
struct rollup {
    const struct trace *trace;
    const struct user_rules *rules;
    struct places *places;
    struct rollup_node root;

    VEC(struct rollup_node *) nodes; /* numbered as their keys are */
    struct intern keys;
    struct map category_bytes; /* by node and category */
    struct text name, key;
    struct arena arena;
};

void rollup_add(struct rollup *rollup, const struct block *block, const enum dimension *dimensions,
                size_t dimension_count);
void rollup_finish(struct rollup *rollup);
void rollup_release(struct rollup *rollup);

#endif
