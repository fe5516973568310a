/* Many small objects that are freed together. A zeroed arena is empty; its objects never move. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stdarg.h>
#include <stddef.h>

#include "base/vec.h"

struct arena {
    struct arena_chunk *newest;
    size_t used, size; /* bytes, of the newest chunk */
};

/* Zeroed, and aligned for any scalar. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* Copies `length` bytes and adds a NUL. */
char *arena_strndup(struct arena *arena, const char *text, size_t length);
/* NULL gives NULL. */
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void arena_release(struct arena *arena);

/* As VEC_PUSH, for a vector whose items live in the arena. It grows only by this macro, and is
 * never released on its own. */
#define ARENA_PUSH(arena, vec, ...)                                                                \
    ((vec)->items = arena_make_room(arena, (vec)->items, (vec)->count, &(vec)->capacity,           \
                                    sizeof *(vec)->items),                                         \
     (vec)->items[(vec)->count] = (__VA_ARGS__),                                                   \
     vec_pushed((vec)->items, &(vec)->count, sizeof *(vec)->items))

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity,
                      size_t item_size) __attribute__((returns_nonnull));

#endif
