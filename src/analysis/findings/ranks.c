#include "analysis/findings/ranks.h"

int64_t ranks_load(const struct allocator *allocator)
{
    int64_t bytes = larger(allocator->peak.allocated, allocator->end.allocated);

    bytes = known(bytes) ? bytes : allocator->peak.requested;
    return bytes ? bytes : NO_VALUE;
}

/* Negative if `a` is the likelier cause of the job's end. A death that is certain goes before one
 * that is possible; then the clock decides, and then the order within a log. */
static int compare_deaths(const struct failure *a, const struct failure *b)
{
    if (a->oom.fatal != b->oom.fatal)
        return a->oom.fatal == 1 || b->oom.fatal == 0 ? -1 : 1;
    if (a->oom.fatal == 0)
        return 0;
    if (a->oom.time_us != b->oom.time_us)
        return smaller(a->oom.time_us, b->oom.time_us) == a->oom.time_us ? -1 : 1;
    return a->message && a->log == b->log ? COMPARE(a->message, b->message) : 0;
}

const struct allocator *ranks_choose(const struct alignment *alignment, int64_t rank,
                                     int64_t device, bool needs_trace)
{
    const struct allocator *best = NULL;
    struct failure first = {0};

    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        if (!ranks_admit(rank, device, allocator) || (needs_trace && !allocator->trace))
            continue;
        struct failure last = failures_last(allocator);
        int order = best ? compare_deaths(&last, &first) : -1;
        if (order < 0 || (order == 0 && ranks_load(allocator) > ranks_load(best))) {
            best = allocator;
            first = last;
        }
    }
    return best;
}

struct when ranks_telling_when(const struct alignment *alignment, const struct allocator *allocator,
                               struct moment *moment)
{
    struct when oom = {.kind = WHEN_OOM}, peak = {.kind = WHEN_PEAK};
    struct error unused; /* there is always a peak */

    /* Without a history, a message is the one moment at which everything was seen together. */
    if (!allocator->trace && allocator->history == HISTORY_NONE &&
        align_moment(alignment, allocator, oom, moment, &unused) == 0 &&
        (known(moment->bytes.allocated) || !known(allocator->peak.allocated)))
        return oom;
    if (allocator->trace)
        *moment = allocator->trace->digest.moments[MOMENT_PEAK];
    else
        (void)align_moment(alignment, allocator, peak, moment, &unused);
    return peak;
}
