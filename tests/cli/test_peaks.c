/* Every command gives the same peak, and no gate passes on one that is not known. */
#include <string.h>

#include "base/text.h"
#include "support.h"

/* The trace of resnet50-late-start reaches 3.07 GiB allocated and 3.40 GiB reserved. */
#define LATE_START "runs/resnet50-late-start/snapshot.pickle.zst"
#define ENDED_WELL "{\"event\": \"end\", \"host\": \"a\", \"exit_status\": 0}\n"

/* A folder as `record` leaves it, with PyTorch's own peaks and the manifest's last line. */
static void write_recording(const char *folder, const char *snapshot, int64_t allocated_bytes,
                            int64_t reserved_bytes, const char *end)
{
    copy_file(fixture(snapshot), formatted("%s/snapshot.pickle", folder));
    write_file(formatted("%s/manifest.jsonl", folder),
               formatted("{\"gpumem_manifest\": 1, \"event\": \"start\", \"host\": \"a\"}\n"
                         "{\"event\": \"snapshot\", \"host\": \"a\", \"pid\": 7, "
                         "\"file\": \"snapshot.pickle\"}\n"
                         "{\"event\": \"device\", \"host\": \"a\", \"pid\": 7, \"device\": 0, "
                         "\"peak_allocated_bytes\": %lld, \"peak_reserved_bytes\": %lld}\n%s",
                         (long long)allocated_bytes, (long long)reserved_bytes, end));
}

static bool is_known(const cJSON *row)
{
    return cell_integer(row, "peak_allocated_bytes") > 0 &&
           cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(row, "peak_is_known"));
}

static void every_command_gives_a_peak_that_the_history_lost(void **state)
{
    (void)state;
    write_recording("lost", LATE_START, 9 * GIB, 10 * GIB, ENDED_WELL);
    tool_text("ingest", "lost/");
    const cJSON *rows[] = {
        row_at(tool_json("summary"), "allocators", 0),
        row_at(tool_json("table"), "table", 0),
        row_at(tool_json("trend"), "trend", 0),
        row_at(tool_json("query", "SELECT * FROM allocators"), "rows", 0),
        row_at(tool_json("query", "SELECT * FROM runs"), "rows", 0),
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_int_equal(cell_integer(rows[i], "peak_allocated_bytes"), 9 * GIB);
        assert_int_equal(cell_integer(rows[i], "peak_reserved_bytes"), 10 * GIB);
    }
    assert_true(is_known(rows[0]) && is_known(rows[1]) && is_known(rows[2]));
    assert_int_equal(cell_integer(rows[0], "peak_requested_bytes"), NO_VALUE);
    assert_true(starts_with(tool_text("summary"), "Tensors peaked at 9.00 GiB, but the history"));
    assert_true(starts_with(tool_text("timeline"), "Tensors peaked at 9.00 GiB, but the history"));
    assert_true(starts_with(tool_text("table"), "GPU memory at the fullest recorded moment"));
    assert_contains(tool_text("top"), "job's peak of 9.00 GiB");
    assert_int_equal(row_count(tool_json("summary"), "leads"), 0);
    assert_contains(tool_text("report", "--format=html", "-o-"), "Tensors peaked at 9.00 GiB");
}

static void findings_about_a_lower_moment_are_left_out(void **state)
{
    static const char wrapped[] = "runs/gpt2-wrapped/snapshot.pickle.zst";

    (void)state;
    assert_int_equal(run_tool("check", fixture(wrapped), "--fail-on=logits").status, 3);
    write_recording("lost", wrapped, 20 * GIB, 21 * GIB, ENDED_WELL);
    assert_int_equal(run_tool("check", "lost/", "--fail-on=logits").status, 1);
    assert_null(strstr(tool_text("summary", "lost/"), "of the peak"));
}

static void nothing_is_said_to_fit_without_the_peak(void **state)
{
    static const char *const commands[][2] = {{"plan", "plans"}, {"whatif", "scenarios"}};

    (void)state;
    write_recording("lost", LATE_START, 9 * GIB, 10 * GIB, ENDED_WELL);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct outcome lost = run_tool(commands[i][0], "lost/", "--limit=8GiB");
        const cJSON *bare = tool_json(commands[i][0], fixture(LATE_START), "--limit=8GiB");
        const cJSON *with_summary =
            tool_json(commands[i][0], fixture("runs/resnet50-late-start"), "--limit=8GiB");

        assert_int_equal(lost.status, 1);
        assert_contains(lost.err, "lacks the job's peak of 9.00 GiB");
        assert_true(cJSON_IsNull(cJSON_GetObjectItem(row_at(bare, commands[i][1], 0), "fits")));
        assert_true(
            cJSON_IsTrue(cJSON_GetObjectItem(row_at(with_summary, commands[i][1], 0), "fits")));
    }
}

