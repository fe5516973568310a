/* What a detector is given, and how it reports. */
#ifndef ANALYSIS_FINDINGS_DETECTORS_H
#define ANALYSIS_FINDINGS_DETECTORS_H

#include "analysis/align/align_state.h"
#include "analysis/findings/findings.h"
#include "analysis/predict/workload.h"
#include "analysis/rollup/places.h"

/* Less than this changes nobody's choice of GPU or batch size. */
#define NOTABLE_BYTES GIB

/* Three additions are the fewest that show a period. The first step, a warm-up, is not counted. */
enum { LEAK_STEPS = 3 };

struct examination {
    /* PER_TRACE, with the history loaded; else NULL. */
    struct trace *trace;
    const struct user_rules *rules;
    /* PER_RUN and PER_ALLOCATOR. */
    const struct alignment *alignment;
    int64_t rank, device; /* as the user chose them, or NO_VALUE */
    const struct ledger *ledger;
    const struct device_process *focus; /* the ledger's, if any */
    const struct allocator *allocator;  /* PER_ALLOCATOR; else NULL */
    bool trace_decided; /* PER_STEP_LOG: the trace would have shown it, and did not */

    struct arena *arena; /* lasts as long as the findings */
    /* Private. */
    enum finding_kind kind;
    finding_list *findings;
    uint32_t *blamed; /* as findings_of_blocks gives it; NULL unless that asks */
    struct places *places;
    struct workload workload;
    bool has_workload;
};

#define FINDING(kind, name, detect, ...) void detect(struct examination *examination);
#include "analysis/findings/findings.def"
#undef FINDING

/* The PER_STEP_LOG calls of two detectors. */
void detect_logged_leak(struct examination *examination);
void detect_logged_spike(struct examination *examination);

/* Adds a finding of the detector's kind, about the allocator or the focus, and copies the figures.
 * The result lasts until the next finding. */
struct finding *examination_report(struct examination *examination, const char *variant,
                                   int64_t bytes, const struct finding_figure *figures);
/* If there are more than `most` from `first` on, the largest stays and stands for them all. */
void examination_keep_largest(struct examination *examination, size_t first, size_t most);
/* The PER_RUN calls of two detectors. */
void detect_sampled_growth(struct examination *examination);
void detect_sampled_spike(struct examination *examination);
/* Says whom a finding is about; NULL for no one allocator. */
void finding_set_owner(struct finding *finding, const struct allocator *allocator);

/* PER_TRACE. The first fills the digest's OOMs, before any detector runs. */
void examination_list_ooms(struct examination *examination);
/* Notes that finding nothing means nothing here. The second does so if the calls
 * of modules cannot be seen, as in compiled code or without stacks. */
void examination_cannot_tell(struct examination *examination);
void examination_needs_modules(struct examination *examination);
/* Says that the detector's finding is about the block of that index, so that a page can point at
 * it. NO_BLOCK is ignored. */
void examination_blame(struct examination *examination, int64_t block);
struct places *examination_places(struct examination *examination);
const struct workload *examination_workload(struct examination *examination);

#endif
