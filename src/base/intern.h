/* Numbers distinct byte strings 0, 1, 2... in order of arrival. A zeroed table is empty. The copies
 * are NUL-terminated, 8-byte aligned and stay in place until the table is released. */
#ifndef BASE_INTERN_H
#define BASE_INTERN_H

#include <stdint.h>
#include <string.h>

#include "base/arena.h"
#include "base/vec.h"

struct interned {
    const char *bytes;
    uint32_t length, hash;
};

struct intern {
    VEC(struct interned) entries; /* by number */
    uint32_t *slots;              /* number + 1; 0 is vacant */
    size_t slot_count;
    struct arena arena;
};

/* A new string gets the number that `entries.count` had before the call. */
uint32_t intern_bytes(struct intern *table, const void *bytes, size_t length);
/* The table's own copy, so that equal strings are equal pointers. NULL gives NULL. */
const char *intern_string(struct intern *table, const char *string);
const char *intern_span(struct intern *table, const char *bytes, size_t length);
void intern_release(struct intern *table);

/* As intern_bytes, for strings that mostly come again in their first order: the one after
 * `previous` is tried first, which spares the hash and its scattered reads. */
static inline uint32_t intern_after(struct intern *table, uint32_t previous, const void *bytes,
                                    size_t length)
{
    const struct interned *next =
        previous + 1 < table->entries.count ? &table->entries.items[previous + 1] : NULL;

    if (next && next->length == length && memcmp(next->bytes, bytes, length) == 0)
        return previous + 1;
    return intern_bytes(table, bytes, length);
}

#endif
