/* Work on snapshots that are in a store, one at a time so that memory does not grow with ranks. */
#ifndef PIPELINE_STORED_H
#define PIPELINE_STORED_H

#include "pipeline/inputs.h"
#include "store/store.h"

int stored_load_histories(struct store *store, struct snapshot *snapshot, struct error *err);
/* Also drops the stacks. */
void stored_drop_histories(struct snapshot *snapshot);
/* Stores the labels of the loaded traces of a stored snapshot. */
int stored_add_labels(struct store *store, const struct snapshot *snapshot, struct error *err);
/* Derives the loaded traces of a stored snapshot, and stores that. */
int stored_derive(struct store *store, struct snapshot *snapshot, struct error *err);
/* Aligns the loaded run's sources, and stores that. */
int stored_align(struct store *store, const struct run *run, struct alignment *out,
                 struct error *err);

/* processes.c. `run` is loaded with its digests. Snapshots from `first_new_id` on are new, and only
 * what involves them is looked at. */

/* Makes one snapshot of the periodic dumps of each process. After a change, `run` is out of date.
 */
int processes_merge_dumps(struct store *store, const struct run *run, int64_t first_new_id,
                          bool *changed, struct error *err);
/* Fails if two processes cannot belong to one job. */
int processes_check_related(const struct run *run, const struct run_inputs *given,
                            int64_t first_new_id, struct error *err);

#endif
