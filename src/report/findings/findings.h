/* Findings in words. */
#ifndef REPORT_FINDINGS_FINDINGS_H
#define REPORT_FINDINGS_FINDINGS_H

#include "analysis/findings/findings.h"
#include "report/reports.h"

/* Adds the tables `findings`, `post_mortem` and `ooms`. */
void report_findings(const struct subject *subject, const struct selection *selection,
                     const struct ledger *ledger, struct result *result);

/* What a finding says and what to do about it. The strings belong to the result. */
struct finding_words {
    const char *message, *advice;
};

struct finding_words finding_words(const struct finding *finding, struct result *result);
/* "the trace does not lead to the final segments...", for a digest that has a contradiction. */
const char *contradiction_words(const struct digest *digest, struct result *result);

#endif
