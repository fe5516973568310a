/* Adds the files that were found to a run. A run is never lost by accident: new files join it, the
 * same files change nothing, and a changed file is refused. */
#include <string.h>

#include "analysis/align/align.h"
#include "base/text.h"
#include "pipeline/pipeline.h"
#include "pipeline/readers.h"
#include "pipeline/stored.h"

/* What the run has under one file name. */
struct entry {
    int64_t source_id, snapshot_id, hash;
    const char *read_with, *note;
    bool skipped, shares_snapshot;
};

struct ingest {
    struct store *store;
    const struct run_inputs *given;
    const struct ingest_options *options;
    struct ingest_outcome *outcome;
    struct run before; /* the name, overrides and sources that the store had */
    const char *read_with;
    struct intern files; /* numbers the entries */
    VEC(struct entry) entries;
    int64_t first_new_id; /* of a snapshot */
    struct error *err;
};

/* Zeroed if the run has no such file. */
static struct entry *entry_of(struct ingest *ingest, const char *file)
{
    uint32_t number = intern_bytes(&ingest->files, file, strlen(file));

    if (number == ingest->entries.count)
        VEC_PUSH(&ingest->entries, (struct entry){0});
    return &ingest->entries.items[number];
}

static void remember(struct ingest *ingest, const struct source *source, bool shares_snapshot)
{
    struct intern *strings = &ingest->before.strings;

    *entry_of(ingest, source->file) = (struct entry){source->id,
                                                     source->snapshot_id,
                                                     source->hash,
                                                     intern_string(strings, source->read_with),
                                                     intern_string(strings, source->note),
                                                     source->skipped,
                                                     shares_snapshot};
}

static struct snapshot *snapshot_of(const struct run *run, const struct source *source)
{
    VEC_EACH (struct snapshot *const, snapshot, &run->snapshots)
        if ((*snapshot)->id == source->snapshot_id)
            return *snapshot;
    return NULL;
}

static int open_run(struct ingest *ingest)
{
    struct run *run = &ingest->before;
    int64_t id;

    if (store_find_run(ingest->store, ingest->given->name, &id, ingest->err) < 0)
        return -1;
    ingest->outcome->existed = known(id);
    if (known(id) && (ingest->options->replace ? store_empty_run(ingest->store, id, ingest->err)
                                               : store_load_run(ingest->store, ingest->given->name,
                                                                0, run, ingest->err)) < 0)
        return -1;
    VEC_EACH (const struct source, source, &run->sources) {
        const struct snapshot *snapshot = snapshot_of(run, source);
        remember(ingest, source, snapshot && snapshot->dumps > 1);
    }
    run->name = ingest->given->name;
    overrides_apply(&run->overrides, &ingest->options->overrides);
    VEC_EACH (const struct tag, tag, &ingest->options->tags)
        ingest->outcome->retagged |= run_set_tag(run, *tag);
    return store_save_run(ingest->store, run, ingest->err);
}

/* Decides whether the source is to be stored, and makes room for it. */
static int admit(struct ingest *ingest, const struct source *source, const char *path,
                 bool *admitted)
{
    const struct entry *entry = entry_of(ingest, source->file);

    *admitted = !entry->source_id;
    if (*admitted)
        return 0;
    if (!entry->skipped && entry->hash != source->hash)
        return error_set(ingest->err,
                         "'%s' differs from the '%s' that run '%s' already has; keep both with "
                         "--name=NEW, or overwrite the run with --replace",
                         path, source->file, ingest->given->name);
    if (entry->skipped)
        *admitted = !source->skipped || !same_string(entry->note, source->note);
    else /* a merged dump cannot be taken out again, and flags left off must not lose a file */
        *admitted = !same_string(entry->read_with, source->read_with) && !entry->shares_snapshot &&
                    !source->skipped;
    ingest->outcome->unchanged += !*admitted && !entry->skipped;
    if (!*admitted)
        return 0;
    if (known(entry->snapshot_id) &&
        store_remove_snapshot(ingest->store, entry->snapshot_id, ingest->err) < 0)
        return -1;
    return store_remove_source(ingest->store, entry->source_id, ingest->err);
}

static int add_snapshot(struct ingest *ingest, struct snapshot *snapshot)
{
    if (store_add_snapshot(ingest->store, ingest->before.id, snapshot, ingest->err) < 0)
        return -1;
    ingest->first_new_id = smaller(ingest->first_new_id, snapshot->id);
    return 0;
}

static int add_source(struct ingest *ingest, struct source *source, const struct snapshot *snapshot)
{
    source->snapshot_id = snapshot ? snapshot->id : NO_VALUE;
    if (store_add_source(ingest->store, ingest->before.id, source, ingest->err) < 0)
        return -1;
    remember(ingest, source, snapshot && snapshot->dumps > 1);
    ingest->outcome->added += !source->skipped;
    return 0;
}

