/* What the builders of ledgers share. */
#ifndef ANALYSIS_LEDGER_BRANCH_H
#define ANALYSIS_LEDGER_BRANCH_H

#include "analysis/ledger/surroundings.h"

enum { NO_PARENT = -1 };

/* Where the next rows go, and whose they are. */
struct branch {
    struct ledger *ledger;
    int parent;
    const char *process;
    bool of_peer;
    enum evidence at_best;
};

/* Adds a row, and gives the branch below it. */
struct branch branch_add(struct branch branch, enum item item, int64_t bytes,
                         enum evidence evidence);
struct branch branch_add_process(struct branch branch, const struct process *process,
                                 const char *program, int64_t bytes, enum evidence evidence);

struct ledger ledger_new(const struct alignment *alignment, struct focus focus, int64_t clock,
                         int64_t time_ns);
int ledger_of_process(const struct alignment *alignment, struct focus focus, struct when when,
                      struct ledger *out, struct error *err);

#endif
