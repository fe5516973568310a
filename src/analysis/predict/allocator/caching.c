/* Serving a request: the lookup, the attempts to get a segment, and the split. */
#include "analysis/predict/allocator/caching_state.h"

/* Keeps sums of sizes from overflowing where nothing else bounds them. */
#define MOST_RESERVED_BYTES (INT64_C(1) << 60)
#define SMALLEST_BLOCK_BYTES 512

const struct limits limits_none = {NO_VALUE, NO_VALUE};

void caching_begin(struct caching *caching)
{
    caching->limits.device_bytes = smaller(caching->limits.device_bytes, MOST_RESERVED_BYTES);
    caching->pools = xcalloc(2 * caching->lane_count + 1, sizeof *caching->pools);
}

void caching_release(struct caching *caching)
{
    for (size_t pool = 0; pool < 2 * caching->lane_count; pool++)
        VEC_RELEASE(&caching->pools[pool].unmapped);
    free(caching->pools);
    VEC_RELEASE(&caching->chunks.all);
}

/* Only the best fit is considered: if max_split_size_mb refuses it, the lookup has failed. */
static uint32_t look_up(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    const struct conf *conf = &caching->conf;
    uint32_t found = shelf_first_from(&caching->pools[pool].free, &caching->chunks, size_bytes, 0);

    if (!found)
        return 0;
    if (conf->expandable)
        found = expandable_prefer(caching, found);
    int64_t refused_from = size_bytes < conf->sizing.max_split_bytes
                               ? conf->sizing.max_split_bytes
                               : size_bytes + conf->max_unsplit_tail_bytes;
    if (caching_chunk(caching, found)->size_bytes >= refused_from)
        return 0;
    caching_unshelve(caching, found);
    return found;
}

static uint32_t attempt(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    int64_t cap_bytes = caching->limits.cap_bytes;
    int64_t segment_bytes = conf_segment_bytes(&caching->conf, size_bytes);

    /* The cap is tested against a whole segment even where fewer pages would be mapped. */
    if (known(cap_bytes) && caching->reserved_bytes + segment_bytes > cap_bytes)
        return 0;
    if (caching->conf.expandable)
        return expandable_grow(caching, pool, size_bytes);
    if (!caching_reserve(caching, segment_bytes))
        return 0;
    uint32_t number = caching_add_segment(caching, pool, segment_bytes);
    caching_observe(caching, ACTION_SEGMENT_ALLOC, caching_chunk(caching, number)->address,
                    segment_bytes);
    return number;
}

/* The cache is not searched again after a release. A request for a private pool is taken to be part
 * of a graph capture, during which nothing is flushed. */
static uint32_t obtain(struct caching *caching, uint32_t pool, int64_t size_bytes)
{
    release_by_age(caching);
    uint32_t found = attempt(caching, pool, size_bytes);

    if (!found && release_oversize(caching, pool, size_bytes))
        found = attempt(caching, pool, size_bytes);
    if (!found && caching->lanes[pool / 2].pool == 0) {
        caching_empty(caching, 0);
        caching->retries++;
        found = attempt(caching, pool, size_bytes);
    }
    return found;
}

static bool should_split(const struct conf *conf, int64_t size_bytes, int64_t rest_bytes)
{
    if (size_bytes <= SMALL_REQUEST_BYTES || conf->expandable)
        return rest_bytes >= SMALLEST_BLOCK_BYTES;
    return rest_bytes > SMALL_REQUEST_BYTES && size_bytes < conf->sizing.max_split_bytes;
}

uint32_t caching_allocate(struct caching *caching, size_t lane, int64_t requested_bytes)
{
    const struct conf *conf = &caching->conf;
    int64_t size_bytes = sizing_round(&conf->sizing, requested_bytes);
    uint32_t pool = 2 * (uint32_t)lane + (size_bytes > SMALL_REQUEST_BYTES);

    caching->lookups += pool_is_large(pool) && caching->lanes[lane].pool == 0;
    uint32_t number = look_up(caching, pool, size_bytes);
    if (!number)
        number = obtain(caching, pool, size_bytes);
    if (!number) {
        caching_observe(caching, ACTION_OOM, 0, size_bytes);
        return 0;
    }
    if (should_split(conf, size_bytes, caching_chunk(caching, number)->size_bytes - size_bytes))
        caching_shelve(caching, chunk_split(&caching->chunks, number, size_bytes));

    struct chunk *chunk = caching_chunk(caching, number);
    chunk->state = CHUNK_LIVE;
    caching->allocated_bytes += chunk->size_bytes;
    caching->peak_allocated_bytes = larger(caching->peak_allocated_bytes, caching->allocated_bytes);
    caching_observe(caching, ACTION_ALLOC, chunk->address, requested_bytes);
    return number;
}

void caching_deallocate(struct caching *caching, uint32_t block)
{
    caching->allocated_bytes -= caching_chunk(caching, block)->size_bytes;
    caching_shelve(caching, caching_merge_free(caching, block));
}
