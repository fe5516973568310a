/* The one table of commands. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <stdio.h>

#include "cli/options.h"
#include "pipeline/pipeline.h"
#include "report/reports.h"

enum { ANY_NUMBER = INT32_MAX };

/* One run of the program. */
struct invocation {
    const struct command *command;
    struct arguments arguments;
    struct user_rules rules;
    struct result result;
    bool for_flame_graph;
    int job_status; /* record's, as waitpid gives it */
};

typedef int command_action(struct invocation *invocation, struct error *err);

struct command {
    const char *name, *operands;
    const char *purpose;  /* one line */
    const char *details;  /* for its own --help */
    const char *examples; /* a line each */
    size_t fewest_operands, most_operands;
    option_set options;
    command_action *act;
    report_builder *build;      /* for answer_from_runs */
    const char *default_format; /* NULL for text */
};

/* Ends with a NULL name. */
extern const struct command commands[];

/* store_actions.c */
command_action ingest_paths, list_runs, remove_runs, run_query;
const char *store_path_of(const struct arguments *arguments);
int ingest_options_of(const struct arguments *arguments, struct ingest_options *out,
                      struct error *err);

/* answer.c */
command_action answer_from_runs;

/* help.c */
void help_overview(FILE *out);
void help_command(const struct command *command, FILE *out);

#endif
