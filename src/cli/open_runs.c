#include "cli/open_runs.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/terminal.h"

struct opening {
    struct invocation *invocation;
    struct open_runs *runs;
    struct ingest_options options;
    const char *store_path;
    struct error *err;
};

static int add_subject(struct opening *opening, struct store *store, const char *name)
{
    struct invocation *invocation = opening->invocation;
    struct subject *subject = xcalloc(1, sizeof *subject);

    VEC_PUSH(&opening->runs->subjects, subject);
    if (subject_open(subject, store, name, &opening->options.overrides,
                     invocation->arguments.values[OPTION_RULES] ? &invocation->rules : NULL,
                     opening->err) < 0)
        return -1;
    report_missing_sources(&subject->run, &invocation->result);
    return 0;
}

static int need_store(struct opening *opening)
{
    if (opening->runs->stored)
        return 0;
    return pipeline_open_store(opening->store_path, STORE_READ, terminal_tell_waiting,
                               &opening->runs->stored, opening->err);
}

static int add_stored_runs(struct opening *opening)
{
    const struct command *command = opening->invocation->command;
    struct intern strings = {0};
    name_list names = {0};
    int rc = need_store(opening) < 0
                 ? -1
                 : store_run_names(opening->runs->stored, &strings, &names, opening->err);

    if (rc == 0 && !names.count)
        rc = error_set(opening->err,
                       "no run is stored in '%s'; name a folder or file, as in '" PACKAGE_NAME
                       " %s run/', or ingest one first",
                       opening->store_path, command->name);
    else if (rc == 0 && names.count > command->most_operands)
        rc = error_misuse(
            opening->err, "%zu runs are stored ('%s', '%s'%s), so name the one you mean",
            names.count, names.items[0], names.items[1], names.count > 2 ? " and more" : "");
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = add_subject(opening, opening->runs->stored, names.items[i]);
    VEC_RELEASE(&names);
    intern_release(&strings);
    return rc;
}

/* A word with a slash is a path; otherwise a stored name wins. */
static int is_path(struct opening *opening, const char *word, bool *path)
{
    int64_t id;

    *path = strchr(word, '/') || strcmp(word, "-") == 0;
    if (*path)
        return 0;
    if (need_store(opening) < 0 ||
        store_find_run(opening->runs->stored, word, &id, opening->err) < 0)
        return -1;
    bool exists = access(word, F_OK) == 0;
    if (known(id) && exists)
        terminal_say("'%s' is the stored run; write './%s' for the path of that name", word, word);
    if (!known(id) && !exists)
        return error_set(opening->err,
                         "'%s' is no file, no folder and no run stored in '%s'; '" PACKAGE_NAME
                         " runs' lists those",
                         word, opening->store_path);
    *path = !known(id);
    return 0;
}

static int ingest_plan(struct opening *opening, const struct plan *plan)
{
    int rc = store_open(NULL, STORE_WRITE, NULL, &opening->runs->temporary, opening->err);
    struct ingest_options options = opening->options;

    options.overrides = (struct overrides){0}; /* add_subject applies them */
    for (size_t i = 0; rc == 0 && i < plan->runs.count; i++) {
        struct ingest_outcome outcome;
        rc = pipeline_ingest(opening->runs->temporary, &plan->runs.items[i], &options, &outcome,
                             opening->err);
        ingest_outcome_release(&outcome);
    }
    return rc;
}

/* A path makes one run, unless it is a store. */
static int add_runs_of_path(struct opening *opening, const struct plan *plan, size_t argument)
{
    VEC_EACH (const struct run_plan, run, &plan->runs) {
        bool named = false;
        VEC_EACH (const struct input, input, &run->inputs)
            named |= input->argument == argument;
        if (named && add_subject(opening, opening->runs->temporary, run->name) < 0)
            return -1;
    }
    return 0;
}

static int add_named_runs(struct opening *opening, const char *const *words, size_t count)
{
    bool *word_is_path = xcalloc(count, sizeof *word_is_path);
    name_list paths = {0};
    struct plan plan = {0};
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < count; i++)
        if ((rc = is_path(opening, words[i], &word_is_path[i])) == 0 && word_is_path[i])
            VEC_PUSH(&paths, words[i]);
    store_close(opening->runs->stored); /* reading paths may be slow, and must not hold its lock */
    opening->runs->stored = NULL;
    if (rc == 0 && paths.count)
        rc = plan_make(paths.items, paths.count, NULL, NULL, &plan, opening->err) < 0
                 ? -1
                 : ingest_plan(opening, &plan);
    for (size_t i = 0, argument = 0; rc == 0 && i < count; i++) {
        if (word_is_path[i])
            rc = add_runs_of_path(opening, &plan, argument++);
        else
            rc = need_store(opening) < 0 ? -1
                                         : add_subject(opening, opening->runs->stored, words[i]);
    }
    if (rc == 0 && opening->runs->subjects.count > opening->invocation->command->most_operands)
        rc = error_misuse(
            opening->err,
            "a store that holds several runs is named with --db=FILE, and then its run by name");
    plan_release(&plan);
    VEC_RELEASE(&paths);
    free(word_is_path);
    return rc;
}

int open_runs(struct invocation *invocation, struct open_runs *out, struct error *err)
{
    const struct arguments *arguments = &invocation->arguments;
    struct opening opening = {invocation, out, .store_path = store_path_of(arguments), .err = err};

    *out = (struct open_runs){0};
    if (ingest_options_of(arguments, &opening.options, err) < 0)
        return -1;
    if (!arguments->operands.count)
        return add_stored_runs(&opening);
    return add_named_runs(&opening, arguments->operands.items, arguments->operands.count);
}

void open_runs_close(struct open_runs *runs)
{
    VEC_EACH (struct subject *, subject, &runs->subjects) {
        subject_close(*subject);
        free(*subject);
    }
    VEC_RELEASE(&runs->subjects);
    store_close(runs->stored);
    store_close(runs->temporary);
}
