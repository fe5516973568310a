#include "pipeline/stored.h"

#include "analysis/align/align.h"
#include "analysis/derive.h"
#include "analysis/findings/findings.h"
#include "analysis/rollup/labels.h"
#include "pipeline/pipeline.h"

int stored_load_histories(struct store *store, struct snapshot *snapshot, struct error *err)
{
    VEC_EACH (struct trace *, trace, &snapshot->traces)
        if (!(*trace)->has_history && store_load_history(store, *trace, err) < 0)
            return -1;
    return 0;
}

void stored_drop_histories(struct snapshot *snapshot)
{
    VEC_EACH (struct trace *, trace, &snapshot->traces)
        trace_drop_history(*trace);
    stacks_release(&snapshot->stacks);
    stacks_init(&snapshot->stacks);
    names_release(&snapshot->names);
    names_init(&snapshot->names);
}

int stored_add_labels(struct store *store, const struct snapshot *snapshot, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < snapshot->traces.count; i++) {
        struct labels labels = labels_of(snapshot->traces.items[i]);
        rc = store_add_labels(store, snapshot->traces.items[i], &labels, err);
        labels_release(&labels);
    }
    return rc;
}

int stored_derive(struct store *store, struct snapshot *snapshot, struct error *err)
{
    VEC_EACH (struct trace *, trace, &snapshot->traces)
        derive_trace(*trace, NULL);
    return stored_add_labels(store, snapshot, err) < 0 ? -1
                                                       : store_add_digests(store, snapshot, err);
}

int stored_align(struct store *store, const struct run *run, struct alignment *out,
                 struct error *err)
{
    if (align_run(run, out, err) < 0)
        return -1;
    ledger_fill_allocators(out);
    struct diagnosis diagnosis = diagnose_whole_run(out, NO_VALUE, NO_VALUE);
    int rc = store_replace_alignment(store, out, &diagnosis, err);
    diagnosis_release(&diagnosis);
    return rc;
}

static int derive_run(struct store *store, const char *name, struct error *err)
{
    struct run run;
    struct alignment alignment = {0};
    int rc = store_load_run(store, name, RUN_LOGS, &run, err);

    for (size_t i = 0; rc == 0 && i < run.sources.count; i++)
        rc = store_pack_log(store, &run.sources.items[i], err);
    for (size_t i = 0; rc == 0 && i < run.snapshots.count; i++) {
        struct snapshot *snapshot = run.snapshots.items[i];
        rc = stored_load_histories(store, snapshot, err) < 0 ? -1
                                                             : stored_derive(store, snapshot, err);
        stored_drop_histories(snapshot);
    }
    if (rc == 0)
        rc = stored_align(store, &run, &alignment, err);
    alignment_release(&alignment);
    run_release(&run);
    return rc;
}

int pipeline_open_store(const char *path, enum store_access access,
                        void (*on_wait)(const char *path), struct store **out, struct error *err)
{
    struct intern strings = {0};
    name_list names = {0};
    struct store *store;
    int rc = 0;

    if (store_open(path, access, on_wait, &store, err) < 0)
        return -1;
    if (store_needs_deriving(store)) {
        rc = store_run_names(store, &strings, &names, err);
        for (size_t i = 0; rc == 0 && i < names.count; i++)
            rc = derive_run(store, names.items[i], err);
        if (rc == 0 && access == STORE_READ)
            rc = store_commit(store, err);
    }
    VEC_RELEASE(&names);
    intern_release(&strings);
    if (rc < 0)
        store_close(store);
    else
        *out = store;
    return rc;
}
