/* What `whatif` and `fit` share: --limit, --gpu-memory, and their need for a history. */
#ifndef REPORT_MEMORY_LIMIT_H
#define REPORT_MEMORY_LIMIT_H

#include "analysis/predict/allocator/caching.h"
#include "report/reports.h"

struct memory_limit {
    struct limits limits;
    bool was_given;    /* else it is the recorded job's own, as far as that is known */
    int64_t gpu_bytes; /* the whole GPU, for a memory fraction; may be NO_VALUE */
    const char *note;  /* how it was arrived at; NULL if that goes without saying */
};

/* The overhead is the largest that any of the allocators measured; the last gives the default. */
int memory_limit_resolve(const struct request *request, const struct allocator *const *allocators,
                         size_t count, struct result *result, struct memory_limit *out,
                         struct error *err);

/* NO_VALUE if there is none. */
static inline int64_t memory_limit_bytes(struct limits limits)
{
    return smaller(limits.cap_bytes, limits.device_bytes);
}

/* subject_select_history, for commands that cannot work from the state at the dump alone. */
int memory_limit_select(struct subject *subject, const struct selection *selection,
                        const struct allocator **out, struct error *err);

#endif
