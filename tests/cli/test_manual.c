/* Runs the examples of docs/. In a ```console block, "$ " starts a command and the lines under it
 * are an excerpt of its output. Only figures, the numbers with a decimal point, are compared, so
 * that the output may be reworded. */
#include <ctype.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "support.h"

#define BLOCK_START "```console\n"

/* The first figure from `*cursor` on, which moves past it; NULL if there is none. */
static const char *next_figure(const char **cursor)
{
    for (const char *at = *cursor; *(at += strcspn(at, "0123456789"));) {
        const char *start = at;

        at += strspn(at, "0123456789");
        if (*at == '.' && isdigit((unsigned char)at[1])) {
            *cursor = at + 1 + strspn(at + 1, "0123456789");
            return formatted("%.*s", (int)(*cursor - start), start);
        }
    }
    return NULL;
}

/* What follows the first `figure` in `output`. */
static const char *after_figure(const char *output, const char *figure, const char *where)
{
    for (const char *cursor = output, *found; (found = next_figure(&cursor));)
        if (same_string(found, figure))
            return cursor;
    fail_msg("%s: %s is not in\n%s", where, figure, output);
    return output;
}

/* `example` is a command and its excerpt, whose figures must come in the output's order. */
static const char *run_example(const char *example)
{
    const char *excerpt = strchr(example, '\n');

    while (excerpt[-1] == '\\')
        excerpt = strchr(excerpt + 1, '\n');

    const char *command = formatted("%.*s", (int)(excerpt - example), example);
    struct outcome outcome =
        run_program(NULL, (const char *const[]){"env", formatted("PATH=bin:%s", getenv("PATH")),
                                                "sh", "-c", command, NULL});
    const char *rest = outcome.out;

    if (outcome.status != (strstr(excerpt, "FAILED") ? 3 : 0))
        fail_msg("%s: exit %d: %s", command, outcome.status, outcome.err);
    for (const char *figure; (figure = next_figure(&excerpt));)
        rest = after_figure(rest, figure, command);
    return outcome.out;
}

/* Returns all that the page's commands printed. */
static const char *run_examples(const char *page)
{
    const char *outputs = "";

    while ((page = strstr(page, BLOCK_START))) {
        page += strlen(BLOCK_START);
        while (starts_with(page, "$ ")) {
            const char *next = strstr(page, "\n$ "), *end = strstr(page, "\n```") + 1;

            if (next && next < end)
                end = next + 1;
            outputs = formatted("%s%s", outputs,
                                run_example(formatted("%.*s", (int)(end - page - 2), page + 2)));
            page = end;
        }
    }
    return outputs;
}

/* The root of a source tree, with a job that does nothing and no GPU. */
static void lay_out_folder(void)
{
    write_file("bin/python", "#!/bin/sh\n");
    write_file("bin/nvidia-smi", "#!/bin/sh\nexit 1\n");
    assert_int_equal(chmod("bin/python", 0700) | chmod("bin/nvidia-smi", 0700) |
                         symlink(program_path(), "bin/gpumem-analyze") |
                         symlink(source_path("fixtures"), "fixtures"),
                     0);
}

static void the_guide_quotes_only_what_its_commands_print(void **state)
{
    const char *guide = read_file(source_path("docs/guide.md"), NULL), *outputs;

    (void)state;
    lay_out_folder();
    outputs = run_examples(guide);
    for (const char *figure; (figure = next_figure(&guide));)
        after_figure(outputs, figure, "docs/guide.md");
    assert_contains(read_file("memory.tex", NULL), "\\label{tab:memory}");
}

static void the_examples_of_other_pages_hold(void **state)
{
    glob_t pages;
    size_t printed = 0;

    (void)state;
    lay_out_folder();
    assert_int_equal(symlink(source_path("docs"), "docs"), 0);
    assert_int_equal(glob("docs/*.md", 0, NULL, &pages), 0);
    for (size_t i = 0; i < pages.gl_pathc; i++)
        if (!same_string(pages.gl_pathv[i], "docs/guide.md"))
            printed += strlen(run_examples(read_file(pages.gl_pathv[i], NULL)));
    globfree(&pages);
    assert_true(printed > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_guide_quotes_only_what_its_commands_print),
        scratch_test(the_examples_of_other_pages_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
