/* `check`, `trend` and the verdict of `diff`. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "support.h"

/* PyTorch's own max_memory_allocated(), from fixtures/counters.csv. */
#define GPT2_PEAK INT64_C(7577742848)
#define CHECKPOINTED_PEAK INT64_C(4292948480)

static const char *run(const char *name)
{
    return fixture(formatted("runs/%s", name));
}

static const cJSON *check_row(struct outcome outcome, int status, const char *check)
{
    assert_int_equal(outcome.status, status);
    return row_where(parse_json(outcome.out), "checks", "check", check);
}

static const cJSON *cell(const cJSON *row, const char *column)
{
    return cJSON_GetObjectItemCaseSensitive(row, column);
}

static void assert_undecided(struct outcome outcome, const char *reason)
{
    assert_contains(outcome.err, reason);
    assert_int_equal(outcome.status, 1);
    assert_string_equal(outcome.out, "");
}

static void a_budget_holds_to_the_byte_and_on_every_rank(void **state)
{
    const char *at = formatted("--max=%lld", (long long)GPT2_PEAK),
               *under = formatted("--max=%lld", (long long)GPT2_PEAK - 1);

    (void)state;
    assert_true(cJSON_IsTrue(
        cell(check_row(run_tool("check", run("gpt2"), at, "--format=json"), 0, "max"), "passed")));
    const cJSON *over = check_row(run_tool("check", run("gpt2"), under, "--format=json"), 3, "max");
    assert_true(cJSON_IsFalse(cell(over, "passed")));
    assert_int_equal(cell_integer(over, "bytes"), GPT2_PEAK);
    assert_int_equal(cell_integer(over, "limit_bytes"), GPT2_PEAK - 1);
    assert_int_equal(run_tool("check", run("gpt2"), at, "--metric=reserved").status, 3);
    assert_contains(run_tool("check", run("ddp-two-ranks"), "--max=4GiB").out, "on rank 1");
    assert_contains(tool_text("check", run("ddp-two-ranks"), "--max=4GiB", "--rank=0"), "passed");
}

static void findings_fail_only_when_named_but_a_death_always_does(void **state)
{
    (void)state;
    check_row(run_tool("check", run("resnet50-leak"), "--fail-on=oom", "--format=json"), 0, "oom");
    check_row(run_tool("check", run("resnet50-leak"), "--fail-on=oom,leak", "--format=json"), 3,
              "leak");
    check_row(run_tool("check", run("resnet50"), "--fail-on=leak", "--format=json"), 0, "leak");
    struct outcome died = run_tool("check", run("resnet50-oom"), "--max=1TiB", "--format=json");
    assert_true(cJSON_IsFalse(cell(check_row(died, 3, "oom"), "passed")));
    assert_true(cJSON_IsNull(cell(check_row(died, 3, "max"), "passed")));
}

static void write_manifest(const char *more)
{
    write_file(
        "run/manifest.jsonl",
        formatted("{\"gpumem_manifest\": 1, \"event\": \"start\", \"host\": \"a\"}\n%s", more));
}

static void a_manifest_says_whether_the_job_lived(void **state)
{
    (void)state;
    copy_file(fixture("runs/mlp/snapshot.pickle.zst"), "run/snapshot.pickle");
    write_manifest("{\"event\": \"end\", \"host\": \"a\", \"exit_status\": 0}\n");
    tool_text("check", "run/", "--max=1GiB");
    write_manifest("{\"event\": \"end\", \"host\": \"a\", \"exit_status\": 1}\n");
    check_row(run_tool("check", "run/", "--max=1GiB", "--format=json"), 3, "completed");
    write_manifest("{\"event\": \"end\", \"host\": \"a\", \"exit_signal\": 9}\n");
    assert_contains(run_tool("check", "run/", "--max=1GiB").out, "signal 9");
    write_manifest("");
    assert_undecided(run_tool("check", "run/", "--max=1GiB"), "has no end");
}

