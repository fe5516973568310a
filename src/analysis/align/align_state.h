/* What the join is made of, and its stages. Only analysis/ledger includes this.
 *
 * The logs give channels, which are grouped into cards (GPUs) and their listings (nvidia-smi's
 * processes). Snapshots, CUPTI, summaries and messages give tenants (a recorded process on one
 * device), each of an owner (the process). Matching links a tenant to a card and to a listing.
 * All of them live in the join's arena and never move. */
#ifndef ANALYSIS_ALIGN_ALIGN_STATE_H
#define ANALYSIS_ALIGN_ALIGN_STATE_H

#include "analysis/align/curve.h"
#include "analysis/align/align.h"
#include "analysis/align/overrides.h"

/* From FIRST_PRIVATE_CLOCK on, each clock is that of one file's records of one kind of stamp. */
enum { RUN_CLOCK, LOCAL_CLOCK, FIRST_PRIVATE_CLOCK };

enum { STAMP_KINDS = STAMP_RELATIVE + 1, READING_KINDS = READING_TIMELINE + 1 };

/* A CUDA context and its kernels take at least the first, and rarely more than the second. */
#define SMALLEST_CONTEXT_BYTES (100 * MIB)
#define LARGE_CONTEXT_BYTES (1536 * MIB)

/* Where a source was written. */
struct origin {
    const char *host;
    bool stated; /* by a manifest or the file, and not just the name of its folder */
    int64_t pid;
};

enum channel_kind {
    CHANNEL_GPU,     /* memory.used */
    CHANNEL_LISTED,  /* the sum of the processes in each poll */
    CHANNEL_PROCESS, /* its samples have the times of CHANNEL_LISTED's */
};

/* One figure, as one file sampled it. Polls without times stand a second apart. */
struct channel {
    enum channel_kind kind;
    size_t source;
    int64_t logged_gpu, pid;
    enum clock_kind stamps;
    int64_t zone_s; /* where the text stated it */
    const char *name, *type;
    int64_t peak_bytes, total_bytes;
    int64_t source_samples; /* of its whole file, which ranks the files of one GPU */
    int64_t last_poll;
    bool of_instances;  /* the sum of MIG instances */
    bool by_level_only; /* its times cannot place it, but its levels may be compared */
    bool unjoined;      /* at the user's word */
    struct series series;
};

typedef VEC(struct channel *) channel_list;

/* The channels of one figure, put together. */
struct gauge {
    struct series series;
    const struct channel *main; /* NULL if there is no sample */
    int64_t samples, peak_bytes;
};

struct listing {
    struct card *card;
    int64_t pid;
    const char *name, *type;
    struct gauge used;
    struct owner *owner;
    struct tenant *tenant; /* NULL if nothing else recorded it */
};

struct card {
    struct gpu gpu;
    const char *bus_id;
    const char *machine; /* the same for all the GPUs that logs show on one host */
    const char *merged_by;
    struct card *merged_into;
    channel_list channels;
    struct gauge used, listed;
    VEC(struct listing *) listings;
    VEC(struct tenant *) tenants;
};

struct owner {
    const char *name, *host, *file;
    int64_t rank, pid;
    const struct snapshot *snapshot;
    const char *machine; /* with listed_pid: who it is to nvidia-smi */
    int64_t listed_pid;
    int64_t peak_pinned_bytes, peak_managed_bytes;
};

/* One piece of device memory, as CUPTI saw it. */
struct cuda_allocation {
    uint64_t address;
    int64_t size_bytes;
    int64_t from_ns, to_ns; /* INT64_MAX if it was never released */
};

/* What CUPTI saw of one process on one device. */
struct cuda_use {
    size_t source;
    int64_t pid, device;
    enum clock_kind stamps;
    VEC(struct cuda_allocation) allocations; /* outside pools, by time */
    struct curve pools, total;
    struct tenant *tenant;
    int64_t peak_pinned_bytes, peak_managed_bytes; /* of the process */
};

enum link {
    LINK_NONE,
    LINK_BY_TIME,
    LINK_BY_LEVEL, /* no common clock: the highest sample is taken to show the highest level */
};

typedef VEC(const struct reading *) reading_list;

struct interval {
    int64_t from_ns, to_ns;
};

struct tenant {
    struct owner *owner;
    size_t source;
    struct allocator allocator; /* without `has_allocator`, only its names and device */
    bool has_allocator;
    reading_list readings[READING_KINDS];
    VEC(struct interval) profiler_steps;
    const struct logged_gpu *stated_gpu;
    struct cuda_use *cuda;

    int64_t clock, shift_ns; /* the curves' clock, and what puts an allocator's time on it */
    bool has_held;
    struct curve reserved, foreign, held; /* the last is the sum of the others */
    int64_t untimed_foreign_bytes;        /* where the allocator's moments have no times */
    int64_t foreign_until_ns;             /* if CUPTI stopped before the job */