/* Turns a file that could not be read into a skipped source, or fails the ingest. */
static int skip_or_fail(struct ingest *ingest, struct task *task)
{
    const struct input *input = task->input;
    const struct error *failure = task->failure;
    /* What a job leaves when it is killed just as it dumps. */
    bool is_empty_dump = !input->size_bytes && (strstr(path_base(input->file), ".pickle") ||
                                                strstr(path_base(input->file), ".pkl"));
    bool is_damaged = failure->kind == ERROR_FAILURE || is_empty_dump;
    bool has_others = ingest->given->inputs.count > 1;

    if (failure->kind == ERROR_MISUSE ||
        (is_damaged ? !ingest->options->skip_damaged : !input->in_folder && !has_others)) {
        *ingest->err = *failure;
        if (is_damaged && has_others)
            error_set(ingest->err, "%s. To go on without this file, add --skip-damaged",
                      failure->message);
        return error_prefix(ingest->err, "'%s'",
                            strcmp(input->path, "-") ? input->path : "standard input");
    }
    struct source *source = &task->recording.source;
    int64_t hash = source->hash;
    log_release(&source->log);
    source_init(source, input->file);
    source->hash = hash;
    source->skipped = true;
    source->damaged_records = is_damaged;
    source_add_note(source, "%s%s", is_damaged ? "damaged: " : "", failure->message);
    return 0;
}

static int take_file(struct ingest *ingest, struct readers *readers, struct task *task)
{
    struct source *source = &task->recording.source;
    bool admitted;

    for (struct block_batch *batch; (batch = readers_next_batch(readers, task));) {
        int rc = store_add_early_blocks(ingest->store, batch, ingest->err);
        free(batch);
        if (rc < 0)
            return -1;
    }
    if (task->failure && skip_or_fail(ingest, task) < 0)
        return -1;
    struct snapshot *snapshot = source->skipped ? NULL : task->recording.snapshot;
    source->read_with = ingest->read_with;
    if (admit(ingest, source, task->input->path, &admitted) < 0 ||
        (!(admitted && snapshot) && store_discard_early_blocks(ingest->store, ingest->err) < 0))
        return -1;
    if (!admitted)
        return 0;
    if ((snapshot && add_snapshot(ingest, snapshot) < 0) ||
        add_source(ingest, source, snapshot) < 0)
        return -1;
    if (!snapshot)
        return 0;
    readers_wait(readers, task, TASK_LABELLED);
    if (store_add_names(ingest->store, snapshot, ingest->err) < 0 ||
        stored_add_labels(ingest->store, snapshot, ingest->err) < 0)
        return -1;
    readers_wait(readers, task, TASK_DERIVED);
    return store_add_digests(ingest->store, snapshot, ingest->err);
}

static int take_files(struct ingest *ingest)
{
    const struct ingest_options *options = ingest->options;
    VEC(struct task) tasks = {0};
    int rc = 0;

    VEC_EACH (const struct input, input, &ingest->given->inputs) {
        if (input->stored_run)
            continue;
        const struct entry *entry = entry_of(ingest, input->file);
        VEC_PUSH(&tasks,
                 (struct task){
                     .input = input,
                     .stored_hash = entry->source_id && !entry->skipped ? entry->hash : NO_VALUE,
                     .stored_is_current = same_string(entry->read_with, ingest->read_with),
                 });
    }
    struct readers *readers = readers_start(tasks.items, tasks.count, (int)options->jobs,
                                            options->smi_columns, options->progress);
    for (size_t i = 0; i < tasks.count && (rc = take_file(ingest, readers, &tasks.items[i])) == 0;
         i++)
        readers_consume(readers);
    readers_stop(readers);
    VEC_RELEASE(&tasks);
    return rc;
}

static int copy_snapshot(struct ingest *ingest, struct store *from, struct snapshot *snapshot)
{
    int rc = stored_load_histories(from, snapshot, ingest->err);

    if (rc == 0 && (add_snapshot(ingest, snapshot) < 0 ||
                    store_add_names(ingest->store, snapshot, ingest->err) < 0 ||
                    stored_derive(ingest->store, snapshot, ingest->err) < 0))
        rc = -1;
    stored_drop_histories(snapshot);
    return rc;
}

/* The sources of `snapshot`, or with NULL those of none. */
static int copy_sources(struct ingest *ingest, struct store *from, const struct input *input,
                        struct run *run, struct snapshot *snapshot, const int64_t *owners)
{
    int64_t owner = snapshot ? snapshot->id : NO_VALUE;
    bool copied = !snapshot, admitted;

