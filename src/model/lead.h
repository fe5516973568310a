/* A change of training that `plan` would offer, as other reports mention it. */
#ifndef MODEL_LEAD_H
#define MODEL_LEAD_H

#include <stdint.h>

#include "base/vec.h"

/* It either saves memory or answers a limit, and the other's figures are NO_VALUE. */
struct lead {
    const char *changes; /* as --with takes them */
    int64_t peak_bytes, saving_bytes;
    int64_t limit_bytes;
    int64_t fits; /* also NO_VALUE where the peak is only a lower bound */
    int64_t changes_training;
};

typedef VEC(struct lead) lead_list;

#endif
