/* What the files of this folder share: how each server sizes its cache. */
#ifndef ANALYSIS_PREDICT_SERVING_ARITHMETIC_H
#define ANALYSIS_PREDICT_SERVING_ARITHMETIC_H

#include <math.h>

#include "analysis/predict/serving/servers.h"

/* llama.cpp's own fitting leaves this much free, for what it allocates while it runs. */
#define MARGIN_BYTES GIB

enum { HUNDREDTH = WHOLE_SHARE / 100, THOUSANDTH = WHOLE_SHARE / 1000 };

struct server_kind {
    const char *program, *title;
    enum { BY_TOKENS, SHARE_OF_TOTAL, SHARE_OF_FREE } sizing;
    int64_t usual_share, most_share; /* above the latter, too little is left for it to run */
    double quantized_part;           /* of a 16-bit cache. q8_0 has a scale for each 32 values */
};

const struct server_kind *server_kind(const struct server *server);
/* The memory that its share is a share of; NO_VALUE if it has no share. */
int64_t server_pool_bytes(const struct server *server);
/* What a server that is given its tokens could spend on the cache of this GPU. */
int64_t server_cache_room(const struct server *server);

/* `value` times `over` by `under`; NO_VALUE if any is, or if that is no size. */
static inline int64_t scaled(int64_t value, int64_t over, int64_t under)
{
    double result = under > 0 ? (double)value * (double)over / (double)under : INFINITY;

    return known(value) && known(over) && fabs(result) <= (double)MAX_SIZE_BYTES ? (int64_t)result
                                                                                 : NO_VALUE;
}

static inline int64_t positive(int64_t value)
{
    return value > 0 ? value : NO_VALUE;
}

#endif
