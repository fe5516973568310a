/* What a detector is given, and how it reports. */
#ifndef ANALYSIS_FINDINGS_DETECTORS_H
#define ANALYSIS_FINDINGS_DETECTORS_H

#include "analysis/align/align_state.h"
#include "analysis/findings/failures.h"
#include "analysis/findings/findings.h"
#include "analysis/rollup/places.h"

/* Less than this changes nobody's choice of GPU or batch size. */
#define NOTABLE_BYTES GIB

/* Three additions are the fewest that show a period. The first step, a warm-up, is not counted. */
enum { LEAK_STEPS = 3 };

struct examination {
    /* For `in_trace`; else NULL. */
    struct trace *trace;
    const struct user_rules *rules;
    struct places *places;
    /* For the others. */
    const struct alignment *alignment;
    int64_t rank, device; /* as the user chose them, or NO_VALUE */
    const struct ledger *ledger;
    const struct device_process *focus; /* the ledger's, if any */
    const struct allocator *allocator; /* each in turn; from `in_ledger` on, the ledger's or NULL */
    const struct gpu *gpu;             /* for `in_gpu`, each in turn */
    struct failure failure;            /* the last of the ledger's allocator; else zeroed */

    struct arena *arena;  /* lasts as long as the findings */
    struct arena scratch; /* for a detector's own lists, which it need not release */
    enum finding_kind kind;
    finding_list *findings;
    uint32_t *blamed; /* as findings_of_blocks gives it; NULL unless that asks */
};

/* These need a trace's history. The first fills the digest's OOMs, before the others run. */
detection examination_list_ooms, detect_leak, detect_spike, detect_unused_graph, detect_evaluation,
    detect_held_gradients, detect_unused_model, detect_attention, detect_logits, detect_idle_cache,
    detect_contradiction, detect_partial_history;
/* These do not. */
detection detect_oom, detect_oom_survived, detect_logged_leak, detect_logged_spike, detect_growth,
    detect_sampled_growth, detect_sampled_spike, detect_counted_cache, detect_other_processes,
    detect_foreign, detect_stray_context, detect_imbalance, detect_serving_budget,
    detect_disagreement, detect_missed_peak, detect_incomplete_ledger;

/* Adds a finding of the detector's kind, and copies the figures. The result lasts until the next
 * finding. */
static inline struct finding *examination_report(struct examination *examination,
                                                 const char *variant, int64_t bytes,
                                                 const struct finding_figure *figures)
{
    struct finding finding = {.kind = examination->kind,
                              .variant = variant,
                              .bytes = bytes,
                              .event = NO_VALUE,
                              .time_us = NO_VALUE,
                              .figures = figures_join(examination->arena, figures, NULL)};

    return VEC_PUSH(examination->findings, finding);
}

/* The rest is for `in_trace`. This notes that finding nothing means nothing here. */
static inline void examination_cannot_tell(struct examination *examination)
{
    examination->trace->digest.undecided_findings |= INT64_C(1) << examination->kind;
}

/* Says that the finding is about that block, so that a page can point at it. */
static inline void examination_blame(struct examination *examination, const struct block *block)
{
    if (examination->blamed)
        examination->blamed[block - examination->trace->blocks.items] |= 1U << examination->kind;
}

/* Some blocks: their requested bytes, and the first of the largest as an example. */
struct block_sum {
    int64_t bytes, count;
    const struct block *largest;
};

static inline void block_sum_add(struct block_sum *sum, const struct block *block)
{
    sum->bytes += block->requested_bytes;
    if (!sum->count++ || block->requested_bytes > sum->largest->requested_bytes)
        sum->largest = block;
}

#endif
