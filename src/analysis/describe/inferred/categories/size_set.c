#include "analysis/describe/inferred/categories/size_set.h"

#include <string.h>

int64_t size_set_count(const struct size_set *set, int64_t bytes)
{
    const int64_t *at = map_find(&set->index, (uint64_t)bytes);

    return at ? set->sizes.items[*at].count : 0;
}

int64_t size_set_add(struct size_set *set, int64_t bytes, int64_t count)
{
    int64_t at = *map_at(&set->index, (uint64_t)bytes, (int64_t)set->sizes.count);

    if (at == (int64_t)set->sizes.count)
        VEC_PUSH(&set->sizes, (struct size_count){bytes, 0});
    set->tensors += count;
    set->bytes += count * bytes;
    return set->sizes.items[at].count += count;
}

struct size_set size_set_of_unlabelled(const block_list *blocks)
{
    struct size_set sizes = {0};

    VEC_EACH_POINTER (struct block, block, blocks)
        if (block_is_unlabelled(block))
            size_set_add(&sizes, block->requested_bytes, 1);
    return sizes;
}

void size_set_release(struct size_set *set)
{
    VEC_RELEASE(&set->sizes);
    map_release(&set->index);
    *set = (struct size_set){0};
}

int state_copies_of(const struct passes *passes)
{
    const char *name = passes->optimizer_name ? passes->optimizer_name : "";

    if (strstr(name, "SGD.") || strstr(name, "Lion.") || strstr(name, "Adagrad."))
        return 1;
    return strstr(name, "Adam.") || strstr(name, "AdamW.") ? 2 : 3;
}
