#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "support.h"

/* As roff writes it. */
static const char *escaped(const char *name)
{
    const char *text = "";

    for (; *name; name++)
        text = formatted("%s%s%c", text, *name == '-' ? "\\" : "", *name);
    return text;
}

static void the_manual_has_every_command_and_option(void **state)
{
    const char *manual = read_file(source_path("man/gpumem-analyze.1"), NULL);

    (void)state;
    for (const struct command *command = commands; command->name; command++)
        assert_contains(manual, formatted("\n.SS %s", command->name));
    for (const struct option *option = option_table; option->name; option++)
        assert_contains(manual, escaped(formatted("--%s", option->name)));
}

static void help_has_examples_and_fits_the_screen(void **state)
{
    (void)state;
    for (const struct command *command = commands; command->name; command++) {
        const char *help = tool_text(command->name, "--help");
        assert_contains(help, formatted("Examples:\n  gpumem-analyze %s", command->name));
        assert_contains(tool_text("--help"), command->purpose);
        for (const char *line = help; *line; line += strcspn(line, "\n") + 1)
            assert_in_range(strcspn(line, "\n"), 0, 100);
    }
    assert_string_equal(tool_text("--version"), PACKAGE_STRING "\n");
}

static void misuse_exits_2_and_names_the_word(void **state)
{
    static const char *const cases[][3] = {
        {"summary", "--form=json", "'--form'"}, {"summary", "--format=yaml", "'yaml'"},
        {"summary", "--at=top", "'top'"},       {"summary", "--at=each", "only 'table'"},
        {"summary", "--rank=0,1", "'0,1'"},     {"summary", "--units=GIG", "'GIG'"},
        {"summary", "--table=x", "ledger"},     {"summary", "--db", "needs a value"},
        {"table", "-oout.pdf", "'out.pdf'"},    {"table", "--per-rank=1", "takes no value"},
        {"ingest", "--name=a/b", "'a/b'"},      {"ingest", "--jobs=0", "--jobs"},
        {"sumary", "--at=end", "'sumary'"},     {"runs", "--format=csv", "too many"},
        {"top", "--by=line,x", "'x'"},          {"table", "--columns=x", "'x'"},
        {"whatif", "--conf=x", "--conf"},       {"whatif", "--limit=abc", "'abc'"},
        {"report", "--rows=abc", "'abc'"},      {"diff", "--metric=x", "'x'"},
        {"timeline", "--points=1", "'1'"},      {"summary", "--utc-offset=+25", "'+25'"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bool needs_data = starts_with(cases[i][1], "--table");
        struct outcome outcome =
            run_tool(cases[i][0], needs_data ? fixture("runs/linear") : "missing/", cases[i][1]);
        assert_contains(outcome.err, cases[i][2]);
        assert_int_equal(outcome.status, 2);
        assert_string_equal(outcome.out, "");
    }
}

static void an_ending_picks_the_format_and_a_workbook_names_itself(void **state)
{
    (void)state;
    tool_text("--db", "my.db", "ingest", fixture("runs/linear"));
    assert_int_equal(setenv("GPUMEM_DB", "my.db", 1), 0);
    assert_string_equal(tool_text("table", "-o", "T.CSV"), "");
    assert_true(starts_with(read_file("T.CSV", NULL), "run,"));
    assert_contains(run_tool("table", "--format=xlsx").err, "wrote gpumem-table.xlsx");
    assert_true(starts_with(read_file("gpumem-table.xlsx", NULL), "PK"));
    assert_int_not_equal(access("gpumem.db", F_OK), 0);
}

static void control_characters_in_a_name_never_reach_the_terminal(void **state)
{
    (void)state;
    write_file("\033]0;x\a.pickle", "\x80\x04");
    struct outcome outcome = run_tool("summary", "./\033]0;x\a.pickle");
    assert_contains(outcome.err, "?]0;x?.pickle");
    assert_null(strchr(tool_text("ingest", fixture("runs/linear"), "--name=\033[2J"), '\033'));
}

static void a_moment_that_does_not_exist_says_what_does(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/mlp"));
    assert_contains(run_tool("top", "--at=step:4").err, "3 were found");
    assert_contains(run_tool("top", "--at=oom").err, "has no OOM");
    assert_contains(run_tool("top", "--device=1").err, "it has device 0");
    assert_string_equal(tool_text("top", "--at=step:-1"), tool_text("top", "--at=step:3"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_manual_has_every_command_and_option),
        scratch_test(help_has_examples_and_fits_the_screen),
        scratch_test(misuse_exits_2_and_names_the_word),
        scratch_test(an_ending_picks_the_format_and_a_workbook_names_itself),
        scratch_test(control_characters_in_a_name_never_reach_the_terminal),
        scratch_test(a_moment_that_does_not_exist_says_what_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
