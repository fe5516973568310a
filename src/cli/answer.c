/* The commands that answer from runs: their options become a request for a report. */
#include <string.h>

#include "base/text.h"
#include "cli/open_runs.h"
#include "import/user_files.h"

/* One side of "A,B", or all of a value that has no comma. */
static const char *side_of(struct arena *arena, const char *value, int side)
{
    const char *comma = value ? strchr(value, ',') : NULL;

    if (!comma || side < 0)
        return value;
    return side ? comma + 1 : arena_strndup(arena, value, (size_t)(comma - value));
}

static int parse_ordinal(const char *text, const char *option, int64_t *out, struct error *err)
{
    *out = NO_VALUE;
    if (text && (!integer_parse(starts_with(text, "cuda:") ? text + 5 : text, out) || *out < 0))
        return error_misuse(err, "--%s takes a number from 0, not '%s'", option, text);
    return 0;
}

/* `side` is -1 for a command that has only one. */
static int parse_selection(const struct invocation *invocation, int side, struct selection *out,
                           struct error *err)
{
    const char *const *values = invocation->arguments.values;
    struct arena arena = {0};
    const char *at = side_of(&arena, values[OPTION_AT], side);
    int rc = 0;

    *out = (struct selection){.at_given = at};
    if (parse_ordinal(side_of(&arena, values[OPTION_RANK], side), "rank", &out->rank, err) < 0 ||
        parse_ordinal(side_of(&arena, values[OPTION_DEVICE], side), "device", &out->device, err) <
            0 ||
        (at && when_parse(at, &out->at, err) < 0))
        rc = -1;
    else if (out->at.kind == WHEN_EACH && invocation->command->build != report_table)
        rc = error_misuse(err, "--at=each is no one moment, so only 'table' takes it");
    arena_release(&arena);
    return rc;
}

/* Exactly one of `rules` and `published` is given. */
static int read_user_file(const char *path, struct user_rules *rules, struct published *published,
                          struct error *err)
{
    struct stream stream = {0};

    if (!path)
        return 0;
    int rc = stream_open(&stream, path, NULL, err);
    if (rc == 0) {
        stream_decode_text(&stream);
        rc = rules ? user_rules_read(&stream, rules, err) : published_read(&stream, published, err);
        rc |= stream_check(&stream, err);
    }
    stream_close(&stream);
    return rc < 0 ? error_prefix(err, "'%s'", path) : 0;
}

static int build(struct invocation *invocation, struct request *request, struct error *err)
{
    struct open_runs runs;
    int rc = open_runs(invocation, &runs, err);

    if (rc == 0) {
        struct subject *twice[] = {runs.subjects.items[0], runs.subjects.items[0]};
        bool against_itself = invocation->command->build == report_diff && runs.subjects.count == 1;
        request->subjects = against_itself ? twice : runs.subjects.items;
        request->subject_count = against_itself ? COUNT_OF(twice) : runs.subjects.count;
        rc = invocation->command->build(request, &invocation->result, err);
        request->subjects = NULL;
    }
    open_runs_close(&runs);
    return rc;
}

int answer_from_runs(struct invocation *invocation, struct error *err)
{
    const char *const *values = invocation->arguments.values;
    bool has_sides = invocation->command->build == report_diff;
    struct published published = {0};
    struct request request = {
        .per_rank = values[OPTION_PER_RANK],
        .columns = values[OPTION_COLUMNS],
        .against = values[OPTION_AGAINST] ? &published : NULL,
        .by = values[OPTION_BY],
        .rows = values[OPTION_ROWS],
        .points = values[OPTION_POINTS],
        .fail_above = values[OPTION_FAIL_ABOVE],
        .metric = values[OPTION_METRIC],
        .confs = {invocation->arguments.confs.items, invocation->arguments.confs.count, 0},
        .limit = values[OPTION_LIMIT],
        .gpu_memory = values[OPTION_GPU_MEMORY],
        .sizes = values[OPTION_SIZES],
        .predict = values[OPTION_PREDICT],
        .for_flame_graph = invocation->for_flame_graph,
    };
    int rc = -1;

    if (parse_selection(invocation, has_sides ? 0 : -1, &request.selection, err) == 0 &&
        parse_selection(invocation, has_sides ? 1 : -1, &request.second_selection, err) == 0 &&
        read_user_file(values[OPTION_RULES], &invocation->rules, NULL, err) == 0 &&
        read_user_file(values[OPTION_AGAINST], NULL, &published, err) == 0)
        rc = build(invocation, &request, err);
    VEC_RELEASE(&published.figures);
    arena_release(&published.arena);
    return rc;
}
