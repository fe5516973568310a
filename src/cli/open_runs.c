/* The commands that answer from runs. Their operands become runs: stored ones by name, and paths
 * through the same pipeline into a temporary store. */
#include <assert.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

struct opening {
    struct invocation *invocation;
    const struct options *options;
    VEC(struct subject *) subjects;
    struct history_slot slot;
    struct store *stored, *temporary;
    struct error *err;
};

static int add_subject(struct opening *opening, struct store *store, const char *name)
{
    struct subject *subject = xcalloc(1, sizeof *subject);

    VEC_PUSH(&opening->subjects, subject);
    *subject = (struct subject){
        .rules = opening->options->request.rules, .store = store, .slot = &opening->slot};
    if (subject_open(subject, name, &opening->options->ingest.overrides, opening->err) < 0)
        return -1;
    if (opening->invocation->command->needs_no_samples &&
        opening->options->request.selection.at.kind != WHEN_PEAK_GPU_USED)
        subject_drop_samples(subject);
    report_missing_sources(&subject->run, &opening->invocation->result);
    return 0;
}

static int need_store(struct opening *opening)
{
    if (opening->stored)
        return 0;
    return pipeline_open_store(opening->options->db, STORE_READ, terminal_tell_waiting,
                               &opening->stored, opening->err);
}

static int add_stored_runs(struct opening *opening)
{
    const struct command *command = opening->invocation->command;
    struct intern strings = {0};
    name_list names = {0};
    int rc = need_store(opening) < 0
                 ? -1
                 : store_run_names(opening->stored, &strings, &names, opening->err);

    if (rc == 0 && !names.count)
        rc = error_set(opening->err,
                       "no run is stored in '%s'; name a folder or file, as in '" PACKAGE_NAME
                       " %s run/', or ingest one first",
                       opening->options->db, command->name);
    else if (rc == 0 && names.count > command->most_operands)
        rc = error_misuse(
            opening->err, "%zu runs are stored ('%s', '%s'%s), so name the one you mean",
            names.count, names.items[0], names.items[1], names.count > 2 ? " and more" : "");
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = add_subject(opening, opening->stored, names.items[i]);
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
    if (need_store(opening) < 0 || store_find_run(opening->stored, word, &id, opening->err) < 0)
        return -1;
    bool exists = access(word, F_OK) == 0;
    if (known(id) && exists)
        terminal_say("'%s' is the stored run; write './%s' for the path of that name", word, word);
    if (!known(id) && !exists)
        return error_set(opening->err,
                         "'%s' is no file, no folder and no run stored in '%s'; '" PACKAGE_NAME
                         " runs' lists those",
                         word, opening->options->db);
    *path = !known(id);
    return 0;
}

static int ingest_inputs(struct opening *opening, const struct inputs *given,
                         struct overrides overrides)
{
    int rc = opening->temporary
                 ? 0
                 : store_open(NULL, STORE_WRITE, NULL, &opening->temporary, opening->err);
    struct ingest_options options = opening->options->ingest;

    options.overrides = overrides;
    for (size_t i = 0; rc == 0 && i < given->runs.count; i++) {
        struct ingest_outcome outcome;
        rc = pipeline_ingest(opening->temporary, &given->runs.items[i], &options, &outcome,
                             opening->err);
        ingest_outcome_release(&outcome);
    }
    return rc;
}

/* A path makes one run, unless it is a store. */
static int add_runs_of_path(struct opening *opening, const struct inputs *given, size_t argument)
{
    VEC_EACH (const struct run_inputs, run, &given->runs) {
        bool named = false;
        VEC_EACH (const struct input, input, &run->inputs)
            named |= input->argument == argument;
        if (named && add_subject(opening, opening->temporary, run->name) < 0)
            return -1;
    }
    return 0;
}

/* Ingests the words that are paths, and lists the others in `names`. */
static int ingest_paths_among(struct opening *opening, const char *const *words, size_t count,
                              struct overrides overrides, struct inputs *given, name_list *names)
{
    name_list paths = {0};
    bool word_is_path;
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < count; i++)
        if ((rc = is_path(opening, words[i], &word_is_path)) == 0)
            VEC_PUSH(word_is_path ? &paths : names, words[i]);
    store_close(opening->stored); /* reading paths may be slow, and must not hold its lock */
    opening->stored = NULL;
    if (rc == 0 && paths.count)
        rc = inputs_find(paths.items, paths.count, NULL, NULL, given, opening->err) < 0
                 ? -1
                 : ingest_inputs(opening, given, overrides);
    VEC_RELEASE(&paths);
    return rc;
}

