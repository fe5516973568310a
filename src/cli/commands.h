/* The one table of commands. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <stdio.h>

#include "cli/options.h"

enum { ANY_NUMBER = INT32_MAX };

/* One run of the program. */
struct invocation {
    const struct command *command;
    struct options options;
    struct result result;
    int job_status; /* record's, as waitpid gives it; else 0 */
};

typedef int command_action(struct invocation *invocation, struct error *err);

struct command {
    const char *heading; /* in --help, of the group that begins with it; else NULL */
    const char *name, *operands;
    const char *purpose;  /* one line */
    const char *details;  /* for its own --help */
    const char *examples; /* a line each */
    size_t fewest_operands, most_operands;
    /* Names in option_table, between spaces, in the order of --help; the rare ones follow a "|". */
    const char *options;
    /* A command has one of these two: it answers from the runs that its operands name, or acts. */
    report_builder *build;
    command_action *act;
    request_check *check;       /* may be NULL */
    const char *default_format; /* NULL for text */
    const char *more_formats;   /* those that only some results fit: "|folded" for a tree */
    bool has_two_sides;         /* --at, --rank and --device take A,B, and one run serves as both */
    bool holds_all_histories;   /* else one is in memory at a time */
    bool needs_no_samples;      /* so each run's are dropped before the next is opened */
    bool runs_a_job;            /* all from the first operand on is the job's command */
};

/* Ends with a NULL name. */
extern const struct command commands[];

/* store_actions.c */
command_action ingest_paths, list_runs, remove_runs, run_query;

/* open_runs.c */
command_action answer_from_runs;
/* A temporary store with just the runs that the words name. The caller closes it also on failure.
 */
int gather_runs(struct invocation *invocation, const char *const *words, size_t count,
                struct store **out, struct error *err);

/* output.c */
command_action answer;

/* help.c */
/* "text|csv|..." */
const char *command_formats(const struct command *command, struct arena *arena);
void help_overview(FILE *out);
void help_command(const struct command *command, FILE *out);

#endif
