/* What a person has to read: the answer first, each thing once, and a paper's table without doubts.
 */
#include <string.h>

#include "base/text.h"
#include "support.h"

static const char *run(const char *name)
{
    return fixture(formatted("runs/%s", name));
}

static const char *lomo(const char *name)
{
    return fixture(formatted("lomo/llama7b-%s", name));
}

static void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("'%s' is in: %s", part, text);
}

static void a_healthy_job_with_room_is_told_so_and_nothing_else(void **state)
{
    const char *text = tool_text("summary", run("gpt2"));

    (void)state;
    assert_true(starts_with(text, "The job looks healthy. "));
    assert_contains(tool_text("summary", lomo("sgd")), "healthy (too few steps to show a leak)");
    assert_lacks(text, "advice");
    assert_lacks(text, "--table");
    assert_lacks(tool_text("summary", run("cupy-and-neighbour")), "Stop what");
    assert_non_null(row_where(tool_json("summary", run("gpt2")), "findings", "kind", "logits"));
    text = tool_text("summary", run("gpt2"), "--verbose");
    assert_contains(text, "The logits");
    assert_contains(text, "would take less with accumulate=4");
    assert_contains(text, "--table=alignment");
}

static void only_a_recording_that_would_show_a_fault_is_called_healthy(void **state)
{
    static const char *const names[] = {
        "resnet50-leak", "resnet50-oom",    "resnet50-eval-with-grad", "resnet50-no-history",
        "stale-model",   "cupy-async-pool", "unet3d-cap11-batch15"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_lacks(tool_text("summary", run(names[i])), "healthy");
}

static void opportunities_are_for_a_full_gpu_or_a_large_share(void **state)
{
    char *log = read_file(run("gpt2/gpu.csv.zst"), NULL);

    (void)state;
    for (char *total = log; (total = strstr(total, "143771 MiB"));)
        total[0] = total[1] = ' ', total[2] = '9'; /* 9771 MiB */
    write_file("small/gpu.csv", log);
    copy_file(run("gpt2/snapshot.pickle.zst"), "small/snapshot.pickle");
    const char *text = tool_text("summary", "small/");
    assert_contains(text, "has little room to spare");
    assert_contains(text, "Opportunities\n• The logits");
    assert_contains(text, "accumulate=4");
    assert_contains(tool_text("summary", fixture("tuning/evaluated.pickle.zst")),
                    "in an evaluation");
    assert_int_equal(row_count(tool_json("summary", lomo("lomo")), "opportunities"), 0);
    /* Its logits are half of the peak, and more than the fault. */
    text = tool_text("summary", run("qwen-early-spike"), "--verbose");
    assert_non_null(strstr(text, "Findings"));
    assert_true(strstr(text, "Findings") < strstr(text, "Opportunities"));
}

static void a_folder_of_record_is_not_told_to_use_record(void **state)
{
    const cJSON *finding, *result = tool_json("summary", run("qwen-early-spike"));

    (void)state;
    cJSON_ArrayForEach (finding, cJSON_GetObjectItem(result, "findings"))
        assert_lacks(cell_text(finding, "advice"), "gpumem-analyze record");
    assert_lacks(tool_text("summary", run("qwen-early-spike"), "--verbose"),
                 "gpumem-analyze record");
}

static void usual_answers_fit_one_screen_in_the_readers_words(void **state)
{
    const char *llama = fixture("tuning/llama.pickle.zst"),
               *died = fixture("tuning/llama-died50.pickle.zst");
    const char *const answers[] = {
        tool_text("summary", run("cupy-and-neighbour")),
        tool_text("summary", run("ddp-two-ranks")),
        tool_text("summary", run("resnet50-oom")),
        tool_text("summary", died),
        tool_text("table", lomo("adamw"), lomo("sgd"), lomo("lomo"), "--at=each"),
        tool_text("diff", run("gpt2-checkpointed"), run("gpt2")),
        tool_text("plan", llama),
        tool_text("plan", died),
        tool_text("plan", lomo("adamw"), "--gpu-memory=80GiB"),
        tool_text("--help"),
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        int lines = 0, column = 0;
        for (const char *at = answers[i]; *at; at++) {
            lines += *at == '\n';
            column = *at == '\n' ? 0 : column + ((*at & 0xC0) != 0x80); /* in UTF-8 */
            assert_in_range(column, 0, 100);
        }
        assert_in_range(lines, 3, 40);
        assert_lacks(answers[i], "fate");
        assert_lacks(answers[i], "foreign");
        assert_lacks(answers[i], "unlisted");
    }
}

static void a_paper_gets_the_method_and_its_author_the_doubts(void **state)
{
    struct outcome outcome =
        run_tool("table", lomo("adamw-ac"), lomo("sgd-ac"), "--at=each", "--format=latex");

    (void)state;
    assert_contains(outcome.out, "Method: ");
    assert_lacks(outcome.out, "recognised by its sizes");
    assert_contains(outcome.err, "recognised by its sizes");
    assert_lacks(outcome.out, "weak");
    assert_lacks(outcome.err, "weak");
    assert_lacks(tool_text("table", lomo("sgd-ac")), "Method: ");
    assert_contains(tool_text("table", lomo("sgd-ac"), "--verbose"), "Method: ");
}

static void tags_label_the_rows(void **state)
{
    const char *tags = "--tags=checkpointing,optimizer", *columns = "--columns=parameters";

    (void)state;
    tool_text("ingest", lomo("sgd"), "--tag=optimizer=SGD", "--tag=checkpointing=no",
              "--tag=rank=8");
    tool_text("ingest", lomo("lomo-ac"), "--tag=optimizer=LOMO", "--tag=checkpointing=yes");
    assert_contains(tool_text("table", tags, columns, "--format=latex"), "\nyes & LOMO & 12.55 & ");
    assert_contains(tool_text("table", tags, columns, "--format=markdown"),
                    "| checkpointing | optimizer |");
    assert_contains(tool_text("table", tags, columns, "--format=html", "-o-"), ">LOMO<");
    assert_contains(tool_text("table", tags, columns, "--format=csv"),
                    ",peak_is_known,checkpointing,optimizer\n");
    /* The table is too wide for the terminal, and each band has both labels. */
    const char *text = tool_text("table", tags, "--at=each");
    assert_lacks(text, "llama7b-lomo");
    assert_contains(strstr(text, "peak reserved"), "\nyes            LOMO ");
    const cJSON *first = row_where(tool_json("table"), "table", "run", "llama7b-sgd");
    assert_string_equal(cell_text(first, "optimizer"), "SGD");
    assert_string_equal(cell_text(first, "tag:rank"), "8");
    struct outcome outcome = run_tool("table", "--tags=optimiser");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "'optimiser'");
}

