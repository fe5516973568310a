/* The `ooms` table and the post-mortem, from a trace, from error messages, and from both. */
#include "support.h"

static bool is_true(const cJSON *row, const char *column)
{
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(row, column));
}

static const cJSON *last_oom(const cJSON *result)
{
    return row_at(result, "ooms", row_count(result, "ooms") - 1);
}

static const cJSON *oom_finding(const cJSON *result)
{
    return row_where(result, "findings", "kind", "oom");
}

static void a_full_gpu_is_too_much_live_memory(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/resnet50-oom"));
    const cJSON *post_mortem = row_at(result, "post_mortem", 0);

    (void)state;
    assert_int_equal(row_count(result, "ooms"), 1); /* the log's message is the same OOM */
    assert_true(is_true(last_oom(result), "fatal"));
    assert_string_equal(cell_text(last_oom(result), "cause"), "live");
    assert_int_equal(cell_integer(last_oom(result), "request_bytes"), 1568 * MIB);
    assert_int_equal(cell_integer(last_oom(result), "largest_free_bytes"), 786 * MIB);
    assert_contains(cell_text(post_mortem, "request"), "resnet.py:");
    assert_contains(cell_text(post_mortem, "live"), ": activations");
    assert_contains(cell_text(oom_finding(result), "advice"), "batch size");
}

