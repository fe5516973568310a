#include "analysis/align/lookup.h"

#include "base/hash.h"

void lookup_add(struct lookup *lookup, const char *key, const void *item)
{
    VEC_PUSH(&lookup->all, (void *)item);
    lookup->has_keyless |= !key;
    if (!key)
        return;
    item_list *list =
        VEC_FOR_KEY(&lookup->lists, &lookup->places, hash_string(key), (item_list){0});
    VEC_PUSH(list, (void *)item);
}

const item_list *lookup_find(const struct lookup *lookup, const char *key)
{
    static const item_list none;

    if (!key || lookup->has_keyless)
        return &lookup->all;
    const int64_t *place = map_find(&lookup->places, hash_string(key));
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
