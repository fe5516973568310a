/* `whatif` and `fit`, against what PyTorch counted when the jobs were run that way. */
#include "support.h"

#define VARIED fixture("runs/gpt2-varied-cap13-expandable/snapshot.pickle.zst")
#define BATCH_2 fixture("runs/unet3d-batch2")
#define BATCH_4 fixture("runs/unet3d-batch4")

static const cJSON *cell(const cJSON *row, const char *column)
{
    return cJSON_GetObjectItemCaseSensitive(row, column);
}

static void assert_refused(struct outcome outcome, int status, const char *words)
{
    assert_int_equal(outcome.status, status);
    assert_contains(outcome.err, words);
}

static void asked_settings_come_in_order(void **state)
{
    const cJSON *result =
        tool_json("whatif", VARIED, "--conf=", "--conf=expandable_segments:True", "--limit=13GiB");
    const cJSON *plain = row_at(result, "scenarios", 0), *paged = row_at(result, "scenarios", 1);

    (void)state;
    assert_int_equal(row_count(result, "scenarios"), 2);
    assert_string_equal(cell_text(plain, "conf"), "");
    assert_true(cJSON_IsFalse(cell(plain, "fits")));
    assert_true(cJSON_IsTrue(cell(paged, "fits")));
    assert_int_equal(cell_integer(paged, "limit_bytes"), 13 * GIB);
    assert_int_equal(cell_integer(paged, "peak_reserved_bytes"), 12806 * MIB);
    assert_int_equal(cell_integer(paged, "retries"), 3);
}

static void the_best_setting_leads_and_its_smallest_limit_holds(void **state)
{
    const cJSON *best = row_at(tool_json("whatif", VARIED), "scenarios", 0);
    long long smallest = cell_integer(best, "smallest_limit_bytes");
    const cJSON *tight = tool_json("whatif", VARIED, "--conf=expandable_segments:True",
                                   formatted("--limit=%lld", smallest));

    (void)state;
    assert_string_equal(cell_text(best, "conf"), "expandable_segments:True");
    assert_in_range(smallest, cell_integer(best, "peak_allocated_bytes"), 13 * GIB);
    assert_true(cJSON_IsTrue(cell(row_at(tight, "scenarios", 0), "fits")));
}

static void no_smallest_limit_in_the_table_is_below_the_one_named(void **state)
{
    const char *run = fixture("lomo/llama7b-adamw");
    const cJSON *result = tool_json("whatif", run, "--gpu-memory=80GiB");
    int64_t least = NO_VALUE;

    (void)state;
    for (int i = 0; i < row_count(result, "scenarios"); i++)
        least =
            smaller(least, cell_integer(row_at(result, "scenarios", i), "smallest_limit_bytes"));
    assert_contains(tool_text("whatif", run, "--gpu-memory=80GiB"),
                    formatted("runs is about %s", SIZE_TEXT(least)));
}

static void a_shape_counts_as_the_product_of_its_sides(void **state)
{
    const cJSON *plain =
        tool_json("fit", BATCH_2, BATCH_4, "--sizes=2,4", "--predict=8", "--limit=11GiB");
    const cJSON *shaped = tool_json("fit", BATCH_2, BATCH_4, "--sizes=2x96x96,4X96x96",
                                    "--predict=4x192x96", "--limit=11GiB");
    int64_t wanted = cell_integer(row_at(plain, "predictions", 0), "peak_allocated_bytes");

    (void)state;
    assert_string_equal(cell_text(row_at(shaped, "predictions", 0), "shape"), "4x192x96");
    assert_int_equal(cell_integer(row_at(shaped, "predictions", 0), "size"), 8 * 96 * 96);
    assert_near(cell_integer(row_at(shaped, "predictions", 0), "peak_allocated_bytes"), wanted,
                wanted / 1000);
    assert_string_equal(cell_text(row_at(shaped, "limits", 0), "largest_shape"), "13x96x96");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=2x96,4"), 2, "number of sides");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=2x,4x"), 2, "64x96x96");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=2x99999x99999,4x1x1"), 2, "64x96x96");
}

static void surviving_a_cut_trace_proves_nothing(void **state)
{
    const cJSON *result = tool_json("whatif", fixture("runs/unet3d-cap11-batch14"));
    const cJSON *own = row_where(result, "scenarios", "conf", "");

    (void)state;
    assert_int_equal(cell_integer(own, "limit_bytes"), 11 * GIB); /* from the job's log */
    assert_true(cJSON_IsFalse(cell(own, "fits")));
    assert_true(cJSON_IsNull(cell(row_at(result, "scenarios", 0), "fits")));
}

static void a_card_loses_its_measured_or_assumed_overhead(void **state)
{
    const cJSON *measured = tool_json("whatif", fixture("runs/gpt2"), "--gpu-memory=24GiB");
    const cJSON *assumed = tool_json("whatif", VARIED, "--gpu-memory=24GiB");

    (void)state;
    assert_in_range(cell_integer(row_at(measured, "scenarios", 0), "limit_bytes"),
                    24 * GIB - 900 * MIB, 24 * GIB - 500 * MIB);
    assert_int_equal(cell_integer(row_at(assumed, "scenarios", 0), "limit_bytes"), 23 * GIB);
    assert_contains(tool_text("whatif", VARIED, "--gpu-memory=24GiB"), "assumption");
}

