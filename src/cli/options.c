/* Not getopt_long, which takes abbreviations: a script that used one would break with the next new
 * option. */
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

enum { MOST_DEFAULT_JOBS = 8 }; /* each holds a whole snapshot in memory */

struct given {
    const struct option *option;
    const char *text;
};

const struct option *option_named(const struct command *command, const char *name)
{
    struct arena arena = {0};
    bool is_listed = same_string(name, "help");

    for (char **listed = list_split(&arena, command->options, " "); *listed; listed++)
        is_listed |= same_string(*listed, name);
    arena_release(&arena);
    for (const struct option *option = option_table; is_listed && option->name; option++)
        if (same_string(option->name, name) &&
            (!option->only_for || same_string(option->only_for, command->name)))
            return option;
    return NULL;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

/* Among those of `command`, or all if that is NULL. The text is a value in the same word. */
static struct given find_option(const struct command *command, const char *word)
{
    size_t length = strcspn(word + 2, "=");

    for (const struct option *option = option_table; option->name; option++) {
        bool by_name = word[1] == '-' && strlen(option->name) == length &&
                       !strncmp(word + 2, option->name, length);
        const char *rest = word + 2 + (by_name ? length : 0);

        if ((by_name || word[1] == option->letter) &&
            (!command || option_named(command, option->name) == option))
            return (struct given){option, *rest ? rest + by_name : NULL};
    }
    return (struct given){0};
}

int options_find_command(int count, char *const *words)
{
    int position = 0;

    for (; position < count && is_option(words[position]); position++) {
        struct given given = find_option(NULL, words[position]);
        position += given.option && given.option->value && !given.text;
    }
    return position < count ? position : count;
}

/* Returns the number of words taken, or -1. */
static int take_option(const struct command *command, const char *word, const char *next,
                       struct given *out, struct error *err)
{
    *out = find_option(command, word);
    const struct option *option = out->option;
    bool is_attached = out->text;

    if (!option)
        return error_misuse(err, "there is no option '%.*s' here", (int)strcspn(word, "="), word);
    if (!option->value)
        return is_attached ? error_misuse(err, "--%s takes no value", option->name) : 1;
    if (!is_attached && next && !starts_with(next, "--"))
        out->text = next;
    if (!out->text || (!*out->text && !option->may_be_empty))
        return error_misuse(err, "--%s needs a value: --%s=%s", option->name, option->name,
                            option->value);
    return is_attached ? 1 : 2;
}

static int type_values(const struct command *command, const struct given *given, int count,
                       struct options *out, struct error *err)
{
    for (const struct option *option = option_table; option->name && !out->help; option++) {
        struct typing typing = {option, option->fallback, (char *)out + option->field, command, out,
                                err};

        if (typing.text && option->parse(&typing) < 0)
            return -1;
        for (int i = 0; i < count; i++) {
            typing.text = given[i].text;
            if (given[i].option == option && option->parse(&typing) < 0)
                return -1;
        }
    }
    return 0;
}

int options_parse(const struct command *command, int count, char *const *words, struct options *out,
                  struct error *err)
{
    struct given *given = arena_alloc(&out->arena, ((size_t)count + 1) * sizeof *given);
    bool only_operands = false;
    const char *db = getenv("GPUMEM_DB");

    out->db = db && *db ? db : "gpumem.db";
    out->ingest.jobs = smaller(larger(sysconf(_SC_NPROCESSORS_ONLN), 1), MOST_DEFAULT_JOBS);
    out->ingest.progress = terminal_progress;
    out->request.selection = (struct selection){.rank = NO_VALUE, .device = NO_VALUE};
    out->request.second_selection = out->request.selection;
    for (int i = 0, taken; i < count; i += taken) {
        taken = 1;
        if (only_operands || !is_option(words[i])) {
            VEC_PUSH(&out->operands, words[i]);
            only_operands |= command->runs_a_job;
        } else if (strcmp(words[i], "--") == 0) {
            only_operands = true;
        } else if ((taken = take_option(command, words[i], i + 1 < count ? words[i + 1] : NULL,
                                        &given[i], err)) < 0) {
            return -1;
        }
    }
    VEC_PUSH(&out->operands, NULL);
    out->operands.count--;
    return type_values(command, given, count, out, err);
}

void options_release(struct options *options)
{
    VEC_RELEASE(&options->operands);
    VEC_RELEASE(&options->files_read);
    user_rules_release(&options->rules);
    VEC_RELEASE(&options->published.figures);
    arena_release(&options->published.arena);
    arena_release(&options->arena);
}
