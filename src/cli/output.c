/* Runs a command, and writes its result where and how the options say. */
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/outfile.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "import/import.h"
#include "render/render.h"

struct output {
    const struct format *format;
    const char *path; /* NULL for standard output */
    bool announce;    /* we chose the path, so the user must be told */
    struct render_options options;
};

/* Columns of text. The bounds only guard against a senseless $COLUMNS. */
enum { DEFAULT_WIDTH = 100, NARROWEST = 40, WIDEST = 1000 };

static const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++)
        if (!strcasecmp(name, format->name) || !strcasecmp(name, format->ending + 1))
            return format;
    return NULL;
}

static int choose_format(struct invocation *invocation, struct output *out, struct error *err)
{
    const char *name = invocation->options.format;
    const char *choices = command_formats(invocation->command, &invocation->options.arena);
    const char *usual = invocation->command->default_format;
    const char *ending = out->path ? strrchr(path_base(out->path), '.') : NULL;

    out->format = format_named(name ? name : ending ? ending + 1 : usual ? usual : "text");
    if (out->format && strstr(choices, out->format->name))
        return 0;
    if (out->format || name)
        return error_misuse(err, "'%s' is no format of '%s'; choose from %s",
                            out->format ? out->format->name : name, invocation->command->name,
                            choices);
    return error_misuse(err, "the ending of '%s' names no format; add --format=%s", out->path,
                        choices);
}

