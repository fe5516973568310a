/* Which snapshots are one process, and whether the processes are one job. */
#include <string.h>

#include "analysis/replay/dumps.h"
#include "base/text.h"
#include "pipeline/stored.h"

typedef VEC(struct snapshot *) snapshot_list;

static int compare_starts(const void *left, const void *right)
{
    const struct snapshot *a = *(struct snapshot *const *)left,
                          *b = *(struct snapshot *const *)right;

    if (dump_start_us(a) != dump_start_us(b))
        return COMPARE(dump_start_us(a), dump_start_us(b));
    if (dump_end_us(a) != dump_end_us(b))
        return COMPARE(dump_end_us(a), dump_end_us(b));
    return compare_naturally(a->file, b->file);
}

static int add_to_chain(struct store *store, struct dump_chain *chain, struct snapshot *snapshot,
                        snapshot_list *members, struct error *err)
{
    int rc = stored_load_histories(store, snapshot, err);

    if (rc == 0 && dump_chain_add(chain, snapshot))
        VEC_PUSH(members, snapshot);
    stored_drop_histories(snapshot);
    return rc;
}

static int replace_members(struct store *store, int64_t run_id, const snapshot_list *members,
                           struct snapshot *merged, struct error *err)
{
    VEC_EACH (struct snapshot *const, member, members)
        if (store_remove_snapshot(store, (*member)->id, err) < 0)
            return -1;
    if (store_add_snapshot(store, run_id, merged, err) < 0 ||
        store_add_names(store, merged, err) < 0)
        return -1;
    VEC_EACH (struct snapshot *const, member, members)
        if (store_pass_sources(store, (*member)->id, merged->id, err) < 0)
            return -1;
    return stored_derive(store, merged, err);
}

/* Follows the process of the first snapshot through the others, and blanks those that it takes. */
static int merge_process(struct store *store, int64_t run_id, struct snapshot **snapshots,
                         size_t count, int64_t first_new_id, bool *changed, struct error *err)
{
    struct dump_chain chain = {0};
    snapshot_list members = {0};
    const struct snapshot *last = snapshots[0];
    bool has_new = last->id >= first_new_id;
    int rc = 0;

    for (size_t i = 1; rc == 0 && i < count; i++) {
        struct snapshot *next = snapshots[i];
        if (!next || !(has_new || next->id >= first_new_id) || !dumps_may_continue(last, next))
            continue;
        if (!members.count)
            rc = add_to_chain(store, &chain, snapshots[0], &members, err);
        if (rc == 0)
            rc = add_to_chain(store, &chain, next, &members, err);
        if (members.count && *VEC_LAST(&members) == next) {
            has_new = true;
            last = next;
            snapshots[i] = NULL;
        }
    }
    struct snapshot *merged = dump_chain_finish(&chain);
    if (rc == 0 && members.count > 1) {
        *changed = true;
        rc = replace_members(store, run_id, &members, merged, err);
    }
    snapshot_free(merged);
    VEC_RELEASE(&members);
    return rc;
}

int processes_merge_dumps(struct store *store, const struct run *run, int64_t first_new_id,
                          bool *changed, struct error *err)
{
    snapshot_list ordered = {0};
    int rc = 0;

    VEC_EACH (struct snapshot *const, snapshot, &run->snapshots)
        VEC_PUSH(&ordered, *snapshot);
    VEC_SORT(&ordered, compare_starts);
    for (size_t i = 0; rc == 0 && i < ordered.count; i++)
        if (ordered.items[i])
            rc = merge_process(store, run->id, ordered.items + i, ordered.count - i, first_new_id,
                               changed, err);
    VEC_RELEASE(&ordered);
    return rc;
}

/* NULL if this ingest did not name the file. */
static const struct input *input_of(const struct run_inputs *given, const char *file)
{
    VEC_EACH (const struct input, input, &given->inputs)
        if (input->stored_run || strcmp(input->file, file) == 0)
            return input;
    return NULL;
}

/* The user put them together by naming both, or `record` did, which keeps a job to its folder. */
static bool were_put_together(const struct run *run, const struct run_inputs *given, const char *a,
                              const char *b)
{
    const struct input *first = input_of(given, a), *second = input_of(given, b);

    if (!first || !second)
        return false;
    if (first->argument != second->argument || first->stored_run)
        return true;
    VEC_EACH (const struct source, source, &run->sources)
        if (source_has_kind(source, "manifest") && path_same_folder(source->file, a) &&
            path_same_folder(source->file, b))
            return true;
    return false;
}

/* How two snapshots show that they are not of one job; NULL if they do not. */
static const char *sign_of_two_jobs(const struct snapshot *a, const struct snapshot *b)
{
    /* The traces of different ranks need not meet: rings wrap, and hosts' clocks differ. */
    if (known(a->rank) && known(b->rank) && a->rank != b->rank)
        return NULL;
    if (known(dump_end_us(a)) && dump_end_us(a) < dump_start_us(b))
        return "ended before the start of";
    return !path_same_folder(a->file, b->file) && !dumps_keep_step(a, b) ? "is out of step with"
                                                                         : NULL;
}

int processes_check_related(const struct run *run, const struct run_inputs *given,
                            int64_t first_new_id, struct error *err)
{
    VEC_EACH (struct snapshot *const, each, &run->snapshots) {
        VEC_EACH (struct snapshot *const, other, &run->snapshots) {
            const struct snapshot *a = *each, *b = *other;
            const char *sign = larger(a->id, b->id) >= first_new_id ? sign_of_two_jobs(a, b) : NULL;
            if (!sign || were_put_together(run, given, a->file, b->file))
                continue;
            if (smaller(a->id, b->id) < first_new_id)
                return error_set(err,
                                 "run '%s' holds another job: '%s' %s '%s'; keep both with "
                                 "--name=NEW, or overwrite it with --replace",
                                 run->name, a->file, sign, b->file);
            return error_set(
                err,
                "'%s' holds unrelated jobs: '%s' %s '%s'; make a run of each, as in "
                "'gpumem-analyze ingest runs/*/', or add --name=NAME to that if they are one",
                given->path, a->file, sign, b->file);
        }
    }
    return 0;
}
