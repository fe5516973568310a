/* One rank, device or GPU that holds far more than the others. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"
#include "analysis/findings/ranks.h"

/* Its process, with the device if that process has several. */
static const char *name_of(struct examination *examination, const struct allocator *allocator)
{
    size_t devices = 0;

    VEC_EACH (const struct allocator, other, &examination->alignment->allocators)
        devices += other->process == allocator->process;
    bool is_alone = devices == examination->alignment->allocators.count;

    return devices == 1
               ? allocator->process
               : arena_printf(&examination->scratch, "cuda:%lld%s%s", (long long)allocator->device,
                              is_alone ? "" : " of ", is_alone ? "" : allocator->process);
}

/* By their tensors or, if no allocator is known, by nvidia-smi. */
void detect_imbalance(struct examination *examination)
{
    const struct alignment *alignment = examination->alignment;
    const struct allocator *allocators = alignment->allocators.items;
    size_series loads = {0}; /* NO_VALUE for those that are not in use */
    size_t fullest = 0;

    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        ARENA_PUSH(&examination->scratch, &loads,
                   ranks_load(allocator) >= SMALLEST_CONTEXT_BYTES ? ranks_load(allocator)
                                                                   : NO_VALUE);
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
        if (!allocators)
            ARENA_PUSH(&examination->scratch, &loads,
                       gpu->job_peak_used_bytes > LARGE_CONTEXT_BYTES ? gpu->job_peak_used_bytes
                                                                      : NO_VALUE);
    struct spread spread = spread_of(loads.items, loads.count);
    int64_t usual = spread.count > 2 ? spread.middle : spread.lowest;
    int64_t gap = known_difference(spread.highest, usual);

    /* Uneven batches alone keep ranks within a quarter of each other. */
    if (!loads.count || gap < NOTABLE_BYTES || gap < usual / 4)
        return;
    while (loads.items[fullest] != spread.highest)
        fullest++;
    examination_report(
        examination, allocators ? "tensors" : "gpus", gap,
        FIGURES(NAME("fullest", allocators ? name_of(examination, &allocators[fullest])
                                           : alignment->gpus.items[fullest].gpu),
                NUMBER("fullest_bytes", spread.highest), NUMBER("median_bytes", usual),
                NUMBER("count", spread.count)));
}
