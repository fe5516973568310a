#include "analysis/predict/simulate.h"

/* A smallest limit is found to 1 part in PRECISION, below the model's own error. A workload's
 * opening lasts OPENING_PEAKS times as long as it takes to peak, so that the cache can settle. */
enum { PRECISION = 200, OPENING_PEAKS = 4 };

struct player {
    const struct workload *workload;
    struct caching *caching;
    uint32_t *blocks; /* of each request */
    int64_t requested_bytes;
    bool is_limited;
    struct simulation result;
};

static void allocate(struct player *player, uint32_t index)
{
    const struct workload_request *request = &player->workload->requests.items[index];

    player->blocks[index] = caching_allocate(player->caching, request->lane, request->bytes);
    if (!player->blocks[index]) {
        player->result.failed = request;
        return;
    }
    player->requested_bytes += request->bytes;
    player->result.peak_requested_bytes =
        larger(player->result.peak_requested_bytes, player->requested_bytes);
}

/* A request that the job survived being refused is a workspace for one call. With no limit it
 * would be granted whatever its size, and say nothing about the job, so it is left out. */
static void try_allocate(struct player *player, uint32_t index)
{
    const struct workload_request *request = &player->workload->requests.items[index];
    uint32_t block =
        player->is_limited ? caching_allocate(player->caching, request->lane, request->bytes) : 0;

    if (block)
        caching_deallocate(player->caching, block);
}

static void play(struct player *player, struct demand demand)
{
    switch ((enum demand_kind)demand.kind) {
    case DEMAND_ALLOCATE:
        allocate(player, demand.index);
        break;
    case DEMAND_FREE:
        caching_deallocate(player->caching, player->blocks[demand.index]);
        player->requested_bytes -= player->workload->requests.items[demand.index].bytes;
        break;
    case DEMAND_TRY:
        try_allocate(player, demand.index);
        break;
    case DEMAND_EMPTY:
        caching_empty(player->caching, demand.index);
        break;
    }
}

struct simulation simulate(const struct workload *workload, const struct conf *conf,
                           struct limits limits, const struct driver *driver)
{
    struct player player = {
        .workload = workload,
        .caching = caching_new(&(struct caching_setup){*conf, limits, workload->lanes.items,
                                                       workload->lanes.count,
                                                       workload->oldest_first, driver}),
        .blocks = xcalloc(workload->requests.count + 1, sizeof(uint32_t)),
        .is_limited = known(limits.cap_bytes) || known(limits.device_bytes),
    };
    const struct caching_counters *counters = caching_counters(player.caching);

    for (size_t at = 0; at < workload->demands.count && !player.result.failed; at++)
        play(&player, workload->demands.items[at]);
    player.result.survived = !player.result.failed;
    player.result.peak_allocated_bytes = counters->peak_allocated_bytes;
    player.result.peak_reserved_bytes = counters->peak_reserved_bytes;
    player.result.retries = counters->retries;
    caching_free(player.caching);
    free(player.blocks);
    return player.result;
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

struct requested_peak {
    int64_t bytes;
    size_t demands; /* played by the time that it is first reached */
};

static struct requested_peak find_peak(const struct workload *workload)
{
    struct requested_peak peak = {0};
    int64_t live_bytes = 0;

    VEC_EACH (const struct demand, demand, &workload->demands) {
        if (demand->kind == DEMAND_ALLOCATE)
            live_bytes += workload->requests.items[demand->index].bytes;
        else if (demand->kind == DEMAND_FREE)
            live_bytes -= workload->requests.items[demand->index].bytes;
        if (live_bytes > peak.bytes)
            peak =
                (struct requested_peak){live_bytes, (size_t)(demand - workload->demands.items) + 1};
    }
    return peak;
}

/* The answer usually lies just above a limit known to fail, so the search widens from there. */
static int64_t search_above(const struct workload *workload, const struct conf *conf,
                            enum limit_kind kind, int64_t fails, int64_t stride)
{
    const int64_t grain = SMALL_SEGMENT_BYTES;
    int64_t works;

    stride = larger(stride / grain * grain, grain);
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

/* A job that repeats itself needs no more later than it did at first. So the search runs on the
 * opening steps, and the whole is played once to confirm its answer. */
int64_t simulate_smallest_limit(const struct workload *workload, const struct conf *conf,
                                enum limit_kind kind)
{
    struct requested_peak peak = find_peak(workload);
    int64_t fails = (peak.bytes - 1) / SMALL_SEGMENT_BYTES * SMALL_SEGMENT_BYTES;
    int64_t stride = round_up(fails / 50 + 1, SMALL_SEGMENT_BYTES); /* the usual waste: 2% */
    struct workload opening = *workload;

    opening.demands.count = OPENING_PEAKS * peak.demands;
    if (opening.demands.count >= workload->demands.count / 2)
        return search_above(workload, conf, kind, fails, stride);
    int64_t found = search_above(&opening, conf, kind, fails, stride);
    if (!known(found) || known(try_limit(workload, conf, kind, found)))
        return found;
    return search_above(workload, conf, kind, found, found / PRECISION);
}
