#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void (*on_exhaustion)(void) = abort;

void memory_set_exhaustion_handler(void (*handler)(void))
{
    on_exhaustion = handler;
}

void *memory_check(void *pointer)
{
    if (!pointer) {
        on_exhaustion();
        abort();
    }
    return pointer;
}

void *xcalloc(size_t count, size_t size)
{
    return memory_check(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *pointer, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes))
        return memory_check(NULL);
    return memory_check(realloc(pointer, bytes ? bytes : 1));
}

char *xstrdup(const char *text)
{
    return memory_check(strdup(text));
}
