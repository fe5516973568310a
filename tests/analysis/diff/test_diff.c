/* `diff`, against PyTorch's own counters. */
#include "support.h"

#define GPT2 fixture("runs/gpt2")
#define CHECKPOINTED fixture("runs/gpt2-checkpointed")

static int64_t delta_of(const cJSON *result, const char *metric)
{
    return cell_integer(row_where(result, "totals", "metric", metric), "delta_bytes");
}

static int64_t sum_of(const cJSON *result, const char *table, const char *column)
{
    int64_t sum = 0;

    for (int i = 0; i < row_count(result, table); i++)
        if (known(cell_integer(row_at(result, table, i), column)))
            sum += cell_integer(row_at(result, table, i), column);
    return sum;
}

static void assert_adds_up(const cJSON *result)
{
    static const char *const columns[] = {"before_bytes", "after_bytes", "delta_bytes"};
    const cJSON *requested = row_where(result, "totals", "metric", "requested");

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        assert_int_equal(sum_of(result, "categories", columns[i]),
                         cell_integer(requested, columns[i]));
        assert_int_equal(sum_of(result, "lines", columns[i]), cell_integer(requested, columns[i]));
    }
}

static void checkpointing_saves_activations(void **state)
{
    const cJSON *result = tool_json("diff", GPT2, CHECKPOINTED);
    const char *text = tool_text("diff", GPT2, CHECKPOINTED);

    (void)state;
    assert_int_equal(delta_of(result, "requested"), 4282995208 - 7550358216);
    assert_int_equal(delta_of(result, "allocated"), 4292948480 - 7577742848);
    assert_int_equal(delta_of(result, "reserved"), 4961861632 - 7923040256);
    assert_string_equal(cell_text(row_at(result, "categories", 0), "category"), "activations");
    assert_near(cell_integer(row_at(result, "categories", 0), "delta_bytes"),
                1073657348 - 4342068932, MIB);
    assert_contains(text, "Peak allocated memory fell by 3.06 GiB (-43.3%)");
    assert_contains(text, "activations (-3.04 GiB), above all at modeling_gpt2.py:240");
}

