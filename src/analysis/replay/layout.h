/* Where everything lay at one moment: the segments, and the live blocks in each. */
#ifndef ANALYSIS_REPLAY_LAYOUT_H
#define ANALYSIS_REPLAY_LAYOUT_H

#include "model/snapshot.h"

/* A segment or, if expandable, a run of mapped pages. */
struct layout_segment {
    uint64_t address, stream;
    int64_t size_bytes;
    int64_t pool;
    bool is_large, is_expandable;
    size_t first_block, block_count; /* into the layout's `blocks` */
    int64_t active_bytes, largest_free_bytes;
    int64_t releasable_bytes; /* what empty_cache() would give back */
};

struct layout {
    VEC(struct layout_segment) segments; /* by address */
    VEC(const struct block *) blocks;    /* by address; in a sound trace each is in a segment */
};

/* Just after `event`; -1 gives the state that the trace starts from. Needs the history and
 * replay_size_blocks, and takes time in proportion to the number of blocks. */
void layout_at(const struct trace *trace, int64_t event, struct layout *out);
void layout_release(struct layout *layout);

#endif
