/* Reserved memory far above what was ever allocated. */
#include "analysis/findings/detectors.h"
#include "analysis/predict/remedy.h"

/* Healthy training runs keep up to about a fifth of their reserved memory in the cache. */
#define LEAST_IDLE_BYTES (512 * MIB)
enum { LEAST_PERCENT = 25 };

/* What the cache gathered before the recording began is no saving that a setting can claim. */
static int64_t reserved_by_recorded_part(const struct trace *trace, struct limits limits)
{
    struct conf in_use = conf_recorded(trace);
    struct workload workload;

    workload_of_trace(trace, &workload);
    int64_t bytes = simulate(&workload, &in_use, limits, NULL).peak_reserved_bytes;
    workload_release(&workload);
    return smaller(bytes, trace->digest.peak.reserved);
}

void detect_idle_cache(struct examination *examination)
{
    struct trace *trace = examination->trace;
    const struct digest *digest = &trace->digest;
    bool is_partial = digest->history == HISTORY_PARTIAL;

    /* A post-mortem says it better. If no step was recorded, one may have needed it all. */
    if (digest->history == HISTORY_NONE || trace_fatal_oom(trace) ||
        (is_partial && !digest->steps.count))
        return;
    /* A CUDA graph's replays use its pool's free blocks. */
    int64_t pooled_bytes = larger(digest->moments[MOMENT_PEAK_RESERVED].private_pool_bytes,
                                  digest->moments[MOMENT_END].private_pool_bytes);
    int64_t idle_bytes = digest->peak.reserved - digest->peak.active - larger(pooled_bytes, 0);

    if (idle_bytes < LEAST_IDLE_BYTES || idle_bytes * 100 < digest->peak.reserved * LEAST_PERCENT)
        return;
    struct limits limits = verdict_limits_shown(digest);
    int64_t now_bytes =
        is_partial ? reserved_by_recorded_part(trace, limits) : digest->peak.reserved;
    struct remedy remedy = remedy_best(trace, limits, LIMIT_NONE, now_bytes - idle_bytes / 2);
    bool is_older =
        is_partial && digest->peak.reserved - digest->start_reserved_bytes < idle_bytes / 2;

    if (!remedy.conf || now_bytes - remedy.bytes < idle_bytes / 4)
        remedy = (struct remedy){NULL, NO_VALUE};
    examination_report(
        examination, is_older ? "older" : history_name((enum history)digest->history), idle_bytes,
        FIGURES(NUMBER("reserved_bytes", digest->peak.reserved),
                NUMBER("allocated_bytes", digest->peak.allocated), NAME("conf", remedy.conf),
                NAME("conf_variable", conf_variable(trace->snapshot)),
                NUMBER("saving_bytes", known_difference(now_bytes, remedy.bytes)),
                NUMBER("conf_bytes", remedy.bytes)))
        ->event = digest->moments[MOMENT_PEAK_RESERVED].event;
}

/* Counters do not show graph pools or when each peak was, so the gap must be wider. */
void detect_counted_cache(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;

    if (!allocator || allocator->trace || allocator->messages.count)
        return;
    int64_t idle_bytes = known_difference(allocator->peak.reserved, allocator->peak.allocated);
    if (idle_bytes >= NOTABLE_BYTES && idle_bytes >= allocator->peak.allocated / 2)
        examination_report(examination, "counters", idle_bytes,
                           FIGURES(NUMBER("reserved_bytes", allocator->peak.reserved),
                                   NUMBER("allocated_bytes", allocator->peak.allocated)));
}