static int add_named_runs(struct opening *opening, const char *const *words, size_t count)
{
    name_list names = {0};
    struct inputs given = {0};
    /* No overrides yet: add_subject applies them. */
    int rc = ingest_paths_among(opening, words, count, (struct overrides){0}, &given, &names);

    for (size_t i = 0, argument = 0; rc == 0 && i < count; i++) {
        size_t name = i - argument; /* the words so far that were no paths */
        if (name == names.count || names.items[name] != words[i])
            rc = add_runs_of_path(opening, &given, argument++);
        else
            rc = need_store(opening) < 0 ? -1 : add_subject(opening, opening->stored, words[i]);
    }
    if (rc == 0 && opening->subjects.count > opening->invocation->command->most_operands)
        rc = error_misuse(
            opening->err,
            "a store that holds several runs is named with --db=FILE, and then its run by name");
    inputs_release(&given);
    VEC_RELEASE(&names);
    return rc;
}

/* Before any is opened; 0 if that takes a look into a store. */
static size_t count_runs(const struct options *options)
{
    VEC_EACH (const char *const, word, &options->operands)
        if (store_recognises(*word))
            return 0;
    return options->operands.count;
}

/* Only for this command: the store keeps its names. */
static int rename_runs(struct opening *opening, char *const *names)
{
    struct text runs = {0};
    size_t count = 0;
    int rc = 0;

    while (names[count])
        count++;
    VEC_EACH_POINTER (struct subject, subject, &opening->subjects) {
        text_printf(&runs, "%s%s", runs.length ? ", " : "", subject->run.name);
        if (*names)
            subject->run.name = *names++;
    }
    if (count != opening->subjects.count)
        rc = error_misuse(opening->err, "--row-names has %zu; give one for each of %s", count,
                          runs.bytes);
    text_release(&runs);
    return rc;
}

static int build(struct opening *opening)
{
    assert(opening->subjects.items); /* every way to name no run has failed before */
    const struct command *command = opening->invocation->command;
    struct request request = opening->options->request;
    struct subject *twice[] = {opening->subjects.items[0], opening->subjects.items[0]};
    bool against_itself = command->has_two_sides && opening->subjects.count == 1;

    request.subjects = against_itself ? twice : opening->subjects.items;
    request.subject_count = against_itself ? COUNT_OF(twice) : opening->subjects.count;
    if (command->check && command->check(&request, request.subject_count, opening->err) < 0)
        return -1;
    return command->build(&request, &opening->invocation->result, opening->err);
}

/* Stored runs are copied out of their store, as from any other that is named. */
static int gather_stored(struct opening *opening, const name_list *names)
{
    struct inputs given = {0};
    size_t count = 0;
    int rc = inputs_find(&opening->options->db, 1, NULL, NULL, &given, opening->err);

    VEC_EACH (struct run_inputs, run, &given.runs) {
        bool is_named = false;
        VEC_EACH (const char *const, name, names)
            is_named |= same_string(*name, run->name);
        if (is_named)
            given.runs.items[count++] = *run;
        else
            VEC_RELEASE(&run->inputs);
    }
    given.runs.count = count;
    if (rc == 0)
        rc = ingest_inputs(opening, &given, opening->options->ingest.overrides);
    inputs_release(&given);
    return rc;
}

int gather_runs(struct invocation *invocation, const char *const *words, size_t count,
                struct store **out, struct error *err)
{
    struct opening opening = {invocation, &invocation->options, .err = err};
    name_list names = {0};
    struct inputs given = {0};
    int rc = ingest_paths_among(&opening, words, count, invocation->options.ingest.overrides,
                                &given, &names);

    if (rc == 0 && names.count)
        rc = gather_stored(&opening, &names);
    *out = opening.temporary;
    inputs_release(&given);
    VEC_RELEASE(&names);
    return rc;
}

int answer_from_runs(struct invocation *invocation, struct error *err)
{
    const struct options *options = &invocation->options;
    request_check *check = invocation->command->check;
    struct opening opening = {invocation, options,
                              .slot.holds_all = invocation->command->holds_all_histories,
                              .err = err};

    if (check && check(&options->request, count_runs(options), err) < 0)
        return -1;
    int rc = options->operands.count
                 ? add_named_runs(&opening, options->operands.items, options->operands.count)
                 : add_stored_runs(&opening);
    if (rc == 0 && options->row_names)
        rc = rename_runs(&opening, options->row_names);
    if (rc == 0)
        rc = build(&opening);
    VEC_EACH (struct subject *, subject, &opening.subjects) {
        subject_close(*subject);
        free(*subject);
    }
    VEC_RELEASE(&opening.subjects);
    store_close(opening.stored);
    store_close(opening.temporary);
    return rc;
}
