/* The logs of trainers, servers and monitors other than nvidia-smi. */
#include <math.h>

#include "text_support.h"

static int64_t gib(double count)
{
    return llround(count * (double)GIB);
}

static void deepspeed_gives_its_counters(void **state)
{
    const struct source *source = source_with(
        "[2025-05-01 09:00:00,120] [INFO] [utils.py:781:see_memory_usage] After step\n"
        "[2025-05-01 09:00:00,121] [INFO] [utils.py:782:see_memory_usage] MA 3.25 GB         "
        "Max_MA 7.4 GB         CA 7.45 GB         Max_CA 7 GB \n"
        "[INFO] CPU Virtual Memory:  used = 90.5 GB, percent = 9.0%\n"
        "SamplesPerSec=8.1, MemAllocated=3.5GB, MaxMemAllocated=9.75GB\n",
        NULL);
    const struct reading *readings = source->log.readings.items;

    (void)state;
    assert_string_equal(source->kind, "deepspeed");
    assert_int_equal(source->log.readings.count, 2);
    assert_int_equal(readings[0].allocated_bytes, gib(3.25));
    assert_int_equal(readings[0].peak_allocated_bytes, gib(7.4));
    assert_int_equal(readings[0].peak_reserved_bytes, gib(7.45)); /* not the rounded 7 */
    assert_int_equal(readings[1].peak_allocated_bytes, gib(9.75));
    assert_false(known(readings[1].reserved_bytes));
}

static void megatrons_ranks_may_share_a_line(void **state)
{
    const struct log *log = log_of(
        "[Rank 0] (after 1 iterations) memory (MB) | allocated: 10.5 | max allocated: 20.0 | "
        "reserved: 30.0 | max reserved: 40.0[Rank 4] (after 1 iterations) memory (MB) | allocated: "
        "11.0 | max allocated: 21.0 | reserved: 31.0 | max reserved: 41.0\n"
        "after 2 iterations memory (MB) | allocated: 1 | max allocated: 2 | cached: 3 | max "
        "cached: 4\n"
        "[Rank 0] memory (MB) | allocated: 10.5 | max allocated: 2");

    (void)state;
    assert_int_equal(log->readings.count, 3);
    assert_int_equal(log->readings.items[0].peak_reserved_bytes, 40 * MIB);
    assert_int_equal(log->readings.items[1].rank, 4);
    assert_int_equal(log->readings.items[1].peak_allocated_bytes, 21 * MIB);
    assert_int_equal(log->readings.items[2].reserved_bytes, 3 * MIB);
}

static int64_t ledger_bytes_of(const cJSON *summary, const char *item)
{
    return cell_integer(row_where(summary, "ledger", "item", item), "bytes");
}

static void vllms_budget_is_found_in_each_wording(void **state)
{
    static const char *const logs[] = {
        "INFO the current vLLM instance can use total_gpu_memory (80.00GiB) x "
        "gpu_memory_utilization (0.85) = 68.00GiB\n"
        "INFO model weights take 15.00GiB; non_torch_memory takes 0.50GiB; PyTorch activation peak "
        "memory takes 2.00GiB; the rest of the memory reserved for KV Cache is 50.50GiB.\n",
        "(APIServer pid=7) INFO non-default args: {'gpu_memory_utilization': 0.85}\n"
        "(EngineCore pid=9) INFO Model loading took 30.0 GiB and 9.1 seconds\n"
        "(EngineCore pid=9) INFO Model loading took 15.0000 GiB and 4.2 seconds\n"
        "(EngineCore pid=9) INFO Available KV cache memory: 50.50 GiB\n",
        "INFO Free memory on device (79.5/80.0 GiB) on startup. Desired GPU memory utilization is "
        "(0.85, 68.0 GiB). Actual usage is 15.0 GiB for weight, 2.0 GiB for peak activation, -0.5 "
        "GiB for non-torch memory, and 0.4 GiB for CUDAGraph memory. Current kv cache memory in "
        "use is 54223962112 bytes.\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        write_file("server.log", logs[i]);
        const cJSON *summary = tool_json("summary", "./server.log");
        assert_int_equal(ledger_bytes_of(summary, "parameters"), 15 * GIB);
        assert_int_equal(ledger_bytes_of(summary, "kv_cache"), gib(50.5));
        const cJSON *finding = row_where(summary, "findings", "kind", "serving_budget");
        assert_int_equal(cell_integer(finding, "bytes"), gib(50.5));
        assert_contains(cell_text(finding, "message"), "85%");
        assert_contains(cell_text(finding, "advice"), "--gpu-memory-utilization");
        assert_null(strstr(tool_text("summary", "./server.log"), "ran out of memory"));
    }
}

static void dcgm_counts_a_gpu_but_not_its_instances_or_cut_rows(void **state)
{
    const struct source *source = source_with("#Entity   FBTTL   FBUSD\nID\nGPU 0     81920   700\n"
                                              "GPU-I 3   9856    300\nGPU 1     81920   N/A\n"
                                              "GPU 0     81920   900\nGPU 1     81920   12",
                                              NULL);

    (void)state;
    assert_int_equal(source->log.gpu_samples.count, 2);
    assert_int_equal(source->log.gpu_samples.items[1].used_bytes, 900 * MIB);
    assert_int_equal(source->log.gpu_samples.items[1].total_bytes, 80 * GIB);
    assert_int_equal(source->log.gpu_samples.items[1].poll, 1);
    assert_int_equal(source->damaged_records, 1);
}

