/* A multiset of block sizes. A zeroed one is empty. */
#ifndef ANALYSIS_ATTRIBUTION_SIZE_SET_H
#define ANALYSIS_ATTRIBUTION_SIZE_SET_H

#include "base/map.h"
#include "base/vec.h"

struct size_count {
    int64_t bytes, count;
};

struct size_set {
    VEC(struct size_count) sizes; /* each once; a count may have dropped to 0 */
    struct map index;             /* bytes to a position in `sizes` */
    int64_t tensors, bytes;       /* of all together */
};

static inline int64_t size_set_count(const struct size_set *set, int64_t bytes)
{
    const int64_t *at = map_find(&set->index, (uint64_t)bytes);

    return at ? set->sizes.items[*at].count : 0;
}

/* Returns the size's new count. `count` may be negative. */
static inline int64_t size_set_add(struct size_set *set, int64_t bytes, int64_t count)
{
    int64_t at = *map_at(&set->index, (uint64_t)bytes, (int64_t)set->sizes.count);

    if (at == (int64_t)set->sizes.count)
        VEC_PUSH(&set->sizes, (struct size_count){bytes, 0});
    set->tensors += count;
    set->bytes += count * bytes;
    return set->sizes.items[at].count += count;
}

/* Leaves it empty. */
static inline void size_set_release(struct size_set *set)
{
    VEC_RELEASE(&set->sizes);
    map_release(&set->index);
    *set = (struct size_set){0};
}

#endif
