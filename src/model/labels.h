/* What analysis says of each block of a trace, in words, for the store's `allocations` view. A
 * million blocks have a few thousand distinct labels, so each is kept once. */
#ifndef MODEL_LABELS_H
#define MODEL_LABELS_H

#include "base/intern.h"

/* NULL and NO_VALUE where not known. */
struct block_naming {
    const char *module;
    int64_t layer;
    const char *op, *tensor, *shape, *dtype, *maker;
};

struct label {
    const char *category, *detail, *rule, *phase, *line;
    int64_t weak;
    int64_t padding_bytes; /* the block's size less its request */
    int64_t pool;
    struct block_naming naming;
};

struct labels {
    VEC(struct label) distinct;
    VEC(uint32_t) of_block; /* into `distinct` */
    struct intern strings;
};

#endif
