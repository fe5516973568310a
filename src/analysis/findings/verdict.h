/* Why a request failed, from the figures that a trace or an error message gives. */
#ifndef ANALYSIS_FINDINGS_VERDICT_H
#define ANALYSIS_FINDINGS_VERDICT_H

#include "analysis/predict/allocator/caching.h"

enum oom_cause { CAUSE_UNKNOWN, CAUSE_LIVE, CAUSE_FRAGMENTATION, CAUSE_OUTSIDE };

/* Whether the job had yet to reach its steady size. */
enum maturity {
    MATURITY_UNKNOWN,
    MATURITY_GROWING,
    MATURITY_STEADY,
    MATURITY_LEAKING /* it never would, and the leak had taken the room that the request needed */
};

/* Any figure may be NO_VALUE. */
struct oom_facts {
    int64_t request_bytes, segment_bytes;
    int64_t active_bytes, reserved_bytes, peak_reserved_bytes;
    int64_t free_bytes, capacity_bytes, cap_bytes;
    int64_t other_processes_bytes;
    enum maturity maturity;
    bool has_message;            /* PyTorch's message states a cap whenever there is one */
    enum oom_cause stated_cause; /* where the wording itself gives it */
};

enum oom_bound {
    BOUND_UNKNOWN,
    BOUND_DEVICE,
    BOUND_CAP,
    BOUND_UNSTATED_CAP, /* the driver had room, and a trace alone does not record a cap */
    BOUND_NONE          /* it had room, and no cap stood in the way: the figures show no shortage */
};

struct verdict {
    enum oom_cause cause;
    enum oom_bound bound;
    int64_t need_bytes; /* live memory and the request */
    /* What the allocator could have. The two differ only under BOUND_UNSTATED_CAP. */
    int64_t least_limit_bytes, most_limit_bytes;
    int64_t outside_bytes; /* in use on the GPU and not this allocator's, contexts included */
};

struct verdict verdict_of(const struct oom_facts *facts);
/* NULL for CAUSE_UNKNOWN. */
const char *verdict_cause_name(enum oom_cause cause);

struct oom_facts verdict_facts_of_oom(const struct digest *digest, const struct oom *oom);
/* The limits that a trace's last OOM reveals, if it has one; an unstated cap at its highest. */
struct limits verdict_limits_shown(const struct digest *digest);

#endif
