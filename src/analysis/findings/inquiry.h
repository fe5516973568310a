/* What the finders of a ledger's findings share. */
#ifndef ANALYSIS_FINDINGS_INQUIRY_H
#define ANALYSIS_FINDINGS_INQUIRY_H

#include "analysis/ledger/ledger.h"
#include "analysis/align/align_state.h"

#define RECORD_COMMAND "`gpumem-analyze record -o run/ -- python train.py`"

struct inquiry {
    const struct joined *joined;
    const struct ledger *ledger;
    const struct tenant *tenant; /* in focus, if any */
    struct arena *arena;
    finding_list *findings;
};

static inline void inquiry_report(const struct inquiry *inquiry, const struct tenant *tenant,
                                  const char *kind, int64_t bytes, const char *message,
                                  const char *advice)
{
    VEC_PUSH(inquiry->findings,
             (struct finding){kind, bytes, message, advice, tenant ? tenant->owner->name : NULL,
                              tenant ? tenant->owner->rank : NO_VALUE,
                              tenant ? tenant->allocator.device : NO_VALUE});
}

/* Reports sources that contradict each other, could not be joined, or are missing. */
void inquiry_check_sources(const struct inquiry *inquiry);

#endif