static void a_partial_history_claims_no_saving_for_its_own_setting(void **state)
{
    (void)state;
    assert_contains(tool_text("whatif", fixture("runs/gpt2-wrapped"), "--conf="), "the same as");
}

static void whatif_refuses_what_it_cannot_answer(void **state)
{
    (void)state;
    assert_refused(run_tool("whatif", BATCH_2, "--conf=expandable:True"), 2, "'expandable:True'");
    assert_refused(run_tool("whatif", BATCH_2, "--limit=24"), 2, "unit");
    assert_refused(run_tool("whatif", BATCH_2, "--limit=lots"), 2, "'lots'");
    assert_refused(run_tool("whatif", BATCH_2, "--conf=per_process_memory_fraction:0.5"), 2,
                   "--gpu-memory");
    assert_refused(run_tool("whatif", fixture("runs/resnet50-no-history")), 1, "history");
}

static void two_small_runs_predict_a_large_one(void **state)
{
    const cJSON *result =
        tool_json("fit", BATCH_4, BATCH_2, "--sizes=4,2", "--predict=13", "--limit=11GiB");
    const cJSON *row = row_at(result, "predictions", 0), *model = row_at(result, "model", 0);
    const int64_t allocated = 10340362240, reserved = 11628707840;

    (void)state;
    assert_near(cell_integer(row, "peak_allocated_bytes"), allocated, allocated / 1000);
    assert_near(cell_integer(row, "peak_reserved_bytes"), reserved, reserved / 100);
    assert_near(cell_integer(model, "fixed_bytes") + 13 * cell_integer(model, "per_sample_bytes"),
                allocated, allocated / 100);
    assert_int_equal(cell_integer(row_at(result, "limits", 0), "largest_size"), 13);
}

static void extreme_limits_and_sizes_have_answers(void **state)
{
    const cJSON *result =
        tool_json("fit", BATCH_2, BATCH_4, "--sizes=2,4", "--limit=100MiB", "--predict=1000000000");

    (void)state;
    assert_int_equal(cell_integer(row_at(result, "limits", 0), "largest_size"), 0);
    assert_true(cJSON_IsFalse(cell(row_at(result, "predictions", 0), "fits")));
    assert_int_equal(cell_integer(row_at(result, "predictions", 0), "peak_reserved_bytes"),
                     NO_VALUE);
    assert_near(cell_integer(row_at(result, "model", 0), "per_sample_bytes"), 750 * MIB, 10 * MIB);
    assert_in_range(cell_integer(row_at(result, "model", 0), "fixed_bytes"), 0, GIB);
}

static void fit_warns_of_a_partial_history(void **state)
{
    (void)state;
    assert_contains(
        run_tool("fit", BATCH_2, fixture("runs/gpt2-wrapped/snapshot.pickle.zst"), "--sizes=2,8")
            .err,
        "'snapshot' is partial");
}

static void one_event_is_nothing_to_replay(void **state)
{
    (void)state;
    write_file("ring.json",
               "{\"segments\": [{\"device\": 0, \"address\": 2097152, \"total_size\": 2097152, "
               "\"stream\": 0, \"segment_type\": \"small\", \"blocks\": [{\"size\": 2097152, "
               "\"requested_size\": 0, \"state\": \"inactive\"}]}], \"device_traces\": "
               "[[{\"action\": \"free_completed\", \"addr\": 2097152, \"size\": 512, "
               "\"stream\": 0}]]}");
    assert_refused(run_tool("whatif", "ring.json"), 1, "no history of requests");
}

static void different_jobs_get_a_warning_and_a_plain_line(void **state)
{
    struct outcome outcome =
        run_tool("fit", BATCH_2, fixture("runs/gpt2"), "--sizes=2,8", "--format=json");

    (void)state;
    assert_contains(outcome.err, "do not look like one job");
    assert_string_equal(cell_text(row_at(parse_json(succeeded(outcome)), "model", 0), "method"),
                        "line");
}

static void fit_refuses_what_it_cannot_answer(void **state)
{
    (void)state;
    assert_refused(run_tool("fit", BATCH_2, BATCH_4), 2, "--sizes");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=2"), 2, "one size for each");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=2,2"), 2, "twice");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=2,4.5"), 2, "'2,4.5'");
    assert_refused(run_tool("fit", BATCH_2, BATCH_4, "--sizes=4,2"), 1, "order of the runs");
    assert_refused(run_tool("fit", BATCH_2, fixture("runs/unet3d-cap11-batch14"), "--sizes=2,14"),
                   1, "an OOM cut");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(asked_settings_come_in_order),
        scratch_test(the_best_setting_leads_and_its_smallest_limit_holds),
        scratch_test(no_smallest_limit_in_the_table_is_below_the_one_named),
        scratch_test(a_shape_counts_as_the_product_of_its_sides),
        scratch_test(surviving_a_cut_trace_proves_nothing),
        scratch_test(a_card_loses_its_measured_or_assumed_overhead),
        scratch_test(a_partial_history_claims_no_saving_for_its_own_setting),
        scratch_test(whatif_refuses_what_it_cannot_answer),
        scratch_test(two_small_runs_predict_a_large_one),
        scratch_test(extreme_limits_and_sizes_have_answers),
        scratch_test(fit_warns_of_a_partial_history),
        scratch_test(one_event_is_nothing_to_replay),
        scratch_test(different_jobs_get_a_warning_and_a_plain_line),
        scratch_test(fit_refuses_what_it_cannot_answer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
