/* A stored run, opened for a report. Its logs and digests are in memory and joined. A history is
 * far larger, so it is loaded when a report first needs its blocks, and goes when another is
 * needed, in this run or any other: memory does not grow with ranks or runs. A failure to
 * select an allocator or a moment names the run, as a command may have several. */
#ifndef PIPELINE_SUBJECT_H
#define PIPELINE_SUBJECT_H

#include "analysis/align/align.h"

struct store;

/* The history that is in memory, shared by the runs of one command. */
struct history_slot {
    struct trace *trace;
    bool holds_all; /* for a command that works on several histories at once */
};

struct subject {
    struct run run;
    struct alignment alignment;
    const struct user_rules *rules; /* NULL without --rules */
    struct store *store;
    struct history_slot *slot;
};

/* --rank, --device and --at. */
struct selection {
    int64_t rank, device; /* NO_VALUE if not given */
    struct when at;
    bool at_given;
};

/* Set the last three fields first. `overrides` go over those stored with the run. The subject must
 * not move; the caller closes it also on failure. */
int subject_open(struct subject *subject, const char *name, const struct overrides *overrides,
                 struct error *err);
/* For a command over many runs that needs only their peaks and categories: frees the samples of the
 * logs, as alignment_drop_samples describes. */
void subject_drop_samples(struct subject *subject);
void subject_close(struct subject *subject);

bool selection_admits(const struct selection *selection, const struct allocator *allocator);
/* Of the allocators admitted, the first to die of an OOM, else the fullest. NULL, and no failure,
 * if the run has none and nothing was asked for. */
int subject_select(const struct subject *subject, const struct selection *selection,
                   const struct allocator **out, struct error *err);
/* The same for commands that need blocks: fails, with how to record one, if there is no snapshot.
 */
int subject_select_trace(const struct subject *subject, const struct selection *selection,
                         const struct allocator **out, struct error *err);
/* The same, and loads the history. */
int subject_select_history(struct subject *subject, const struct selection *selection,
                           const struct allocator **out, struct error *err);

/* Afterwards the trace has its history, derived, until that of another is needed. */
int subject_need_history(struct subject *subject, struct trace *trace, struct error *err);
/* The same, but the trace may get only its modules and some blocks, among them all that are live at
 * the event. */
int subject_need_blocks(struct subject *subject, struct trace *trace, int64_t event,
                        struct error *err);

/* Loads the history only if the digest lacks the moment. Without a history, a peak is the state at
 * the dump. With WHEN_EACH, it is the peak with each category at its own maximum. */
int subject_moment(struct subject *subject, const struct allocator *allocator, struct when when,
                   struct moment *out, struct error *err);

#endif
