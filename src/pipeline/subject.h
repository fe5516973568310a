/* A stored run, opened for a report: its logs and digests in memory and joined, its histories
 * loaded on demand. */
#ifndef PIPELINE_SUBJECT_H
#define PIPELINE_SUBJECT_H

#include "analysis/align/align.h"

struct store;

struct subject {
    struct run run;
    struct alignment alignment;
    const struct user_rules *rules; /* NULL without --rules */
    struct store *store;
};

/* --rank, --device and --at. */
struct selection {
    int64_t rank, device; /* NO_VALUE if not given */
    struct when at;
    bool at_given;
};

/* Borrows the store and the rules. `overrides` go over those stored with the run. The subject must
 * not move; the caller closes it also on failure. */
int subject_open(struct subject *subject, struct store *store, const char *name,
                 const struct overrides *overrides, const struct user_rules *rules,
                 struct error *err);
void subject_close(struct subject *subject);

bool selection_admits(const struct selection *selection, const struct allocator *allocator);
/* Of the allocators admitted, the first to die of an OOM, else the fullest. NULL, and no failure,
 * if the run has none and nothing was asked for. */
int subject_select(const struct subject *subject, const struct selection *selection,
                   const struct allocator **out, struct error *err);
/* The same for commands that need blocks: fails, with how to record one, if there is no snapshot.
 * Loads the history. */
int subject_select_history(struct subject *subject, const struct selection *selection,
                           const struct allocator **out, struct error *err);

/* Loads and derives it, unless that is done. It stays until trace_drop_history, which a walk over
 * many ranks should call. */
int subject_load_history(struct subject *subject, struct trace *trace, struct error *err);

/* Loads the history only if the digest lacks the moment. Without a history, a peak is the state at
 * the dump. With WHEN_EACH, it is the peak with each category at its own maximum. */
int subject_moment(struct subject *subject, const struct allocator *allocator, struct when when,
                   struct moment *out, struct error *err);

#endif
