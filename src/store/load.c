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

static int load_tags(struct store *store, struct run *run, struct error *err)
{
    sqlite3_stmt *tags =
        sql_prepare(store, err, "SELECT key, value FROM fact_tags WHERE run_id = ? ORDER BY rowid",
                    "i", run->id);
    int status;

    if (!tags)
        return -1;
    while ((status = sqlite3_step(tags)) == SQLITE_ROW)
        VEC_PUSH(&run->tags,
                 (struct tag){sql_text(tags, 0, &run->strings), sql_text(tags, 1, &run->strings)});
    return sql_finish(store, tags, status, err);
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
               ? load_tags(store, run, err)
               : error_set(err, "there is no run '%s'; 'gpumem-analyze runs' lists them", name);
}

static void load_sources(struct rows *rows, unsigned parts, struct run *run)
{
    ROWS_APPLY(rows, ROWS_LOAD, &source_type, &run->sources);
    VEC_EACH (struct source, source, &run->sources) {
        rows->owner = source->id;
        rows->strings = &source->log.strings;
        if (parts & RUN_LOGS && !source->skipped && !known(source->snapshot_id))
            log_rows(rows, rows->store->needs_deriving ? ROWS_LOAD : ROWS_LOAD_PACKED,
                     &source->log);
    }
}

static void add_snapshot(void *run, const void *item)
{
    const struct snapshot *row = item;
    struct snapshot *snapshot = snapshot_new();

    snapshot->id = row->id;
    snapshot->file = row->file;
    snapshot->rank = row->rank;
    snapshot->dumps = row->dumps;
    VEC_PUSH(&((struct run *)run)->snapshots, snapshot);
}

static void add_trace(void *snapshot, const void *item)
{
    const struct trace *row = item;
    struct trace *trace = snapshot_trace(snapshot, row->device);

    trace->id = row->id;
    trace->event_count = row->event_count;
}

static void load_traces(struct rows *rows, unsigned parts, struct snapshot *snapshot)
{
    rows->owner = snapshot->id;
    rows->strings = &snapshot->strings;
    settings_rows(rows, ROWS_LOAD, snapshot);
    rows_visit(rows, &trace_type, add_trace, snapshot);
    VEC_EACH_POINTER (struct trace, trace, &snapshot->traces) {
        rows->owner = trace->id;
        rows_require(rows, (uint64_t)trace->event_count < EVENT_NEVER);
        outline_rows(rows, ROWS_LOAD, trace);
        if (parts & RUN_DIGESTS)
            digest_rows(rows, ROWS_LOAD, &trace->digest);
    }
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
    int rc = load_heading(store, name, out, err);
    struct rows rows = {store, out->id, &out->strings, err, rc};

    rows_visit(&rows, &snapshot_type, add_snapshot, out);
    load_sources(&rows, parts, out);
    VEC_EACH_POINTER (struct snapshot, snapshot, &out->snapshots)
        load_traces(&rows, parts, snapshot);
    VEC_SORT(&out->sources, compare_sources);
    VEC_SORT(&out->snapshots, compare_snapshots);
    return rows.rc;
}

static int load_blocks(struct store *store, struct trace *trace, bool is_whole, struct error *err)
{
    struct snapshot *snapshot = trace->snapshot;
    struct rows rows = {store, snapshot->id, &snapshot->strings, err, 0};

    if (!stacks_frame_count(&snapshot->stacks))
        stacks_rows(&rows, ROWS_LOAD, &snapshot->stacks);
    if (names_count(&snapshot->names) == 1)
        names_rows(&rows, ROWS_LOAD, &snapshot->names);
    rows.owner = trace->id;
    trace_drop_history(trace);
    (is_whole ? history_rows : excerpt_rows)(&rows, ROWS_LOAD, trace);
    trace->has_history = is_whole;
    if (rows.rc < 0)
        trace_drop_history(trace);
    return rows.rc;
}

int store_load_history(struct store *store, struct trace *trace, struct error *err)
{
    return load_blocks(store, trace, true, err);
}

int store_load_excerpt(struct store *store, struct trace *trace, struct error *err)
{
    return load_blocks(store, trace, false, err);
}
