/* An OOM in words: why it happened, what to do, and where the memory was. */
#ifndef REPORT_FINDINGS_POST_MORTEM_H
#define REPORT_FINDINGS_POST_MORTEM_H

#include "analysis/findings/failures.h"
#include "report/reports.h"

struct post_mortem {
    const struct subject *subject;
    const struct allocator *allocator;
    const struct failure *failure; /* the allocator's last */
    struct result *result;         /* owns the strings */
};

/* NULL unless the trace shows this very OOM. */
const struct moment *post_mortem_moment(const struct post_mortem *post_mortem);

const char *post_mortem_message(const struct post_mortem *post_mortem);
const char *post_mortem_advice(const struct post_mortem *post_mortem);

/* The `post_mortem` table: empty, and then its one row. */
struct table *post_mortem_add_table(struct result *result);
void post_mortem_add_row(const struct post_mortem *post_mortem, struct table *table);

#endif