static void a_partial_history_passes_only_by_pytorchs_own_counter(void **state)
{
    static const char entries[] =
        "{\"event\": \"snapshot\", \"host\": \"a\", \"pid\": 7, \"file\": \"snapshot.pickle\"}\n"
        "{\"event\": \"device\", \"host\": \"a\", \"pid\": 7, \"device\": 0, "
        "\"peak_allocated_bytes\": 5368709120}\n"
        "{\"event\": \"end\", \"host\": \"a\", \"exit_status\": 0}\n";

    (void)state;
    copy_file(fixture("runs/resnet50-late-start/snapshot.pickle.zst"), "run/snapshot.pickle");
    assert_undecided(run_tool("check", "run/", "--max=22GiB"), "partial");
    assert_contains(run_tool("check", "run/", "--max=1GiB").out, "at least 3.07 GiB");
    tool_text("check", "run/", "--max=22GiB", "--at=step:-1");
    assert_undecided(run_tool("check", "run/", "--max=22GiB", "--at=step:99"), "no step 99");
    write_manifest(entries);
    tool_text("check", "run/", "--max=22GiB");
    assert_int_equal(
        cell_integer(check_row(run_tool("check", "run/", "--max=4GiB", "--format=json"), 3, "max"),
                     "bytes"),
        5 * GIB);
}

static void what_the_recording_cannot_decide_is_an_error(void **state)
{
    const char *log = fixture("runs/gpt2/gpu.csv.zst");

    (void)state;
    assert_undecided(run_tool("check", run("resnet50-no-history"), "--fail-on=leak"), "4 steps");
    assert_undecided(run_tool("check", run("roberta-no-stacks"), "--fail-on=logits"), "stacks");
    assert_undecided(run_tool("check", run("gpt2-cuda-graphs"), "--fail-on=attention"), "compiled");
    assert_undecided(run_tool("check", run("dcgan"), "--fail-on=unused_model"), "one model");
    tool_text("check", run("resnet50"), "--fail-on=attention,logits");
    assert_undecided(run_tool("check", log, "--max=1TiB"), "no peak of allocated memory");
    assert_undecided(run_tool("check", log, "--fail-on=oom"), "cannot decide");
    tool_text("check", log, "--max=9GiB", "--metric=gpu_used");
    assert_int_equal(run_tool("check", log, "--max=9GiB", "--metric=gpu_used", "--rank=3").status,
                     1);
    copy_file(fixture("runs/mlp/snapshot.pickle.zst"), "run/rank0.pickle");
    write_bytes("run/rank1.pickle", read_file("run/rank0.pickle", NULL), 5000);
    assert_undecided(run_tool("check", "run/", "--max=1TiB", "--skip-damaged"), "rank1.pickle");
    assert_int_equal(run_tool("check", "missing/").status, 2);
    assert_int_equal(run_tool("check", "missing/", "--max=22").status, 2);
    assert_int_equal(run_tool("check", "missing/", "--fail-on=leek").status, 2);
}

static void the_verdict_stands_in_every_format(void **state)
{
    static const char *const formats[][3] = {
        {"text", "FAILED", "Passed"},  {"markdown", "FAILED", "Passed"},
        {"latex", "FAILED", "Passed"}, {"html", "FAILED", "Passed"},
        {"csv", ",false", ",true"},    {"json", "\"passed\": false", "\"passed\": true"},
    };

    (void)state;
    tool_text("ingest", run("gpt2"), run("gpt2-checkpointed"));
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const char *format = formatted("--format=%s", formats[i][0]);
        struct outcome outcomes[] = {
            run_tool("check", "gpt2", "--max=5GiB", format, "-o-"),
            run_tool("diff", "gpt2-checkpointed", "gpt2", "--fail-above=5%", format, "-o-"),
            run_tool("check", "gpt2", "--max=8GiB", format, "-o-"),
            run_tool("diff", "gpt2", "gpt2-checkpointed", "--fail-above=5%", format, "-o-"),
        };
        for (size_t j = 0; j < COUNT_OF(outcomes); j++) {
            assert_contains(outcomes[j].out, formats[i][1 + (j >= 2)]);
            assert_int_equal(outcomes[j].status, j < 2 ? 3 : 0);
        }
    }
    assert_contains(run_tool("check", "gpt2", "--max=5GiB", "-o", "verdict.md").err, "FAILED");
}

