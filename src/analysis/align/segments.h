/* When each address range was PyTorch's, as far as a trace shows it. */
#ifndef ANALYSIS_ALIGN_SEGMENTS_H
#define ANALYSIS_ALIGN_SEGMENTS_H

#include "analysis/align/align_state.h"
#include "analysis/replay/reserved.h"

struct segment_lifetime {
    int64_t address;
    int64_t size_bytes; /* NO_VALUE for mapped pages, which CUPTI reports one by one */
    int64_t from_ns;    /* NO_VALUE if it is older than the trace, or there are no times */
    int64_t to_ns;      /* INT64_MAX if it outlives the trace, or there are no times */
};

struct segments {
    struct lookup lifetimes; /* by address, in the order of the trace */
    reserved_set mapped;     /* all that expandable segments ever mapped; the caller releases it */
};

struct segments segments_of(struct arena *arena, const struct trace *trace);

/* Whether CUPTI's allocation is one of them. Subtracting totals would not do: CUPTI misses some
 * pages of expandable segments, and times a release a little apart from PyTorch. With
 * `shift_ns` NO_VALUE, times are ignored; else it puts the allocation's on the trace's clock. */
bool segments_include(const struct segments *segments, const struct cuda_change *allocation,
                      int64_t shift_ns);

#endif
