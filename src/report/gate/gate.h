/* What `check`, `trend` and `diff --fail-above` share: a run's peak, what its recording can decide,
 * and the verdict. Nothing here needs a history.
 *
 * A gate may fail on whatever it sees, but passes only what the recording rules out. */
#ifndef REPORT_GATE_GATE_H
#define REPORT_GATE_GATE_H

#include "report/findings/findings.h"

/* The highest figure of any allocator, process or GPU that the selection admits. */
struct peak {
    int64_t bytes;                     /* NO_VALUE if the run has none */
    const struct allocator *allocator; /* whose it is, for PyTorch's metrics */
    /* An allocator whose own peak may be higher than the recording shows; else NULL. */
    const struct allocator *doubtful;
};

/* Over the whole run, or for PyTorch's metrics over the step that the selection names. */
struct peak gate_peak(const struct subject *subject, const struct selection *selection,
                      enum metric metric);

/* How the job ended, by the manifests of `record`. */
struct ending {
    bool ended_well, failed;
    bool is_open;           /* a manifest has no end */
    int64_t status, signal; /* of a command that failed; else 0 */
};

struct ending gate_ending(const struct run *run);

/* What the recording would need to rule out that kind of finding; NULL if it has that. */
const char *gate_lack(const struct subject *subject, const struct selection *selection,
                      enum finding_kind kind, struct result *result);

/* One row of `checks`. */
struct check {
    const char *name;
    int64_t passed; /* NO_VALUE if the recording cannot decide */
    int64_t bytes, limit_bytes;
    const char *message, *advice;
};

/* Adds the `checks` table and, if there are any, the verdict as the first headline. Fails if none
 * failed and one is undecided. */
int gate_add_verdict(const struct check *checks, size_t count, const char *run,
                     struct result *result, struct error *err);

#endif
