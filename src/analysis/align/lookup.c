#include "analysis/align/lookup.h"

/* The keys form a tree, in which each next two bits of a key's hash choose the branch. */
struct lookup_node {
    int64_t key;
    item_list items;
    struct lookup_node *branches[4];
};

static struct lookup_node **place_of(struct lookup_node **place, int64_t key)
{
    for (uint64_t hash = hash_mix((uint64_t)key, 0); *place && (*place)->key != key; hash /= 4)
        place = &(*place)->branches[hash % 4];
    return place;
}

void lookup_add(struct lookup *lookup, int64_t key, const void *item)
{
    struct lookup_node **place = place_of(&lookup->root, key);

    *place = *place ? *place : arena_alloc(lookup->arena, sizeof **place);
    (*place)->key = key;
    ARENA_PUSH(lookup->arena, &(*place)->items, (void *)item);
    ARENA_PUSH(lookup->arena, &lookup->all, (void *)item);
    lookup->has_keyless |= !known(key);
}

item_list lookup_find(const struct lookup *lookup, int64_t key)
{
    struct lookup_node *root = lookup->root, *node = *place_of(&root, key);

    if (!known(key) || lookup->has_keyless)
        return lookup->all;
    return node ? node->items : (item_list){0};
}
