/* Narrows a search to the items of one host, pid or address, so that a thousand hosts cost a
 * thousand times one and not a million. It may give more than was asked for, so callers still test
 * each item. */
#ifndef ANALYSIS_ALIGN_LOOKUP_H
#define ANALYSIS_ALIGN_LOOKUP_H

#include "base/arena.h"
#include "base/hash.h"
#include "base/units.h"

typedef VEC(void *) item_list; /* in the order of adding */

/* An empty one has only its arena set, and needs no release. */
struct lookup {
    struct arena *arena;
    item_list all;
    struct lookup_node *root;
    bool has_keyless;
};

/* The key NO_VALUE stands for one that is not known, and so may equal any other. */
void lookup_add(struct lookup *lookup, int64_t key, const void *item);
item_list lookup_find(const struct lookup *lookup, int64_t key);

static inline int64_t key_of(const char *name)
{
    return name ? (int64_t)hash_string(name) : NO_VALUE;
}

/* Walks an item_list, which is evaluated once. `break` does not end it. */
#define ITEMS_EACH(type, item, list)                                                               \
    for (item_list item##_left = (list); item##_left.count;                                        \
         item##_left.count--, item##_left.items++)                                                 \
        for (type *item = *item##_left.items; item; item = NULL)

#endif
