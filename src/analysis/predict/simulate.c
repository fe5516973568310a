#include "analysis/predict/simulate.h"

/* A smallest limit is found to 1 part in PRECISION, below the model's own error. */
enum { PRECISION = 200 };

struct simulation simulate(const struct workload *workload, const struct conf *conf,
                           struct limits limits, const struct driver *driver)
{
    struct caching caching = {*conf,
                              limits,
                              workload->lanes.items,
                              workload->lanes.count,
                              workload->oldest_first,
                              .driver = driver};
    uint32_t *blocks = xcalloc(workload->requests.count + 1, sizeof *blocks); /* of each request */
    const struct workload_request *requests = workload->requests.items;
    struct simulation result = {0};
    int64_t requested_bytes = 0;

    caching_begin(&caching);
    for (size_t at = 0; at < workload->demands.count && !result.failed; at++) {
        uint32_t index = workload->demands.items[at].index;
        switch ((enum demand_kind)workload->demands.items[at].kind) {
        case DEMAND_ALLOCATE:
            blocks[index] = caching_allocate(&caching, requests[index].lane, requests[index].bytes);
            result.failed = blocks[index] ? NULL : &requests[index];
            requested_bytes += blocks[index] ? requests[index].bytes : 0;
            result.peak_requested_bytes = larger(result.peak_requested_bytes, requested_bytes);
            break;
        case DEMAND_FREE:
            caching_deallocate(&caching, blocks[index]);
            requested_bytes -= requests[index].bytes;
            break;
        case DEMAND_TRY:
            /* A workspace for one call. With no limit it would be granted whatever its size, and
             * say nothing about the job, so it is left out. */
            if (known(limits_bytes(limits)) &&
                (blocks[index] =
                     caching_allocate(&caching, requests[index].lane, requests[index].bytes)))
                caching_deallocate(&caching, blocks[index]);
            break;
        case DEMAND_EMPTY:
            caching_empty(&caching, index);
            break;
        }
    }
    result.survived = !result.failed;
    result.peak_allocated_bytes = caching.peak_allocated_bytes;
    result.peak_reserved_bytes = caching.peak_reserved_bytes;
    result.retries = caching.retries;
    caching_release(&caching);
    free(blocks);
    return result;
}

struct simulation simulate_reversed(struct workload workload, const struct conf *conf,
                                    struct limits limits)
{
    workload.oldest_first = !workload.oldest_first;
    return simulate(&workload, conf, limits, NULL);
}

/* NO_VALUE if the workload dies under the limit; else that limit, or a lower one known to work. */
static int64_t try_limit(const struct workload *workload, const struct conf *conf,
                         enum limit_kind kind, int64_t limit_bytes)
{
    struct limits limits = limits_none;

    *(kind == LIMIT_CAP ? &limits.cap_bytes : &limits.device_bytes) = limit_bytes;
    struct simulation result = simulate(workload, conf, limits, NULL);
    if (!result.survived)
        return NO_VALUE;
    /* Where the limit only bounds the reserved bytes, their peak would decide everything alike. */
    if (kind == LIMIT_DEVICE || (!conf->expandable && conf->collection_threshold == 0))
        return result.peak_reserved_bytes;
    return limit_bytes;
}

/* The answer usually lies just above a limit known to fail, so the search widens from there. */
int64_t simulate_smallest_limit(const struct workload *workload, const struct conf *conf,
                                enum limit_kind kind)
{
    const int64_t grain = SMALL_SEGMENT_BYTES;
    int64_t fails = (workload_peak(workload) - 1) / grain * grain, works;
    int64_t stride = round_up(fails / 50 + 1, grain); /* the usual waste: 2% */

    while (!known(works = try_limit(workload, conf, kind, fails + stride))) {
        if (stride > MAX_SIZE_BYTES)
            return NO_VALUE;
        fails += stride;
        stride *= 2;
    }
    while (works - fails > larger(grain, works / PRECISION)) {
        int64_t middle = fails + (works - fails) / 2 / MIB * MIB;
        int64_t found = try_limit(workload, conf, kind, middle);
        fails = known(found) ? fails : middle;
        works = smaller(works, found);
    }
    return size_round_up(works);
}
