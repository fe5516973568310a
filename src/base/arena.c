#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* Chunks double, so that a digest's few strings cost little and a large arena wastes at most 1 MiB.
 */
enum { FIRST_CHUNK_BYTES = 1024, LARGEST_CHUNK_BYTES = 1 << 20, ALIGNMENT = 8 };

struct arena_chunk {
    struct arena_chunk *older;
    _Alignas(ALIGNMENT) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->newest || size > arena->size - arena->used) {
        size_t next = arena->size ? arena->size * 2 : FIRST_CHUNK_BYTES;
        if (next > LARGEST_CHUNK_BYTES)
            next = LARGEST_CHUNK_BYTES;
        if (next < size)
            next = size;
        struct arena_chunk *chunk = xcalloc(1, sizeof *chunk + next);
        chunk->older = arena->newest;
        *arena = (struct arena){.newest = chunk, .size = next};
    }
    arena->used += size;
    return arena->newest->bytes + arena->used - size;
}

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity,
                      size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 1;
    void *room = arena_alloc(arena, *capacity * item_size);
    return count ? memcpy(room, items, count * item_size) : room;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);

    return length ? memcpy(copy, text, length) : copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    struct text text = {0};

    text_vprintf(&text, format, arguments);
    char *copy = arena_strndup(arena, text.bytes, text.length);
    text_release(&text);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_release(struct arena *arena)
{
    while (arena->newest) {
        struct arena_chunk *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct arena){0};
}
