/* Files into a store. Nothing here commits, so a failure anywhere leaves the store as it was. */
#ifndef PIPELINE_PIPELINE_H
#define PIPELINE_PIPELINE_H

#include "pipeline/inputs.h"
#include "store/store.h"

struct ingest_options {
    const char *smi_columns;
    struct overrides overrides; /* kept with the run */
    tag_list tags;              /* likewise */
    bool replace, skip_damaged;
    int64_t jobs;
    void (*progress)(const char *file, long long done_bytes, long long total_bytes); /* or NULL */
};

struct ingest_outcome {
    bool existed, retagged;
    size_t added, unchanged; /* files, not counting skipped ones */
    struct run run;          /* as it is now stored, without histories */
    struct alignment alignment;
};

/* The outcome must not move; the caller releases it also on failure. */
int pipeline_ingest(struct store *store, const struct run_inputs *given,
                    const struct ingest_options *options, struct ingest_outcome *out,
                    struct error *err);
void ingest_outcome_release(struct ingest_outcome *outcome);

/* store_open, and then fills the derived tables from the facts if they need it. */
int pipeline_open_store(const char *path, enum store_access access,
                        void (*on_wait)(const char *path), struct store **out, struct error *err);

#endif
