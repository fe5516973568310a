/* Names from `record`: reading them, keeping them, and the categories that they give. */
#include <string.h>

#include "analysis/derive.h"
#include "analysis/describe/stages.h"
#include "base/text.h"
#include "support.h"

static int64_t table_cell(const char *run, const char *at, const char *column)
{
    return cell_integer(row_at(tool_json("table", run, at), "table", 0), column);
}

/* Step 2 has names of its own, and the last step has them carried over. */
static void categories_are_those_that_the_job_saw(void **state)
{
    static const struct {
        const char *run, *column;
        int64_t bytes;
    } answers[] = {
        {"gpt2-named", "parameters_bytes", 60928000},
        {"gpt2-named", "optimizer_state_bytes", 60928000},
        {"gpt2-named", "activations_bytes", 450512900},
        {"gpt2-named", "workspace_bytes", 68157440},
        {"llama-flat-named", "parameters_bytes", 59254016},
        {"llama-flat-named", "gradients_bytes", 177761280},
        {"llama-flat-named", "optimizer_state_bytes", 355522560},
        {"llama-flat-named", "activations_bytes", 335945796},
    };

    (void)state;
    tool_text("ingest", fixture("runs/gpt2-named"), fixture("runs/llama-flat-named"));
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        assert_near(table_cell(answers[i].run, "--at=peak", answers[i].column), answers[i].bytes,
                    8);
        assert_near(table_cell(answers[i].run, "--at=step:6", answers[i].column), answers[i].bytes,
                    8);
    }
}

static void a_backward_pass_without_names_has_the_modules_of_one_with_them(void **state)
{
    static const char sql[] = "SELECT module, sum(requested_bytes) FROM allocations WHERE phase = "
                              "'backward' AND step = %d GROUP BY module";

    (void)state;
    tool_text("ingest", fixture("runs/gpt2-named"));
    assert_string_equal(tool_text("query", formatted(sql, 6), "--format=csv"),
                        tool_text("query", formatted(sql, 2), "--format=csv"));
}

static void a_job_that_died_in_its_first_pass_has_operators_and_facts(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/unet3d-died-named"));
    const cJSON *blocks = tool_json("allocations", "--at=oom");
    const cJSON *indices = row_where(blocks, "allocations", "shape", "[4, 24, 24, 40, 40]");
    assert_string_equal(cell_text(indices, "maker"), "max_pool3d_with_indices");
    assert_string_equal(cell_text(indices, "dtype"), "int64");
    assert_contains(tool_text("allocations", "--format=csv"), "scratch of cudnn_convolution");
    const char *settings = tool_text("query", "SELECT key, value FROM settings", "--format=csv");
    assert_contains(settings, "optimizer,AdamW");
    assert_contains(settings, "autocast,bfloat16");
    assert_contains(settings, "batch,4");
}

static void assert_attention_holds_its_bytes(const cJSON *modules)
{
    const cJSON *row = row_where(modules, "modules", "module", "transformer.h.2.attn");

    assert_string_equal(cell_text(row, "type"), "GPT2Attention");
    assert_int_equal(cell_integer(row, "parameters_bytes"), 1052672);
    assert_int_equal(cell_integer(row, "optimizer_state_bytes"), 2105344);
    assert_int_equal(cell_integer(row, "activations_bytes"), 34 * MIB);
}

static void names_survive_the_merging_of_stores(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/gpt2-named"), "--db=first.db");
    tool_text("ingest", "first.db", "--db=second.db");
    assert_attention_holds_its_bytes(
        tool_json("modules", "gpt2-named", "--depth=all", "--db=second.db"));
    assert_attention_holds_its_bytes(
        tool_json("modules", "gpt2-named", "--depth=all", "--at=step:6", "--db=second.db"));
    tool_text("remove", "gpt2-named", "--db=second.db");
    const cJSON *left = tool_json("query", "--db=second.db",
                                  ("SELECT count(*) AS n FROM (SELECT id FROM fact_names UNION ALL "
                                   "SELECT id FROM fact_modules UNION ALL SELECT id FROM "
                                   "fact_block_names UNION ALL SELECT id FROM fact_source_lines)"));
    assert_int_equal(cell_integer(row_at(left, "rows", 0), "n"), 0);
}

static const char *seed_with(const char *from, const char *to)
{
    const char *text = read_file(source_path("tests/fuzz/seeds/snapshot-names.json"), NULL);
    const char *at = strstr(text, from);

    assert_non_null(at);
    return formatted("%.*s%s%s", (int)(at - text), text, to, at + strlen(from));
}

