/* Finds the command, runs it, writes its result, and turns the outcome into an exit status. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

enum { EXIT_MISUSE = 2, EXIT_THRESHOLD = 3 };

static void die_of_exhaustion(void)
{
    fputs(PACKAGE_NAME
          ": out of memory; read fewer files at once with --jobs=1, or use a machine with more\n",
          stderr);
    interrupt_abandon(0);
}

static const struct command *command_named(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (same_string(command->name, name))
            return command;
    return NULL;
}

/* Ends as the recorded job did, so that a shell or scheduler cannot tell that we were there. */
static int mirror_job(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    interrupt_end_by(WTERMSIG(status));
}

/* Returns the exit status, or -1. */
static int run_command(struct invocation *invocation, int count, char **words, struct error *err)
{
    const struct command *command = invocation->command;
    struct options *options = &invocation->options;

    if (options_parse(command, count, words, options, err) < 0)
        return -1;
    if (options->help) {
        help_command(command, stdout);
        return EXIT_SUCCESS;
    }
    if (options->operands.count < command->fewest_operands ||
        options->operands.count > command->most_operands)
        return error_misuse(
            err, "%s; the usage is '" PACKAGE_NAME " %s %s'%s",
            options->operands.count < command->fewest_operands ? "too few arguments"
                                                               : "too many arguments",
            command->name, command->operands,
            command->build && command->most_operands == 1
                ? ", and several files of one run go in a folder or through 'ingest --name'"
                : "");
    if ((command->runs_a_job ? command->act : answer)(invocation, err) < 0)
        return -1;
    return invocation->result.threshold_passed ? EXIT_THRESHOLD
                                               : mirror_job(invocation->job_status);
}

static int run_without_command(const char *first, const char *word, const char *topic)
{
    if (same_string(word, "help") && command_named(topic)) {
        help_command(command_named(topic), stdout);
    } else if (same_string(word, "help") || same_string(first, "--help") ||
               same_string(first, "-h")) {
        help_overview(stdout);
    } else if (same_string(first, "--version")) {
        puts(PACKAGE_STRING);
    } else {
        if (word && access(word, F_OK) == 0)
            terminal_say("'%s' is no command; to look at it, try '" PACKAGE_NAME " summary %s'",
                         word, word);
        else if (word)
            terminal_say("'%s' is no command; '" PACKAGE_NAME " --help' lists them", word);
        else
            help_overview(stderr);
        return EXIT_MISUSE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct invocation invocation = {.options.record.program = argv[0]};
    struct error err;

    if (argc < 1)
        return EXIT_MISUSE;
    memory_set_exhaustion_handler(die_of_exhaustion);
    if (argc == 4 && same_string(argv[1], UNDO_OPTION)) {
        store_undo(argv[3]);
        interrupt_end_by((int)strtol(argv[2], NULL, 10));
    }
    int position = 1 + options_find_command(argc - 1, argv + 1);
    invocation.command = command_named(argv[position]);
    if (!invocation.command)
        return run_without_command(argv[1], argv[position],
                                   position < argc ? argv[position + 1] : NULL);
    memmove(argv + 2, argv + 1, (size_t)(position - 1) * sizeof *argv); /* options may come first */
    int status = run_command(&invocation, argc - 2, argv + 2, &err);
    if (status < 0) {
        terminal_tell(err.message);
        if (err.kind == ERROR_MISUSE)
            fprintf(stderr, "See '" PACKAGE_NAME " %s --help'.\n", invocation.command->name);
        status = err.kind == ERROR_MISUSE ? EXIT_MISUSE : EXIT_FAILURE;
    }
    result_release(&invocation.result);
    options_release(&invocation.options);
    return status;
}
