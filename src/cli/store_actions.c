/* The commands about the store itself. */
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/query.h"

enum { MOST_DEFAULT_JOBS = 8, MOST_JOBS = 256 };

const char *store_path_of(const struct arguments *arguments)
{
    const char *path =
        arguments->values[OPTION_DB] ? arguments->values[OPTION_DB] : getenv("GPUMEM_DB");

    return path && *path ? path : "gpumem.db";
}

int ingest_options_of(const struct arguments *arguments, struct ingest_options *out,
                      struct error *err)
{
    const char *const *values = arguments->values;
    int64_t jobs = smaller(larger(sysconf(_SC_NPROCESSORS_ONLN), 1), MOST_DEFAULT_JOBS);

    if (values[OPTION_JOBS] &&
        (!integer_parse(values[OPTION_JOBS], &jobs) || jobs < 1 || jobs > MOST_JOBS))
        return error_misuse(err, "--jobs takes a number from 1 to %d", MOST_JOBS);
    *out = (struct ingest_options){
        .smi_columns = values[OPTION_SMI_COLUMNS],
        .overrides = {values[OPTION_UTC_OFFSET], values[OPTION_CLOCK_SHIFT], values[OPTION_GPU_MAP],
                      values[OPTION_PID_MAP]},
        .replace = values[OPTION_REPLACE],
        .skip_damaged = values[OPTION_SKIP_DAMAGED],
        .jobs = (int)jobs,
        .progress = terminal_progress,
    };
    return 0;
}

static int open_store(const struct invocation *invocation, enum store_access access,
                      struct store **store, struct error *err)
{
    return pipeline_open_store(store_path_of(&invocation->arguments), access, terminal_tell_waiting,
                               store, err);
}

static void describe_outcome(const struct ingest_outcome *outcome, bool replaced,
                             struct result *result)
{
    const char *name = outcome->run.name, *files = outcome->added == 1 ? "file" : "files";

    if (!outcome->added)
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
    const struct arguments *arguments = &invocation->arguments;
    const char *name = arguments->values[OPTION_NAME];
    struct ingest_options options;
    struct store *store = NULL;
    struct plan plan;

    if (name && (strchr(name, '/') || strcmp(name, "-") == 0))
        return error_misuse(err, "'%s' would be taken for a path; choose a name without '/'", name);
    if (ingest_options_of(arguments, &options, err) < 0)
        return -1;
    int rc = plan_make(arguments->operands.items, arguments->operands.count, name,
                       store_path_of(arguments), &plan, err);
    if (rc == 0)
        rc = open_store(invocation, STORE_WRITE, &store, err);
    for (size_t i = 0; rc == 0 && i < plan.runs.count; i++) {
        struct ingest_outcome outcome;
        if ((rc = pipeline_ingest(store, &plan.runs.items[i], &options, &outcome, err)) == 0)
            describe_outcome(&outcome, options.replace, &invocation->result);
        ingest_outcome_release(&outcome);
    }
    if (rc == 0)
        rc = store_commit(store, err);
    store_close(store);
    plan_release(&plan);
    return rc;
}

int remove_runs(struct invocation *invocation, struct error *err)
{
    const struct arguments *arguments = &invocation->arguments;
    struct store *store = NULL;
    int rc = open_store(invocation, STORE_WRITE, &store, err);

    for (size_t i = 0; rc == 0 && i < arguments->operands.count; i++) {
        const char *name = arguments->operands.items[i];
        int64_t id;
        if ((rc = store_find_run(store, name, &id, err)) == 0)
            rc = known(id)
                     ? store_remove_run(store, id, err)
                     : error_set(err,
                                 "'%s' has no run '%s', so nothing was removed; '" PACKAGE_NAME
                                 " runs' lists them",
                                 store_path_of(arguments), name);
        result_add_headline(&invocation->result, "Removed run '%s'.", name);
    }
    if (rc == 0)
        rc = report_runs(store, &invocation->result, err) < 0 ? -1 : store_commit(store, err);
    store_close(store);
    return rc;
}

int list_runs(struct invocation *invocation, struct error *err)
{
    struct store *store = NULL;
    int rc = open_store(invocation, STORE_READ, &store, err) < 0
                 ? -1
                 : report_runs(store, &invocation->result, err);

    store_close(store);
    return rc;
}

int run_query(struct invocation *invocation, struct error *err)
{
    const char *path = store_path_of(&invocation->arguments);
    struct store *store = NULL;
    int rc = open_store(invocation, STORE_READ, &store, err);

    if (rc == 0)
        rc = report_query(store, invocation->arguments.operands.items[0], &invocation->result, err);
    if (access(path, F_OK) != 0)
        result_warn(&invocation->result, "there is no store '%s', so the views are empty", path);
    store_close(store);
    return rc;
}
