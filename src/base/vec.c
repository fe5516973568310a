#include "base/vec.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* A trace's arrays are filled once and then swept dozens of times, which small pages slow by a
 * tenth. This is only advice, so it may fail. */
static void prefer_huge_pages(char *items, size_t bytes)
{
    size_t into_page = (uintptr_t)items % (size_t)sysconf(_SC_PAGESIZE);

    madvise(items - into_page, into_page + bytes, MADV_HUGEPAGE);
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = *capacity ? *capacity * 2 : 8;

    *capacity = wanted > doubled ? wanted : doubled;
    items = xreallocarray(items, *capacity, item_size);
    if (*capacity * item_size >= HUGE_PAGE_BYTES)
        prefer_huge_pages(items, *capacity * item_size + 1);
    return items;
}
