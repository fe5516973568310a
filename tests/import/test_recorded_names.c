/* The names and the facts that `record` adds to a snapshot, from the file to the store. */
#include <string.h>

#include "support.h"

#define SNAPSHOT(names, rest)                                                                      \
    "{\"segments\":[],\"device_traces\":[[{\"action\":\"alloc\",\"addr\":512,\"size\":80,"         \
    "\"stream\":0,\"gpumem_name\":2}]],\"gpumem_names\":{\"version\":1,\"lines\":[],"              \
    "\"modules\":[[-1,\"\",\"Net\",100,1,\"\",\"\"]],\"names\":[" names "]" rest "}}"
#define WEIGHT "[0,\"parameter\",\"\",\"weight\",\"\",\"[10, 10]\",\"float32\"]"

/* The weight stands twice, so the numbers of the file are not those in memory. */
static const char with_operators[] = SNAPSHOT(
    WEIGHT ",[0,\"scratch\",\"optimizer\",\"\",\"\",\"\",\"\",\"sum\",\"mean\",1,0,7,-1]," WEIGHT
           ",[0,\"\",\"forward\",\"\",\"\",\"[2, 10]\",\"float32\",\"mm\",\"linear\",2,3,0,1]",
    ",\"job\":{\"optimizer\":\"AdamW\",\"optimizer.fused\":true,\"lora.dropout\":0.05}");

static const struct snapshot *import_text(const char *text)
{
    struct error err;
    struct recording *recording = import_bytes(text, strlen(text), NULL, &err);

    assert_non_null(recording);
    return recording->snapshot;
}

static void operators_and_operands_are_read(void **state)
{
    (void)state;
    const struct names *names = &import_text(with_operators)->names;
    assert_int_equal(names_count(names), 4);
    const struct name *weight = names_get(names, 1), *scratch = names_get(names, 2),
                      *product = names_get(names, 3);
    assert_null(weight->maker);
    assert_true(weight->operands[0] == NAME_NONE && !known(weight->grad));
    assert_true(scratch->role == ROLE_SCRATCH && scratch->phase == PHASE_OPTIMIZER);
    assert_memory_equal(scratch->operands, ((int64_t[]){1, 0, 0}), sizeof scratch->operands);
    assert_string_equal(product->maker, "mm");
    assert_string_equal(product->call, "linear");
    assert_memory_equal(product->operands, ((int64_t[]){2, 1, 0}), sizeof product->operands);
    assert_int_equal(product->grad, 1);
}

static void the_jobs_facts_become_settings(void **state)
{
    (void)state;
    const struct snapshot *snapshot = import_text(with_operators);
    assert_string_equal(snapshot_setting(snapshot, "optimizer"), "AdamW");
    assert_string_equal(snapshot_setting(snapshot, "optimizer.fused"), "True");
    assert_string_equal(snapshot_setting(snapshot, "lora.dropout"), "0.05");
}

static void the_store_keeps_them_and_diff_lists_what_changed(void **state)
{
    (void)state;
    write_file("a.json", with_operators);
    write_file("b.json", SNAPSHOT(WEIGHT "," WEIGHT, ",\"job\":{\"optimizer.fused\":false}"));
    tool_text("ingest", "a.json", "b.json");
    assert_contains(
        tool_text("query", "SELECT maker, call, operands, grad FROM fact_names", "--format=csv"),
        "mm,linear,\"[2,1,0]\",1");
    const cJSON *diff = tool_json("diff", "a", "b");
    assert_int_equal(row_count(diff, "settings"), 1);
    assert_string_equal(
        cell_text(row_where(diff, "settings", "setting", "optimizer.fused"), "after"), "False");
}

static void diff_lists_what_only_one_job_uses(void **state)
{
    (void)state;
    write_file("a.json", SNAPSHOT(WEIGHT "," WEIGHT, ",\"job\":{\"model.class\":\"Net\"}"));
    write_file("b.json",
               SNAPSHOT(WEIGHT "," WEIGHT,
                        ",\"job\":{\"model.class\":\"Net\",\"lora.rank\":8,\"batch\":2}"));
    const cJSON *diff = tool_json("diff", "a.json", "b.json");
    assert_int_equal(row_count(diff, "settings"), 1);
    assert_string_equal(cell_text(row_where(diff, "settings", "setting", "lora.rank"), "before"),
                        "(not set)");
    assert_int_equal(row_count(tool_json("diff", "b.json", "a.json"), "settings"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(operators_and_operands_are_read),
        scratch_test(diff_lists_what_only_one_job_uses),
        scratch_test(the_jobs_facts_become_settings),
        scratch_test(the_store_keeps_them_and_diff_lists_what_changed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
