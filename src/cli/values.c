/* The parsers that the rows of option_table name. An option that is repeated is parsed each time:
 * the last value wins, unless its parser collects them. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "analysis/align/overrides.h"
#include "analysis/findings/findings.h"
#include "analysis/replay/moment.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/commands.h"
#include "import/user_files.h"
#include "report/table/sheet.h"

/* Each size or setting costs several replays of the trace. */
enum { MOST_ITEMS = 1000 };

/* Appends to a list, which the options' arena holds. Evaluates to 0 or -1. */
#define COLLECT(typing, list, item)                                                                \
    ((list)->count == MOST_ITEMS                                                                   \
         ? refuse(typing, WORDS(typing, "up to %d items", MOST_ITEMS))                             \
         : ((list)->items =                                                                        \
                (list)->items ? (list)->items                                                      \
                              : arena_alloc(&(typing)->options->arena, MOST_ITEMS * sizeof(item)), \
            (list)->items[(list)->count++] = (item), 0))

/* Fails, saying what the option takes. */
static int refuse(const struct typing *typing, const char *wanted)
{
    return error_misuse(typing->err, "--%s takes %s, not '%s'", typing->option->name, wanted,
                        typing->text);
}

#define WORDS(typing, ...) arena_printf(&(typing)->options->arena, __VA_ARGS__)

static char **items_of(const struct typing *typing, const char *separators)
{
    return list_split(&typing->options->arena, typing->text, separators);
}

/* `names` has `count` choices, and NULL for a number that is none. */
static int refuse_choice(const struct typing *typing, const char *word, const char *const *names,
                         int count)
{
    const char *list = names[0];

    for (int i = 1; i < count; i++)
        list = names[i] ? WORDS(typing, "%s, %s", list, names[i]) : list;
    return error_misuse(typing->err, "--%s: there is no '%s'; choose from %s", typing->option->name,
                        word, list);
}

/* The position of `word`, in any letter case; else fails. */
static int choose(const struct typing *typing, const char *word, const char *const *names,
                  int count)
{
    for (int i = 0; i < count; i++)
        if (strcasecmp(word, names[i]) == 0)
            return i;
    return refuse_choice(typing, word, names, count);
}

int parse_flag(const struct typing *typing)
{
    *(bool *)typing->field = true;
    return 0;
}

int parse_text(const struct typing *typing)
{
    *(const char **)typing->field = typing->text;
    return 0;
}

int parse_run_name(const struct typing *typing)
{
    if (strchr(typing->text, '/') || strcmp(typing->text, "-") == 0)
        return error_misuse(
            typing->err, "'%s' would be taken for a path; choose a name without '/'", typing->text);
    return parse_text(typing);
}