static void describe_terminal(struct render_options *options, bool is_terminal)
{
    const char *columns = getenv("COLUMNS"), *no_colour = getenv("NO_COLOR");
    struct winsize size;
    int64_t width = DEFAULT_WIDTH;

    if (!(columns && integer_parse(columns, &width)) && is_terminal &&
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
        width = size.ws_col;
    options->width = (int)smaller(larger(width, NARROWEST), WIDEST);
    options->colour =
        is_terminal && !(no_colour && *no_colour) && !same_string(getenv("TERM"), "dumb");
    /* Only now, and only this part: files are read and numbers written one way in every locale. */
    setlocale(LC_CTYPE, "");
    options->ascii = strcmp(nl_langinfo(CODESET), "UTF-8") != 0;
}

static bool is_same_file(const struct stat *file, const char *path)
{
    struct stat other;

    return path &&
           (same_string(path, "-") ? fstat(STDIN_FILENO, &other) : stat(path, &other)) == 0 &&
           other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

/* A damaged recording is one too. */
static bool is_recording(const char *path, const char *smi_columns)
{
    struct recording recording = {0};
    struct stream stream = {0};
    struct error err;

    if (stream_open(&stream, path, NULL, &err) < 0)
        return false;
    source_init(&recording.source, path);
    int rc = import_stream(&stream, &(struct import_options){.smi_columns = smi_columns},
                           &recording, &err);
    recording_release(&recording);
    stream_close(&stream);
    return rc == 0 || err.kind != ERROR_NOT_RECORDING;
}

/* An earlier output may be replaced, but nothing that the user could not make again. */
static int refuse_precious(const struct options *options, const char *path, struct error *err)
{
    struct stat file;
    bool is_file = stat(path, &file) == 0 && S_ISREG(file.st_mode), is_input = false;

    VEC_EACH (const char *const, operand, &options->operands)
        is_input |= is_file && is_same_file(&file, *operand);
    VEC_EACH (const char *const, read, &options->files_read)
        is_input |= is_file && is_same_file(&file, *read);
    const char *what = same_string(path, options->db) || (is_file && store_recognises(path))
                           ? "a store"
                       : is_input                                                   ? "an input"
                       : is_file && is_recording(path, options->ingest.smi_columns) ? "a recording"
                                                                                    : NULL;
    return what
               ? error_misuse(
                     err, "'%s' is %s, which the output would overwrite; name another file with -o",
                     path, what)
               : 0;
}

/* Before any work, so that a mistyped option costs nothing. */
static int output_choose(struct invocation *invocation, struct output *out, struct error *err)
{
    const struct options *options = &invocation->options;
    const char *path = options->output;

    *out = (struct output){.path = same_string(path, "-") ? NULL : path};
    if (choose_format(invocation, out, err) < 0)
        return -1;
    out->announce = !path && out->format->is_file;
    if (out->announce)
        out->path = arena_printf(&invocation->options.arena, "gpumem-%s%s",
                                 invocation->command->name, out->format->ending);
    if (out->path && refuse_precious(options, out->path, err) < 0)
        return -1;
    out->options = (struct render_options){.unit = options->unit,
                                           .only_table = options->table,
                                           .rules = options->request.rules,
                                           .label = options->label,
                                           .no_notes = options->no_notes,
                                           .is_terse = out->format->write == render_text &&
                                                       !options->request.verbose};
    return 0;
}

/* Each name follows ", ". */
static const char *list_tables(const struct result *result, const char *names, struct arena *arena)
{
    VEC_EACH (struct table *const, table, &result->tables)
        names = arena_printf(arena, "%s, %s", names, (*table)->name);
    VEC_EACH (struct result *const, part, &result->parts)
        names = list_tables(*part, names, arena);
    return names;
}

static int output_write(struct output *output, struct invocation *invocation, struct error *err)
{
    const struct result *result = &invocation->result;
    struct outfile file;

    describe_terminal(&output->options, !output->path && isatty(STDOUT_FILENO));
    if (output->options.only_table && !result_table(result, output->options.only_table))
        return error_misuse(err, "there is no table '%s'; choose from%s",
                            output->options.only_table,
                            list_tables(result, "", &invocation->options.arena) + 1);
    struct table *first = render_main_table(result, &output->options);
    if (first && invocation->options.caption)
        first->title = invocation->options.caption;
    if (!output->path) {
        if (output->format->write(result, &output->options, stdout, err) < 0)
            return -1;
        if (fflush(stdout) || ferror(stdout))
            return error_set(err, "cannot write to standard output: %s", strerror(errno));
        return 0;
    }
    if (outfile_open(&file, output->path, err) < 0)
        return -1;
    if (output->format->write(result, &output->options, file.file, err) < 0) {
        outfile_discard(&file);
        return -1;
    }
    if (outfile_commit(&file, err) < 0)
        return -1;
    if (output->announce)
        terminal_say("wrote %s", output->path);
    return 0;
}

static enum target target_of(const struct output *output)
{
    renderer *write = output->format->write;

    if (write == render_perfetto)
        return TARGET_PERFETTO;
    return output->options.only_table ? TARGET_TABLES
           : write == render_html     ? TARGET_PAGE
           : write == render_text     ? TARGET_TERMINAL
                                      : TARGET_TABLES;
}

/* LaTeX leaves these out. */
static void tell_doubts(const struct result *result)
{
    VEC_EACH (struct table *const, table, &result->tables)
        VEC_EACH (const struct note, note, &(*table)->notes)
            if (note->kind == NOTE_DOUBT)
                terminal_say("note: %s%s%s", note->text, note->hint ? " " : "",
                             note->hint ? note->hint : "");
    VEC_EACH (struct result *const, part, &result->parts)
        tell_doubts(*part);
}

int answer(struct invocation *invocation, struct error *err)
{
    const struct command *command = invocation->command;
    struct output output;

    interrupt_install();
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then gives an error, like a full disk */
    if (output_choose(invocation, &output, err) < 0)
        return -1;
    invocation->options.request.target = target_of(&output);
    invocation->options.request.for_flame_graph = output.format->write == render_folded;
    if (command->build) /* not what an ingest stores */
        size_set_unit(invocation->options.unit);
    invocation->result.command = command->name;
    if ((command->build ? answer_from_runs : command->act)(invocation, err) < 0)
        return -1;
    terminal_clear_progress();
    VEC_EACH (const char *, warning, &invocation->result.warnings)
        terminal_say("warning: %s", *warning);
    if (output.format->write == render_latex)
        tell_doubts(&invocation->result);
    /* A build's log should say why it stopped, wherever the result goes. */
    if (invocation->result.threshold_passed && (output.path || output.format->write != render_text))
        terminal_tell(invocation->result.headlines.items[0]);
    return output_write(&output, invocation, err);
}
