/* `modules`, and the dimensions and findings that rest on it, on real recordings. The
 * counts of layers and parameters are the models' published ones. */
#include "support.h"

#include <string.h>

#define RUN(name) fixture("runs/" name "/snapshot.pickle.zst")

enum { GPT2_LAYER_PARAMETERS = 7087872 };
/* Of torchvision's ResNet-50, by bottleneck. */
static const int64_t resnet_parameters[] = {
    75008,   70400,   70400,   379392,  280064,  280064,  280064,  1512448,
    1117184, 1117184, 1117184, 1117184, 1117184, 6039552, 4462592, 4462592,
};

static const cJSON *layer_row(const cJSON *result, int layer)
{
    return row_where(result, "modules", "module", formatted("layers.%d", layer));
}

static int count_layers(const cJSON *result)
{
    int count = 0;

    for (int i = 0; i < row_count(result, "modules"); i++)
        count += known(cell_integer(row_at(result, "modules", i), "layer"));
    return count;
}

static int64_t sum_of_children(const cJSON *result, const char *parent)
{
    const cJSON *row;
    int64_t sum = 0;

    cJSON_ArrayForEach (row, cJSON_GetObjectItem(result, "modules"))
        if (same_string(cell_text(row, "parent"), parent))
            sum += cell_integer(row, "total_bytes");
    return sum;
}

static void layers_are_counted_and_the_tree_adds_up(void **state)
{
    static const struct {
        const char *run;
        int layers;
    } cases[] = {
        {"runs/gpt2", 12},
        {"runs/gpt2-wrapped", 12},
        {"runs/resnet50-late-start", 16},
        {"runs/unet3d-batch2", 7},
        {"runs/resnet18-lightning", 8},
        {"runs/gpt2-generate-wrapped", 3},
        {"runs/dcgan", 0},
        {"runs/no-modules", 0},
        {"runs/resnet50-no-history", 0},
        {"lomo/llama7b-lomo-ac", 32},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cJSON *result = tool_json("modules", fixture(cases[i].run)), *row;
        const cJSON *table = tool_json("table", fixture(cases[i].run));
        assert_int_equal(count_layers(result), cases[i].layers);
        assert_int_equal(sum_of_children(result, NULL),
                         cell_integer(row_at(table, "table", 0), "total_bytes"));
        cJSON_ArrayForEach (row, cJSON_GetObjectItem(result, "modules")) {
            const char *name = cell_text(row, "module");
            assert_ptr_equal(row_where(result, "modules", "module", name), row);
            assert_true(sum_of_children(result, name) <= cell_integer(row, "total_bytes"));
        }
    }
}

static void each_layer_gets_its_own_weights(void **state)
{
    const cJSON *resnet = tool_json("modules", RUN("resnet50"));
    const cJSON *gpt2 = tool_json("modules", RUN("gpt2-checkpointed"));

    (void)state;
    for (int layer = 0; layer < 16; layer++) {
        const cJSON *row = layer_row(resnet, layer);
        assert_int_equal(cell_integer(row, "gradients_bytes"), 4 * resnet_parameters[layer]);
        assert_int_equal(cell_integer(row, "optimizer_state_bytes"), 4 * resnet_parameters[layer]);
    }
    for (int layer = 0; layer < 12; layer++) {
        const cJSON *row = layer_row(gpt2, layer);
        assert_int_equal(cell_integer(row, "parameters_bytes"), 4 * GPT2_LAYER_PARAMETERS);
        assert_int_equal(cell_integer(row, "optimizer_state_bytes"), 8 * GPT2_LAYER_PARAMETERS);
    }
}

static void what_stacks_cannot_tell_is_null_and_said(void **state)
{
    const cJSON *result = tool_json("modules", RUN("gpt2"));
    const cJSON *mlp = row_where(result, "modules", "module", "layers.3/modeling_gpt2.py:305");

    (void)state;
    assert_true(cell_integer(mlp, "activations_bytes") > 0);
    assert_false(known(cell_integer(mlp, "parameters_bytes")));
    assert_contains(tool_text("modules", RUN("gpt2-cuda-graphs")), "The model is compiled");
    assert_contains(tool_text("modules", RUN("resnet50-oom")), "later layers are missing");
    assert_contains(tool_text("modules", RUN("resnet18-data-parallel")), "uncertain");
    assert_contains(tool_text("modules", RUN("resnet18-data-parallel")), ", the repeated layers");
    assert_contains(tool_text("modules", RUN("mlp-cpp-stacks"), "--depth=all"), "#2 relu");
}