static void counters_below_the_trace_were_reset_and_prove_nothing(void **state)
{
    (void)state;
    write_recording("reset", LATE_START, GIB, 4 * GIB, ENDED_WELL);
    const cJSON *row = row_at(tool_json("summary", "reset/"), "allocators", 0);

    assert_near(cell_integer(row, "peak_allocated_bytes"), 3143 * MIB, 5 * MIB);
    assert_false(is_known(row));
    assert_int_equal(run_tool("check", "reset/", "--max=22GiB").status, 1);
    assert_true(starts_with(tool_text("summary", "reset/"), "At the fullest recorded moment"));
}

static void diff_passes_and_fails_only_on_what_is_known(void **state)
{
    const char *small = fixture("runs/mlp"), *same = fixture("runs/resnet50"),
               *large = fixture("runs/gpt2"), *partial = fixture(LATE_START);

    (void)state;
    write_recording("lost", LATE_START, 9 * GIB, 10 * GIB, ENDED_WELL);
    struct outcome lost = run_tool("diff", same, "lost/", "--fail-above=100%", "--format=json");
    const cJSON *result = parse_json(lost.out);

    assert_int_equal(lost.status, 3);
    assert_int_equal(
        cell_integer(row_where(result, "totals", "metric", "allocated"), "after_bytes"), 9 * GIB);
    assert_int_equal(row_count(result, "lines") + row_count(result, "categories"), 0);
    assert_int_equal(
        run_tool("diff", same, "lost/", "--fail-above=100%", "--at=peak:allocated").status, 1);
    assert_int_equal(run_tool("diff", same, partial, "--fail-above=5%").status, 1);
    assert_int_equal(run_tool("diff", small, partial, "--fail-above=5%").status, 3);
    assert_int_equal(run_tool("diff", partial, large, "--fail-above=5%").status, 1);
    assert_int_equal(run_tool("diff", partial, small, "--fail-above=5%").status, 0);
    assert_int_equal(run_tool("diff", same, partial, "--fail-above=5%", "--at=step:-1").status, 0);
    write_recording("died", "runs/mlp/snapshot.pickle.zst", 0, 0,
                    "{\"event\": \"end\", \"host\": \"a\", \"exit_status\": 1}\n");
    struct outcome died = run_tool("diff", same, "died/", "--fail-above=5%");
    assert_int_equal(died.status, 1);
    assert_contains(died.err, "exited with status 1");
}

static void a_later_job_in_the_log_is_not_counted(void **state)
{
    (void)state;
    copy_file(fixture("runs/mlp/snapshot.pickle.zst"), "run/snapshot.pickle");
    write_file("run/gpu.csv",
               formatted("%s2026/12/25 11:50:00.000, 0, GPU-9ab869c8-fba2-c3a2-8540-c19cf234a296, "
                         "NVIDIA H200, 58000 MiB, 616 MiB, 143771 MiB, 0 %%\n",
                         read_file(fixture("runs/mlp/gpu.csv.zst"), NULL)));
    write_file("run/apps.csv",
               formatted("%s2026/12/25 11:50:00.000, GPU-9ab869c8-fba2-c3a2-8540-c19cf234a296, "
                         "1421, python, 57990 MiB\n",
                         read_file(fixture("runs/mlp/apps.csv.zst"), NULL)));
    tool_text("ingest", "run/");
    tool_text("check", "--max=2GiB", "--metric=gpu_used");
    tool_text("check", "--max=2GiB", "--metric=process_used");
    assert_int_equal(run_tool("check", "--max=1GiB", "--metric=gpu_used").status, 3);
    assert_int_equal(cell_integer(row_at(tool_json("trend"), "trend", 0), "peak_gpu_used_bytes"),
                     1379 * MIB);
    assert_int_equal(cell_integer(row_at(tool_json("runs"), "runs", 0), "peak_gpu_used_bytes"),
                     1379 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_command_gives_a_peak_that_the_history_lost),
        scratch_test(findings_about_a_lower_moment_are_left_out),
        scratch_test(nothing_is_said_to_fit_without_the_peak),
        scratch_test(counters_below_the_trace_were_reset_and_prove_nothing),
        scratch_test(diff_passes_and_fails_only_on_what_is_known),
        scratch_test(a_later_job_in_the_log_is_not_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
