/* Adding to a store and removing from it. */
#include "store/rows.h"

#define ROW struct source
const struct row_type source_type =
    OWNER_TYPE("fact_sources", "run_id", INTEGER(id), TEXT(file), TEXT(kind), INTEGER(skipped),
               TEXT(note), INTEGER(damaged_records), INTEGER(size_bytes), INTEGER(hash),
               TEXT(read_with), INTEGER(snapshot_id));
#undef ROW

#define ROW struct snapshot
const struct row_type snapshot_type =
    OWNER_TYPE("fact_snapshots", "run_id", INTEGER(id), TEXT(file), INTEGER(rank), INTEGER(dumps));
#undef ROW

#define ROW struct trace
const struct row_type trace_type =
    OWNER_TYPE("fact_traces", "snapshot_id", INTEGER(id), INTEGER(device), INTEGER(event_count));
#undef ROW

int store_find_run(struct store *store, const char *name, int64_t *id, struct error *err)
{
    return sql_value(store, id, err, "SELECT id FROM fact_runs WHERE name = ?", "s", name);
}

int store_save_run(struct store *store, struct run *run, struct error *err)
{
    const struct overrides *given = &run->overrides;

    if (store_find_run(store, run->name, &run->id, err) < 0 ||
        sql_do(store, err, "REPLACE INTO fact_runs VALUES (?, ?, ?, ?, ?, ?)", "isssss", run->id,
               run->name, given->utc_offset, given->clock_shift, given->gpu_map,
               given->pid_map) < 0)
        return -1;
    run->id = sqlite3_last_insert_rowid(store->db);
    VEC_EACH (const struct tag, tag, &run->tags)
        if (sql_do(store, err, "REPLACE INTO fact_tags VALUES (?, ?, ?)", "iss", run->id, tag->key,
                   tag->value) < 0)
            return -1;
    return 0;
}

int store_add_source(struct store *store, int64_t run_id, struct source *source, struct error *err)
{
    struct rows rows = {.store = store, .owner = run_id, .err = err};

    rows_add(&rows, &source_type, source, &source->id);
    rows.owner = source->id;
    log_rows(&rows, ROWS_INSERT, &source->log);
    return rows.rc < 0 ? -1 : store_pack_log(store, source, err);
}

int store_pack_log(struct store *store, struct source *source, struct error *err)
{
    struct rows rows = {.store = store, .owner = source->id, .err = err};

    log_rows(&rows, ROWS_PACK, &source->log);
    return rows.rc;
}

/* Early blocks belong to a trace of the snapshot 0, which no commit ever sees. */
static struct written_blocks *early_blocks_of(struct rows *rows, int64_t device)
{
    struct store *store = rows->store;
    struct written_blocks *found = NULL;

    VEC_EACH (struct written_blocks, early, &store->early)
        found = early->device == device ? early : found;
    if (!found) {
        struct trace blank = {.device = device};
        rows->owner = 0;
        rows_add(rows, &trace_type, &blank, &blank.id);
        found = VEC_PUSH(&store->early, (struct written_blocks){device, .trace_id = blank.id});
    }
    rows->owner = found->trace_id;
    return found;
}

int store_add_early_blocks(struct store *store, struct block_batch *batch, struct error *err)
{
    struct rows rows = {.store = store, .err = err};
    struct written_blocks *early = early_blocks_of(&rows, block_batch_device(batch));

    block_rows_insert_early(&rows, batch, early);
    return rows.rc;
}

void store_forget_early_blocks(struct store *store)
{
    VEC_EACH (struct written_blocks, early, &store->early) {
        VEC_RELEASE(&early->unfinished);
        intern_release(&early->kinds);
    }
    VEC_RELEASE(&store->early);
}

int store_discard_early_blocks(struct store *store, struct error *err)
{
    bool any = store->early.count;

    store_forget_early_blocks(store);
    return any ? store_remove_snapshot(store, 0, err) : 0;
}

static void add_trace(struct rows *rows, struct trace *trace)
{
    struct written_blocks *early = early_blocks_of(rows, trace->device);

    trace->id = early->trace_id;
    if (rows->rc == 0)
        rows->rc = sql_do(rows->store, rows->err,
                          "UPDATE fact_traces SET snapshot_id = ?, event_count = ? WHERE id = ?",
                          "iii", trace->snapshot->id, trace->event_count, trace->id);
    block_rows_insert_rest(rows, trace, early);
    outline_rows(rows, ROWS_INSERT, trace);
    history_rows(rows, ROWS_INSERT, trace);
}

int store_add_snapshot(struct store *store, int64_t run_id, struct snapshot *snapshot,
                       struct error *err)
{
    struct rows rows = {.store = store, .owner = run_id, .err = err};

    rows_add(&rows, &snapshot_type, snapshot, &snapshot->id);
    rows.owner = snapshot->id;
    settings_rows(&rows, ROWS_INSERT, snapshot);
    stacks_rows(&rows, ROWS_INSERT, &snapshot->stacks);
    for (size_t i = 0; i < snapshot->traces.count && rows.rc == 0; i++)
        add_trace(&rows, snapshot->traces.items[i]);
    store_forget_early_blocks(store);
    return rows.rc;
}

