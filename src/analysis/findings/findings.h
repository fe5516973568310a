/* What is wrong with a run. A finding is a kind, a variant and named figures; it holds no sentence.
 * report/findings/wording.txt has the words.
 *
 * What takes a trace's history is found once, at ingest, and kept in the trace's digest. The rest
 * is found each time it is asked for, from the digests, the alignment and a ledger. */
#ifndef ANALYSIS_FINDINGS_FINDINGS_H
#define ANALYSIS_FINDINGS_FINDINGS_H

#include "analysis/ledger/ledger.h"

/* What a recording must have before the absence of a finding means anything. */
enum {
    HAS_SNAPSHOT = 1,
    HAS_FAILURES = 2, /* a history or an error message, either of which would show them */
    HAS_PASSES = 4,
    HAS_STEPS = 8, /* enough of them to show a leak */
    HAS_PEAKS = 16,
    HAS_OUTSIDE = 32, /* a figure for the process beyond PyTorch's allocator */
    HAS_OTHERS = 64,  /* one for the other processes */
    HAS_PROCESS_LIST = 128,
    /* The peak is not known to lie outside the history. Where it is, a finding that describes the
     * peak is left out, too. */
    HAS_PEAK_MOMENT = 256,
    HAS_PEAK_STEP = HAS_PASSES | HAS_PEAK_MOMENT,
    HAS_MODULES = 512, /* their calls, which compiled code and a trace without stacks hide */
};

enum gravity {
    GRAVITY_RECORDING, /* about the files, not the job */
    GRAVITY_BUDGET,    /* how a server was told to use the GPU */
    GRAVITY_WASTE,     /* an opportunity: the job is sound, and could do with less memory */
    GRAVITY_MISTAKE,   /* from here on, a fault: the job holds memory that it cannot mean to */
    GRAVITY_DANGER,    /* it is likely to die if it runs longer */
    GRAVITY_FATAL,
};

enum finding_kind {
#define FINDING(kind, ...) FINDING_##kind,
#include "analysis/findings/findings.def"
#undef FINDING
    FINDING_KIND_COUNT
};

struct examination;
typedef void detection(struct examination *examination);

/* A kind has a function for each place where it can show. The others are NULL. */
extern const struct detector {
    const char *name;
    enum gravity gravity;
    unsigned needs;
    detection *in_trace;     /* at ingest, with the history */
    detection *in_step_log;  /* if the trace showed nothing, and the log has steps that it lacks */
    detection *in_allocator; /* for each; this takes the place of what its trace showed */
    detection *in_ledger;    /* what it finds is about the ledger's focus */
    detection *in_gpu;       /* for each sampled one, unless a history says it better */
    detection *in_run;       /* what it finds is about no one allocator */
} detectors[FINDING_KIND_COUNT];

static inline bool finding_is_fault(const struct finding *finding)
{
    return detectors[finding->kind].gravity >= GRAVITY_MISTAKE;
}

/* Adds the digest's OOMs and findings; the rest of the digest and the history are derived. */
void diagnose_trace(struct trace *trace, const struct user_rules *rules);

/* By block, a bit for each kind of the digest's findings that is about that block. Needs the
 * history. The caller frees it. */
uint32_t *findings_of_blocks(struct trace *trace, const struct user_rules *rules);

/* The OOMs and findings of the allocators that `rank` and `device` admit, and of the ledger, which
 * must be of the one that ranks_choose gives, if any. It borrows from the alignment. A fatal OOM
 * comes first, and then the most bytes. */
struct diagnosis diagnose_run(const struct alignment *alignment, int64_t rank, int64_t device,
                              const struct ledger *ledger);
/* The same, with the ledger that `summary` draws when given no moment. */
struct diagnosis diagnose_whole_run(const struct alignment *alignment, int64_t rank,
                                    int64_t device);
void diagnosis_release(struct diagnosis *diagnosis);

/* Whether the recording would show that kind if the job had it. `allocator` may be NULL. */
bool findings_can_decide(enum finding_kind kind, const struct alignment *alignment,
                         const struct allocator *allocator);

/* The first of that kind, which in a diagnosis is the gravest; NULL if there is none. */
static inline const struct finding *findings_first(const finding_list *findings,
                                                   enum finding_kind kind)
{
    VEC_EACH (const struct finding, finding, findings)
        if (finding->kind == kind)
            return finding;
    return NULL;
}

#define digest_finding(digest, kind) findings_first(&(digest)->findings, kind)
#define diagnosis_finding(diagnosis, kind) findings_first(&(diagnosis)->findings, kind)

#endif
