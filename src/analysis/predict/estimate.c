#include "analysis/predict/estimate.h"

/* Sizes that are slightly off, or come in a slightly other order, fill the segments otherwise. That
 * moves the reserved peak by up to this much, in percent; docs/plan.md has the measurements.
 * Expandable segments leave few gaps, whatever the order. */
enum { PLACEMENT_PERCENT = 8, EXPANDABLE_PLACEMENT_PERCENT = 3 };

const struct estimate estimate_missing = {NO_VALUE, NO_VALUE, NO_VALUE, .high_bytes = NO_VALUE};

static int64_t plus_percent(int64_t bytes, int percent)
{
    return known(bytes) ? bytes + bytes / 100 * percent : NO_VALUE;
}

static bool survives(const struct workload *workload, const struct conf *conf, struct limits limits,
                     int percent, bool is_reversed)
{
    limits.cap_bytes = plus_percent(limits.cap_bytes, percent);
    limits.device_bytes = plus_percent(limits.device_bytes, percent);
    return (is_reversed ? simulate_reversed(*workload, conf, limits)
                        : simulate(workload, conf, limits, NULL))
        .survived;
}

/* `high_bytes` is given even for a lower bound. */
static enum fit_level judge(const struct estimate *estimate, const struct conf *conf,
                            struct limits limits, struct doubt doubt)
{
    int64_t limit_bytes = limits_bytes(limits);
    bool is_clear = estimate->high_bytes <= limit_bytes;

    if (!doubt.percent)
        return !estimate->limited.survived ? FIT_NO : is_clear ? FIT_YES : FIT_TIGHT;
    if (estimate->low_bytes > limit_bytes)
        return FIT_NO;
    /* A cap is tested against a whole request, even where fewer pages would be mapped. */
    if (is_clear && !(conf->expandable && known(limits.cap_bytes)))
        return FIT_YES;
    if (estimate->limited.survived && survives(doubt.most, conf, limits, -doubt.percent, false) &&
        (conf->expandable || survives(doubt.most, conf, limits, -doubt.percent, true)))
        return is_clear ? FIT_YES : FIT_TIGHT;
    return estimate->limited.survived ||
                   survives(doubt.least, conf, limits, doubt.percent + PLACEMENT_PERCENT, false)
               ? FIT_MAYBE
               : FIT_NO;
}

struct estimate estimate_of(const struct workload *workload, const struct conf *conf,
                            struct limits limits, struct doubt doubt)
{
    struct simulation free = simulate(workload, conf, limits_none, NULL);
    struct estimate estimate = {free.peak_allocated_bytes,
                                free.peak_reserved_bytes,
                                free.peak_allocated_bytes,
                                free.peak_reserved_bytes,
                                free,
                                .is_lower_bound = doubt.is_lower_bound};
    int placement = conf->expandable ? EXPANDABLE_PLACEMENT_PERCENT : PLACEMENT_PERCENT;

    if (doubt.least)
        estimate.low_bytes = smaller(estimate.low_bytes, workload_peak(doubt.least));
    if (doubt.most)
        estimate.high_bytes = larger(
            estimate.high_bytes, simulate(doubt.most, conf, limits_none, NULL).peak_reserved_bytes);
    if (!conf->expandable)
        estimate.high_bytes =
            larger(estimate.high_bytes,
                   simulate_reversed(*workload, conf, limits_none).peak_reserved_bytes);
    /* A low end that is too low costs nothing, so it gets twice the margin. */
    estimate.low_bytes = plus_percent(estimate.low_bytes, -2 * doubt.percent);
    estimate.high_bytes =
        plus_percent(estimate.high_bytes, doubt.percent ? doubt.percent + placement : 0);
    if (known(limits_bytes(limits))) {
        doubt.least = doubt.least ? doubt.least : workload;
        doubt.most = doubt.most ? doubt.most : workload;
        estimate.limited = simulate(workload, conf, limits, NULL);
        estimate.fit = judge(&estimate, conf, limits, doubt);
    }
    estimate.high_bytes = doubt.is_lower_bound ? NO_VALUE : estimate.high_bytes;
    return estimate;
}

void estimate_take_recorded(struct estimate *estimate, const struct trace *trace,
                            struct limits limits)
{
    const struct segment_event *oom = trace_fatal_oom(trace);
    struct counters peak = trace->digest.peak;
    int64_t limit_bytes = limits_bytes(limits);

    peak.reserved = larger(peak.reserved, peak.allocated); /* a converted trace may lack segments */
    if (oom) {
        estimate->allocated_bytes = larger(estimate->allocated_bytes, peak.allocated);
        estimate->reserved_bytes = larger(estimate->reserved_bytes, estimate->allocated_bytes);
        if (estimate->fit &&
            limit_bytes <= trace->digest.moments[MOMENT_OOM].bytes.reserved + oom->size_bytes)
            estimate->fit = FIT_NO;
        return;
    }
    estimate->is_measured = true;
    estimate->allocated_bytes = estimate->low_bytes = peak.allocated;
    estimate->reserved_bytes = peak.reserved;
    estimate->high_bytes = estimate->is_lower_bound ? NO_VALUE : peak.reserved;
    if (!estimate->fit || peak.reserved > limit_bytes) {
        estimate->fit = estimate->fit == FIT_YES ? FIT_TIGHT : estimate->fit;
        return;
    }
    estimate->fit = FIT_YES;
    if (!estimate->limited.survived)
        estimate->limited =
            (struct simulation){true, NULL, peak.requested, peak.allocated, peak.reserved, 0};
}
