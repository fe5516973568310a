/* `table`, against PyTorch's own counters and the LOMO paper's figures. */
#include <string.h>

#include "base/spread.h"
#include "support.h"

#define GPT2_PEAK INT64_C(7550358216)
#define GPT2_WEIGHTS INT64_C(497759232)

static int64_t sum_of_categories(const cJSON *row)
{
    int64_t sum = 0;

    for (int category = 0; category < BUILTIN_CATEGORIES; category++)
        sum += larger(cell_integer(row, formatted("%s_bytes", category_name(NULL, category))), 0);
    return sum;
}

static void rows_come_in_the_order_given_and_add_up(void **state)
{
    const cJSON *result = tool_json("table", fixture("runs/mlp"), fixture("runs/gpt2"));
    const cJSON *row = row_at(result, "table", 1);

    (void)state;
    assert_string_equal(cell_text(row_at(result, "table", 0), "run"), "mlp");
    assert_int_equal(cell_integer(row, "total_bytes"), GPT2_PEAK);
    assert_int_equal(sum_of_categories(row), GPT2_PEAK);
    assert_int_equal(cell_integer(row, "peak_allocated_bytes"), 7577742848);
    assert_int_equal(cell_integer(row, "peak_reserved_bytes"), 7923040256);
    assert_int_equal(cell_integer(row, "gradients_bytes"), 0);
}

static void chosen_columns_still_add_up(void **state)
{
    const char *run = fixture("runs/gpt2"), *columns = "--columns=Gradients, parameters";
    const cJSON *at_peak = row_at(tool_json("table", run, columns), "table", 0);

    (void)state;
    assert_int_equal(cell_integer(at_peak, "other_bytes"), GPT2_PEAK - GPT2_WEIGHTS);
    assert_int_equal(cell_integer(at_peak, "total_bytes"), GPT2_PEAK);
    assert_contains(tool_text("table", run, columns, "--at=each", "--format=csv"),
                    "gradients_bytes,parameters_bytes,total_bytes,history");
    const cJSON *each = row_at(tool_json("table", run, columns, "--at=each"), "table", 0);
    assert_int_equal(cell_integer(each, "total_bytes"), 2 * GPT2_WEIGHTS);

    struct outcome wrong = run_tool("table", run, "--columns=weights");
    assert_int_equal(wrong.status, 2);
    assert_contains(wrong.err, "optimizer_state");
}

static void a_run_shows_its_fullest_rank(void **state)
{
    const char *run = fixture("runs/ddp-two-ranks");
    const cJSON *fullest = tool_json("table", run), *all = tool_json("table", run, "--per-rank");

    (void)state;
    assert_int_equal(row_count(fullest, "table"), 1);
    assert_int_equal(cell_integer(row_at(fullest, "table", 0), "rank"), 1);
    assert_int_equal(cell_integer(row_at(fullest, "ranks", 0), "lowest_bytes"), 3287288832);
    assert_int_equal(cell_integer(row_at(fullest, "ranks", 0), "highest_bytes"), 4668664320);
    assert_int_equal(cell_integer(row_at(all, "table", 0), "total_bytes"), 3265728736);
    assert_int_equal(cell_integer(row_at(all, "table", 1), "total_bytes"), 4647489872);
}

static void outliers_are_named(void **state)
{
    (void)state;
    for (int rank = 0; rank < 6; rank++)
        copy_file(fixture(formatted("runs/unet3d-batch%d/snapshot.pickle.zst", rank == 4 ? 4 : 2)),
                  formatted("job/rank%d.pickle", rank));
    assert_contains(tool_text("table", "job/"), "Outliers of job: rank 4 (3.02 GiB).");
}

static void an_even_slope_has_no_outlier(void **state)
{
    const int64_t stages[] = {10, 20, 30, NO_VALUE, 40, 50, 60, 70};
    struct spread spread = spread_of(stages, COUNT_OF(stages));

    (void)state;
    assert_int_equal(spread.count, 7);
    assert_int_equal(spread.median, 40);
    assert_int_equal(spread_of((int64_t[]){30, NO_VALUE, 10}, 3).middle, 20);
    assert_false(spread_is_outlier(&spread, 70));
    assert_true(spread_is_outlier(&spread, 200));
}

static void what_a_run_lacks_is_null(void **state)
{
    const char *healthy = fixture("runs/mlp");
    struct outcome mixed =
        run_tool("table", healthy, fixture("runs/resnet50-oom"), "--at=oom", "--format=json");
    const cJSON *logs = row_at(tool_json("table", fixture("runs/cupy-async-pool")), "table", 0);

    (void)state;
    assert_contains(mixed.err, "'mlp' has no OOM");
    assert_false(
        known(cell_integer(row_at(parse_json(succeeded(mixed)), "table", 0), "total_bytes")));
    assert_int_equal(run_tool("table", healthy, "--at=oom").status, 1);
    assert_contains(run_tool("table", healthy, "--at=time:9000").err, "run 'mlp': 'snapshot");
    assert_false(known(cell_integer(logs, "total_bytes")));
    assert_true(cell_integer(logs, "peak_gpu_used_bytes") > 3 * GIB);
}

