#include "analysis/describe/inferred/categories/size_set.h"

int64_t size_set_count(const struct size_set *set, int64_t bytes)
{
    const int64_t *at = map_find(&set->index, (uint64_t)bytes);

    return at ? set->sizes.items[*at].count : 0;
}

int64_t size_set_add(struct size_set *set, int64_t bytes, int64_t count)
{
    size_t at = (size_t)*map_at(&set->index, (uint64_t)bytes, (int64_t)set->sizes.count);

    if (at == set->sizes.count)
        VEC_PUSH(&set->sizes, (struct size_count){bytes, 0});
    set->tensors += count;
    set->bytes += count * bytes;
    return set->sizes.items[at].count += count;
}

struct size_set size_set_of(const block_list *blocks)
{
    struct size_set sizes = {0};

    VEC_EACH_POINTER (struct block, block, blocks)
        size_set_add(&sizes, block->requested_bytes, 1);
    return sizes;
}

struct size_set size_set_less(const struct size_set *set, const struct size_set *other)
{
    struct size_set rest = {0};

    VEC_EACH (const struct size_count, size, &set->sizes)
        size_set_add(&rest, size->bytes,
                     larger(size->count - size_set_count(other, size->bytes), 0));
    return rest;
}

void size_set_release(struct size_set *set)
{
    VEC_RELEASE(&set->sizes);
    map_release(&set->index);
    *set = (struct size_set){0};
}
