#include "record/settings.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/units.h"

enum {
    DEFAULT_MAX_ENTRIES = 1000000,
    DEFAULT_INTERVAL_MS = 100,
    MIN_INTERVAL_MS = 10,
    MAX_INTERVAL_MS = 3600 * 1000,
};

/* `choices` ends with NULL, and its first is the default. */
static const char *choose(const char *typed, const char *const *choices)
{
    while (typed && *choices && strcasecmp(typed, *choices) != 0)
        choices++;
    return *choices;
}

static int read_count(const char *option, const char *typed, int64_t *count, struct error *err)
{
    if (typed && (!integer_parse(typed, count) || *count < 1))
        return error_misuse(err, "%s takes a whole number from 1 up, not '%s'", option, typed);
    return 0;
}

/* Only signals that neither the system nor Python sends a job for reasons of its own. */
static int read_signal(const char *typed, int *number, struct error *err)
{
    static const struct {
        const char *name;
        int number;
    } choices[] = {{"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP}, {"QUIT", SIGQUIT}};
    const char *name = strncasecmp(typed, "SIG", 3) == 0 ? typed + 3 : typed;
    int64_t given = 0;

    integer_parse(typed, &given);
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (strcasecmp(name, choices[i].name) == 0 || given == choices[i].number)
            *number = choices[i].number;
    if (given >= SIGRTMIN && given <= SIGRTMAX)
        *number = (int)given;
    if (!*number)
        return error_misuse(err,
                            "--dump-signal takes USR1, USR2, HUP, QUIT or the number of a "
                            "real-time signal, not '%s'",
                            typed);
    return 0;
}

static int read_interval(const char *typed, int64_t *interval_ms, struct error *err)
{
    char *unit;
    double ms = strtod(typed, &unit);

    unit += strspn(unit, " ");
    ms *= strcasecmp(unit, "s") == 0 ? 1000 : !*unit || strcasecmp(unit, "ms") == 0;
    if (!(ms >= MIN_INTERVAL_MS && ms <= MAX_INTERVAL_MS))
        return error_misuse(err, "--interval takes milliseconds, from 10 to 3600000, not '%s'",
                            typed);
    *interval_ms = (int64_t)ms;
    return 0;
}

int record_settings_read(const struct record_options *options, struct record_settings *settings,
                         struct error *err)
{
    *settings = (struct record_settings){
        .context =
            choose(options->context, (const char *const[]){"alloc", "all", "state", "none", NULL}),
        .stacks = choose(options->stacks, (const char *const[]){"python", "all", NULL}),
        .max_entries = DEFAULT_MAX_ENTRIES,
        .interval_ms = DEFAULT_INTERVAL_MS,
        .interval_is_chosen = options->interval != NULL,
    };
    if (!options->folder || !*options->folder || !options->command || !options->command[0])
        return error_misuse(err, "record needs a folder and a command, as in "
                                 "'gpumem-analyze record -o run/ -- python train.py'");
    if (!settings->context)
        return error_misuse(err, "--context takes alloc, all, state or none, not '%s'",
                            options->context);
    if (!settings->stacks)
        return error_misuse(err, "--stacks takes python or all, not '%s'", options->stacks);
    if (read_count("--steps", options->steps, &settings->steps, err) < 0 ||
        read_count("--max-entries", options->max_entries, &settings->max_entries, err) < 0 ||
        (options->dump_signal &&
         read_signal(options->dump_signal, &settings->dump_signal, err) < 0) ||
        (options->interval && read_interval(options->interval, &settings->interval_ms, err) < 0))
        return -1;
    return 0;
}
