/* Turns the words of a command line into runs: stored ones by name, and paths through the same
 * pipeline into a temporary store. */
#ifndef CLI_OPEN_RUNS_H
#define CLI_OPEN_RUNS_H

#include "cli/commands.h"

struct open_runs {
    VEC(struct subject *) subjects;
    struct store *stored, *temporary;
};

/* Without words: the one stored run, or all for a command that takes any number. The caller closes
 * `out` also on failure. */
int open_runs(struct invocation *invocation, struct open_runs *out, struct error *err);
void open_runs_close(struct open_runs *runs);

#endif
