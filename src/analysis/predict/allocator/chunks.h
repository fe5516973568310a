/* The pieces that tile the modelled allocator's segments, and the search for a free one.
 *
 * Chunks are known by number, and 0 is none. A shelf holds the free chunks that may serve one kind
 * of request, ordered by size and then address. It is 64 bins by size, each a treap, so that the
 * usual operation touches two or three chunks and the worst takes logarithmic time. With one
 * treap for all sizes, `whatif` takes 60% longer on the benchmark's million events. */
#ifndef ANALYSIS_PREDICT_ALLOCATOR_CHUNKS_H
#define ANALYSIS_PREDICT_ALLOCATOR_CHUNKS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

enum chunk_state { CHUNK_LIVE, CHUNK_FREE, CHUNK_UNMAPPED };

struct chunk {
    uint64_t address;
    int64_t size_bytes;
    uint64_t segment_address;
    int64_t freed_at;        /* the allocator's count of lookups, when it last became free */
    uint32_t previous, next; /* its neighbours within the segment */
    uint32_t left, right;    /* in its bin, while it is free */
    uint32_t shelf;
    enum chunk_state state;
};

enum { SHELF_BINS = 64 };

struct shelf {
    uint64_t filled; /* a bit for each bin that has chunks */
    uint32_t bins[SHELF_BINS];
};

/* Zeroed, it is empty. Adding a chunk moves them all. */
struct chunks {
    VEC(struct chunk) all;
    uint32_t spare; /* dropped ones, linked by `next` */
};

uint32_t chunk_add(struct chunks *chunks, struct chunk chunk);
void chunk_drop(struct chunks *chunks, uint32_t number);
/* Leaves the chunk `size_bytes`, and returns a new one in the same state with the rest. */
uint32_t chunk_split(struct chunks *chunks, uint32_t number, int64_t size_bytes);
/* Joins the next chunk to this one. Neither may be on a shelf. */
void chunk_absorb_next(struct chunks *chunks, uint32_t number);

/* A chunk's size and address must not change while it is on a shelf. */
void shelf_put(struct shelf *shelf, struct chunks *chunks, uint32_t number);
void shelf_take(struct shelf *shelf, struct chunks *chunks, uint32_t number);
/* The first chunk that does not sort before this size and address. */
uint32_t shelf_first_from(const struct shelf *shelf, const struct chunks *chunks,
                          int64_t size_bytes, uint64_t address);
uint32_t shelf_after(const struct shelf *shelf, const struct chunks *chunks, uint32_t number);
uint32_t shelf_last(const struct shelf *shelf, const struct chunks *chunks);

#endif