static void equal_layers_are_one_row_for_people(void **state)
{
    const cJSON *gpt2 = tool_json("modules", RUN("gpt2"));
    const cJSON *folded = row_where(gpt2, "folded_modules", "module", "layers.0-11, 12 times");
    const char *resnet = tool_text("modules", RUN("resnet50"), "--depth=3");
    int64_t sum = 0;

    (void)state;
    for (int layer = 0; layer < 12; layer++)
        sum += cell_integer(layer_row(gpt2, layer), "total_bytes");
    assert_int_equal(cell_integer(folded, "total_bytes"), sum);
    assert_contains(resnet, "layers.7 ");
    assert_contains(resnet, "layers.8-12, 5 times");
    assert_int_equal(row_count(tool_json("modules", RUN("gpt2"), "--depth=1"), "modules"), 2);
}

static void top_and_sql_agree_with_the_tree(void **state)
{
    tool_text("ingest", RUN("gpt2"), "--name=gpt2");
    const cJSON *layer = layer_row(tool_json("modules", "gpt2", "--at=end"), 5);
    const cJSON *top = tool_json("top", "gpt2", "--at=end", "--by=layer", "--rows=all");
    const char *query = "SELECT sum(requested_bytes) AS bytes FROM allocations "
                        "WHERE layer = 5 AND free_event IS NULL";
    const cJSON *sql = tool_json("query", query);

    (void)state;
    assert_int_equal(cell_integer(row_where(top, "top", "name", "layer 5"), "bytes"),
                     cell_integer(layer, "total_bytes"));
    assert_int_equal(cell_integer(row_at(sql, "rows", 0), "bytes"),
                     cell_integer(layer, "total_bytes"));
    /* The log-softmax of 8 x 512 tokens over a vocabulary of 50,257. */
    assert_near(
        cell_integer(row_where(tool_json("top", "gpt2", "--by=op"), "top", "name", "cross_entropy"),
                     "bytes"),
        INT64_C(8) * 512 * 50257 * 4, KIB);
}

static int64_t finding_bytes(const char *run, const char *kind)
{
    const cJSON *row;

    cJSON_ArrayForEach (row, cJSON_GetObjectItem(tool_json("summary", fixture(run)), "findings"))
        if (same_string(cell_text(row, "kind"), kind))
            return cell_integer(row, "bytes");
    return NO_VALUE;
}

static void findings_are_sized_by_the_models_arithmetic(void **state)
{
    (void)state;
    /* The log-softmax and two gradients, in 32 bits. */
    assert_int_equal(finding_bytes("runs/gpt2", "logits"), INT64_C(3) * 8 * 512 * 50257 * 4);
    /* ZeRO-3 puts a function of its own in the place of the head's F.linear. */
    assert_int_equal(finding_bytes("trainers/zero3", "logits"), INT64_C(3) * 6 * 512 * 128256 * 4);
    /* 32 layers of 8 x 32 heads, each with a 32-bit softmax and its 16-bit cast. */
    assert_int_equal(finding_bytes("lomo/llama7b-sgd", "attention"),
                     INT64_C(32) * 8 * 32 * 512 * 512 * 6);
    /* A LLaMA of 506 million parameters, left beside the ViT that is trained. */
    assert_near(finding_bytes("runs/stale-model", "unused_model"), INT64_C(506000000) * 4, MIB);
}

static void what_only_looks_alike_is_no_finding(void **state)
{
    (void)state;
    assert_false(known(finding_bytes("runs/gpt2", "attention")));
    assert_false(known(finding_bytes("runs/unet3d-batch4", "logits")));
    assert_false(known(finding_bytes("runs/vit-ema-late-start", "unused_model")));
    assert_false(known(finding_bytes("runs/llama-lora-late-start", "unused_model")));
    assert_false(known(finding_bytes("runs/dcgan", "unused_model")));
    /* But a gate must not pass on a recording that could not show one. */
    assert_int_equal(run_tool("check", RUN("resnet50-no-history"), "--fail-on=logits").status, 1);
    assert_int_equal(run_tool("check", RUN("gpt2"), "--fail-on=logits").status, 3);
    assert_int_equal(run_tool("check", RUN("gpt2"), "--fail-on=attention,unused_model").status, 0);
}