int store_add_names(struct store *store, struct snapshot *snapshot, struct error *err)
{
    struct rows rows = {.store = store, .owner = snapshot->id, .err = err};

    names_rows(&rows, ROWS_INSERT, &snapshot->names);
    VEC_EACH_POINTER (struct trace, trace, &snapshot->traces) {
        rows.owner = trace->id;
        block_name_rows(&rows, ROWS_INSERT, trace);
    }
    return rows.rc;
}

int store_add_labels(struct store *store, struct trace *trace, const struct labels *labels,
                     struct error *err)
{
    struct rows rows = {.store = store, .owner = trace->id, .err = err};

    label_rows(&rows, trace, labels);
    excerpt_rows(&rows, ROWS_INSERT, trace);
    return rows.rc;
}

int store_add_digests(struct store *store, const struct snapshot *snapshot, struct error *err)
{
    struct rows rows = {.store = store, .err = err};

    VEC_EACH_POINTER (struct trace, trace, &snapshot->traces) {
        rows.owner = trace->id;
        digest_rows(&rows, ROWS_INSERT, &trace->digest);
    }
    return rows.rc;
}

int store_replace_alignment(struct store *store, const struct alignment *alignment,
                            const struct diagnosis *diagnosis, struct error *err)
{
    struct rows rows = {.store = store, .owner = alignment->run->id, .err = err};

    alignment_rows(&rows, NULL);
    run_diagnosis_rows(&rows, NULL);
    alignment_rows(&rows, alignment);
    run_diagnosis_rows(&rows, diagnosis);
    return rows.rc;
}

static int remove_trace(struct store *store, int64_t id, struct error *err)
{
    struct rows rows = {.store = store, .owner = id, .err = err};
    struct trace nothing = {0};

    outline_rows(&rows, ROWS_REMOVE, &nothing);
    history_rows(&rows, ROWS_REMOVE, &nothing);
    digest_rows(&rows, ROWS_REMOVE, &nothing.digest);
    label_rows(&rows, NULL, NULL);
    excerpt_rows(&rows, ROWS_REMOVE, NULL);
    return rows.rc < 0 ? -1 : sql_do(store, err, "DELETE FROM fact_traces WHERE id = ?", "i", id);
}

/* Calls `remove` with the id that the query gives, until it gives none. */
static int remove_each(struct store *store, const char *query, int64_t owner,
                       int (*remove)(struct store *, int64_t, struct error *), struct error *err)
{
    for (int64_t id;;) {
        if (sql_value(store, &id, err, query, "i", owner) < 0)
            return -1;
        if (!known(id))
            return 0;
        if (remove(store, id, err) < 0)
            return -1;
    }
}

int store_remove_snapshot(struct store *store, int64_t id, struct error *err)
{
    struct rows rows = {.store = store, .owner = id, .err = err};
    struct snapshot nothing = {0};

    rows.rc = remove_each(store, "SELECT id FROM fact_traces WHERE snapshot_id = ?", id,
                          remove_trace, err);
    settings_rows(&rows, ROWS_REMOVE, &nothing);
    stacks_rows(&rows, ROWS_REMOVE, &nothing.stacks);
    names_rows(&rows, ROWS_REMOVE, &nothing.names);
    return rows.rc < 0 ? -1
                       : sql_do(store, err, "DELETE FROM fact_snapshots WHERE id = ?", "i", id);
}

int store_pass_sources(struct store *store, int64_t from_id, int64_t to_id, struct error *err)
{
    return sql_do(store, err, "UPDATE fact_sources SET snapshot_id = ? WHERE snapshot_id = ?", "ii",
                  to_id, from_id);
}

int store_remove_source(struct store *store, int64_t id, struct error *err)
{
    struct rows rows = {.store = store, .owner = id, .err = err};
    struct log nothing = {0};

    log_rows(&rows, ROWS_REMOVE, &nothing);
    packed_remove(&rows);
    return rows.rc < 0 ? -1 : sql_do(store, err, "DELETE FROM fact_sources WHERE id = ?", "i", id);
}

int store_empty_run(struct store *store, int64_t id, struct error *err)
{
    struct rows rows = {.store = store, .owner = id, .err = err};

    store->has_leftovers = true;
    rows.rc = sql_script(store, "PRAGMA secure_delete = ON", err);
    alignment_rows(&rows, NULL);
    run_diagnosis_rows(&rows, NULL);
    if (rows.rc < 0 || sql_do(store, err, "DELETE FROM fact_tags WHERE run_id = ?", "i", id) < 0 ||
        remove_each(store, "SELECT id FROM fact_snapshots WHERE run_id = ?", id,
                    store_remove_snapshot, err) < 0)
        return -1;
    return remove_each(store, "SELECT id FROM fact_sources WHERE run_id = ?", id,
                       store_remove_source, err);
}

int store_remove_run(struct store *store, int64_t id, struct error *err)
{
    if (store_empty_run(store, id, err) < 0)
        return -1;
    return sql_do(store, err, "DELETE FROM fact_runs WHERE id = ?", "i", id);
}
