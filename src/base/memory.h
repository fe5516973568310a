/* Heap allocation that never returns NULL: exhaustion goes to one handler, which must not return.
 */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void memory_set_exhaustion_handler(void (*handler)(void));

/* Passes through the result of a library's allocation, unless that is NULL. */
void *memory_check(void *pointer) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *pointer, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));

#endif