static void query_asks_just_the_runs_that_are_named(void **state)
{
    const char *sql = "SELECT group_concat(run) AS runs FROM (SELECT run FROM runs ORDER BY 1)";

    (void)state;
    assert_string_equal(tool_text("query", sql, run("linear"), "--format=csv"), "runs\nlinear\n");
    tool_text("ingest", run("mlp"), run("dcgan"));
    assert_string_equal(tool_text("query", sql, "mlp", run("linear"), "--format=csv"),
                        "runs\n\"linear,mlp\"\n");
    assert_string_equal(tool_text("query", sql, "--format=csv"), "runs\n\"dcgan,mlp\"\n");
    assert_int_equal(run_tool("query", sql, "missing").status, 1);
    assert_int_not_equal(run_tool("query", "DROP VIEW runs", run("linear")).status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_healthy_job_with_room_is_told_so_and_nothing_else),
        scratch_test(only_a_recording_that_would_show_a_fault_is_called_healthy),
        scratch_test(opportunities_are_for_a_full_gpu_or_a_large_share),
        scratch_test(a_folder_of_record_is_not_told_to_use_record),
        scratch_test(usual_answers_fit_one_screen_in_the_readers_words),
        scratch_test(a_paper_gets_the_method_and_its_author_the_doubts),
        scratch_test(tags_label_the_rows),
        scratch_test(query_asks_just_the_runs_that_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
