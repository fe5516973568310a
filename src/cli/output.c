#include "cli/output.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/text.h"
#include "cli/terminal.h"

enum { DEFAULT_WIDTH = 100, NARROWEST = 40, WIDEST = 1000 };

static const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++)
        if (!strcasecmp(name, format->name) || !strcasecmp(name, format->ending + 1))
            return format;
    return NULL;
}

static int choose_format(const struct invocation *invocation, struct output *out, struct error *err)
{
    const char *name = invocation->options.format;
    const char *usual = invocation->command->default_format;
    const char *ending = out->path ? strrchr(path_base(out->path), '.') : NULL;

    out->format = format_named(name ? name : ending ? ending + 1 : usual ? usual : "text");
    if (out->format)
        return 0;
    if (name)
        return error_misuse(err, "'%s' is no format; choose from %s", name,
                            option_named(invocation->command, "format")->help);
    return error_misuse(err, "the ending of '%s' names no format; add --format=%s", out->path,
                        option_named(invocation->command, "format")->help);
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

int output_choose(const struct invocation *invocation, struct output *out, struct error *err)
{
    const struct options *options = &invocation->options;
    const char *path = options->output;

    *out = (struct output){.path = same_string(path, "-") ? NULL : path};
    if (choose_format(invocation, out, err) < 0)
        return -1;
    if (!path && out->format->is_file) {
        snprintf(out->default_path, sizeof out->default_path, "gpumem-%s%s",
                 invocation->command->name, out->format->ending);
        out->path = out->default_path;
        out->announce = true;
    }
    if (out->path && store_recognises(out->path))
        return error_misuse(err, "'%s' is a store, which the output would overwrite", out->path);
    out->options = (struct render_options){
        .unit = options->unit, .only_table = options->table, .rules = options->request.rules};
    return 0;
}

static void list_tables(const struct result *result, struct text *names)
{
    VEC_EACH (struct table *const, table, &result->tables)
        text_printf(names, "%s%s", names->length ? ", " : "", (*table)->name);
    VEC_EACH (struct result *const, part, &result->parts)
        list_tables(*part, names);
}

static int refuse_table(const struct output *output, const struct result *result, struct error *err)
{
    struct text names = {0};

    list_tables(result, &names);
    error_misuse(err, "there is no table '%s'; choose from %s", output->options.only_table,
                 text_string(&names));
    text_release(&names);
    return -1;
}

int output_write(struct output *output, const struct result *result, struct error *err)
{
    struct outfile file;

    describe_terminal(&output->options, !output->path && isatty(STDOUT_FILENO));
    if (output->options.only_table && !result_table(result, output->options.only_table))
        return refuse_table(output, result, err);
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
