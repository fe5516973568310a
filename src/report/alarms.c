#include "report/alarms.h"

#include "analysis/findings/failures.h"

/* A cap further off would flatten the chart, and explain nothing. */
enum { NEAR_CAP_PERCENT = 50 };
/* Above this share of its room, a slightly longer batch can kill a job. */
enum { TIGHT_PERCENT = 80 };

struct ceiling alarms_ceiling(const struct allocator *allocator, struct result *result)
{
    struct failure last = failures_last(allocator);
    enum oom_bound bound = last.oom.fatal ? last.bound : BOUND_UNKNOWN;
    int64_t bytes = last.most_limit_bytes;

    if (bound == BOUND_DEVICE)
        return (struct ceiling){
            bytes, false, "limit",
            result_printf(result, "the %s that the GPU had for it", SIZE_TEXT(bytes))};
    if (bound == BOUND_UNSTATED_CAP)
        return (struct ceiling){bytes, true, "cap, at most",
                                result_printf(result, "a cap of at most %s", SIZE_TEXT(bytes))};
    if (bound != BOUND_CAP) {
        bytes = last.bound == BOUND_CAP ? bytes : allocator->cap_bytes;
        if (!known(bytes) || allocator->peak.reserved < bytes / 100 * NEAR_CAP_PERCENT)
            return (struct ceiling){.bytes = NO_VALUE};
    }
    return (struct ceiling){bytes, true, "cap",
                            result_printf(result, "its cap of %s", SIZE_TEXT(bytes))};
}

bool alarms_is_tight(const struct ledger *ledger, const struct diagnosis *diagnosis)
{
    const struct allocator *allocator = ledger->focus.allocator;
    int64_t used = ledger_bytes(ledger, ITEM_GPU_USED), total = ledger->total_bytes;
    int64_t reserved = allocator ? allocator->peak.reserved : NO_VALUE;
    int64_t cap = allocator ? allocator->cap_bytes : NO_VALUE;

    return diagnosis->ooms.count ||
           (total > 0 && larger(used, reserved) >= total / 100 * TIGHT_PERCENT) ||
           (cap > 0 && reserved >= cap / 100 * TIGHT_PERCENT);
}

bool alarms_is_grave(const struct finding *finding)
{
    return finding_is_fault(finding) && finding->kind != FINDING_OOM;
}
