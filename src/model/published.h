/* Figures from a paper, to set beside measured ones: the content of an --against file. */
#ifndef MODEL_PUBLISHED_H
#define MODEL_PUBLISHED_H

#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

struct published_figure {
    const char *run;
    const char *column; /* a column of `table` without "_bytes", such as "optimizer_state" */
    int64_t bytes;
    int64_t precision_bytes; /* what its last printed digit is worth */
};

struct published {
    VEC(struct published_figure) figures; /* empty cells make none */
    struct arena arena;
};

#endif
