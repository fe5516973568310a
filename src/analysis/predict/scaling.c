#include "analysis/predict/scaling.h"

#include "analysis/predict/pairing.h"
#include "base/hash.h"

/* Below this, too many requests would grow by a guess. */
#define LEAST_REPLAYED_SHARE 0.75

/* Sizes tried below the largest that fits; each costs a replay. */
enum { SIZES_SCANNED = 16 };

static const struct simulation out_of_range = {false, NULL, NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

struct growth {
    int64_t large_bytes;
    double bytes_per_sample;
    bool is_square;
};

static uint64_t kind_of(const struct scaling *scaling, const struct workload_request *request)
{
    uint32_t stack =
        request->event < 0 ? STACK_EMPTY : scaling->large.trace->events.items[request->event].stack;

    return hash_mix((uint64_t)request->bytes, stack);
}

/* A request without a partner, as in a step that the other run did not reach, grows like a paired
 * one of its size and stack, or else in proportion to the batch. */
static void find_growths(struct scaling *scaling, const int64_t *partner_bytes)
{
    const struct workload_request *requests = scaling->workload.requests.items;
    size_t count = scaling->workload.requests.count;
    struct map partners_by_kind = {0};

    for (size_t i = 0; i < count; i++)
        if (known(partner_bytes[i]))
            *map_at(&partners_by_kind, kind_of(scaling, &requests[i]), 0) = partner_bytes[i];
    scaling->growths = xcalloc(count + 1, sizeof *scaling->growths);
    for (size_t i = 0; i < count; i++) {
        const int64_t *partner = known(partner_bytes[i])
                                     ? &partner_bytes[i]
                                     : map_find(&partners_by_kind, kind_of(scaling, &requests[i]));
        int64_t rise = requests[i].bytes - (partner ? *partner : 0);
        int64_t samples = scaling->large.size - (partner ? scaling->small.size : 0);
        scaling->growths[i] = (struct growth){
            requests[i].bytes, (double)rise / (double)samples,
            scaling->large.extent.count > 1 && partner &&
                pairing_is_square(*partner, requests[i].bytes,
                                  (double)scaling->large.size / (double)scaling->small.size)};
    }
    map_release(&partners_by_kind);
}

void scaling_init(struct scaling *scaling, struct sized_trace small, struct sized_trace large)
{
    struct workload smaller_workload;

    *scaling = (struct scaling){small, large, .conf = conf_recorded(large.trace)};
    while (small.extent.sides[scaling->side] == large.extent.sides[scaling->side])
        scaling->side++;
    workload_of_trace(small.trace, &smaller_workload);
    workload_of_trace(large.trace, &scaling->workload);

    int64_t *partner_bytes = xcalloc(scaling->workload.requests.count + 1, sizeof *partner_bytes);
    scaling->paired_share = pairing_find(&smaller_workload, small.size, &scaling->workload,
                                         large.size, large.extent.count > 1, partner_bytes);
    scaling->replays = scaling->paired_share >= LEAST_REPLAYED_SHARE;
    find_growths(scaling, partner_bytes);
    /* Whether cuDNN would ask for a refused workspace at another size cannot be told. */
    VEC_KEEP(const struct demand, demand, &scaling->workload.demands, demand->kind != DEMAND_TRY);
    free(partner_bytes);
    workload_release(&smaller_workload);
}

void scaling_release(struct scaling *scaling)
{
    workload_release(&scaling->workload);
    free(scaling->growths);
    scaling->growths = NULL;
}

/* NO_VALUE past the largest size that sums can hold. */
static int64_t bytes_at(const struct scaling *scaling, struct growth growth, int64_t size)
{
    double bytes = (double)growth.large_bytes +
                   growth.bytes_per_sample * (double)(size - scaling->large.size) + 0.5;

    return bytes < 1 ? 1 : bytes > (double)MAX_SIZE_BYTES ? NO_VALUE : (int64_t)bytes;
}

static int64_t peak_at(const struct scaling *scaling, int64_t small, int64_t large, int64_t size)
{
    double slope =
        (double)larger(large - small, 0) / (double)(scaling->large.size - scaling->small.size);

    return bytes_at(scaling, (struct growth){large, slope, false}, size);
}

static struct simulation follow_peaks(const struct scaling *scaling, int64_t size,
                                      struct limits limits)
{
    const struct counters *small = &scaling->small.trace->digest.peak;
    const struct counters *large = &scaling->large.trace->digest.peak;
    int64_t limit_bytes = limits_bytes(limits);
    struct simulation result = {
        .peak_requested_bytes = peak_at(scaling, small->requested, large->requested, size),
        .peak_allocated_bytes = peak_at(scaling, small->allocated, large->allocated, size),
        .retries = NO_VALUE,
    };
    int64_t reserved_bytes = peak_at(scaling, small->reserved, large->reserved, size);

    if (!known(reserved_bytes) || !known(result.peak_allocated_bytes))
        return out_of_range;
    result.peak_reserved_bytes = larger(reserved_bytes, result.peak_allocated_bytes);
    result.survived = !known(limit_bytes) || result.peak_reserved_bytes <= limit_bytes;
    return result;
}

/* What a request that grows with the square is multiplied by. */
static double square_factor(const struct scaling *scaling, const struct extent *extent)
{
    const int64_t *small = scaling->small.extent.sides, *large = scaling->large.extent.sides;
    double factor = 1;

    for (int i = 0; i < extent->count; i++)
        factor *= pow((double)extent->sides[i] / (double)large[i], small[i] == large[i] ? 1 : 2);
    return factor;
}

struct simulation scaling_predict(struct scaling *scaling, const struct extent *extent,
                                  struct limits limits)
{
    int64_t size = extent_size(extent);
    double factor = square_factor(scaling, extent);

    if (!scaling->replays)
        return follow_peaks(scaling, size, limits);
    for (size_t i = 0; i < scaling->workload.requests.count; i++) {
        struct growth growth = scaling->growths[i];
        if (growth.is_square)
            growth = (struct growth){
                (int64_t)fmin((double)growth.large_bytes * factor, 2.0 * MAX_SIZE_BYTES), 0, true};
        int64_t bytes = bytes_at(scaling, growth, size);
        if (!known(bytes))
            return out_of_range;
        scaling->workload.requests.items[i].bytes = bytes;
    }
    return simulate(&scaling->workload, &scaling->conf, limits, NULL);
}

struct estimate scaling_estimate(struct scaling *scaling, const struct extent *extent,
                                 struct limits limits, bool is_lower_bound)
{
    struct simulation free = scaling_predict(scaling, extent, limits_none);
    struct estimate estimate = estimate_missing;

    if (free.survived && scaling->replays)
        return estimate_of(&scaling->workload, &scaling->conf, limits,
                           (struct doubt){.is_lower_bound = is_lower_bound});
    /* A line through two peaks promises nothing. */
    estimate.allocated_bytes = free.peak_allocated_bytes;
    estimate.reserved_bytes = free.peak_reserved_bytes;
    estimate.limited = scaling_predict(scaling, extent, limits);
    if (known(limits_bytes(limits)))
        estimate.fit = estimate.limited.survived ? FIT_MAYBE : FIT_NO;
    return estimate;
}

struct extent scaling_extent(const struct scaling *scaling, int64_t length)
{
    struct extent extent = scaling->large.extent;

    extent.sides[scaling->side] = length;
    return extent;
}

static struct simulation at_length(struct scaling *scaling, int64_t length, struct limits limits)
{
    struct extent extent = scaling_extent(scaling, length);

    return scaling_predict(scaling, &extent, limits);
}

/* Between a length that fits (or 0) and one that does not, one whose successor does not. */
static int64_t bisect(struct scaling *scaling, struct limits limits, int64_t fits, int64_t fails)
{
    while (fails - fits > 1) {
        int64_t middle = fits + (fails - fits) / 2;
        *(at_length(scaling, middle, limits).survived ? &fits : &fails) = middle;
    }
    return fits;
}

int64_t scaling_largest_length(struct scaling *scaling, struct limits limits)
{
    int64_t fits = 0, fails = scaling->large.extent.sides[scaling->side];

    for (; at_length(scaling, fails, limits).survived; fails *= 2) {
        if (fails > EXTENT_MAX_SIZE)
            return NO_VALUE;
        fits = fails;
    }
    int64_t largest = bisect(scaling, limits, fits, fails);

    /* Fragmentation can kill a smaller size and spare a larger one, so look below that too. */
    int64_t stride = largest / 4 / SIZES_SCANNED + 1;
    for (int64_t length = largest - largest / 4; length < largest; length += stride)
        if (!at_length(scaling, length, limits).survived)
            return bisect(scaling, limits, length - stride, length);
    return largest;
}

struct memory_line scaling_line(struct scaling *scaling, int64_t length)
{
    struct simulation far = at_length(scaling, 2 * length, limits_none);

    while (!far.survived && length > 1) {
        length /= 2;
        far = at_length(scaling, 2 * length, limits_none);
    }
    struct extent near = scaling_extent(scaling, length);
    int64_t near_bytes = scaling_predict(scaling, &near, limits_none).peak_requested_bytes;
    if (!far.survived || far.peak_requested_bytes < near_bytes)
        return (struct memory_line){NO_VALUE, NO_VALUE};
    int64_t per_sample_bytes = (far.peak_requested_bytes - near_bytes) / extent_size(&near);
    int64_t fixed_bytes = near_bytes - per_sample_bytes * extent_size(&near);

    return (struct memory_line){fixed_bytes < 0 ? NO_VALUE : fixed_bytes, per_sample_bytes};
}
