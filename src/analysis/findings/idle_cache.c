/* Reserved memory far above what was ever allocated. */
#include "analysis/findings/detectors.h"
#include "analysis/findings/verdict.h"
#include "analysis/predict/remedy.h"

#define LEAST_IDLE_BYTES (512 * MIB)

enum { LEAST_PERCENT = 25 };

static const char *advise(struct examination *examination, int64_t idle_bytes)
{
    const struct snapshot *snapshot = examination->trace->snapshot;
    struct digest *digest = &examination->trace->digest;
    const struct workload *workload = examination_workload(examination);
    struct conf in_use = conf_recorded(snapshot);
    struct limits limits = verdict_limits_shown(digest);
    int64_t now_bytes = digest->peak.reserved;

    /* What the cache gathered before the recording began is no saving that a setting can claim. */
    if (digest->history == HISTORY_PARTIAL)
        now_bytes =
            smaller(now_bytes, simulate(workload, &in_use, limits, NULL).peak_reserved_bytes);
    struct remedy remedy =
        remedy_best(workload, &in_use, limits, LIMIT_NONE, now_bytes - idle_bytes / 2);
    if (remedy.conf && now_bytes - remedy.bytes >= idle_bytes / 4)
        return examination_printf(
            examination,
            "Set PYTORCH_CUDA_ALLOC_CONF=%s to save about %s (estimated: %s reserved).",
            conf_replace_placement(&digest->arena, snapshot_allocator_conf(snapshot), remedy.conf),
            SIZE_TEXT(now_bytes - remedy.bytes), SIZE_TEXT(remedy.bytes));
    if (digest->history == HISTORY_PARTIAL)
        return "The cache grew before the recording began. Record from the job's start, and "
               "`gpumem-analyze whatif` finds the setting that avoids it.";
    return "No other allocator setting saves much. PyTorch frees what it can when the GPU fills; "
           "to leave room for others, call torch.cuda.set_per_process_memory_fraction().";
}

void detect_idle_cache(struct examination *examination)
{
    const struct digest *digest = &examination->trace->digest;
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
    const char *reason = digest->history == HISTORY_PARTIAL
                             ? " in the recorded part"
                             : ": its cache holds blocks that later requests do not fit";
    examination_report(
        examination, "cache", idle_bytes,
        examination_printf(
            examination, "PyTorch reserved %s but never had more than %s allocated%s.",
            SIZE_TEXT(digest->peak.reserved), SIZE_TEXT(digest->peak.allocated), reason),
        advise(examination, idle_bytes));
}