/* A GPT-2 of 4 layers, 256 wide with 8 heads, on 8 x 256 tokens; and a copy that is never called.
 */
static void recorded_names_reach_every_report(void **state)
{
    const char *run = RUN("gpt2-named");
    const cJSON *tree = tool_json("modules", run);
    const cJSON *fc = row_where(tree, "modules", "module", "transformer.h.2.mlp.c_fc");
    const cJSON *tensors = tool_json("top", run, "--by=pattern,op,tensor");

    (void)state;
    assert_int_equal(count_layers(tree), 4);
    assert_int_equal(cell_integer(row_where(tree, "modules", "module", "transformer.h.2"), "layer"),
                     2);
    assert_int_equal(cell_integer(fc, "parameter_count"), 257 * 1024);
    assert_int_equal(cell_integer(fc, "optimizer_state_bytes"), 257 * 1024 * 8);
    assert_string_equal(cell_text(fc, "output_shape"), "[8, 256, 1024]");
    assert_string_equal(
        cell_text(row_where(tree, "folded_modules", "module", "h.0-3, 4 times"), "type"),
        "GPT2Block");
    assert_int_equal(
        cell_integer(row_where(tensors, "top", "name", "saved by Softmax [8, 8, 256, 256] float32"),
                     "bytes"),
        4 * 8 * 8 * 256 * 256 * 4);
    assert_contains(tool_text("allocations", run, "--format=csv"),
                    ",(transformer.h.*.mlp.c_fc.weight.grad),");
    /* The softmax in 32 bits, its dropout in 16, and the mask. */
    assert_int_equal(finding_bytes("runs/gpt2-named", "attention"), 4 * 8 * 8 * 256 * 256 * 7);
    assert_int_equal(finding_bytes("runs/gpt2-named", "unused_model"), 7616000 * 4);
}

static void a_diff_goes_by_module_only_if_both_sides_have_names(void **state)
{
    const cJSON *both = tool_json("diff", RUN("gpt2-named"), RUN("llama-flat-named")), *row;
    int64_t sum = 0;

    (void)state;
    cJSON_ArrayForEach (row, cJSON_GetObjectItem(both, "module_changes"))
        sum += cell_integer(row, "delta_bytes");
    assert_int_equal(sum,
                     cell_integer(row_where(both, "totals", "metric", "requested"), "delta_bytes"));
    assert_int_equal(row_count(tool_json("diff", RUN("gpt2-named"), RUN("gpt2")), "module_changes"),
                     0);
}

/* Any --rules make a command label the whole history anew. */
static void the_stored_peak_answers_as_the_whole_history_does(void **state)
{
    static const char *const commands[][2] = {
        {"top", "--by=stack,module,op,rule,step,phase,size,stream,pool"},
        {"modules", "--depth=all"},
        {"diff", "leak"},
    };

    (void)state;
    tool_text("ingest", RUN("resnet50-leak"), "--name=leak");
    tool_text("ingest", RUN("gpt2-varied-cap13-expandable"), "--name=gpt2");
    write_file("rules", "inputs = nowhere.py\n");
    assert_int_equal(row_count(tool_json("query", "SELECT * FROM derived_excerpts"), "rows"), 2);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_string_equal(
            tool_text(commands[i][0], "gpt2", commands[i][1], "--format=json"),
            tool_text(commands[i][0], "gpt2", commands[i][1], "--format=json", "--rules=rules"));
    tool_text("remove", "leak", "gpt2");
    assert_int_equal(row_count(tool_json("query", "SELECT * FROM derived_peak_blocks"), "rows"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(layers_are_counted_and_the_tree_adds_up),
        scratch_test(each_layer_gets_its_own_weights),
        scratch_test(what_stacks_cannot_tell_is_null_and_said),
        scratch_test(equal_layers_are_one_row_for_people),
        scratch_test(top_and_sql_agree_with_the_tree),
        scratch_test(findings_are_sized_by_the_models_arithmetic),
        scratch_test(what_only_looks_alike_is_no_finding),
        scratch_test(recorded_names_reach_every_report),
        scratch_test(a_diff_goes_by_module_only_if_both_sides_have_names),
        scratch_test(the_stored_peak_answers_as_the_whole_history_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
