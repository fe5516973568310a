/* A model of PyTorch's caching allocator on one device: the same requests give the same blocks,
 * segments, retries and failures. Only the addresses of new segments, which the driver picks and
 * which break ties between equal free blocks, come from outside. */
#ifndef ANALYSIS_PREDICT_ALLOCATOR_CACHING_H
#define ANALYSIS_PREDICT_ALLOCATOR_CACHING_H

#include "analysis/predict/allocator/chunks.h"
#include "analysis/predict/allocator/conf.h"

/* Either may be NO_VALUE. */
struct limits {
    int64_t cap_bytes;    /* set by a memory fraction */
    int64_t device_bytes; /* what the driver has left for the allocator */
};

extern const struct limits limits_none;

/* The tighter of the two; NO_VALUE if there is none. */
static inline int64_t limits_bytes(struct limits limits)
{
    return smaller(limits.cap_bytes, limits.device_bytes);
}

/* Lets a recording play the driver, and watch what the model does. */
struct driver {
    void *context;
    uint64_t (*next_address)(void *context);
    /* For allocations, segment events and OOMs, with the address and size that a trace has. */
    void (*observe)(void *context, enum action action, uint64_t address, int64_t size_bytes);
};

typedef VEC(uint32_t) chunk_list;

/* The small or the large pool of one lane. */
struct pool {
    struct shelf free;
    chunk_list unmapped; /* in no order */
};

/* Free chunks are on their pool's shelf, unmapped ones in its list, and neighbours are never both
 * free or both unmapped. */
struct caching {
    /* The caller sets these, zeroes the rest and calls caching_begin. Pointers are borrowed. */
    struct conf conf;
    struct limits limits;
    const struct lane *lanes;
    size_t lane_count;
    /* Without a driver, each segment lies below all earlier ones, as most real ones do, and so the
     * newest wins a tie. Recent PyTorch prefers the oldest instead. */
    bool oldest_first;
    const struct driver *driver; /* usually NULL */

    /* PyTorch's counters. */
    int64_t allocated_bytes, reserved_bytes, peak_allocated_bytes, peak_reserved_bytes, retries;

    /* Private. */
    struct chunks chunks;
    struct pool *pools; /* two a lane: small, then large */
    int64_t lookups;    /* in the default large pool: the clock of garbage collection */
    uint64_t addresses_used;
};

void caching_begin(struct caching *caching);
void caching_release(struct caching *caching);

/* A handle to the block; 0 if PyTorch would raise an OOM. */
uint32_t caching_allocate(struct caching *caching, size_t lane, int64_t requested_bytes);
void caching_deallocate(struct caching *caching, uint32_t block);
/* empty_cache(), for the default pool (0) or a private one that nobody holds any more. */
void caching_empty(struct caching *caching, uint32_t pool);

#endif
