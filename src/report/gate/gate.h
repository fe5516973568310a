/* What `check`, `trend` and `diff --fail-above` share: a run's peak, what its recording can decide,
 * and the verdict. Nothing here needs a history.
 *
 * A gate may fail on whatever it sees, but passes only what the recording rules out. */
#ifndef REPORT_GATE_GATE_H
#define REPORT_GATE_GATE_H

#include "report/findings/findings.h"

#define RECORD_IT "Record the job with `gpumem-analyze record`"

/* peak_of_run's, or for PyTorch's metrics that of the step that the selection names. */
struct peak gate_peak(const struct subject *subject, const struct selection *selection,
                      enum metric metric);

/* How the job ended, by the manifests of `record`. */
struct ending {
    bool has_manifest, ended_well, failed;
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

/* Whether the job is not known to have run to its end with all its files, in which case `out` is
 * the check "completed". Without a manifest, a job is taken to have lived. OOMs are not looked at.
 */
bool gate_doubts_completion(const struct run *run, struct check *out, struct result *result);
/* Sentences on why a peak is not known, and on what to do. */
void gate_explain_doubt(const struct subject *subject, const struct selection *selection,
                        enum metric metric, const struct peak *peak, struct check *check,
                        struct result *result);

/* Adds the `checks` table and, if there are any, the verdict as the first headline. Fails if none
 * failed and one is undecided. */
int gate_add_verdict(const struct check *checks, size_t count, const char *run,
                     struct result *result, struct error *err);

#endif