static void older_and_traced_blocks_and_lines_are_read(void **state)
{
    (void)state;
    const struct snapshot *snapshot =
        import_file(source_path("tests/fuzz/seeds/snapshot-names.json"))->snapshot;
    const struct names *names = &snapshot->names;
    struct text described = {0};

    VEC_EACH (const struct block, block, &snapshot->traces.items[0]->blocks) {
        const struct name *name = names_get(names, block->name);
        assert_true(
            name_describe_tensor(name, names->modules.items[name->module].path, &described));
        text_puts(&described, ";");
    }
    assert_string_equal(described.bytes, "fc: saved by Relu;fc.weight;");
    assert_string_equal(names_source_line(names, "train.py", 3), "return self.fc(x).relu()");
    assert_null(names_source_line(names, "train.py", 4));
    struct tensor_kind kind =
        kind_of_name((struct name){.shape = "[8, 512], [3]", .dtype = "bfloat16"}, KNOWN_RECORDED);
    assert_int_equal(kind.shape.rank, 2);
    assert_int_equal(kind.shape.sizes[1], 512);
    assert_int_equal(kind.width, 2);
    assert_int_equal(kind_of_name((struct name){.shape = "[]"}, KNOWN_RECORDED).shape.rank, 0);
    assert_int_equal(kind_of_name((struct name){.shape = "[0]"}, KNOWN_RECORDED).shape.rank, -1);
    text_release(&described);
}

static void a_shape_has_its_elements_even_where_it_gets_no_rank(void **state)
{
    struct shape shape;

    (void)state;
    assert_int_equal(shape_parse("[2, 2, 2, 2, 2, 2, 2], [9]", &shape), 128);
    assert_int_equal(shape.rank, -1);
    assert_int_equal(shape_parse("[4, 0]", &shape), 0);
    assert_false(known(shape_parse("[4294967296, 4294967296]", &shape)));
    assert_false(known(shape_parse("[-1]", &shape)));
    assert_int_equal(shape.rank, -1);
}

/* This U-Net's commonest vectors have 480 elements, and those of its middle stage 320. */
static void without_names_a_matrix_takes_its_side_from_the_commonest_vector(void **state)
{
    struct snapshot *snapshot = import_file(fixture("tuning/denoiser.pickle.zst"))->snapshot;
    struct trace *trace = snapshot->traces.items[0];
    int matrices = 0;

    (void)state;
    names_release(&snapshot->names);
    names_init(&snapshot->names);
    VEC_EACH (struct block, block, &trace->blocks)
        block->name = NAME_NONE;
    derive_trace(trace, NULL);
    VEC_EACH (const struct tensor, tensor, &trace->description.schedule.tensors)
        if (tensor->category == CATEGORY_PARAMETERS && tensor_elements(tensor) == 102400) {
            assert_int_equal(tensor->columns, 320);
            matrices++;
        }
    assert_int_equal(matrices, 51);
}

static void damaged_names_get_an_error_that_says_where(void **state)
{
    static const char *const cases[][3] = {
        {"\"gpumem_name\":2", "\"gpumem_name\":3", "the name 3 of only 2"},
        {"\"gpumem_name\":1", "\"gpumem_name\":\"x\"", "'gpumem_name' is not a whole number"},
        {"[-1,\"\",\"Net\"", "[1,\"\",\"Net\"", "no tree"},
        {"[1,\"saved\"", "[2,\"saved\"", "a module that is not there"},
        {"\"Relu\",", "", "row 1 of 'names'"},
        {"\"Linear\"", "7", "row 1 of 'modules': item 2"},
        {"\"version\":1,", "", "'version'"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = seed_with(cases[i][0], cases[i][1]);
        struct error err = {0};
        assert_null(import_bytes(text, strlen(text), NULL, &err));
        assert_contains(err.message, cases[i][2]);
    }
}

static void names_of_a_later_release_are_left_out_with_a_note(void **state)
{
    const char *text = seed_with("\"version\":1", "\"version\":2");
    struct error err = {0};
    const struct recording *recording = import_bytes(text, strlen(text), NULL, &err);

    (void)state;
    assert_contains(recording->source.note, "later release");
    assert_int_equal(recording->snapshot->traces.items[0]->blocks.items[0].name, NAME_NONE);
}

static void a_named_category_is_measured_in_the_ledger(void **state)
{
    const char *run = fixture("runs/llama-flat-named");
    const cJSON *named = tool_json("summary", run);
    const cJSON *carried = tool_json("summary", run, "--at=step:6");

    (void)state;
    assert_string_equal(cell_text(row_where(named, "ledger", "item", "gradients"), "evidence"),
                        "measured");
    assert_string_equal(cell_text(row_where(named, "ledger", "item", "activations"), "evidence"),
                        "measured");
    assert_string_equal(cell_text(row_where(carried, "ledger", "item", "activations"), "evidence"),
                        "derived");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_has_its_elements_even_where_it_gets_no_rank),
        scratch_test(without_names_a_matrix_takes_its_side_from_the_commonest_vector),
        scratch_test(categories_are_those_that_the_job_saw),
        scratch_test(a_backward_pass_without_names_has_the_modules_of_one_with_them),
        scratch_test(a_job_that_died_in_its_first_pass_has_operators_and_facts),
        scratch_test(names_survive_the_merging_of_stores),
        scratch_test(older_and_traced_blocks_and_lines_are_read),
        scratch_test(damaged_names_get_an_error_that_says_where),
        scratch_test(names_of_a_later_release_are_left_out_with_a_note),
        scratch_test(a_named_category_is_measured_in_the_ledger),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
