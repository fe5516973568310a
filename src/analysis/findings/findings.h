/* What is wrong with a run. A finding is a kind, a variant and named figures; it holds no sentence.
 * report/findings/wording.txt has the words.
 *
 * What takes a trace's history is found once, at ingest, and kept in the trace's digest. The rest
 * is found each time it is asked for, from the digests, the alignment and a ledger. */
#ifndef ANALYSIS_FINDINGS_FINDINGS_H
#define ANALYSIS_FINDINGS_FINDINGS_H

#include "analysis/ledger/ledger.h"

/* When a detector is called; see `struct examination`. */
enum { PER_TRACE = 1, PER_ALLOCATOR = 2, PER_RUN = 4 };

enum gravity {
    GRAVITY_RECORDING, /* about the files, not the job */
    GRAVITY_WASTE,     /* the job works, in more memory than it needs */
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

extern const struct detector {
    const char *name;
    void (*detect)(struct examination *examination);
    unsigned calls;
    enum gravity gravity;
} detectors[FINDING_KIND_COUNT];

/* Adds the digest's OOMs and findings; the rest of the digest and the history are derived. */
void diagnose_trace(struct trace *trace, const struct user_rules *rules);

/* The OOMs and findings of the allocators that `rank` and `device` admit, and of the ledger. It
 * borrows from the alignment. A fatal OOM comes first, and then the most bytes. */
struct diagnosis diagnose_run(const struct alignment *alignment, int64_t rank, int64_t device,
                              const struct ledger *ledger);
/* The same for all allocators, and the ledger that `summary` draws when given no option. */
struct diagnosis diagnose_whole_run(const struct alignment *alignment);
void diagnosis_release(struct diagnosis *diagnosis);

/* NULL if the digest has none of that kind. */
const struct finding *digest_finding(const struct digest *digest, enum finding_kind kind);

#endif