/* A key becomes a column of `trend`, so it must not be mistaken for one of the others. */
int parse_tag(const struct typing *typing)
{
    static const char *const taken[] = {"run", "label", "largest_jump", "cause", "died", "remark"};
    size_t length =
        strspn(typing->text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    struct tag tag = {WORDS(typing, "%.*s", (int)length, typing->text), typing->text + length};
    bool is_taken = ends_with(tag.key, "bytes");

    if (!length || *tag.value++ != '=')
        return refuse(typing, "KEY=VALUE, with a key of letters, digits and _-.");
    if (!*tag.value)
        return error_misuse(typing->err, "--tag=%s has no value; is a variable unset?",
                            typing->text);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        is_taken |= same_string(tag.key, taken[i]);
    if (is_taken)
        return error_misuse(typing->err,
                            "--tag: '%s' would clash with a column of 'trend'; choose another key",
                            tag.key);
    return COLLECT(typing, &typing->options->ingest.tags, tag);
}

int parse_choice(const struct typing *typing)
{
    char **choice = list_split(&typing->options->arena, typing->option->value, "|");

    while (*choice && strcasecmp(*choice, typing->text) != 0)
        choice++;
    *(const char **)typing->field = *choice;
    return *choice ? 0 : refuse(typing, WORDS(typing, "one of %s", typing->option->value));
}

int parse_count(const struct typing *typing)
{
    int64_t least = typing->option->least, most = typing->option->most, *count = typing->field;

    if (integer_parse(typing->text, count) && *count >= least && (!most || *count <= most))
        return 0;
    return most
               ? refuse(typing, WORDS(typing, "a number from %" PRId64 " to %" PRId64, least, most))
               : refuse(typing, WORDS(typing, "a whole number from %" PRId64 " up", least));
}

int parse_size(const struct typing *typing)
{
    const struct option *option = typing->option;
    int64_t *bytes = typing->field;

    if (!size_parse(typing->text, bytes))
        return refuse(typing, "a size such as 24GiB");
    if (*bytes < option->least)
        return error_misuse(typing->err, "--%s=%s is under %g MiB; give its unit, as in --%s=24GiB",
                            option->name, typing->text, (double)option->least / MIB, option->name);
    return 0;
}

int parse_interval(const struct typing *typing)
{
    int64_t least = typing->option->least, most = typing->option->most;
    double seconds;

    if (!duration_parse(typing->text, 1e-3, &seconds) || seconds * 1e3 < (double)least ||
        seconds * 1e3 > (double)most)
        return refuse(typing,
                      WORDS(typing, "milliseconds, from %" PRId64 " to %" PRId64, least, most));
    *(int64_t *)typing->field = llround(seconds * 1e3);
    return 0;
}

/* Only signals that neither the system nor Python sends a job for reasons of its own. */
int parse_signal(const struct typing *typing)
{
    static const struct {
        const char *name;
        int number;
    } choices[] = {{"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP}, {"QUIT", SIGQUIT}};
    const char *name = typing->text + (strncasecmp(typing->text, "SIG", 3) == 0 ? 3 : 0);
    int64_t given = 0, *number = typing->field;

    integer_parse(typing->text, &given);
    *number = given >= SIGRTMIN && given <= SIGRTMAX ? given : 0;
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (strcasecmp(name, choices[i].name) == 0 || given == choices[i].number)
            *number = choices[i].number;
    return *number ? 0
                   : refuse(typing, "USR1, USR2, HUP, QUIT or the number of a real-time signal");
}

int parse_rows(const struct typing *typing)
{
    int64_t rows = 0;

    if (!same_string(typing->text, "all") && (!integer_parse(typing->text, &rows) || rows < 0))
        return refuse(typing, "a number, or 'all'");
    *(size_t *)typing->field = rows ? (size_t)rows : SIZE_MAX;
    return 0;
}

int parse_unit(const struct typing *typing)
{
    const struct unit **unit = typing->field;

    *unit = unit_named(typing->text, strlen(typing->text));
    return *unit ? 0 : refuse(typing, "B, KiB, MiB, GiB, TiB, kB, MB, GB or TB");
}

int parse_override(const struct typing *typing)
{
    override_list checked;

    parse_text(typing);
    return overrides_parse(&typing->options->ingest.overrides, &typing->options->arena, &checked,
                           typing->err);
}

/* Parses the value into each selection. A command with two sides also takes "A,B". */
static int parse_sides(const struct typing *typing, option_parser *parse_side)
{
    const struct request *request = &typing->options->request;
    const char *comma = typing->command->has_two_sides ? strchr(typing->text, ',') : NULL;
    struct typing first = *typing, second = *typing;

    second.field = (char *)first.field +
                   ((const char *)&request->second_selection - (const char *)&request->selection);
    if (comma) {
        first.text =
            arena_strndup(&typing->options->arena, typing->text, (size_t)(comma - typing->text));
        second.text = comma + 1;
    }
    return parse_side(&first) < 0 ? -1 : parse_side(&second);
}

static int parse_one_ordinal(const struct typing *typing)
{
    const char *digits = typing->text + (starts_with(typing->text, "cuda:") ? 5 : 0);
    int64_t *number = typing->field;

    return integer_parse(digits, number) && *number >= 0 ? 0 : refuse(typing, "a number from 0");
}

int parse_ordinal(const struct typing *typing)
{
    return parse_sides(typing, parse_one_ordinal);
}

static int parse_one_moment(const struct typing *typing)
{
    struct when *when = typing->field;

    if (when_parse(typing->text, when, typing->err) < 0)
        return -1;
    if (when->kind == WHEN_EACH && typing->command->build != report_table)
        return error_misuse(typing->err, "--at=each is no one moment, so only 'table' takes it");
    return 0;
}

int parse_moment(const struct typing *typing)
{
    struct request *request = &typing->options->request;

    request->selection.at_given = request->second_selection.at_given = true;
    return parse_sides(typing, parse_one_moment);
}

/* It goes into the LaTeX as it is. */
int parse_label(const struct typing *typing)
{
    for (const char *next = typing->text; *next; next++)
        if (!isalnum((unsigned char)*next) && !strchr(":._-/+", *next))
            return refuse(typing, "letters, digits and any of :._-/+");
    return parse_text(typing);
}

/* Names that have commas are set apart by semicolons. */
int parse_row_names(const struct typing *typing)
{
    char **names = items_of(typing, strchr(typing->text, ';') ? ";" : ",");

    for (char **name = names; *name; name++)
        for (char **earlier = names; earlier < name; earlier++)
            if (same_string(*earlier, *name))
                return refuse(typing, "a different name for each run");
    *(char ***)typing->field = names;
    return 0;
}

int parse_tag_keys(const struct typing *typing)
{
    *(char ***)typing->field = items_of(typing, ",");
    return 0;
}

int parse_sizes(const struct typing *typing)
{
    size_list *sizes = typing->field;
    struct extent size;

    sizes->count = 0;
    for (char **word = items_of(typing, ", "); *word; word++) {
        if (!extent_parse(*word, &size))
            return refuse(typing, "batch sizes such as 2,4, or shapes such as 64x96x96");
        if (COLLECT(typing, sizes, size) < 0)
            return -1;
    }
    return 0;
}

int parse_by(const struct typing *typing)
{
    struct dimensions *by = typing->field;
    const char *names[DIMENSION_COUNT];

    for (int i = 0; i < DIMENSION_COUNT; i++)
        names[i] = dimension_names[i];
    by->count = 0;
    for (char **word = items_of(typing, ", "); *word; word++) {
        int found = choose(typing, *word, names, DIMENSION_COUNT);
        if (found < 0)
            return -1;
        for (size_t i = 0; i < by->count; i++)
            if ((int)by->items[i] == found)
                return error_misuse(typing->err, "--by names '%s' twice; give it once", *word);
        by->items[by->count++] = found;
    }
    return 0;
}

int parse_columns(const struct typing *typing)
{
    struct request *request = &typing->options->request;
    const char *names[FIELD_COUNT];

    for (int i = 0; i < FIELD_COUNT; i++)
        names[i] = i == FIELD_OTHER ? NULL : sheet_field_name(request->rules, i);
    request->columns.count = 0;
    for (char **word = items_of(typing, ","); *word; word++) {
        int field = sheet_field_named(request->rules, *word);
        if (field < 0)
            return refuse_choice(typing, *word, names, FIELD_COUNT);
        if (COLLECT(typing, &request->columns, field) < 0)
            return -1;
    }
    return 0;
}

int parse_recipe(const struct typing *typing)
{
    struct recipe recipe;

    if (recipe_parse(typing->text, &recipe, typing->err) < 0)
        return error_prefix(typing->err, "--with");
    return COLLECT(typing, &typing->options->request.recipes, recipe);
}

int parse_conf(const struct typing *typing)
{
    struct asked_conf asked = {.text = typing->text};

    if (conf_parse(asked.text, &asked.conf, typing->err) < 0)
        return error_prefix(typing->err, "--conf");
    return COLLECT(typing, &typing->options->request.confs, asked);
}

int parse_kinds(const struct typing *typing)
{
    const char *names[FINDING_KIND_COUNT];

    for (int i = 0; i < FINDING_KIND_COUNT; i++)
        names[i] = detectors[i].name;
    for (char **word = items_of(typing, ", "); *word; word++) {
        int kind = choose(typing, *word, names, FINDING_KIND_COUNT);
        if (kind < 0 || COLLECT(typing, &typing->options->request.fail_on, kind) < 0)
            return -1;
    }
    return 0;
}

int parse_metric(const struct typing *typing)
{
    struct request *request = &typing->options->request;
    const char *names[METRIC_COUNT];

    for (int i = 0; i < METRIC_COUNT; i++)
        names[i] = metrics[i].name;
    int found = choose(typing, typing->text, names, METRIC_COUNT);
    request->metric = found;
    request->metric_given = true;
    return found < 0 ? -1 : 0;
}

int parse_threshold(const struct typing *typing)
{
    struct threshold *threshold = typing->field;
    const char *text = typing->text + (*typing->text == '+');
    int64_t bare;
    char *end;

    *threshold = (struct threshold){.text = typing->text, .percent = NAN};
    if (integer_parse(text, &bare) && bare > 0 && bare <= 100)
        return error_misuse(typing->err, "--fail-above=%s lacks a unit; write %s%% or %sMiB", text,
                            text, text);
    if (size_parse(text, &threshold->bytes))
        return 0;
    threshold->percent = strtod(text, &end);
    if (end > text && end == text + strspn(text, "0123456789.") &&
        same_string(end + strspn(end, " "), "%"))
        return 0;
    return refuse(typing, "a share such as 5% or a size such as 200MiB");
}

/* Exactly one of `rules` and `published` is given. */
static int read_user_file(const struct typing *typing, struct user_rules *rules,
                          struct published *published)
{
    struct error *err = typing->err;
    struct stream stream = {0};
    int rc = stream_open(&stream, typing->text, NULL, err);

    VEC_PUSH(&typing->options->files_read, typing->text);
    if (rc == 0)
        rc = rules ? user_rules_read(&stream, rules, err) : published_read(&stream, published, err);
    stream_close(&stream);
    return rc < 0 ? error_prefix(err, "'%s'", typing->text) : 0;
}

int parse_rules(const struct typing *typing)
{
    user_rules_release(typing->field);
    typing->options->request.rules = typing->field;
    return read_user_file(typing, typing->field, NULL);
}

int parse_against(const struct typing *typing)
{
    typing->options->published.figures.count = 0;
    typing->options->request.against = typing->field;
    return read_user_file(typing, NULL, typing->field);
}
