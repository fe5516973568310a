/* When each address range was PyTorch's, as far as a trace shows it. */
#ifndef ANALYSIS_ALIGN_SEGMENTS_H
#define ANALYSIS_ALIGN_SEGMENTS_H

#include "analysis/align/align_state.h"
#include "analysis/replay/reserved.h"

struct segment_lifetime {
    uint64_t address;
    int64_t size_bytes;
    int64_t from_ns; /* NO_VALUE if it is older than the trace, or there are no times */
    int64_t to_ns;   /* INT64_MAX if it outlives the trace, or there are no times */
};

struct segment_lifetimes {
    VEC(struct segment_lifetime) whole; /* made by cudaMalloc; by address, then time */
    reserved_set mapped;                /* expandable: all that was ever mapped */
};

struct segment_lifetimes segment_lifetimes_of(const struct trace *trace);
void segment_lifetimes_release(struct segment_lifetimes *lifetimes);

/* Whether CUPTI's allocation is one of them. Subtracting totals would not do: CUPTI misses some
 * pages of expandable segments, and times a release a little apart from PyTorch. With
 * `shift_ns` NO_VALUE, times are ignored; else it puts the allocation's on the trace's clock. */
bool segment_lifetimes_include(const struct segment_lifetimes *lifetimes,
                               const struct cuda_allocation *allocation, int64_t shift_ns);

#endif