static void diff_names_new_findings_and_warns(void **state)
{
    (void)state;
    tool_text("ingest", run("resnet50"), run("resnet50-leak"));
    struct outcome leak = run_tool("diff", "resnet50", "resnet50-leak", "--format=json");
    row_where(parse_json(succeeded(leak)), "new_findings", "kind", "leak");
    assert_contains(leak.err, "differ in length: 'resnet50' has 4 steps and 'resnet50-leak' 12");
    assert_contains(tool_text("diff", "resnet50", "resnet50-leak", "--format=markdown"),
                    "differ in length");
    /* Without the leak's bytes, its held gradients are a notable share of the peak. */
    const cJSON *mended = tool_json("diff", "resnet50-leak", "resnet50");
    assert_int_equal(row_count(mended, "new_findings"), 1);
    row_where(mended, "new_findings", "kind", "gradients_held");
    assert_int_equal(
        row_count(tool_json("diff", "resnet50-leak", "--at=step:2,step:5"), "new_findings"), 0);
    /* Allocated memory falls from 1.08 to 1.07 GiB, and reserved rises from 1.34 to 1.54. */
    struct outcome cached =
        run_tool("diff", run("own-kv-cache"), run("alexnet-own-momentum"), "--fail-above=5%");
    assert_int_equal(cached.status, 0);
    assert_contains(cached.err, "reserved memory grew");
    assert_null(strstr(
        run_tool("diff", run("own-kv-cache"), run("alexnet-own-momentum"), "--fail-above=20%").err,
        "reserved"));
}

