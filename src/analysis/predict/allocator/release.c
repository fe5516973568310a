/* The three ways in which cached memory goes back to the driver. */
#include "analysis/predict/allocator/caching_state.h"

static bool is_whole_segment(const struct caching *caching, uint32_t number)
{
    const struct chunk *chunk = caching_chunk(caching, number);

    return !chunk->previous && !chunk->next;
}

static int64_t release_segment(struct caching *caching, uint32_t number)
{
    const struct chunk *chunk = caching_chunk(caching, number);

    caching_unshelve(caching, number);
    caching->reserved_bytes -= chunk->size_bytes;
    caching_observe(caching, ACTION_SEGMENT_FREE, chunk->address, chunk->size_bytes);
    chunk_drop(&caching->chunks, number);
    return chunk->size_bytes;
}

/* Adds the free chunks of a pool's large or small lanes that might be released.
 * None is smaller than a small segment, which is also the smallest page. */
static void list_releasable(const struct caching *caching, uint32_t pool, bool large,
                            chunk_list *list)
{
    for (size_t lane = 0; lane < caching->lane_count; lane++) {
        const struct shelf *shelf = &caching->pools[2 * lane + large].free;
        if (caching->lanes[lane].pool != pool)
            continue;
        for (uint32_t at = shelf_first_from(shelf, &caching->chunks, SMALL_SEGMENT_BYTES, 0); at;
             at = shelf_after(shelf, &caching->chunks, at))
            if (caching->conf.expandable || is_whole_segment(caching, at))
                VEC_PUSH(list, at);
    }
}

void caching_empty(struct caching *caching, uint32_t pool)
{
    chunk_list list = {0};

    list_releasable(caching, pool, true, &list);
    list_releasable(caching, pool, false, &list);
    VEC_EACH (const uint32_t, number, &list) {
        if (caching->conf.expandable)
            expandable_unmap(caching, *number);
        else
            release_segment(caching, *number);
    }
    VEC_RELEASE(&list);
}

/* One pass of garbage collection: all that are at least as old as the mean go. */
static void release_older_half(struct caching *caching, chunk_list *list)
{
    int64_t total_age = 0, count = (int64_t)list->count;
    size_t kept = 0;

    VEC_EACH (const uint32_t, number, list)
        total_age += caching->lookups - caching_chunk(caching, *number)->freed_at;
    VEC_EACH (const uint32_t, number, list) {
        if ((caching->lookups - caching_chunk(caching, *number)->freed_at) * count >= total_age)
            release_segment(caching, *number);
        else
            list->items[kept++] = *number;
    }
    list->count = kept;
}

void release_by_age(struct caching *caching)
{
    chunk_list list = {0};

    if (caching->conf.collection_threshold == 0 || !known(caching->limits.cap_bytes) ||
        caching->conf.expandable)
        return;
    int64_t goal =
        (int64_t)(caching->conf.collection_threshold * (double)caching->limits.cap_bytes);
    if (caching->reserved_bytes > goal)
        list_releasable(caching, 0, true, &list);
    while (list.count && caching->reserved_bytes > goal)
        release_older_half(caching, &list);
    VEC_RELEASE(&list);
}

bool release_oversize(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    const struct shelf *shelf = &caching->pools[pool].free;
    int64_t oversize_bytes = caching->conf.sizing.max_split_bytes;
    int64_t wanted_bytes = larger(size_bytes, oversize_bytes);

    if (oversize_bytes == INT64_MAX || caching->conf.expandable)
        return false;
    uint32_t number = shelf_first_from(shelf, &caching->chunks, wanted_bytes, 0);
    if (!number)
        number = shelf_last(shelf, &caching->chunks);
    while (wanted_bytes > 0 && number && is_whole_segment(caching, number) &&
           caching_chunk(caching, number)->size_bytes >= oversize_bytes) {
        wanted_bytes -= release_segment(caching, number);
        number = shelf_last(shelf, &caching->chunks);
    }
    return wanted_bytes <= 0;
}
