/* What the files of the allocator model share. */
#ifndef ANALYSIS_PREDICT_ALLOCATOR_CACHING_STATE_H
#define ANALYSIS_PREDICT_ALLOCATOR_CACHING_STATE_H

#include "analysis/predict/allocator/caching.h"

static inline struct chunk *caching_chunk(const struct caching *caching, uint32_t number)
{
    return &caching->chunks.all.items[number];
}

static inline bool pool_is_large(uint32_t pool)
{
    return pool & 1;
}

static inline void caching_observe(const struct caching *caching, enum action action,
                                   uint64_t address, int64_t size_bytes)
{
    if (caching->driver)
        caching->driver->observe(caching->driver->context, action, address, size_bytes);
}

/* A chunk that spans a new segment, or a new range of addresses. It is on no shelf or list. */
uint32_t caching_add_segment(struct caching *caching, uint32_t pool, int64_t size_bytes);
/* False if the device lacks the bytes. */
bool caching_reserve(struct caching *caching, int64_t size_bytes);
/* Marks the chunk free and merges it with its free neighbours. The result is not yet shelved. */
uint32_t caching_merge_free(struct caching *caching, uint32_t number);
void caching_shelve(struct caching *caching, uint32_t number);
void caching_unshelve(struct caching *caching, uint32_t number);

/* From the best fit, the chunk that PyTorch takes instead, to use a growing tail last. */
uint32_t expandable_prefer(const struct caching *caching, uint32_t best_fit);
/* Maps pages until a free chunk, not shelved, holds `size_bytes`; 0 if the device lacks them. */
uint32_t expandable_grow(struct caching *caching, uint32_t pool, int64_t size_bytes);
/* Gives back the pages that lie wholly inside a shelved chunk. */
void expandable_unmap(struct caching *caching, uint32_t number);

/* Each gives cached memory back to the driver. */
void release_by_age(struct caching *caching);
/* False if less than the request's worth was found. */
bool release_oversize(struct caching *caching, uint32_t pool, int64_t size_bytes);

#endif