static void fragmentation_gets_a_simulated_remedy(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/unet3d-cap11-batch14"));

    (void)state;
    assert_int_equal(row_count(result, "ooms"), 5);
    assert_false(is_true(row_at(result, "ooms", 0), "fatal"));
    assert_string_equal(cell_text(last_oom(result), "cause"), "fragmentation");
    assert_int_equal(cell_integer(last_oom(result), "limit_bytes"), 11 * GIB);
    assert_contains(cell_text(oom_finding(result), "advice"),
                    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    assert_contains(cell_text(row_at(result, "post_mortem", 0), "cached"), "pinned by");
}

static void ooms_that_cudnn_caught_are_no_death(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/unet3d-cap11-batch15"));

    (void)state;
    assert_contains(cell_text(row_where(result, "findings", "kind", "oom_survived"), "message"),
                    "133 failed requests");
    assert_int_equal(row_count(result, "post_mortem"), 0);
    for (int i = 0; i < row_count(result, "findings"); i++)
        assert_string_not_equal(cell_text(row_at(result, "findings", i), "kind"), "oom");
}

static const char *message(const char *request, const char *free_size, const char *clauses,
                           const char *allocated, const char *cached)
{
    return formatted(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %s. GPU 0 has a "
        "total capacity of 24.00 GiB of which %s is free. %sOf the allocated memory %s "
        "is allocated by PyTorch, and %s is reserved by PyTorch but unallocated.\n",
        request, free_size, clauses, allocated, cached);
}

static const cJSON *summary_of(const char *text)
{
    write_file("pasted.txt", text);
    return tool_json("summary", "pasted.txt");
}

static void one_message_gives_a_cause_and_advice(void **state)
{
    static const char neighbour[] = "Process 77 has 15.00 GiB memory in use. Including non-PyTorch "
                                    "memory, this process has 8.90 GiB memory in use. ";
    const struct {
        const char *text, *cause, *advice;
    } cases[] = {
        {message("2.00 GiB", "500.00 MiB", "", "22.80 GiB", "100.00 MiB"), "live", "batch size"},
        {message("2.00 GiB", "500.00 MiB", "", "16.00 GiB", "6.90 GiB"), "fragmentation",
         "expandable_segments:True"},
        {message("2.00 GiB", "90.00 MiB", neighbour, "8.00 GiB", "300.00 MiB"), "outside",
         "other processes"},
        {message("20.00 GiB", "90.00 MiB", neighbour, "8.00 GiB", "300.00 MiB"), "live", "batch"},
        {message("90.00 GiB", "20.00 GiB", "", "3.00 GiB", "100.00 MiB"), "live", "shape"},
        {message("2.00 GiB", "18.00 GiB", "6.00 GiB allowed; ", "5.00 GiB", "100.00 MiB"), "live",
         "set_per_process_memory_fraction"},
        {"RuntimeError: CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 16.00 GiB total "
         "capacity; 9.00 GiB already allocated; 300.00 MiB free; 15.00 GiB reserved in total by "
         "PyTorch)\n",
         "fragmentation", "max_split_size_mb"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cJSON *result = summary_of(cases[i].text);
        assert_string_equal(cell_text(last_oom(result), "cause"), cases[i].cause);
        assert_contains(cell_text(oom_finding(result), "advice"), cases[i].advice);
    }
}

static void a_message_without_figures_has_no_cause(void **state)
{
    const cJSON *result = summary_of("RuntimeError: CUDA error: out of memory\n");

    (void)state;
    assert_null(cell_text(last_oom(result), "cause"));
    assert_int_equal(cell_integer(last_oom(result), "request_bytes"), NO_VALUE);
    assert_contains(cell_text(oom_finding(result), "message"), "outside PyTorch's allocator");
}

static void many_ranks_share_one_finding(void **state)
{
    const char *text = "", *line = message("2.00 GiB", "9.00 MiB", "", "23.00 GiB", "10.00 MiB");

    (void)state;
    for (int rank = 0; rank < 8; rank++)
        text = formatted("%s[rank%d]: %s", text, rank, line);
    const cJSON *result = summary_of(text);
    assert_int_equal(row_count(result, "ooms"), 8);
    assert_contains(cell_text(oom_finding(result), "message"), "first of 8");
}

static void a_crowded_gpu_is_not_taken_for_a_small_one(void **state)
{
    (void)state;
    write_file("oom.json", "{\"segments\": [], \"device_traces\": [[{\"action\": \"oom\", "
                           "\"size\": 1073741824, \"device_free\": 1048576, \"stream\": 0}]]}");
    const cJSON *finding = row_where(tool_json("summary", "oom.json"), "findings", "kind", "oom");
    assert_contains(cell_text(finding, "advice"), "who else holds the GPU");
}

static void the_views_hold_what_summary_lists(void **state)
{
    static const char *const tables[][2] = {
        {"findings", "SELECT kind, bytes, process, rank, device FROM findings"},
        {"ooms", "SELECT process, step, request_bytes, cause, limit_bytes, line FROM ooms"}};
    const char *runs[] = {fixture("runs/resnet50-oom"), fixture("runs/cupy-and-neighbour"),
                          fixture("runs/resnet50-leak"), "error.txt"};

    (void)state;
    write_file("error.txt", message("2.00 GiB", "9.00 MiB", "", "23.00 GiB", "10.00 MiB"));
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        tool_text("ingest", runs[i], "--name=run", "--replace");
        const cJSON *summary = tool_json("summary", "run"), *cell;
        assert_true(row_count(summary, "findings") > 0);
        for (size_t t = 0; t < COUNT_OF(tables); t++) {
            const cJSON *view = tool_json("query", tables[t][1]);
            assert_int_equal(row_count(view, "rows"), row_count(summary, tables[t][0]));
            for (int row = 0; row < row_count(view, "rows"); row++)
                cJSON_ArrayForEach (cell, row_at(view, "rows", row))
                    assert_true(cJSON_Compare(
                        cell, cJSON_GetObjectItem(row_at(summary, tables[t][0], row), cell->string),
                        true));
        }
    }
    assert_contains(
        tool_text("query", "SELECT figures FROM findings WHERE kind = 'oom'", "--format=csv"),
        "2147483648");
}

static void the_ledger_and_the_verdict_are_of_the_first_rank_to_die(void **state)
{
    const char *fuller = message("3.00 GiB", "9.00 MiB", "", "23.00 GiB", "10.00 MiB");
    const char *first = message("2.00 GiB", "9.00 MiB", "", "18.00 GiB", "5.00 GiB");
    const cJSON *result = summary_of(formatted("[rank1]: %s[rank0]: %s", first, fuller));

    (void)state;
    assert_int_equal(cell_integer(oom_finding(result), "rank"), 1);
    assert_int_equal(cell_integer(row_where(result, "ledger", "item", "allocated"), "bytes"),
                     18 * GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_crowded_gpu_is_not_taken_for_a_small_one),
        scratch_test(a_full_gpu_is_too_much_live_memory),
        scratch_test(fragmentation_gets_a_simulated_remedy),
        scratch_test(ooms_that_cudnn_caught_are_no_death),
        scratch_test(one_message_gives_a_cause_and_advice),
        scratch_test(a_message_without_figures_has_no_cause),
        scratch_test(the_views_hold_what_summary_lists),
        scratch_test(the_ledger_and_the_verdict_are_of_the_first_rank_to_die),
        scratch_test(many_ranks_share_one_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
