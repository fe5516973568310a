/* PyTorch's counters at every event. No allocator policy is needed: addresses tell the sizes. */
#ifndef ANALYSIS_REPLAY_REPLAY_H
#define ANALYSIS_REPLAY_REPLAY_H

#include "model/snapshot.h"

/* Derives the digest's history, times and start_reserved_bytes, and the trace's unseen_ends. */
void replay_describe(struct trace *trace);
/* Derives each block's size and pool, and the digest's contradiction. A walk needs both done. */
void replay_size_blocks(struct trace *trace);

/* A walk through a trace:
 *
 *     for (replay_begin(&replay, trace); replay_advance(&replay);)
 *         use(replay.event, replay.bytes, replay.category_bytes);
 */
struct replay {
    const struct trace *trace;
    int64_t event;                          /* the last one applied; -1 at first */
    struct counters bytes;                  /* just after it */
    int64_t category_bytes[MAX_CATEGORIES]; /* requested, by the blocks' present categories */
    const struct block *ended;              /* whose memory that event gave back; else NULL */
};

void replay_begin(struct replay *replay, const struct trace *trace);
/* False past the last event. */
bool replay_advance(struct replay *replay);

#endif
