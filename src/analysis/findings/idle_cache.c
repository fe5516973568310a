/* Reserved memory far above what was ever allocated. */
#include "analysis/findings/detectors.h"
#include "analysis/predict/remedy.h"

/* Healthy training runs keep up to about a fifth of their reserved memory in the cache. */
#define LEAST_IDLE_BYTES (512 * MIB)
enum { LEAST_PERCENT = 25 };

static void report_with_remedy(struct examination *examination, int64_t idle_bytes)
{
    const struct snapshot *snapshot = examination->trace->snapshot;
    struct digest *digest = &examination->trace->digest;
    struct conf in_use = conf_recorded(examination->trace);
    struct limits limits = verdict_limits_shown(digest);
    int64_t now_bytes = digest->peak.reserved;
    struct workload workload;

    workload_of_trace(examination->trace, &workload);
    /* What the cache gathered before the recording began is no saving that a setting can claim. */
    if (digest->history == HISTORY_PARTIAL)
        now_bytes =
            smaller(now_bytes, simulate(&workload, &in_use, limits, NULL).peak_reserved_bytes);
    struct remedy remedy =
        remedy_best(&workload, &in_use, limits, LIMIT_NONE, now_bytes - idle_bytes / 2);
    bool is_older = digest->history == HISTORY_PARTIAL &&
                    digest->peak.reserved - digest->start_reserved_bytes < idle_bytes / 2;
    bool saves = remedy.conf && now_bytes - remedy.bytes >= idle_bytes / 4;
    const char *conf = saves
                           ? conf_replace_placement(examination->arena,
                                                    snapshot_allocator_conf(snapshot), remedy.conf)
                           : NULL;

    examination_report(examination,
                       is_older ? "older" : history_name((enum history)digest->history), idle_bytes,
                       FIGURES(NUMBER("reserved_bytes", digest->peak.reserved),
                               NUMBER("allocated_bytes", digest->peak.allocated),
                               NAME("conf", conf), NAME("conf_variable", conf_variable(snapshot)),
                               NUMBER("saving_bytes", saves ? now_bytes - remedy.bytes : NO_VALUE),
                               NUMBER("conf_bytes", saves ? remedy.bytes : NO_VALUE)))
        ->event = digest->moments[MOMENT_PEAK_RESERVED].event;
    workload_release(&workload);
}

void detect_idle_cache(struct examination *examination)
{
    const struct digest *digest = &examination->trace->digest;

    if (digest->history == HISTORY_NONE)
        return;
    /* A CUDA graph's replays use its pool's free blocks. */
    int64_t pooled_bytes = larger(digest->moments[MOMENT_PEAK_RESERVED].private_pool_bytes,
                                  digest->moments[MOMENT_END].private_pool_bytes);
    int64_t idle_bytes = digest->peak.reserved - digest->peak.active - larger(pooled_bytes, 0);

    if (idle_bytes < LEAST_IDLE_BYTES || idle_bytes * 100 < digest->peak.reserved * LEAST_PERCENT)
        return;
    if (digest->ooms.count && VEC_LAST(&digest->ooms)->fatal)
        return; /* the post-mortem says it better */
    if (digest->history == HISTORY_PARTIAL && !digest->steps.count)
        return; /* an unrecorded step may have needed it all */
    report_with_remedy(examination, idle_bytes);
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
