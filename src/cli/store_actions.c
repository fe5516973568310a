/* The commands about the store itself. */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "store/query.h"

static const char runs_sql[] = "SELECT * FROM runs";
static const char views_sql[] =
    "SELECT m.name AS view, group_concat(c.name, ', ') AS columns "
    "FROM sqlite_master m, pragma_table_info(m.name) c "
    "WHERE m.type = 'view' AND m.name NOT GLOB 'internal_*' GROUP BY m.rowid";

static int ask(struct store *store, const char *sql, answer_reporter *report, struct result *result,
               struct error *err)
{
    struct query_answer answer;
    int rc = store_query(store, sql, &answer, err);

    if (rc == 0)
        report(&answer, result);
    query_answer_release(&answer);
    return rc;
}

static int open_store(const struct invocation *invocation, enum store_access access,
                      struct store **store, struct error *err)
{
    return pipeline_open_store(invocation->options.db, access, terminal_tell_waiting, store, err);
}

static int commit(struct store *store, struct result *result, struct error *err)
{
    struct error failure;

    if (store_commit(store, err) < 0)
        return -1;
    if (store_purge(store, &failure) < 0)
        result_warn(result,
                    "the file may still hold pieces of what was removed, until `sqlite3 FILE "
                    "VACUUM` or the next removal: %s",
                    failure.message);
    return 0;
}

static void describe_outcome(const struct ingest_outcome *outcome, bool replaced,
                             struct result *result)
{
    const char *name = outcome->run.name, *files = outcome->added == 1 ? "file" : "files";

    if (!outcome->added && outcome->retagged)
        result_add_headline(result, "Tagged run '%s'; its files are unchanged.", name);
    else if (!outcome->added)
        result_add_headline(result, "Run '%s' is unchanged.", name);
    else if (outcome->existed && !replaced)
        result_add_headline(result, "Added %zu %s to run '%s'.", outcome->added, files, name);
    else
        result_add_headline(result, "%s run '%s', from %zu %s.",
                            outcome->existed ? "Replaced" : "Stored", name, outcome->added, files);
    report_sources(&outcome->run, &outcome->alignment, result)->title = NULL;
    report_missing_sources(&outcome->run, result);
}

int ingest_paths(struct invocation *invocation, struct error *err)
{
    const struct options *options = &invocation->options;
    struct store *store = NULL;
    struct inputs given;
    int rc = inputs_find(options->operands.items, options->operands.count, options->name,
                         options->db, &given, err);
    if (rc == 0)
        rc = open_store(invocation, STORE_WRITE, &store, err);
    for (size_t i = 0; rc == 0 && i < given.runs.count; i++) {
        struct ingest_outcome outcome;
        if ((rc = pipeline_ingest(store, &given.runs.items[i], &options->ingest, &outcome, err)) ==
            0)
            describe_outcome(&outcome, options->ingest.replace, &invocation->result);
        ingest_outcome_release(&outcome);
    }
    if (rc == 0)
        rc = commit(store, &invocation->result, err);
    store_close(store);
    inputs_release(&given);
    return rc;
}

int remove_runs(struct invocation *invocation, struct error *err)
{
    const struct options *options = &invocation->options;
    struct store *store = NULL;
    int rc = open_store(invocation, STORE_WRITE, &store, err);

    for (size_t i = 0; rc == 0 && i < options->operands.count; i++) {
        const char *name = options->operands.items[i];
        int64_t id;
        if ((rc = store_find_run(store, name, &id, err)) == 0)
            rc = known(id)
                     ? store_remove_run(store, id, err)
                     : error_set(err,
                                 "'%s' has no run '%s', so nothing was removed; '" PACKAGE_NAME
                                 " runs' lists them",
                                 options->db, name);
        result_add_headline(&invocation->result, "Removed run '%s'.", name);
    }
    if (rc == 0)
        rc = ask(store, runs_sql, report_runs, &invocation->result, err) < 0
                 ? -1
                 : commit(store, &invocation->result, err);
    store_close(store);
    return rc;
}

static int answer_from_sql(struct invocation *invocation, const char *sql, answer_reporter *report,
                           struct error *err)
{
    struct store *store = NULL;
    size_t count = invocation->options.operands.count;
    int rc = count > 1 ? gather_runs(invocation, invocation->options.operands.items + 1, count - 1,
                                     &store, err)
                       : open_store(invocation, STORE_READ, &store, err);

    if (rc == 0)
        rc = ask(store, sql, report, &invocation->result, err);
    store_close(store);
    return rc;
}

int list_runs(struct invocation *invocation, struct error *err)
{
    return answer_from_sql(invocation, runs_sql, report_runs, err);
}

int run_query(struct invocation *invocation, struct error *err)
{
    const char *path = invocation->options.db, *sql = invocation->options.operands.items[0];

    if (invocation->options.operands.count < 2 && access(path, F_OK) != 0)
        result_warn(&invocation->result, "there is no store '%s', so the views are empty", path);
    return answer_from_sql(invocation, sql ? sql : views_sql, sql ? report_query : report_views,
                           err);
}
