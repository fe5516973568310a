/* Findings in words. */
#ifndef REPORT_FINDINGS_FINDINGS_H
#define REPORT_FINDINGS_FINDINGS_H

#include "analysis/findings/findings.h"
#include "report/reports.h"

/* Adds the tables `findings`, `post_mortem`, `buffers`, `opportunities` and `ooms`. `leads` is what
 * `plan` would save, in words, or NULL. */
void report_findings(const struct request *request, const struct ledger *ledger,
                     struct diagnosis *diagnosis, const char *leads, struct result *result);
/* The second and third: where the memory was at the OOM that ended the job, if one did. */
void report_post_mortem(const struct subject *subject, const struct allocator *allocator,
                        struct result *result);

/* One part of a finding, such as "message" or "advice", from the rows KIND.PART of wording.txt.
 * The string belongs to the result. */
const char *finding_words(const struct finding *finding, const char *part, struct result *result);
/* The same for any key of that file. */
const char *figures_words(const char *key, const struct finding_figure *figures,
                          struct result *result);

#endif
