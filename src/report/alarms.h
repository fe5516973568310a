/* What the lead sentence names and the figures draw, besides the memory itself. */
#ifndef REPORT_ALARMS_H
#define REPORT_ALARMS_H

#include "analysis/findings/findings.h"
#include "result/result.h"

/* The limit that a job died at, or a cap that it came near. */
struct ceiling {
    int64_t bytes;     /* of reserved memory; NO_VALUE if there is none to speak of */
    bool is_cap;       /* else it is all that the GPU had */
    const char *name;  /* of its line in a chart */
    const char *words; /* "its cap of 13.00 GiB"; the result owns it */
};

struct ceiling alarms_ceiling(const struct allocator *allocator, struct result *result);

/* Whether the job came near its cap or filled its GPU, so that a saving matters. */
bool alarms_is_tight(const struct ledger *ledger, const struct diagnosis *diagnosis);

/* Whether a reader must hear of it first. A fatal OOM is not: it has its own words and mark. */
bool alarms_is_grave(const struct finding *finding);

#endif