static void trend_marks_the_largest_jump_and_its_category(void **state)
{
    static const char *const runs[] = {"gpt2-checkpointed", "gpt2-checkpointed", "gpt2",
                                       "resnet50-no-history"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        tool_text("ingest", run(runs[i]), formatted("--name=%c", (int)('y' - i)),
                  formatted("--tag=commit=c%zu", i));
    tool_text("ingest", fixture("runs/gpt2/gpu.csv.zst"), "--name=log");
    const cJSON *trend = tool_json("trend"), *jump = row_at(trend, "trend", 2);

    assert_string_equal(cell_text(jump, "run"), "w");
    assert_string_equal(cell_text(jump, "commit"), "c2");
    assert_int_equal(cell_integer(jump, "delta_bytes"), GPT2_PEAK - CHECKPOINTED_PEAK);
    assert_string_equal(cell_text(jump, "cause"), "activations");
    for (int i = 0; i < row_count(trend, "trend"); i++)
        assert_int_equal(cJSON_IsTrue(cell(row_at(trend, "trend", i), "largest_jump")), i == 2);
    assert_int_equal(cell_integer(row_at(trend, "trend", 0), "delta_bytes"), NO_VALUE);
    assert_int_equal(cell_integer(row_at(trend, "trend", 1), "delta_bytes"), 0);
    assert_int_equal(cell_integer(row_at(trend, "trend", 4), "peak_allocated_bytes"), NO_VALUE);
    assert_null(cell_text(row_at(trend, "trend", 4), "commit"));
    assert_contains(tool_text("trend"), "activations <- largest jump");
    assert_contains(tool_text("trend", "w", "x"), "never grew");
    assert_int_equal(run_tool("trend", "log").status, 1);
}

static const char *tags_in(const char *store)
{
    return tool_text("query", "SELECT * FROM tags ORDER BY 1, 2", "--db", store, "--format=csv");
}

static void a_replaced_run_keeps_its_place_in_the_trend(void **state)
{
    (void)state;
    tool_text("ingest", run("linear"), "--name=first");
    tool_text("ingest", run("mlp"), "--name=second");
    tool_text("ingest", run("mlp"), "--name=third");
    tool_text("ingest", run("mlp"), "--name=second", "--replace");
    const cJSON *second = row_at(tool_json("trend"), "trend", 1);

    assert_string_equal(cell_text(second, "run"), "second");
    assert_true(cJSON_IsTrue(cell(second, "largest_jump")));
}

static void tags_change_merge_and_go_with_their_run(void **state)
{
    static const char *const wrong[] = {"commit", "commit=", "=x",
                                        "a b=c",  "run=x",   "delta_bytes=1"};

    (void)state;
    tool_text("ingest", run("linear"), "--db=a.db", "--tag=commit=1", "--tag=note=a=b");
    assert_contains(tool_text("ingest", run("linear"), "--db=a.db", "--tag=commit=2"), "Tagged");
    assert_string_equal(tags_in("a.db"), "run,key,value\nlinear,commit,2\nlinear,note,a=b\n");
    tool_text("ingest", run("linear"), "--db=b.db", "--tag=commit=3");
    tool_text("ingest", "a.db", "--db=b.db");
    assert_string_equal(tags_in("b.db"), "run,key,value\nlinear,commit,3\nlinear,note,a=b\n");
    tool_text("ingest", run("linear"), "--db=b.db", "--replace");
    assert_string_equal(tags_in("b.db"), "run,key,value\n");
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(run_tool("ingest", "missing/", "--tag", wrong[i]).status, 2);
}

/* With a `python` that leaves the snapshot of a fixture where the recorder would. */
static struct outcome build_commit(const char *commit, const char *base, const char *recorded)
{
    const char *page = read_file(source_path("docs/ci.md"), NULL);
    const char *start = strstr(page, "```sh\n") + strlen("```sh\n");

    copy_file(fixture(formatted("runs/%s/snapshot.pickle.zst", recorded)), "next.pickle");
    write_file("summary.md", "");
    return run_program(
        NULL, (const char *const[]){
                  "env", formatted("PATH=bin:%s", getenv("PATH")), formatted("COMMIT=%s", commit),
                  formatted("BASE=%s", base), "HISTORY=history.db", "SUMMARY=summary.md", "sh",
                  "-c", formatted("%.*s", (int)(strstr(start, "```") - start), start), NULL});
}

static void the_manuals_recipe_passes_and_fails_builds(void **state)
{
    (void)state;
    write_file("bin/python", "#!/bin/sh\nmv next.pickle \"run-$COMMIT/snapshot.pickle\"\n");
    write_file("bin/nvidia-smi",
               "#!/bin/sh\nexit 1\n"); /* a GPU of the test's machine is none of the job's */
    assert_int_equal(chmod("bin/python", 0700) | chmod("bin/nvidia-smi", 0700) |
                         symlink(program_path(), "bin/gpumem-analyze"),
                     0);
    succeeded(build_commit("c1", "c1", "gpt2-checkpointed"));
    assert_int_equal(build_commit("c2", "c1", "gpt2").status, 3);
    assert_contains(read_file("summary.md", NULL), "largest jump");
    assert_contains(read_file("summary.md", NULL), "FAILED (growth)");
    assert_int_equal(build_commit("c3", "c2", "resnet50-leak").status, 3);
    assert_contains(read_file("summary.md", NULL), "FAILED (leak)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_budget_holds_to_the_byte_and_on_every_rank),
        scratch_test(findings_fail_only_when_named_but_a_death_always_does),
        scratch_test(a_manifest_says_whether_the_job_lived),
        scratch_test(a_partial_history_passes_only_by_pytorchs_own_counter),
        scratch_test(what_the_recording_cannot_decide_is_an_error),
        scratch_test(the_verdict_stands_in_every_format),
        scratch_test(diff_names_new_findings_and_warns),
        scratch_test(trend_marks_the_largest_jump_and_its_category),
        scratch_test(a_replaced_run_keeps_its_place_in_the_trend),
        scratch_test(tags_change_merge_and_go_with_their_run),
        scratch_test(the_manuals_recipe_passes_and_fails_builds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
