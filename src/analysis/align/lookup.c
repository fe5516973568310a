#include "analysis/align/lookup.h"

#include "base/hash.h"

static uint64_t hash_of(const char *key)
{
    return hash_bytes(0, key, strlen(key));
}

void lookup_add(struct lookup *lookup, const char *key, const void *item)
{
    VEC_PUSH(&lookup->all, (void *)item);
    lookup->has_keyless |= !key;
    if (!key)
        return;
    size_t place = (size_t)*map_at(&lookup->places, hash_of(key), (int64_t)lookup->lists.count);
    if (place == lookup->lists.count)
        VEC_PUSH(&lookup->lists, (item_list){0});
    VEC_PUSH(&lookup->lists.items[place], (void *)item);
}

const item_list *lookup_find(const struct lookup *lookup, const char *key)
{
    static const item_list none;

    if (!key || lookup->has_keyless)
        return &lookup->all;
    const int64_t *place = map_find(&lookup->places, hash_of(key));
    return place ? &lookup->lists.items[*place] : &none;
}

void lookup_release(struct lookup *lookup)
{
    VEC_EACH (item_list, list, &lookup->lists)
        VEC_RELEASE(list);
    VEC_RELEASE(&lookup->lists);
    VEC_RELEASE(&lookup->all);
    map_release(&lookup->places);
    *lookup = (struct lookup){0};
}
