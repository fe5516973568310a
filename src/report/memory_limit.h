/* What `plan`, `whatif` and `fit` share: --limit, --gpu-memory, and their need for a history. */
#ifndef REPORT_MEMORY_LIMIT_H
#define REPORT_MEMORY_LIMIT_H

#include "analysis/predict/estimate.h"
#include "report/reports.h"

struct memory_limit {
    struct limits limits;
    bool was_given;    /* else it is the recorded job's own, as far as that is known */
    int64_t gpu_bytes; /* the whole GPU, for a memory fraction; may be NO_VALUE */
    const char *note;  /* how it was arrived at; NULL if that goes without saying */
    const char *hint;  /* of that note */
};

/* `outside_bytes` is what was measured of the context and foreign memory, or NO_VALUE. */
int memory_limit_resolve(const struct request *request, const struct allocator *allocator,
                         int64_t outside_bytes, struct result *result, struct memory_limit *out,
                         struct error *err);

/* subject_select_history, for commands that cannot work from the state at the dump alone. */
int memory_limit_select(struct subject *subject, const struct selection *selection,
                        const struct allocator **out, struct error *err);

/* "fits", "tight", "may fit" or "OOM"; NULL without a limit. */
const char *verdict_words(const struct estimate *estimate);

/* Warns of a leak or an unused graph, which no replay of the recorded steps accounts for. */
void memory_limit_warn_of_faults(const struct trace *trace, struct result *result);

#endif
