/* PENDING: not built yet. */
#include "analysis/diagnosis/diagnose.h"

void diagnose_trace(struct trace *trace, const struct user_rules *rules)
{
    (void)trace, (void)rules;
}
