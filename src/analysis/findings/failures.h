/* An allocator's OOMs, each once, from its trace and from the messages in the job's logs, and why
 * each request failed. Nothing here needs a history. */
#ifndef ANALYSIS_FINDINGS_FAILURES_H
#define ANALYSIS_FINDINGS_FAILURES_H

#include "analysis/align/align.h"
#include "analysis/predict/allocator/caching.h"

/* Whether the job had yet to reach its steady size. */
enum maturity {
    MATURITY_UNKNOWN,
    MATURITY_GROWING,
    MATURITY_STEADY,
    MATURITY_LEAKING /* it never would, and the leak had taken the room that the request needed */
};

enum oom_bound {
    BOUND_UNKNOWN,
    BOUND_DEVICE,
    BOUND_CAP,
    BOUND_UNSTATED_CAP, /* the driver had room, and a trace alone does not record a cap */
    BOUND_NONE          /* it had room, and no cap stood in the way: the figures show no shortage */
};

/* All that is known of one OOM. Any figure may be NO_VALUE. */
struct failure {
    struct oom oom;                    /* its `fatal` is missing if nothing shows what came next */
    const struct moment *moment;       /* NULL unless it is a trace's last */
    const struct oom_message *message; /* NULL if only a trace shows it */
    const struct log *log;             /* the message's */
    const char *form; /* of the messages about it, like the next; see model/log.h */
    struct clues clues;
    int64_t peak_reserved_bytes, capacity_bytes, cap_bytes, other_processes_bytes;
    enum maturity maturity;

    /* The verdict. */
    const char *cause; /* "live", "fragmentation" or "outside"; NULL if the figures do not tell */
    enum oom_bound bound;
    int64_t need_bytes; /* live memory and the request */
    /* What the allocator could have. The two differ only under BOUND_UNSTATED_CAP. */
    int64_t least_limit_bytes, most_limit_bytes;
    int64_t outside_bytes; /* in use on the GPU and not this allocator's, contexts included */
};

typedef VEC(struct failure) failure_list;

/* The program tries again in another way, and an error follows if that fails too. */
static inline bool failure_is_warning(const struct failure *failure)
{
    return same_string(failure->form, "warning") || same_string(failure->form, "retried");
}

/* In order, each with its verdict. */
failure_list failures_list(const struct allocator *allocator);
/* The only one that can have been fatal; zeroed if there is none, or if `allocator` is NULL. Even
 * then its clues have the backend, if a snapshot shows that. */
struct failure failures_last(const struct allocator *allocator);
void failures_add_rows(const struct allocator *allocator, struct diagnosis *diagnosis);
/* The limits that the job ran under, as far as its logs and OOMs show them. */
struct limits failures_limits(const struct allocator *allocator);

/* verdict.c */
void verdict_reach(struct failure *failure);
/* One of the digest's OOMs, with the verdict that the trace alone gives. */
struct failure verdict_of_oom(const struct digest *digest, const struct oom *oom);
/* The limits that a trace's last OOM reveals, if it has one; an unstated cap at its highest. */
struct limits verdict_limits_shown(const struct digest *digest);

#endif
