/* Numbers distinct byte strings 0, 1, 2... in order of arrival. A zeroed table is empty. The copies
 * are NUL-terminated, 8-byte aligned and stay in place until the table is released. */
#ifndef BASE_INTERN_H
#define BASE_INTERN_H

#include <stdint.h>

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

#endif
