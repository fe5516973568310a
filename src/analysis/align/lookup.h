/* Narrows a search to the items of one host, file or UUID, so that a thousand hosts cost a thousand
 * times one and not a million. It may give more than was asked for: callers still test each item.
 */
#ifndef ANALYSIS_ALIGN_LOOKUP_H
#define ANALYSIS_ALIGN_LOOKUP_H

#include "base/map.h"
#include "base/vec.h"

typedef VEC(void *) item_list; /* in the order of adding */

/* A zeroed one is empty. */
struct lookup {
    item_list all;
    struct map places; /* from a key's hash to its list */
    VEC(item_list) lists;
    bool has_keyless;
};

/* A NULL key stands for one that is not known, and so may equal any other. */
void lookup_add(struct lookup *lookup, const char *key, const void *item);
/* Never NULL. The list lasts until the next addition. */
const item_list *lookup_find(const struct lookup *lookup, const char *key);
void lookup_release(struct lookup *lookup);

#endif
