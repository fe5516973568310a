/* The changes to the chunks and counters that allocating, growing and releasing share. */
#include "analysis/predict/allocator/caching_state.h"

uint32_t caching_add_segment(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    uint64_t below = caching->addresses_used, above = below + (uint64_t)size_bytes;
    uint64_t invented = caching->oldest_first ? below : 0 - above;
    uint64_t address =
        caching->driver ? caching->driver->next_address(caching->driver->context) : invented;

    caching->addresses_used = above;
    return chunk_add(&caching->chunks, (struct chunk){.address = address,
                                                      .size_bytes = size_bytes,
                                                      .segment_address = address,
                                                      .shelf = pool});
}

bool caching_reserve(struct caching *caching, int64_t size_bytes)
{
    if (caching->reserved_bytes + size_bytes > caching->limits.device_bytes)
        return false;
    caching->reserved_bytes += size_bytes;
    caching->peak_reserved_bytes = larger(caching->peak_reserved_bytes, caching->reserved_bytes);
    return true;
}

void caching_shelve(struct caching *caching, uint32_t number)
{
    struct chunk *chunk = caching_chunk(caching, number);

    chunk->state = CHUNK_FREE;
    chunk->freed_at = caching->lookups;
    shelf_put(&caching->pools[chunk->shelf].free, &caching->chunks, number);
}

void caching_unshelve(struct caching *caching, uint32_t number)
{
    shelf_take(&caching->pools[caching_chunk(caching, number)->shelf].free, &caching->chunks,
               number);
}

uint32_t caching_merge_free(struct caching *caching, uint32_t number)
{
    struct chunk *chunk = caching_chunk(caching, number);
    uint32_t previous = chunk->previous;

    chunk->state = CHUNK_FREE;
    if (caching_chunk(caching, chunk->next)->state == CHUNK_FREE) {
        caching_unshelve(caching, chunk->next);
        chunk_absorb_next(&caching->chunks, number);
    }
    if (caching_chunk(caching, previous)->state != CHUNK_FREE)
        return number;
    caching_unshelve(caching, previous);
    chunk_absorb_next(&caching->chunks, previous);
    return previous;
}
