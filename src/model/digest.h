/* What is derived from a trace and small enough to keep for every rank. The store holds it, so
 * that `summary` and `table` need not load a history. A missing figure is NO_VALUE. */
#ifndef MODEL_DIGEST_H
#define MODEL_DIGEST_H

#include "base/arena.h"
#include "model/category.h"
#include "model/diagnosis.h"
#include "model/lead.h"

enum history { HISTORY_NONE, HISTORY_PARTIAL, HISTORY_WHOLE };

/* PyTorch's own four, in bytes. Requested and active include blocks whose free is pending. */
struct counters {
    int64_t requested, allocated, active, reserved;
};

static const struct counters no_counters = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

/* The state of an allocator just after an event. */
struct moment {
    int64_t event; /* -1 before the first event; NO_VALUE if there is no such moment */
    int64_t time_us, step;
    int64_t phase; /* enum phase */
    struct counters bytes;
    /* These three divide reserved - active. */
    int64_t releasable_bytes, fragmented_bytes, private_pool_bytes;
    int64_t largest_free_bytes;  /* in one piece, outside private pools */
    int64_t weak_bytes;          /* requested bytes whose category rests on weak evidence */
    int64_t measured_categories; /* a bit for each whose bytes the job itself named */
    /* These divide the requested bytes; NO_VALUE for what the recording cannot reveal. */
    int64_t category_bytes[MAX_CATEGORIES];
    /* The part of each that is no longer allocated, as its free is pending. */
    int64_t pending_bytes[MAX_CATEGORIES];
};

enum named_moment {
    MOMENT_PEAK, /* the first event to reach the most requested bytes */
    MOMENT_PEAK_ALLOCATED,
    MOMENT_PEAK_RESERVED,
    MOMENT_END,
    MOMENT_OOM, /* the fatal one, else the last */
    NAMED_MOMENTS
};

struct step {
    int64_t number;                  /* from 1 */
    int64_t first_event, last_event; /* inclusive */
    int64_t start_us, end_us;
    int64_t peak_event;
    struct counters peak; /* each at its own highest */
    struct counters end;
};

/* Why categories are null or uncertain; report/caveats.c words each. */
enum caveat_kind {
    CAVEAT_NONE,
    CAVEAT_UNUSED_USER_RULE,
    CAVEAT_NO_EVIDENCE,
    CAVEAT_NO_STACKS,
    CAVEAT_UNEXPLAINED,
    CAVEAT_NO_PASS,
    CAVEAT_NO_FREE_STACKS,
    /* From here on, each is given when a rule that names it labels many bytes. */
    CAVEAT_WEIGHTS_BY_LASTING,
    CAVEAT_COPY_OF_WEIGHTS,
    CAVEAT_GRADIENTS_BY_SIZE,
    CAVEAT_STATE_BY_SIZE,
    CAVEAT_CACHE_BY_GROWTH,
    CAVEAT_PILES_UP,
    CAVEAT_FRAMEWORK_BY_SIZE,
    CAVEAT_DOUBTFUL_INPUTS,
    CAVEAT_RESIDENT_DATA,
    CAVEAT_DOUBTFUL_GRADIENTS,
    CAVEAT_MADE_AROUND_LAYERS,
    CAVEAT_KINDS
};

struct caveat {
    int64_t kind;                 /* enum caveat_kind */
    const struct user_rule *rule; /* the unused one; never stored, as --rules are not */
};

struct digest {
    int64_t history; /* enum history */
    int64_t start_us, end_us;
    int64_t start_reserved_bytes; /* before the first event */
    struct counters peak;         /* each at its own highest; NO_VALUE without a history */
    struct moment moments[NAMED_MOMENTS];
    /* Each at its highest in the steps or at the peak. */
    int64_t category_peak_bytes[MAX_CATEGORIES];
    VEC(struct step) steps;
    VEC(struct oom) ooms;
    finding_list findings;
    int64_t undecided_findings; /* a bit for each kind that this trace could not have shown */
    lead_list leads;
    VEC(struct caveat) caveats;
    /* Where the trace and the final state disagree: "segments", "stray_blocks" or "lost_blocks". */
    const char *contradiction;
    struct arena arena; /* the strings above */
};

void digest_release(struct digest *digest);
/* The step of that number, counted from 1 or back from -1; NULL if there is none. */
const struct step *digest_step(const struct digest *digest, int64_t number);
/* A moment with every figure missing. */
struct moment moment_missing(void);
const char *history_name(enum history history);

#endif