    for (size_t i = 0; i < run->sources.count; i++) {
        struct source *source = &run->sources.items[i];
        if (owners[i] != owner)
            continue;
        if (admit(ingest, source, input->path, &admitted) < 0 ||
            (admitted && !copied && copy_snapshot(ingest, from, snapshot) < 0) ||
            (admitted && add_source(ingest, source, snapshot) < 0))
            return -1;
        copied |= admitted;
    }
    return 0;
}

static int take_stored_run(struct ingest *ingest, const struct input *input)
{
    struct store *from;
    struct run run;

    if (store_open(input->path, STORE_READ, NULL, &from, ingest->err) < 0)
        return -1;
    int rc = store_load_run(from, input->stored_run, RUN_LOGS, &run, ingest->err);
    int64_t *owners = xcalloc(run.sources.count, sizeof *owners); /* copying gives new ids */
    for (size_t i = 0; i < run.sources.count; i++)
        owners[i] = run.sources.items[i].snapshot_id;
    for (size_t i = 0; rc == 0 && i <= run.snapshots.count; i++)
        rc = copy_sources(ingest, from, input, &run, i ? run.snapshots.items[i - 1] : NULL, owners);
    overrides_apply(&run.overrides, &ingest->before.overrides);
    ingest->before.overrides = overrides_copy(&run.overrides, &ingest->before.strings);
    VEC_EACH (const struct tag, tag, &run.tags)
        if (!run_tag(&ingest->before, tag->key))
            ingest->outcome->retagged |= run_set_tag(&ingest->before, *tag);
    if (rc == 0)
        rc = store_save_run(ingest->store, &ingest->before, ingest->err);
    free(owners);
    run_release(&run);
    store_close(from);
    return rc;
}

static int refuse_if_empty(struct ingest *ingest)
{
    const struct run *run = &ingest->outcome->run;
    const struct source *shown = NULL;

    if (ingest->outcome->added || ingest->outcome->unchanged)
        return 0;
    /* The most telling reason: damage, else a known format without the data, else any. */
    VEC_EACH (const struct source, source, &run->sources)
        if (source->skipped && (!shown || source->damaged_records > shown->damaged_records ||
                                (starts_with(shown->note, NOTE_UNKNOWN_FILE) &&
                                 !starts_with(source->note, NOTE_UNKNOWN_FILE))))
            shown = source;
    if (!shown)
        return error_set(ingest->err,
                         "'%s' has no files; record some with 'gpumem-analyze record -o DIR "
                         "-- COMMAND'",
                         ingest->given->path);
    return error_set(ingest->err, "no file in '%s' has GPU memory data; '%s': %s",
                     ingest->given->path, shown->file, shown->note);
}

static int finish_run(struct ingest *ingest)
{
    struct run *run = &ingest->outcome->run;
    const char *name = ingest->given->name;
    bool merged = false;

    if (store_load_run(ingest->store, name, RUN_LOGS | RUN_DIGESTS, run, ingest->err) < 0 ||
        refuse_if_empty(ingest) < 0 ||
        processes_merge_dumps(ingest->store, run, ingest->first_new_id, &merged, ingest->err) < 0)
        return -1;
    if (merged) {
        run_release(run);
        if (store_load_run(ingest->store, name, RUN_LOGS | RUN_DIGESTS, run, ingest->err) < 0)
            return -1;
    }
    if (processes_check_related(run, ingest->given, ingest->first_new_id, ingest->err) < 0)
        return -1;
    return stored_align(ingest->store, run, &ingest->outcome->alignment, ingest->err);
}

int pipeline_ingest(struct store *store, const struct run_inputs *given,
                    const struct ingest_options *options, struct ingest_outcome *out,
                    struct error *err)
{
    struct ingest ingest = {store, given, options, out, .first_new_id = INT64_MAX, .err = err};
    struct text read_with = {0};

    *out = (struct ingest_outcome){0};
    text_puts(&read_with, PACKAGE_VERSION);
    if (options->smi_columns)
        text_printf(&read_with, " --smi-columns=%s", options->smi_columns);
    ingest.read_with = read_with.bytes;
    int rc = open_run(&ingest) < 0 ? -1 : take_files(&ingest);
    VEC_EACH (const struct input, input, &given->inputs)
        if (rc == 0 && input->stored_run)
            rc = take_stored_run(&ingest, input);
    if (rc == 0)
        rc = finish_run(&ingest);
    run_release(&ingest.before);
    intern_release(&ingest.files);
    VEC_RELEASE(&ingest.entries);
    text_release(&read_with);
    return rc;
}

void ingest_outcome_release(struct ingest_outcome *outcome)
{
    alignment_release(&outcome->alignment);
    run_release(&outcome->run);
}
