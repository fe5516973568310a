/* Loading from a store. */
#include "base/text.h"
#include "store/rows.h"

int store_run_names(struct store *store, struct intern *strings, name_list *out, struct error *err)
{
    sqlite3_stmt *names = sql_prepare(store, err, "SELECT name FROM fact_runs ORDER BY id", "");
    int status;

    if (!names)
        return -1;
    while ((status = sqlite3_step(names)) == SQLITE_ROW)
        VEC_PUSH(out, sql_text(names, 0, strings));
    return sql_finish(store, names, status, err);
}

int store_find_run(struct store *store, const char *name, int64_t *id, struct error *err)
{
    return sql_value(store, id, err, "SELECT id FROM fact_runs WHERE name = ?", "s", name);
}

static int load_heading(struct store *store, const char *name, struct run *run, struct error *err)
{
    sqlite3_stmt *row =
        sql_prepare(store, err, "SELECT * FROM fact_runs WHERE name = ?", "s", name);

    if (!row)
        return -1;
    int status = sqlite3_step(row);
    if (status == SQLITE_ROW) {
        run->id = sql_integer(row, 0);
        run->name = sql_text(row, 1, &run->strings);
        run->overrides =
            (struct overrides){sql_text(row, 2, &run->strings), sql_text(row, 3, &run->strings),
                               sql_text(row, 4, &run->strings), sql_text(row, 5, &run->strings)};
    }
    if (sql_finish(store, row, status, err) < 0)
        return -1;
    return run->name
               ? 0
               : error_set(err, "there is no run '%s'; 'gpumem-analyze runs' lists them", name);
}

static int load_sources(struct store *store, unsigned parts, struct run *run, struct error *err)
{
    sqlite3_stmt *row =
        sql_prepare(store, err,
                    "SELECT id, file, kind, skipped, note, damaged_records, size_bytes, hash, "
                    "read_with, snapshot_id FROM fact_sources WHERE run_id = ?",
                    "i", run->id);
    int status;

    if (!row)
        return -1;
    while ((status = sqlite3_step(row)) == SQLITE_ROW) {
        struct source *source = VEC_PUSH(&run->sources, (struct source){.id = sql_integer(row, 0)});
        source->file = sql_text(row, 1, &source->log.strings);
        source->kind = sql_text(row, 2, &source->log.strings);
        source->skipped = sql_integer(row, 3);
        source->note = sql_text(row, 4, &source->log.strings);
        source->damaged_records = sql_integer(row, 5);
        source->size_bytes = sql_integer(row, 6);
        source->hash = sql_integer(row, 7);
        source->read_with = sql_text(row, 8, &source->log.strings);
        source->snapshot_id = sql_integer(row, 9);
    }
    struct rows rows = {.store = store, .err = err, .rc = sql_finish(store, row, status, err)};
    VEC_EACH (struct source, source, &run->sources) {
        rows.owner = source->id;
        rows.strings = &source->log.strings;
        if (parts & RUN_LOGS && !source->skipped && !known(source->snapshot_id))
            log_rows(&rows, ROWS_LOAD_PACKED, &source->log);
    }
    return rows.rc;
}

static int load_traces(struct store *store, unsigned parts, struct snapshot *snapshot,
                       struct error *err)
{
    sqlite3_stmt *row = sql_prepare(
        store, err, "SELECT id, device, event_count FROM fact_traces WHERE snapshot_id = ?", "i",
        snapshot->id);
    struct rows rows = {store, snapshot->id, &snapshot->strings, err, 0};
    int status = SQLITE_DONE;

    if (!row)
        return -1;
    settings_rows(&rows, ROWS_LOAD, snapshot);
    while (rows.rc == 0 && (status = sqlite3_step(row)) == SQLITE_ROW) {
        struct trace *trace = snapshot_trace(snapshot, sql_integer(row, 1));
        trace->id = rows.owner = sql_integer(row, 0);
        trace->event_count = sql_integer(row, 2);
        rows_require(&rows, (uint64_t)trace->event_count < EVENT_NEVER);
        outline_rows(&rows, ROWS_LOAD, trace);
        if (parts & RUN_DIGESTS)
            digest_rows(&rows, ROWS_LOAD, &trace->digest);
    }
    return sql_finish(store, row, status, err) | rows.rc;
}

static int load_snapshots(struct store *store, unsigned parts, struct run *run, struct error *err)
{
    sqlite3_stmt *row =
        sql_prepare(store, err, "SELECT id, file, rank, dumps FROM fact_snapshots WHERE run_id = ?",
                    "i", run->id);
    int status = SQLITE_DONE, rc = 0;

    if (!row)
        return -1;
    while (rc == 0 && (status = sqlite3_step(row)) == SQLITE_ROW) {
        struct snapshot *snapshot = snapshot_new();
        VEC_PUSH(&run->snapshots, snapshot);
        snapshot->id = sql_integer(row, 0);
        snapshot->file = sql_text(row, 1, &snapshot->strings);
        snapshot->rank = sql_integer(row, 2);
        snapshot->dumps = sql_integer(row, 3);
        rc = load_traces(store, parts, snapshot, err);
    }
    return sql_finish(store, row, status, err) | rc;
}

static int compare_sources(const void *left, const void *right)
{
    const struct source *a = left, *b = right;

    return compare_naturally(a->file, b->file);
}

static int compare_snapshots(const void *left, const void *right)
{
    const struct snapshot *const *a = left, *const *b = right;

    return (*a)->rank != (*b)->rank ? COMPARE((*a)->rank, (*b)->rank)
                                    : compare_naturally((*a)->file, (*b)->file);
}

int store_load_run(struct store *store, const char *name, unsigned parts, struct run *out,
                   struct error *err)
{
    *out = (struct run){0};
    if (load_heading(store, name, out, err) < 0 || load_sources(store, parts, out, err) < 0 ||
        load_snapshots(store, parts, out, err) < 0)
        return -1;
    VEC_SORT(&out->sources, compare_sources);
    VEC_SORT(&out->snapshots, compare_snapshots);
    return 0;
}

int store_load_history(struct store *store, struct trace *trace, struct error *err)
{
    struct snapshot *snapshot = trace->snapshot;
    struct rows rows = {store, snapshot->id, &snapshot->strings, err, 0};

    if (!stacks_frame_count(&snapshot->stacks))
        stacks_rows(&rows, ROWS_LOAD, &snapshot->stacks);
    rows.owner = trace->id;
    history_rows(&rows, ROWS_LOAD, trace);
    trace->has_history = true;
    if (rows.rc < 0)
        trace_drop_history(trace);
    return rows.rc;
}
