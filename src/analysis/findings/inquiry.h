/* What the finders of a ledger's findings share. */
#ifndef ANALYSIS_FINDINGS_INQUIRY_H
#define ANALYSIS_FINDINGS_INQUIRY_H

#include "analysis/align/align_state.h"
#include "analysis/ledger/ledger.h"

#define RECORD_COMMAND "`gpumem-analyze record -o run/ -- python train.py`"

struct inquiry {
    const struct alignment *alignment;
    const struct ledger *ledger;
    const struct device_process *device_process; /* in focus, if any */
    struct arena *arena;
    finding_list *findings;
};

static inline void inquiry_report(const struct inquiry *inquiry,
                                  const struct device_process *device_process, const char *kind,
                                  int64_t bytes, const char *message, const char *advice)
{
    VEC_PUSH(inquiry->findings,
             (struct finding){kind, bytes, message, advice,
                              device_process ? device_process->process->name : NULL,
                              device_process ? device_process->process->rank : NO_VALUE,
                              device_process ? device_process->allocator.device : NO_VALUE});
}

/* Reports sources that contradict each other, could not be joined, or are missing. */
void inquiry_check_sources(const struct inquiry *inquiry);

#endif