static void any_two_runs_add_up(void **state)
{
    static const char *const runs[] = {
        "linear", "mlp-cpp-stacks", "resnet50-no-history", "resnet50-late-start",
        "dcgan",  "resnet50-oom",   "gpt2-wrapped",        "gpt2-cuda-graphs",
    };
    static const char *const options[] = {"--rows=1", "--rows=all", "--at=end"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        tool_text("ingest", fixture(formatted("runs/%s", runs[i])));
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        for (size_t j = 0; j < COUNT_OF(options); j++)
            assert_adds_up(
                tool_json("diff", runs[i], runs[(i + j + 1) % COUNT_OF(runs)], options[j]));
}

static void two_ranks_and_two_steps(void **state)
{
    const cJSON *ranks = tool_json("diff", fixture("runs/ddp-two-ranks"), "--rank=0,1");
    const cJSON *steps = tool_json("diff", GPT2, "--at=step:1,step:-1");

    (void)state;
    assert_int_equal(delta_of(ranks, "allocated"), 4668664320 - 3287288832);
    assert_adds_up(ranks);
    assert_adds_up(steps);
    assert_int_equal(
        cell_integer(row_where(steps, "categories", "category", "optimizer_state"), "delta_bytes"),
        995518464);
}

static void write_smi_table(const char *path, int first_mib, int second_mib)
{
    write_file(path,
               formatted("| NVIDIA-SMI 470.57     Driver Version: 470.57     CUDA Version: 11.4 |\n"
                         "| GPU  Name  Persistence-M| Bus-Id   Disp.A | Volatile Uncorr. ECC |\n"
                         "| Fan  Temp  Perf  Pwr:Usage/Cap| Memory-Usage | GPU-Util  Compute M. |\n"
                         "|   0  Tesla T4  Off  | 00000000:17:00.0 Off |        0 |\n"
                         "| N/A   50C  P0  30W / 70W | %dMiB / 15109MiB |  0%%  Default |\n"
                         "|   1  Tesla T4  Off  | 00000000:18:00.0 Off |        0 |\n"
                         "| N/A   50C  P0  30W / 70W | %dMiB / 15109MiB |  0%%  Default |\n",
                         first_mib, second_mib));
}

static void two_pasted_tables(void **state)
{
    (void)state;
    write_smi_table("old.txt", 1000, 3000);
    write_smi_table("new.txt", 900, 4000);
    const cJSON *result = tool_json("diff", "old.txt", "new.txt");

    assert_int_equal(delta_of(result, "gpu_used"), 1000 * MIB);
    assert_false(known(delta_of(result, "allocated")));
    assert_int_equal(cell_integer(row_at(result, "gpu_changes", 0), "delta_bytes"), -100 * MIB);
    assert_int_equal(cell_integer(row_at(result, "gpu_changes", 1), "delta_bytes"), 1000 * MIB);
    assert_int_equal(delta_of(tool_json("diff", "old.txt", "--device=0,1"), "gpu_used"),
                     2000 * MIB);
    assert_int_equal(run_tool("diff", "old.txt", "new.txt", "--fail-above=5%").status, 1);
    assert_int_equal(
        run_tool("diff", "old.txt", "new.txt", "--fail-above=5%", "--metric=gpu_used").status, 3);
}

static int gate(const char *before, const char *after, const char *threshold)
{
    return run_tool("diff", before, after, formatted("--fail-above=%s", threshold)).status;
}

/* Peak allocated memory grows by 1577401344 bytes, which is 94.85%. */
static void the_gate_is_exact(void **state)
{
    static const char *const wrong[] = {"", "%", "-5%", "five", "5%%", "nan%", "1.5", "5"};
    const char *small = "unet3d-batch2", *large = "unet3d-batch4";

    (void)state;
    tool_text("ingest", fixture("runs/unet3d-batch2"), fixture("runs/unet3d-batch4"));
    assert_int_equal(gate(small, large, "1577401343"), 3);
    assert_int_equal(gate(small, large, "1577401344"), 0);
    assert_int_equal(gate(small, large, "94.8%"), 3);
    assert_int_equal(gate(small, large, "94.9%"), 0);
    assert_int_equal(gate(small, large, "200MiB"), 3);
    assert_int_equal(gate(large, small, "0%"), 0);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(gate(small, large, wrong[i]), 2);
}

static void a_job_that_died_cannot_pass_the_gate(void **state)
{
    const char *died = fixture("runs/unet3d-cap11-batch14");
    const char *lived = fixture("runs/unet3d-cap11-batch15");

    (void)state;
    assert_int_equal(gate(lived, died, "50%"), 1);
    assert_int_equal(gate(died, lived, "50%"), 0);
    assert_int_equal(gate(fixture("runs/unet3d-batch2"), died, "50%"), 3);
}

static void a_dump_is_not_taken_for_a_peak(void **state)
{
    const char *traced = fixture("runs/resnet50");
    const char *dump = fixture("runs/resnet50-no-history/snapshot.pickle.zst");
    const char *dump_and_log = fixture("runs/resnet50-no-history");

    (void)state;
    assert_contains(tool_text("diff", traced, dump_and_log), "fell by 864.0 KiB from");
    assert_int_equal(delta_of(tool_json("diff", traced, dump), "allocated"), 421432832 - 421560832);
    assert_int_equal(gate(dump, traced, "5%"), 1);
    assert_int_equal(gate(dump_and_log, traced, "1%"), 0);
}

static void settings_that_differ_are_listed(void **state)
{
    const cJSON *result = tool_json("diff", GPT2, fixture("runs/gpt2-varied-cap13-expandable"));

    (void)state;
    assert_contains(
        cell_text(row_where(result, "settings", "setting", "PYTORCH_CUDA_ALLOC_CONF"), "after"),
        "expandable_segments:True");
    assert_int_equal(row_count(tool_json("diff", GPT2, CHECKPOINTED), "settings"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(checkpointing_saves_activations),
        scratch_test(any_two_runs_add_up),
        scratch_test(two_ranks_and_two_steps),
        scratch_test(two_pasted_tables),
        scratch_test(the_gate_is_exact),
        scratch_test(a_job_that_died_cannot_pass_the_gate),
        scratch_test(a_dump_is_not_taken_for_a_peak),
        scratch_test(settings_that_differ_are_listed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
