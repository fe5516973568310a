/* What all commands share in writing a result: -o, --units and the formats of --help. */
#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/outfile.h"
#include "base/text.h"
#include "render/render.h"
#include "support.h"

static void assert_kept(const char *path, const char *what, struct outcome outcome,
                        const char *content)
{
    assert_contains(outcome.err, formatted("'%s' is %s", path, what));
    assert_int_equal(outcome.status, 2);
    assert_string_equal(read_file(path, NULL), content);
}

static void an_output_replaces_no_input_and_no_recording(void **state)
{
    const char *log = read_file(fixture("runs/mlp/gpu.csv.zst"), NULL), *rules = "mine = *.py\n";
    const char *message = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; "
                          "23.64 GiB total capacity; 20.50 GiB already allocated; 1.10 GiB free; "
                          "21.70 GiB reserved in total by PyTorch)\n";

    (void)state;
    write_file("run/gpu.csv", log);
    write_file("other.csv", log);
    write_file("oom.txt", message);
    write_file("rules.txt", rules);
    assert_int_equal(symlink("run/gpu.csv", "link.csv"), 0);
    assert_kept("run/gpu.csv", "a recording", run_tool("timeline", "run/", "-o", "run/gpu.csv"),
                log);
    assert_kept("other.csv", "a recording", run_tool("timeline", "run/", "-o", "other.csv"), log);
    assert_kept("link.csv", "an input", run_tool("timeline", "run/gpu.csv", "-o", "link.csv"), log);
    assert_kept("oom.txt", "a recording", run_tool("summary", "run/", "-o", "oom.txt"), message);
    assert_kept("oom.txt", "an input",
                run_program("oom.txt", (const char *const[]){program_path(), "summary", "-", "-o",
                                                             "oom.txt", NULL}),
                message);
    assert_kept("rules.txt", "an input",
                run_tool("summary", "run/", "--rules=rules.txt", "-o", "rules.txt"), rules);
    assert_contains(run_tool("ingest", "run/", "--db=new.txt", "-o", "new.txt").err, "is a store");
}

static void every_earlier_output_may_be_replaced(void **state)
{
    static const char *const commands[] = {"summary", "timeline", "table", "top", "report"};
    size_t written = 0;

    (void)state;
    tool_text("ingest", fixture("runs/resnet50-oom"));
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        for (const struct format *format = formats; format->name; format++) {
            const char *path = formatted("%s%s", commands[i], format->ending);
            if (run_tool(commands[i], "-o", path).status != 0)
                continue;
            tool_text("runs", "--format=text", "-o", path);
            written++;
        }
    assert_in_range(written, 6 * COUNT_OF(commands), SIZE_MAX);
}

static size_t files_here(void)
{
    DIR *folder = opendir(".");
    size_t count = 0;

    assert_non_null(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void an_interrupted_output_leaves_no_draft(void **state)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

    (void)state;
    write_file("old.txt", "before");
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct outfile file;
        struct error err;
        int status;
        pid_t child = fork();

        if (!child) {
            signal(signals[i], SIG_DFL);
            interrupt_install();
            if (outfile_open(&file, "old.txt", &err) == 0 && files_here() == 2)
                raise(signals[i]);
            _exit(0);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == signals[i]);
        assert_int_equal(files_here(), 1);
        assert_string_equal(read_file("old.txt", NULL), "before");
    }
}

static void units_reach_sentences_in_every_format(void **state)
{
    static const char *const names[] = {"text", "markdown", "latex", "json"};

    (void)state;
    tool_text("ingest", fixture("runs/resnet50-oom"), fixture("runs/resnet50-leak"));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *format = formatted("--format=%s", names[i]);
        const char *summary = tool_text("summary", "resnet50-leak", "--units=MB", format);

        assert_contains(summary, "38.54"); /* the leak of 36.75 MiB */
        assert_null(strstr(summary, "iB"));
        assert_null(strstr(tool_text("summary", "resnet50-oom", "--units=GB", format), "iB"));
        assert_null(
            strstr(tool_text("diff", "resnet50-leak", "resnet50-oom", "--units=GB", format), "iB"));
    }
    size_set_unit(unit_named("GB", 2));
    assert_string_equal(SIZE_TEXT(GIB), "1.07 GB");
    assert_string_equal(SIZE_TEXT(36 * MIB), "0.038 GB");
    assert_string_equal(SIZE_TEXT(-MIB), "-1.05 MB");
    assert_string_equal(SIZE_TEXT(4), "4 B");
    assert_string_equal(SIZE_TEXT(size_round_up(GIB)), "1.08 GB");
    size_set_unit(NULL);
}

static void text_has_words_and_marks_only_estimates(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/gpt2"), fixture("runs/gpt2-checkpointed"),
              fixture("runs/resnet50-late-start"));
    const char *texts[] = {
        tool_text("summary", "gpt2"),
        tool_text("top", "resnet50-late-start"),
        tool_text("diff", "gpt2", "resnet50-late-start"),
        tool_text("diff", "gpt2-checkpointed", "gpt2", "--units=GiB"),
        tool_text("diff", "gpt2", "--at=step:2,end"),
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_null(strstr(texts[i], "optimizer_state"));
        assert_null(strstr(texts[i], "-0.00"));
        assert_null(strstr(texts[i], "derived"));
        assert_null(strstr(texts[i], "* Estimated"));
    }
    assert_contains(texts[0], "cuBLAS's scratch memory");
    assert_contains(tool_text("top", "gpt2", "--format=folded"), "optimizer_state;");
    copy_file(fixture("runs/gpt2/snapshot.pickle.zst"), "run/snapshot.pickle");
    copy_file(fixture("runs/gpt2/gpu.csv.zst"), "run/gpu.csv");
    assert_contains(tool_text("summary", "run/"), "this process *");
    assert_contains(tool_text("summary", "run/"), "\n* Estimated.");
}

static void help_lists_only_the_formats_that_a_command_has(void **state)
{
    const char *help = tool_text("top", "--help");

    (void)state;
    assert_contains(help, "html|folded\n");
    assert_contains(tool_text("timeline", "--help"), "html|perfetto\n");
    assert_contains(tool_text("table", "--help"), "xlsx|html\n");
    assert_true(strstr(help, "--units") < strstr(help, "seldom") &&
                strstr(help, "seldom") < strstr(help, "--rules"));
    assert_int_equal(run_tool("table", "missing/", "--format=folded").status, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_output_replaces_no_input_and_no_recording),
        scratch_test(every_earlier_output_may_be_replaced),
        scratch_test(an_interrupted_output_leaves_no_draft),
        scratch_test(units_reach_sentences_in_every_format),
        scratch_test(text_has_words_and_marks_only_estimates),
        scratch_test(help_lists_only_the_formats_that_a_command_has),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
