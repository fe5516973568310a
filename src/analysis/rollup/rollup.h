/* The blocks that are live at one moment, summed into a tree with a level for each dimension asked
 * for. A node's children never hold more than it does. */
#ifndef ANALYSIS_ROLLUP_ROLLUP_H
#define ANALYSIS_ROLLUP_ROLLUP_H

#include "analysis/rollup/places.h"

enum dimension {
    BY_CATEGORY,
    BY_MODULE,
    BY_PATTERN, /* the module, with all layers as one */
    BY_LAYER,
    BY_OP,
    BY_TENSOR,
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
    DIMENSION_COUNT,
    BY_PLAIN_LINE = DIMENSION_COUNT, /* as if no names were recorded; not offered to users */
};

extern const char *const dimension_names[DIMENSION_COUNT];

struct rollup_node {
    enum dimension dimension;
    struct place place; /* its label is the node's name; the rest as far as the dimension tells */
    uint32_t module;    /* of its first block */
    int64_t bytes, blocks;
    int category; /* the one that holds most of its bytes */
    int64_t category_bytes[MAX_CATEGORIES];
    VEC(struct rollup_node *) children; /* largest first */
};

/* It owns its strings, so it outlasts the history that it was taken from. Zeroed, it is empty. */
struct rollup {
    struct rollup_node root;
    VEC(struct rollup_node *) nodes; /* all but the root, in order of arrival */
    struct intern strings;           /* its arena holds the nodes and their lists too */
};

/* Sums the requested bytes just after `event`. Needs the history, derived. */
struct rollup rollup_take(const struct trace *trace, int64_t event, const struct user_rules *rules,
                          const enum dimension *dimensions, size_t dimension_count);
void rollup_release(struct rollup *rollup);

#endif
