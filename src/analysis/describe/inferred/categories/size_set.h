/* A multiset of block sizes. A zeroed one is empty. */
#ifndef ANALYSIS_DESCRIBE_INFERRED_CATEGORIES_SIZE_SET_H
#define ANALYSIS_DESCRIBE_INFERRED_CATEGORIES_SIZE_SET_H

#include "analysis/describe/categories/rules.h"

struct size_count {
    int64_t bytes, count;
};

struct size_set {
    VEC(struct size_count) sizes; /* each once; a count may have dropped to 0 */
    struct map index;             /* bytes to a position in `sizes` */
    int64_t tensors, bytes;       /* of all together */
};

int64_t size_set_count(const struct size_set *set, int64_t bytes);
/* Returns the size's new count. `count` may be negative. */
int64_t size_set_add(struct size_set *set, int64_t bytes, int64_t count);
struct size_set size_set_of(const block_list *blocks);
/* What is in `set` and not in `other`. */
struct size_set size_set_less(const struct size_set *set, const struct size_set *other);
/* Leaves it empty. */
void size_set_release(struct size_set *set);

/* Padding and stray buffers change a flat buffer's size by less than one part in so many. */
enum { PADDING_SHARE = 30 };

static inline bool size_is_near(int64_t bytes, int64_t wanted)
{
    return llabs(bytes - wanted) < wanted / PADDING_SHARE;
}

/* Whether so many bytes could be all the weights' gradients, in 16 or 32 bits. */
static inline bool size_fits_gradients(int64_t bytes, int64_t weight_bytes)
{
    return size_is_near(bytes, weight_bytes) || size_is_near(bytes / 2, weight_bytes);
}

#endif
