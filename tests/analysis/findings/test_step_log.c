/* The log of steps and the highest step's history, from a real recording to the answers. Its ring
 * of 30,000 events lost step 3, whose sample was nine times as long. */
#include <glob.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "support.h"

#define PEAK_BYTES INT64_C(7331412480) /* by PyTorch's counter, without the recorder */

static const char *only(const char *pattern)
{
    glob_t found = {0};

    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    const char *path = formatted("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

/* Into ./run, without the highest step's snapshot. Gives the path of the log of steps. */
static const char *copy_without_peak(void)
{
    static const char *const patterns[] = {"manifest-*", "snapshot-*[0-9].pickle.zst", "steps-*"};
    const char *copy = NULL;

    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        const char *path = only(fixture(formatted("runs/qwen-early-spike/%s", patterns[i])));
        copy = formatted("run/%.*s", (int)strlen(path_base(path)) - 4, path_base(path));
        copy_file(path, copy);
    }
    return copy;
}

/* Makes the log one of `count` steps, a millisecond apart, that end where the real ones began. */
static void replace_log(int64_t count, int64_t (*allocated)(int64_t step), const char *inputs)
{
    const char *path = copy_without_peak(), *real = read_file(path, NULL);
    const char *first = strstr(real, "step 1 ");
    int64_t end_us = strtoll(first + strlen("step 1 "), NULL, 10);
    struct text log = {0};

    text_append(&log, real, (size_t)(first - real));
    for (int64_t step = 1; step <= count; step++) {
        text_printf(&log, "step %" PRId64 " %" PRId64 " 0 %" PRId64 " %" PRId64 " - - ", step,
                    end_us - (count - step) * 1000, allocated(step), 2 * allocated(step));
        text_printf(&log, inputs ? "%s\n" : "[%s]\n",
                    inputs ? inputs : formatted("%" PRId64, step));
    }
    write_file(path, log.bytes);
    text_release(&log);
}

static void the_highest_step_shows_the_tensors_of_its_long_sample(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/qwen-early-spike"));
    assert_int_equal(cell_integer(row_at(tool_json("table"), "table", 0), "peak_allocated_bytes"),
                     PEAK_BYTES);
    const cJSON *blocks = tool_json("allocations", "--at=peak");
    const cJSON *block = row_where(blocks, "allocations", "maker", "_log_softmax_backward_data");
    assert_string_equal(cell_text(block, "shape"), "[4032, 75968]");
    assert_string_equal(cell_text(block, "dtype"), "float32");
    assert_string_equal(cell_text(block, "op"), "LogSoftmaxBackward");
    /* Nothing saved the optimizer's state, so its operator is the call that made it. */
    assert_string_equal(cell_text(row_where(blocks, "allocations", "maker", "zeros_like"), "op"),
                        "zeros_like");
    assert_contains(tool_text("top", "--by=tensor"), "made by _log_softmax_backward_data");
    assert_contains(tool_text("query", "SELECT DISTINCT maker FROM allocations"), "_log_softmax");
    const cJSON *spike = row_where(tool_json("summary"), "findings", "kind", "spike");
    assert_contains(cell_text(spike, "message"), "Its inputs are 9 times as large");
}

static void timeline_numbers_steps_as_the_job_did_and_shows_those_that_matter(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/qwen-early-spike"));
    const cJSON *timeline = tool_json("timeline");
    int traced = row_count(timeline, "steps");
    assert_int_equal(row_count(timeline, "step_log"), 30);
    assert_true(traced < 30);
    assert_int_equal(cell_integer(row_at(timeline, "steps", 2), "job_step"), 3);
    assert_int_equal(cell_integer(row_at(timeline, "steps", traced - 2), "job_step"), 29);
    assert_int_equal(cell_integer(row_at(timeline, "steps", traced - 1), "job_step"), 30);
    const char *text = tool_text("timeline");
    assert_contains(text, "6.83 GiB  [1, 4032]");
    assert_contains(text, "step  30 ");
    assert_null(strstr(text, "step  29 "));
    assert_contains(tool_text("query", "SELECT inputs FROM step_log WHERE number = 3"),
                    "[1, 4032]");
}

static void the_log_alone_tells_of_a_spike_that_the_ring_lost(void **state)
{
    (void)state;
    copy_without_peak();
    const cJSON *spike = row_where(tool_json("summary", "run/"), "findings", "kind", "spike");
    assert_contains(cell_text(spike, "message"), "The peak of step 3 is 6.83 GiB");
    assert_int_equal(run_tool("check", "run/", "--fail-on=spike").status, 3);
    assert_int_equal(run_tool("check", "run/", "--fail-on=leak").status, 0);
}

static int64_t leaking(int64_t step)
{
    return GIB + step * MIB + step % 7 * 100 * MIB;
}

static int64_t leaking_each_epoch(int64_t step)
{
    return GIB + step / 1000 * 4 * MIB;
}

static int64_t emptied_each_epoch(int64_t step)
{
    return GIB + step % 1000 * MIB;
}

static int64_t leak_bytes(void)
{
    const cJSON *summary = tool_json("summary", "run/");

    for (int i = 0; i < row_count(summary, "findings"); i++)
        if (same_string(cell_text(row_at(summary, "findings", i), "kind"), "leak"))
            return cell_integer(row_at(summary, "findings", i), "bytes");
    return 0;
}

static void leaks_are_found_over_a_hundred_thousand_steps(void **state)
{
    (void)state;
    replace_log(100000, leaking, "[8, 512]");
    assert_near(leak_bytes(), MIB, KIB);
    assert_int_equal(run_tool("check", "run/", "--fail-on=leak").status, 3);
    replace_log(100000, leaking_each_epoch, "[8, 512]");
    assert_near(leak_bytes(), 4 * MIB / 1000, 200);
}

static void a_list_that_is_emptied_or_inputs_that_grow_are_no_leak(void **state)
{
    (void)state;
    replace_log(20000, emptied_each_epoch, "[8, 512]");
    assert_int_equal(leak_bytes(), 0);
    replace_log(2000, leaking, NULL);
    assert_int_equal(leak_bytes(), 0);
}

static void damaged_lines_are_counted_and_a_later_version_is_refused(void **state)
{
    static const char log[] = "gpumem-step-log 1\nprocess 7 node\nstep 1 5 0 1 2 3 4 [2, 3], [9]\n"
                              "call 1 6 0 1 2 - - -\nstep x\nstep 2 7 0 1 2 3 4 [2";
    struct error err;

    (void)state;
    const struct source *source = &import_bytes(log, strlen(log), NULL, &err)->source;
    assert_int_equal(source->damaged_records, 2);
    assert_int_equal(source->log.steps.count, 2);
    assert_int_equal(source->log.steps.items[0].input_elements, 6);
    assert_null(source->log.steps.items[1].inputs);
    assert_null(import_bytes("gpumem-step-log 2\n", 18, NULL, &err));
    assert_contains(err.message, "later release");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_highest_step_shows_the_tensors_of_its_long_sample),
        scratch_test(timeline_numbers_steps_as_the_job_did_and_shows_those_that_matter),
        scratch_test(the_log_alone_tells_of_a_spike_that_the_ring_lost),
        scratch_test(leaks_are_found_over_a_hundred_thousand_steps),
        scratch_test(a_list_that_is_emptied_or_inputs_that_grow_are_no_leak),
        scratch_test(damaged_lines_are_counted_and_a_later_version_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