static void the_lomo_table_agrees_but_for_activations(void **state)
{
    static const char *const runs[] = {"adamw", "adamw-ac", "sgd", "sgd-ac", "lomo", "lomo-ac"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        tool_text("ingest", fixture(formatted("lomo/llama7b-%s", runs[i])));
    const cJSON *result =
        tool_json("table", "--at=each", formatted("--against=%s", fixture("lomo-table1.csv")));

    assert_int_equal(row_count(result, "against"), 24);
    for (int i = 0; i < 24; i++) {
        const cJSON *row = row_at(result, "against", i);
        const char *column = cell_text(row, "column");
        bool differs = strcmp(column, "activations") == 0 || strcmp(column, "total") == 0;

        assert_int_equal(cJSON_IsTrue(cJSON_GetObjectItem(row, "agrees")), !differs);
        assert_near(cell_integer(row, "deviation_bytes"), differs ? 342 * MIB : 0, 5 * MIB);
    }
}

static void no_maximum_is_below_its_value_at_the_peak(void **state)
{
    const char *run = fixture("runs/resnet50-eval-with-grad"); /* it peaks after its last step */
    const cJSON *each = row_at(tool_json("table", run, "--at=each"), "table", 0), *cell;

    (void)state;
    assert_int_equal(cell_integer(each, "activations_bytes"), 5703238364);
    cJSON_ArrayForEach (cell, row_at(tool_json("table", run), "table", 0))
        if (cJSON_IsNumber(cell))
            assert_true(cell_integer(each, cell->string) >= (int64_t)cell->valuedouble);
}

static void strange_names_are_reported(void **state)
{
    (void)state;
    write_file("paper.csv", "run,parameters [MB],weights [MB]\nGPT2,497.8,1\nbert,400,1\n");
    struct outcome outcome =
        run_tool("table", fixture("runs/gpt2"), "--against=paper.csv", "--format=json");
    const cJSON *result = parse_json(succeeded(outcome));

    assert_contains(outcome.err, "'bert'");
    assert_contains(outcome.err, "'weights'");
    assert_int_equal(row_count(result, "against"), 1);
    assert_int_equal(cell_integer(row_at(result, "against", 0), "deviation_bytes"),
                     GPT2_WEIGHTS - 497800000);
    assert_int_equal(run_tool("table", fixture("runs/mlp"), "--against=paper.csv").status, 1);
}

static void title_and_method_say_what_was_done(void **state)
{
    (void)state;
    assert_contains(tool_text("table", fixture("runs/mlp"), "--at=step:2"), "peak of step 2 (");
    assert_contains(tool_text("table", fixture("runs/mlp"), "--at=step:-1"), "of the last step");
    assert_null(strstr(tool_text("table", fixture("runs/resnet50-no-history")), "replayed"));
}

static void titles_are_whole_words_and_a_total_stays_beside_its_parts(void **state)
{
    const char *run = fixture("runs/gpt2-checkpointed");
    const char *text = tool_text("table", run, fixture("runs/mlp"));

    (void)state;
    assert_contains(text, "activations inputs temporaries workspace total\n");
    assert_contains(text, "peak allocated  peak reserved");
    assert_contains(tool_text("table", run, "--format=latex"), "temporaries");
    assert_contains(tool_text("table", run, "--columns=temporaries"), "temporaries");
}

static const char *segment_on(int device)
{
    return formatted("{\"device\": %d, \"address\": 0, \"total_size\": 2097152, \"stream\": 0, "
                     "\"segment_type\": \"small\", \"blocks\": [{\"size\": 1572864, "
                     "\"requested_size\": 1572864, \"state\": \"active_allocated\"}, "
                     "{\"size\": 524288, \"requested_size\": 524288, \"state\": "
                     "\"active_allocated\", \"frames\": [{\"filename\": \"net.py\", \"line\": 2, "
                     "\"name\": \"forward\"}, {\"filename\": \"train.py\", \"line\": 1, "
                     "\"name\": \"<module>\"}]}]}",
                     device);
}

static void a_dump_alone_shows_neither_optimizer_state_nor_peaks(void **state)
{
    (void)state;
    write_file("dump.json", formatted("{\"segments\": [%s, %s], \"device_traces\": [[], []]}",
                                      segment_on(0), segment_on(1)));
    const cJSON *row = row_at(tool_json("table", "dump.json"), "table", 0);
    assert_int_equal(cell_integer(row, "parameters_bytes"), 1572864);
    assert_int_equal(cell_integer(row, "optimizer_state_bytes"), NO_VALUE);
    assert_contains(tool_text("table", "dump.json"), "without a recorded peak");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(rows_come_in_the_order_given_and_add_up),
        scratch_test(chosen_columns_still_add_up),
        scratch_test(a_run_shows_its_fullest_rank),
        scratch_test(outliers_are_named),
        cmocka_unit_test(an_even_slope_has_no_outlier),
        scratch_test(what_a_run_lacks_is_null),
        scratch_test(the_lomo_table_agrees_but_for_activations),
        scratch_test(title_and_method_say_what_was_done),
        scratch_test(titles_are_whole_words_and_a_total_stays_beside_its_parts),
        scratch_test(a_dump_alone_shows_neither_optimizer_state_nor_peaks),
        scratch_test(no_maximum_is_below_its_value_at_the_peak),
        scratch_test(strange_names_are_reported),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
