#include "analysis/predict/allocator/chunks.h"

enum { SMALLEST_BIN_LOG2 = 9 };

uint32_t chunk_add(struct chunks *chunks, struct chunk chunk)
{
    uint32_t number = chunks->spare;

    if (number) {
        chunks->spare = chunks->all.items[number].next;
        chunks->all.items[number] = chunk;
        return number;
    }
    /* Number 0 counts as live, so that nothing merges past a segment's end. */
    if (!chunks->all.count)
        VEC_PUSH(&chunks->all, (struct chunk){.state = CHUNK_LIVE});
    VEC_PUSH(&chunks->all, chunk);
    return (uint32_t)chunks->all.count - 1;
}

void chunk_drop(struct chunks *chunks, uint32_t number)
{
    chunks->all.items[number].next = chunks->spare;
    chunks->spare = number;
}

uint32_t chunk_split(struct chunks *chunks, uint32_t number, int64_t size_bytes)
{
    uint32_t rest = chunk_add(chunks, chunks->all.items[number]);
    struct chunk *all = chunks->all.items;

    all[rest].address += (uint64_t)size_bytes;
    all[rest].size_bytes -= size_bytes;
    all[rest].previous = number;
    all[all[rest].next].previous = rest;
    all[number].size_bytes = size_bytes;
    all[number].next = rest;
    return rest;
}

void chunk_absorb_next(struct chunks *chunks, uint32_t number)
{
    struct chunk *all = chunks->all.items;
    uint32_t absorbed = all[number].next;

    all[number].size_bytes += all[absorbed].size_bytes;
    all[number].next = all[absorbed].next;
    all[all[number].next].previous = number;
    chunk_drop(chunks, absorbed);
}

/* Two bins for each power of two. */
static int bin_of(int64_t size_bytes)
{
    if (size_bytes >> SMALLEST_BIN_LOG2 == 0)
        return 0;
    int power = 63 - __builtin_clzll((uint64_t)size_bytes);
    int bin = 2 * (power - SMALLEST_BIN_LOG2) + (int)(size_bytes >> (power - 1) & 1);
    return bin < SHELF_BINS ? bin : SHELF_BINS - 1;
}

static uint32_t priority_of(uint32_t number)
{
    uint32_t mixed = number * 0x9e3779b1U;

    return (mixed ^ mixed >> 15) * 0x85ebca6bU;
}

static bool sorts_before(const struct chunk *chunk, int64_t size_bytes, uint64_t address)
{
    return chunk->size_bytes != size_bytes ? chunk->size_bytes < size_bytes
                                           : chunk->address < address;
}

/* Invented addresses can wrap around and repeat, so a chunk's own place breaks the last tie. */
static bool precedes(const struct chunk *a, const struct chunk *b)
{
    if (a->size_bytes == b->size_bytes && a->address == b->address)
        return a < b;
    return sorts_before(a, b->size_bytes, b->address);
}

static uint32_t *link_toward(struct chunk *from, const struct chunk *to)
{
    return precedes(from, to) ? &from->right : &from->left;
}

void shelf_put(struct shelf *shelf, struct chunks *chunks, uint32_t number)
{
    struct chunk *all = chunks->all.items, *chunk = &all[number];
    int bin = bin_of(chunk->size_bytes);
    uint32_t *link = &shelf->bins[bin], *lower = &chunk->left, *higher = &chunk->right;

    while (*link && priority_of(*link) > priority_of(number))
        link = link_toward(&all[*link], chunk);
    /* The subtree that it displaces is divided into its two children. */
    for (uint32_t at = *link; at;) {
        if (precedes(&all[at], chunk)) {
            *lower = at;
            lower = &all[at].right;
            at = *lower;
        } else {
            *higher = at;
            higher = &all[at].left;
            at = *higher;
        }
    }
    *lower = *higher = 0;
    *link = number;
    shelf->filled |= UINT64_C(1) << bin;
}

void shelf_take(struct shelf *shelf, struct chunks *chunks, uint32_t number)
{
    struct chunk *all = chunks->all.items, *chunk = &all[number];
    int bin = bin_of(chunk->size_bytes);
    uint32_t *link = &shelf->bins[bin], lower = chunk->left, higher = chunk->right;

    while (*link != number)
        link = link_toward(&all[*link], chunk);
    while (lower && higher) {
        if (priority_of(lower) > priority_of(higher)) {
            *link = lower;
            link = &all[lower].right;
            lower = *link;
        } else {
            *link = higher;
            link = &all[higher].left;
            higher = *link;
        }
    }
    *link = lower ? lower : higher;
    if (!shelf->bins[bin])
        shelf->filled &= ~(UINT64_C(1) << bin);
}

uint32_t shelf_first_from(const struct shelf *shelf, const struct chunks *chunks,
                          int64_t size_bytes, uint64_t address)
{
    const struct chunk *all = chunks->all.items;
    int bin = bin_of(size_bytes);
    uint64_t larger_bins = shelf->filled & (~UINT64_C(1) << bin);
    uint32_t found = 0;

    for (uint32_t at = shelf->bins[bin]; at;) {
        bool is_before = sorts_before(&all[at], size_bytes, address);
        found = is_before ? found : at;
        at = is_before ? all[at].right : all[at].left;
    }
    if (found || !larger_bins)
        return found;
    for (uint32_t at = shelf->bins[__builtin_ctzll(larger_bins)]; at; at = all[at].left)
        found = at;
    return found;
}

uint32_t shelf_after(const struct shelf *shelf, const struct chunks *chunks, uint32_t number)
{
    const struct chunk *chunk = &chunks->all.items[number];

    return shelf_first_from(shelf, chunks, chunk->size_bytes, chunk->address + 1);
}

uint32_t shelf_last(const struct shelf *shelf, const struct chunks *chunks)
{
    uint32_t at = shelf->filled ? shelf->bins[63 - __builtin_clzll(shelf->filled)] : 0;

    while (at && chunks->all.items[at].right)
        at = chunks->all.items[at].right;
    return at;
}
