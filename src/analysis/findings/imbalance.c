/* One rank, device or GPU that holds far more than the others. */
#include "analysis/findings/detectors.h"
#include "analysis/findings/ranks.h"
#include "base/spread.h"

struct load {
    const char *name;
    int64_t bytes;
};

typedef VEC(struct load) load_list;

static bool find_imbalance_among(struct examination *examination, const load_list *loads,
                                 const char *variant)
{
    const struct load *fullest = loads->items;

    if (!fullest || loads->count < 2)
        return false;
    int64_t *figures = xcalloc(loads->count, sizeof *figures);

    for (size_t i = 0; i < loads->count; i++) {
        figures[i] = loads->items[i].bytes;
        fullest = figures[i] > fullest->bytes ? &loads->items[i] : fullest;
    }
    struct spread spread = spread_of(figures, loads->count);
    free(figures);
    int64_t usual = spread.count > 2 ? spread.middle : spread.lowest, gap = spread.highest - usual;
    /* Uneven batches alone keep ranks within a quarter of each other. */
    if (gap >= NOTABLE_BYTES && gap >= usual / 4)
        examination_report(examination, variant, gap,
                           FIGURES(NAME("fullest", fullest->name),
                                   NUMBER("fullest_bytes", spread.highest),
                                   NUMBER("median_bytes", usual), NUMBER("count", spread.count)));
    return true;
}

void detect_imbalance(struct examination *examination)
{
    const struct alignment *alignment = examination->alignment;
    load_list loads = {0};

    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        int64_t bytes = ranks_load(allocator);
        bool is_alone =
            alignment->allocators.items[0].process == VEC_LAST(&alignment->allocators)->process;
        bool shares_process = (allocator > alignment->allocators.items &&
                               allocator[-1].process == allocator->process) ||
                              (allocator < VEC_LAST(&alignment->allocators) &&
                               allocator[1].process == allocator->process);
        if (bytes >= SMALLEST_CONTEXT_BYTES)
            VEC_PUSH(&loads, (struct load){!shares_process
                                               ? allocator->process
                                               : arena_printf(examination->arena, "cuda:%lld%s%s",
                                                              (long long)allocator->device,
                                                              is_alone ? "" : " of ",
                                                              is_alone ? "" : allocator->process),
                                           bytes});
    }
    if (!find_imbalance_among(examination, &loads, "tensors") && !alignment->allocators.count) {
        VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
            if (gpu->job_peak_used_bytes > LARGE_CONTEXT_BYTES)
                VEC_PUSH(&loads, (struct load){gpu->gpu, gpu->job_peak_used_bytes});
        find_imbalance_among(examination, &loads, "gpus");
    }
    VEC_RELEASE(&loads);
}