static void wandb_gives_each_runs_highest(void **state)
{
    const struct log *log =
        log_of("\"Relative Time (Process)\",\"a - system/gpu.0.memoryAllocatedBytes\","
               "\"a - system/gpu.0.memoryAllocatedBytes__MIN\",\"a - "
               "system/gpu.0.memoryAllocatedBytes__MAX\","
               "\"b - system/gpu.0.memoryAllocatedBytes\"\n"
               "\"15.5\",\"2000000\",\"1000000\",\"3000000\",\"\"\n\"30.5\",\"\",\"\",\"\","
               "\"4000000.6\"\n");

    (void)state;
    assert_int_equal(log->gpu_samples.count, 2);
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 3000000);
    assert_int_equal(log->gpu_samples.items[0].time.ns, 15500000000);
    assert_int_equal(log->gpu_samples.items[1].used_bytes, 4000001);
    assert_string_equal(log->gpus.items[1].host, "b");
    log = log_of(
        ",system.gpu.process.2.memoryAllocatedBytes,system.gpu.2.memoryAllocatedBytes,_timestamp\n"
        "0,5000000,5000000,1790000000.5\n");
    assert_int_equal(log->gpu_samples.count, 1);
    assert_int_equal(log->gpus.items[0].index, 2);
    assert_int_equal(log->gpu_samples.items[0].time.clock, STAMP_EPOCH);
    log =
        log_of("_runtime,system/gpu.0.memoryAllocatedBytes,system/gpu.0.memoryAllocatedBytes__MAX,"
               "system/gpu.process.0.memoryAllocatedBytes\n"
               "1,2000000,3000000,\n2,9000000,,\n3,8000000,NaN,\n4,,,7000000\n");
    assert_int_equal(log->gpu_samples.count, 4);
    assert_int_equal(log->gpu_samples.items[1].used_bytes, 9000000);
    assert_int_equal(log->gpu_samples.items[2].used_bytes, 8000000);
    assert_int_equal(log->gpu_samples.items[3].used_bytes, 7000000);
    log = log_of("_runtime,system.gpu.0.memoryAllocatedBytes,\n1,5000000,0\n");
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 5000000);
}

static void gpustat_and_rocm_smi_are_read(void **state)
{
    const struct log *log =
        log_of("[1] NVIDIA A40 | 61°C,  97 %,  201 / 300 W | 30500 / 46068 MB | ann(30400M)\n");

    (void)state;
    assert_int_equal(log->gpus.items[0].index, 1);
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 30500 * MIB);
    assert_int_equal(log->gpu_samples.items[0].total_bytes, 46068 * MIB);
    log = log_of("[0] Tesla T4 | 40'C,  ?? %,  30 %  (E:   0 %  D:   0 %) |   103 / 15360 MB | "
                 "ann/77(?M)\n");
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 103 * MIB);
    assert_int_equal(log->gpu_samples.items[0].total_bytes, 15360 * MIB);
    log = log_of("GPU[2]\t\t: VRAM Total Memory (B): 68702699520\n"
                 "GPU[2]\t\t: VRAM Total Used Memory (B): 11018240\n"
                 "GPU[2]\t\t: VIS_VRAM Total Used Memory (B): 5\n");
    assert_int_equal(log->gpu_samples.count, 1);
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 11018240);
    assert_int_equal(log->gpu_samples.items[0].total_bytes, 68702699520);
    log = log_of("GPU[0] \t\t: vram Total Used Memory (B): 4096\n"
                 "GPU[0] \t\t: vis_vram Total Used Memory (B): 5\n"
                 "GPU[0] \t\t: gtt Total Used Memory (B): 6\n");
    assert_int_equal(log->gpu_samples.count, 1);
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 4096);
}

static void what_is_not_read_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"RAM 2011/7620MB (lfb 3x4MB) CPU [2%@729] GR3D_FREQ 0%\n", "tegrastats"},
        {"==== ROCm System Management Interface ====\nGPU Temp VRAM%\n0 40c 12%\n", "rocm-smi"},
        {"| npu-smi 24.1.0     Version: 24.1.0 |\n", "npu-smi"},
        {"#Entity  SMACT\nGPU 0    0.93\n", "dcgmi dmon -e 250,252"},
        {"Step,a - system/gpu.0.memoryAllocated\n1,42.5\n", "GPU Memory Allocated (Bytes)"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], NULL, ERROR_NOT_RECORDING, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(deepspeed_gives_its_counters),
        scratch_test(megatrons_ranks_may_share_a_line),
        scratch_test(vllms_budget_is_found_in_each_wording),
        scratch_test(dcgm_counts_a_gpu_but_not_its_instances_or_cut_rows),
        scratch_test(wandb_gives_each_runs_highest),
        scratch_test(gpustat_and_rocm_smi_are_read),
        scratch_test(what_is_not_read_is_refused_by_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
