/* Periodic dumps of one process. A snapshot names no process, so that is told from its content. */
#ifndef ANALYSIS_REPLAY_DUMPS_H
#define ANALYSIS_REPLAY_DUMPS_H

#include "model/snapshot.h"

/* The time of its first event, and of its last; NO_VALUE without times. These need the digests. */
int64_t dump_start_us(const struct snapshot *snapshot);
int64_t dump_end_us(const struct snapshot *snapshot);

/* A quick test that needs no history: the same rank, and segments in common. */
bool dumps_may_continue(const struct snapshot *earlier, const struct snapshot *later);

/* False if their last steps took different times, which those of one job's ranks cannot, as they
 * wait for each other. True where there are too few steps to tell. */
bool dumps_keep_step(const struct snapshot *a, const struct snapshot *b);

/* Joins dumps in the order of their starts. Zeroed, it has none. */
struct dump_chain {
    struct snapshot *merged;
    struct snapshot *past; /* only the segments and blocks of the dumps before the last */
};

/* Takes a snapshot with its histories, if it is the first or continues the others. Events that are
 * already there count once, and a gap is bridged by its net change. */
bool dump_chain_add(struct dump_chain *chain, const struct snapshot *next);
/* Ends the chain. The caller owns the result, which is not derived yet. */
struct snapshot *dump_chain_finish(struct dump_chain *chain);

/* dump_overlap.c */

/* The position in `earlier` of the first event of `later`, if their events agree from there on;
 * else -1. */
int64_t dump_overlap(const struct trace *earlier, const struct trace *later);
/* Without an overlap: whether `later` starts with blocks that `earlier` ends with. */
bool dump_inherits_blocks(const struct trace *earlier, const struct trace *later);

#endif
