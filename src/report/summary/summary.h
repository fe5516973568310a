/* The parts of `summary`, and what `timeline` shares with it. */
#ifndef REPORT_SUMMARY_SUMMARY_H
#define REPORT_SUMMARY_SUMMARY_H

#include "analysis/findings/ranks.h"
#include "analysis/ledger/ledger.h"
#include "base/spread.h"
#include "report/reports.h"

/* What the request is about, the most telling first: one, or with --per-rank all that it admits.
 * With `each_gpu`, a run that only nvidia-smi recorded gives all of them anyway. The caller
 * releases `out` either way. */
int summary_choose_focuses(const struct request *request, bool each_gpu, focus_list *out,
                           struct error *err);

/* A ledger, and the moment that it was drawn up at. */
struct account {
    struct ledger ledger;
    struct when when;
    struct moment moment; /* of an allocator in focus */
};

void summary_add_headlines(const struct subject *subject, const struct selection *selection,
                           const struct account *account, const struct diagnosis *diagnosis,
                           bool has_server, struct result *result);
/* Adds the `ledger` table, or appends to it. */
void summary_add_ledger(const struct subject *subject, const struct account *account,
                        bool among_several, struct result *result);

/* Fills an empty one with the parts that a server's log states. They have no row for their sum, as
 * a log leaves parts out. */
void summary_add_server_parts(const struct server *server, struct result *result);

/* Each adds the table of that name. People see it only if it adds to the ledger. */
void summary_add_allocators(const struct alignment *alignment, const struct selection *selection,
                            const struct ledger *ledger, struct result *result);
void summary_add_processes(const struct alignment *alignment, struct result *result);
void summary_add_gpus(const struct alignment *alignment, const struct ledger *ledger,
                      struct result *result);
void summary_add_alignment(const struct alignment *alignment, const struct ledger *ledger,
                           struct result *result);

/* Over the allocators admitted. */
struct spread summary_spread(const struct alignment *alignment, const struct selection *selection);

#endif
