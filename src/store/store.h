/* The SQLite file that keeps runs. One thread uses a store at a time.
 *
 * An open store is always inside one transaction: a reader sees no ingest half done, and nothing
 * that a writer did lasts unless it commits. Errors name the file and the remedy. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "base/error.h"
#include "model/alignment.h"
#include "model/labels.h"

struct store;

/* Raise it whenever a derived figure, table or view changes: stores then derive theirs again. */
enum { ANALYSIS_VERSION = 7 };

enum store_access {
    STORE_READ, /* a file that does not exist reads as an empty store, and is not made */
    STORE_WRITE,
};

/* Whether the file is one, by its first bytes. */
bool store_recognises(const char *path);

/* A NULL path gives an empty temporary store. While another process holds the file, this waits,
 * and calls `on_wait` (if not NULL) once with the path. An older format is migrated. */
int store_open(const char *path, enum store_access access, void (*on_wait)(const char *path),
               struct store **out, struct error *err);
/* Makes what was written last. A reader's store may be used on. */
int store_commit(struct store *store, struct error *err);
/* After a commit that removed a run or migrated the store, writes the file anew. What is deleted is
 * overwritten at once, but SQLite leaves copies of rows behind whenever it moves them. A failure
 * leaves the store as it was committed. */
int store_purge(struct store *store, struct error *err);
/* Undoes what was not committed. A store that never got a run is removed. */
void store_close(struct store *store);
/* The same for a store that its writer had to abandon; see base/interrupt.h. */
void store_undo(const char *path);

/* Whether the derived tables are missing or from another analysis. Such a store has been given
 * empty ones, and is writable (as a temporary copy, if its file is not) until the next commit.
 * The caller must fill them before anything else. */
bool store_needs_deriving(const struct store *store);

typedef VEC(const char *) name_list;

/* In the order of their first ingest. */
int store_run_names(struct store *store, struct intern *strings, name_list *out, struct error *err);
/* NO_VALUE if there is no such run. */
int store_find_run(struct store *store, const char *name, int64_t *id, struct error *err);

enum run_part { RUN_LOGS = 1, RUN_DIGESTS = 2 };

/* The run's sources, and its snapshots without stacks or histories, with the `parts` asked for.
 * The caller releases `out` also on failure. */
int store_load_run(struct store *store, const char *name, unsigned parts, struct run *out,
                   struct error *err);
/* The recorded part of the history, and the snapshot's stacks. */
int store_load_history(struct store *store, struct trace *trace, struct error *err);
/* In its place, only the blocks that are live at the peak and a few more, with their labels and
 * modules. A short history has no such excerpt, and the trace then has no blocks. */
int store_load_excerpt(struct store *store, struct trace *trace, struct error *err);

/* Each sets the ids of what it adds. */
int store_save_run(struct store *store, struct run *run,
                   struct error *err); /* name and overrides */
int store_add_source(struct store *store, int64_t run_id, struct source *source, struct error *err);
/* The first reads nothing that analysis changes, so the snapshot may be derived meanwhile. It
 * leaves the names, to which analysis adds, for the second. */
int store_add_snapshot(struct store *store, int64_t run_id, struct snapshot *snapshot,
                       struct error *err);
int store_add_names(struct store *store, struct snapshot *snapshot, struct error *err);
/* Writing blocks takes as long as reading them, so it starts while their file is still being read
 * (docs/speed.md has the gain). The reading thread copies some, and the store's
 * thread adds the copy and frees it. The next store_add_snapshot takes them over, unless they are
 * discarded. */
struct block_batch;
struct block_batch *block_batch_copy(const struct trace *trace, size_t first, size_t count);
int store_add_early_blocks(struct store *store, struct block_batch *batch, struct error *err);
int store_discard_early_blocks(struct store *store, struct error *err);
/* With the excerpt. Neither needs the diagnosis, so they can be written while it is made. */
int store_add_labels(struct store *store, struct trace *trace, const struct labels *labels,
                     struct error *err);
int store_add_digests(struct store *store, const struct snapshot *snapshot, struct error *err);
/* The derived copy of a log, which store_add_source also makes. */
int store_pack_log(struct store *store, struct source *source, struct error *err);
int store_replace_alignment(struct store *store, const struct alignment *alignment,
                            const struct diagnosis *diagnosis, struct error *err);

/* The sources of one snapshot become those of another, into which it was merged. */
int store_pass_sources(struct store *store, int64_t from_id, int64_t to_id, struct error *err);
int store_remove_snapshot(struct store *store, int64_t id, struct error *err);
int store_remove_source(struct store *store, int64_t id, struct error *err);
/* Leaves the run its name and its place among the others. */
int store_empty_run(struct store *store, int64_t id, struct error *err);
int store_remove_run(struct store *store, int64_t id, struct error *err);

#endif
