/* Growable arrays. A zeroed one is empty. Growing one moves its items, so keep indices, not
 * pointers, across an append. The macros take a pointer and evaluate it more than once. */
#ifndef BASE_VEC_H
#define BASE_VEC_H

#include <stddef.h>
#include <stdlib.h>

#include "base/memory.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

#define VEC_RESERVE(vec, wanted)                                                                   \
    ((wanted) > (vec)->capacity ? (void)((vec)->items = vec_grow((vec)->items, &(vec)->capacity,   \
                                                                 (wanted), sizeof *(vec)->items))  \
                                : (void)0)

/* Appends a value, which must not mention the vector, and evaluates to its address. */
#define VEC_PUSH(vec, ...)                                                                         \
    (VEC_RESERVE(vec, (vec)->count + 1), (vec)->items[(vec)->count] = (__VA_ARGS__),               \
     vec_pushed((vec)->items, &(vec)->count, sizeof *(vec)->items))

#define VEC_LAST(vec) (&(vec)->items[(vec)->count - 1])

#define VEC_EACH(type, item, vec)                                                                  \
    for (type *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

/* For a vector of pointers to `type`, none of them NULL: `item` is each pointer itself. */
#define VEC_EACH_POINTER(type, item, vec)                                                          \
    for (type * item, *const *item##_at = (vec)->items;                                            \
         item##_at && item##_at < (vec)->items + (vec)->count && (item = *item##_at); item##_at++)

/* Drops the items for which `test` fails, and keeps the order. `item` is as in VEC_EACH. */
#define VEC_KEEP(type, item, vec, test)                                                            \
    do {                                                                                           \
        size_t item##_kept = 0;                                                                    \
        VEC_EACH (type, item, vec)                                                                 \
            if (test)                                                                              \
                (vec)->items[item##_kept++] = *item;                                               \
        (vec)->count = item##_kept;                                                                \
    } while (0)

/* Declares `index`, and bisects for the first at which `test` holds, as it must for all later ones.
 * It is the count if there is none. */
#define VEC_BISECT(index, vec, test)                                                               \
    size_t index = 0;                                                                              \
    for (size_t low = 0, high = (vec)->count; (index = low + (high - low) / 2) < high;)            \
    (test) ? (high = index) : (low = index + 1)

#define VEC_SORT(vec, compare)                                                                     \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

#define VEC_RELEASE(vec)                                                                           \
    (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

/* For comparators: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

static inline void *vec_pushed(void *items, size_t *count, size_t item_size)
{
    return (char *)items + (*count)++ * item_size;
}

#endif