    struct card *card;
    struct listing *listing;
    enum link link;      /* to the listing if it has one, else to the card */
    int64_t level_bytes; /* what a link by level takes it to have held */
    bool guessed;
    const char *evidence; /* for the link */
    const char *subject;  /* of the inferences about it */
    const char *conflict; /* if it has no card: a log that overlaps it and contradicts it */
};

struct parts {
    struct joined *joined;
    const struct run *run;
    struct arena *arena;
    struct override_set overrides;
    struct origin *origins; /* parallel to the run's sources */
    VEC(const struct property *) properties;
    channel_list channels; /* by source */
    VEC(struct cuda_use *) cuda_uses;
    VEC(struct card *) cards;
    VEC(struct owner *) owners;
    VEC(struct tenant *) tenants;
};

/* The stages, in order. */
void channels_gather(struct parts *parts);
void hosts_find(struct parts *parts);
void tenants_from_snapshots(struct parts *parts);
void cuda_gather(struct parts *parts);
void cuda_join_snapshots(struct parts *parts);
void tenants_from_logs(struct parts *parts);
void readings_finish(struct parts *parts);
void cuda_add_tenants(struct parts *parts);
void tenants_finish(struct parts *parts);
void clocks_place(struct parts *parts);
void cards_identify(struct parts *parts);
void cards_fill(struct parts *parts);
void names_give_cards(struct parts *parts);
int match_tenants(struct parts *parts, struct error *err);
void hosts_correct_skew(struct parts *parts);
void names_give_owners(struct parts *parts);

/* parts.c */
const struct source *parts_source(const struct parts *parts, size_t source);
int64_t parts_private_clock(size_t source, enum clock_kind stamps);
/* The earliest time of anything on the clock; NO_VALUE if there is nothing. */
int64_t parts_clock_start(const struct parts *parts, int64_t clock);
struct owner *parts_add_owner(struct parts *parts, size_t source);
struct tenant *parts_add_tenant(struct parts *parts, struct owner *owner, size_t source,
                                int64_t device);
/* NULL if the owner has none on that device. */
struct tenant *parts_tenant(const struct parts *parts, const struct owner *owner, int64_t device);
void parts_infer(struct parts *parts, struct inference inference);
/* Records how a source's clock was placed, in its `source_clock` and as an inference. */
void parts_infer_clock(struct parts *parts, size_t source, struct source_clock clock,
                       bool doubtful);
void parts_release(struct parts *parts);

/* Whether the two can be the same: they are equal, or one is not known. */
static inline bool may_equal(int64_t a, int64_t b)
{
    return !known(a) || !known(b) || a == b;
}

static inline bool tenant_is_timed(const struct tenant *tenant)
{
    return tenant->has_held && known(tenant->held.start_ns);
}

static inline bool tenant_knows_foreign(const struct tenant *tenant)
{
    return tenant->cuda && (tenant->allocator.trace || !tenant->has_allocator);
}

/* NULL for a GPU. */
static inline const struct tenant *focus_tenant(struct focus focus)
{
    return focus.allocator ? focus.allocator->tenant : focus.process ? focus.process->tenant : NULL;
}

/* gauges.c: whether the peaks of a GPU's figure and of its processes' sum, which have no clock in
 * common, may be taken for one moment. */
bool card_peaks_coincide(const struct card *card);

/* hosts.c */
bool hosts_may_equal(const char *a, const char *b);
/* A property as a number; NO_VALUE if no file states it. */
int64_t hosts_property(const struct parts *parts, const char *key, const char *host, int64_t pid,
                       int64_t device);

/* tenants.c: the last message with figures, preferring one that ended the job; NULL if none. */
const struct message_ref *tenant_message(const struct tenant *tenant);
/* Moves all its curves. */
void tenant_shift(struct tenant *tenant, int64_t shift_ns);

/* moments.c: a moment's time on its tenant's clock; NO_VALUE if it has none. */
int64_t moment_time_ns(const struct tenant *tenant, const struct moment *moment);
/* The time that WHEN_TIME names on a clock. */
int moment_time_from_start(const struct parts *parts, int64_t clock, struct when when,
                           int64_t *time_ns, struct error *err);
/* The time of the GPU's highest sample while the tenant was watched; NO_VALUE if there is none. */
int64_t moment_fullest_gpu(const struct tenant *tenant);
/* For a time on the profiler's own clock, from 1; NO_VALUE outside its steps. */
int64_t moment_profiler_step(const struct tenant *tenant, int64_t time_ns);

/* readings.c: `added` is of one kind, process and device, from `log`, and not empty. */
void readings_add(struct tenant *tenant, const reading_list *added, const struct log *log);
struct counters readings_peak(const reading_list *readings);
/* Those of the kind that tells most; perhaps none. */
const reading_list *tenant_readings(const struct tenant *tenant);
/* Whether its OOM message shows more than its summaries' peak, and so came after them. */
bool tenant_message_is_highest(const struct tenant *tenant);

static inline const struct oom_message *message_of(const struct message_ref *ref)
{
    return &ref->log->oom_messages.items[ref->index];
}

#endif
