#include <string.h>

#include "base/parse.h"
#include "cli/commands.h"

/* All but the longest options end before HELP_COLUMN, where their descriptions begin. */
enum { WIDTH = 100, HELP_COLUMN = 32 };

/* The cursor is at `column`, to which later lines are indented. */
static void print_wrapped(FILE *out, const char *text, int column)
{
    for (size_t room = (size_t)(WIDTH - column); strlen(text) > room;) {
        size_t length = room;
        while (length && text[length] != ' ')
            length--;
        /* A list of choices that fills a line of its own is broken after a bar. */
        for (size_t bar = room; !length && bar; bar--)
            length = text[bar - 1] == '|' ? bar : 0;
        length = length ? length : strcspn(text, " ");
        fprintf(out, "%.*s\n%*s", (int)length, text, column, "");
        text += length + (text[length] == ' ');
    }
    fprintf(out, "%s\n", text);
}

static void print_examples(FILE *out, const char *lines)
{
    fputs("\nExamples:\n", out);
    for (size_t length; (length = strcspn(lines, "\n")); lines += length + 1)
        fprintf(out, "  " PACKAGE_NAME " %.*s\n", (int)length, lines);
}

const char *command_formats(const struct command *command, struct arena *arena)
{
    return arena_printf(arena, "text|csv|json|markdown|latex|xlsx|html%s",
                        command->more_formats ? command->more_formats : "");
}

static void print_option(FILE *out, const struct option *option, const struct command *command,
                         struct arena *arena)
{
    int column = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "  ");

    column += fprintf(out, "--%s%s%s", option->name, option->value ? "=" : "",
                      option->value ? option->value : "");
    if (column >= HELP_COLUMN) {
        fputc('\n', out);
        column = 0;
    }
    fprintf(out, "%*s", HELP_COLUMN - column, "");
    print_wrapped(out, option->help ? option->help : command_formats(command, arena), HELP_COLUMN);
}

void help_overview(FILE *out)
{
    fputs("Usage: " PACKAGE_NAME " COMMAND [OPTION...] [RUN...]\n\n"
          "Answers \"where did my GPU memory go?\" from PyTorch snapshots, nvidia-smi logs and "
          "CUPTI dumps.\n",
          out);
    for (const struct command *command = commands; command->name; command++) {
        if (command->heading)
            fprintf(out, "\n%s\n", command->heading);
        fprintf(out, "  %-12s %s\n", command->name, command->purpose);
    }
    fputs("\nA RUN is a folder or file of recordings, - for standard input, or the name of a "
          "stored run.\n",
          out);
    fputs("Exit status: 0 done, 1 bad input or failure, 2 misuse, 3 a check failed.\n"
          "See '" PACKAGE_NAME " COMMAND --help', '" PACKAGE_NAME
          " --version' and 'man " PACKAGE_NAME "'.\n",
          out);
}

void help_command(const struct command *command, FILE *out)
{
    struct arena arena = {0};

    fprintf(out, "Usage: " PACKAGE_NAME " %s [OPTION...] %s\n\n%s: %s\n", command->name,
            command->operands, command->name, command->purpose);
    if (command->details)
        print_wrapped(out, command->details, 0);
    print_examples(out, command->examples);
    fputs("\nOptions:\n", out);
    for (char **name = list_split(&arena, command->options, " "); *name; name++)
        if (**name == '|')
            fputs("\nOptions that are seldom needed:\n", out);
        else
            print_option(out, option_named(command, *name), command, &arena);
    print_option(out, option_named(command, "help"), command, &arena);
    arena_release(&arena);
}
