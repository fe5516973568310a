/* Expandable segments: a range of addresses for each pool, backed page by page. */
#include "analysis/predict/allocator/caching_state.h"

/* PyTorch's ranges hold 9/8 of the device, which a job all but never exhausts. This stands in. */
#define RANGE_BYTES (1024 * GIB)

static int64_t page_bytes(const struct caching *caching, uint32_t pool)
{
    return pool_is_large(pool) ? caching->conf.large_segment_bytes : SMALL_SEGMENT_BYTES;
}

static void list_unmapped(struct caching *caching, uint32_t number)
{
    struct chunk *chunk = caching_chunk(caching, number);

    chunk->state = CHUNK_UNMAPPED;
    VEC_PUSH(&caching->pools[chunk->shelf].unmapped, number);
}

static void unlist_unmapped(struct caching *caching, uint32_t number)
{
    chunk_list *list = &caching->pools[caching_chunk(caching, number)->shelf].unmapped;
    size_t at = 0;

    while (list->items[at] != number)
        at++;
    list->items[at] = list->items[--list->count];
}

/* Its size with that of the unmapped stretch right after it. */
static int64_t reach_of(const struct caching *caching, uint32_t number)
{
    const struct chunk *chunk = caching_chunk(caching, number);
    const struct chunk *next = caching_chunk(caching, chunk->next);

    return chunk->size_bytes + (next->state == CHUNK_UNMAPPED ? next->size_bytes : 0);
}

uint32_t expandable_prefer(const struct caching *caching, uint32_t best_fit)
{
    const struct shelf *shelf = &caching->pools[caching_chunk(caching, best_fit)->shelf].free;
    uint32_t chosen = best_fit;

    /* Later chunks are no smaller, so only one that can grow is ever passed over. */
    while (reach_of(caching, chosen) > caching_chunk(caching, chosen)->size_bytes) {
        uint32_t next = shelf_after(shelf, &caching->chunks, chosen);
        if (!next || reach_of(caching, next) >= reach_of(caching, chosen))
            break;
        chosen = next;
    }
    return chosen;
}

static int64_t free_bytes_before(const struct caching *caching, uint32_t number)
{
    const struct chunk *previous = caching_chunk(caching, caching_chunk(caching, number)->previous);

    return previous->state == CHUNK_FREE ? previous->size_bytes : 0;
}

static bool has_room(const struct caching *caching, uint32_t stretch, int64_t size_bytes)
{
    int64_t room_bytes = free_bytes_before(caching, stretch);

    for (const struct chunk *chunk = caching_chunk(caching, stretch);
         room_bytes < size_bytes && chunk->state != CHUNK_LIVE;
         chunk = caching_chunk(caching, chunk->next))
        room_bytes += chunk->size_bytes;
    return room_bytes >= size_bytes;
}

/* The lowest unmapped stretch with room around it, in a new range if need be. */
static uint32_t stretch_for(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    uint32_t lowest = 0;

    VEC_EACH (const uint32_t, stretch, &caching->pools[pool].unmapped)
        if ((!lowest ||
             caching_chunk(caching, *stretch)->address < caching_chunk(caching, lowest)->address) &&
            has_room(caching, *stretch, size_bytes))
            lowest = *stretch;
    if (!lowest) {
        lowest = caching_add_segment(
            caching, pool, round_up(larger(RANGE_BYTES, size_bytes), page_bytes(caching, pool)));
        list_unmapped(caching, lowest);
    }
    return lowest;
}

uint32_t expandable_grow(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    for (uint32_t stretch = stretch_for(caching, pool, size_bytes);;) {
        int64_t held_bytes = free_bytes_before(caching, stretch);
        const struct chunk *chunk = caching_chunk(caching, stretch);
        if (held_bytes >= size_bytes) { /* max_split_size_mb had refused it */
            caching_unshelve(caching, chunk->previous);
            return chunk->previous;
        }
        int64_t mapped_bytes = smaller(round_up(size_bytes - held_bytes, page_bytes(caching, pool)),
                                       chunk->size_bytes);
        if (!caching_reserve(caching, mapped_bytes))
            return 0;
        caching_observe(caching, ACTION_SEGMENT_MAP, chunk->address, mapped_bytes);
        unlist_unmapped(caching, stretch);
        if (mapped_bytes < chunk->size_bytes)
            list_unmapped(caching, chunk_split(&caching->chunks, stretch, mapped_bytes));

        uint32_t merged = caching_merge_free(caching, stretch);
        if (caching_chunk(caching, merged)->size_bytes >= size_bytes)
            return merged;
        caching_shelve(caching, merged);
        stretch = caching_chunk(caching, merged)->next;
    }
}

static void merge_unmapped(struct caching *caching, uint32_t number)
{
    const struct chunk *chunk = caching_chunk(caching, number);

    if (caching_chunk(caching, chunk->next)->state == CHUNK_UNMAPPED) {
        unlist_unmapped(caching, chunk->next);
        chunk_absorb_next(&caching->chunks, number);
    }
    if (caching_chunk(caching, chunk->previous)->state == CHUNK_UNMAPPED) {
        number = chunk->previous;
        unlist_unmapped(caching, number);
        chunk_absorb_next(&caching->chunks, number);
        chunk = caching_chunk(caching, number);
    }
    if (chunk->previous || chunk->next)
        list_unmapped(caching, number);
    else
        chunk_drop(&caching->chunks, number); /* a range with nothing mapped is given up */
}

void expandable_unmap(struct caching *caching, uint32_t number)
{
    const struct chunk whole = *caching_chunk(caching, number);
    int64_t page = page_bytes(caching, whole.shelf);
    int64_t offset = (int64_t)(whole.address - whole.segment_address);
    int64_t head_bytes = round_up(offset, page) - offset;
    int64_t unmapped_bytes = (whole.size_bytes - head_bytes) / page * page;

    if (unmapped_bytes <= 0)
        return;
    caching_unshelve(caching, number);
    if (head_bytes) {
        uint32_t head = number;
        number = chunk_split(&caching->chunks, head, head_bytes);
        caching_shelve(caching, head);
    }
    if (head_bytes + unmapped_bytes < whole.size_bytes)
        caching_shelve(caching, chunk_split(&caching->chunks, number, unmapped_bytes));
    caching->reserved_bytes -= unmapped_bytes;
    caching_observe(caching, ACTION_SEGMENT_UNMAP, caching_chunk(caching, number)->address,
                    unmapped_bytes);
    merge_unmapped(caching, number);
}
