/* The logs of trainers and monitors other than nvidia-smi. */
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

static void step_lines_give_reserved_memory_alone(void **state)
{
    const char *bars = "  1/9   2.5G   1.2   0.8   77   640:  40%|##   | 4/10\r"
                       "  1/9   3.5G   1.2   0.8   77   640: 100%|#####| 10/10\n"
                       "  2/9     2G   1.1   0.7   81   640: 100%|#####| 10/10\n";
    const struct log *log = log_of(bars);

    (void)state;
    assert_int_equal(log->readings.count, 2);
    assert_int_equal(log->readings.items[0].peak_reserved_bytes, gib(3.5));
    assert_false(known(log->readings.items[0].allocated_bytes));
    log = log_of(formatted("YOLOv5 v7.0 Python-3.9\n%s", bars));
    assert_int_equal(log->readings.items[1].reserved_bytes, 2000000000);
    write_file("titan.log", "[rank2]:[titan] - root - WARNING - 3 CUDA memory allocation retries.\n"
                            "[rank2]:[titan] - root - INFO - \033[31mstep: 20  \033[32mloss:  8.1  "
                            "\033[33mmemory: 70.50GiB(89.00%)  tps: 5,000\n");
    const cJSON *summary = tool_json("summary", "./titan.log");
    assert_int_equal(cell_integer(row_at(summary, "allocators", 0), "peak_reserved_bytes"),
                     gib(70.5));
    assert_int_equal(cell_integer(row_at(summary, "allocators", 0), "rank"), 2);
    assert_contains(cell_text(row_where(summary, "findings", "kind", "oom_survived"), "message"),
                    "3 times");
}

static void vision_trainers_give_their_allocated_peak(void **state)
{
    static const char *const lines[] = {
        "Epoch: [0]  [1/6]  loss: 7.5 (7.9)  time: 2.2  data: 0.6  max mem: 2048\n",
        "eta: 1:00:00  iter: 19  time: 0.4  data_time: 0.01  lr: 0.001  max_mem: 2048M\n",
        "Epoch(train) [1][50/900]  time: 0.4  data_time: 0.006  memory: 2048  loss: 1.0\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const struct log *log =
            log_of(formatted("%s%s", lines[i], replaced(lines[i], "2048", "0")));
        assert_int_equal(log->readings.count, 1);
        assert_int_equal(log->readings.items[0].peak_allocated_bytes, 2 * GIB);
    }
}

/* As `fold` does, or `fold -s` with the blanks at the breaks dropped. */
static const char *wrapped(const char *text, int width, bool at_words)
{
    const char *done = "";

    while (*text) {
        int length = (int)strcspn(text, "\n");
        if (length > width)
            for (length = width; at_words && text[length] != ' ';)
                length--;
        done = formatted("%s%.*s\n", done, length, text);
        text += length + (at_words || text[length] == '\n');
    }
    return done;
}

static void a_line_wrapped_anywhere_gives_the_same_reading(void **state)
{
    static const char *const lines[] = {
        "[rank2]:[titan] 2026-06-02 11:21:15,207 - root - INFO - step:  1  loss: 11.5  "
        "grad_norm:  5.1000  memory: 61.08GiB(77.13%)  tps: 4,270  tflops: 240.12\n",
        "[Rank 4] (after 1 iterations) memory (MB) | allocated: 1100.25 | max allocated: 2100.5 | "
        "reserved: 3100.0 | max reserved: 4100.0\n",
        "[2025-05-01 09:00:00,121] [INFO] [utils.py:782:see_memory_usage] MA 3.25 GB         "
        "Max_MA 7.4 GB         CA 7.45 GB         Max_CA 12 GB\n",
        "Epoch: [0]  [1/6]  eta: 0:00:11  loss: 7.5 (7.9)  time: 2.2  data: 0.6  max mem: 20480\n",
        "mmengine - INFO - Epoch(train) [1][50/900]  time: 0.4  data_time: 0.006  memory: 20480  "
        "loss: 1.0\n",
        "[d2.utils.events]:  eta: 1:00:00  iter: 19  time: 0.4  lr: 0.001  max_mem: 20480M\n",
        "       3/60      13.2G       1.41       1.67       1.32       1390        640: "
        "100%|###|\n",
    };
    const char *other = formatted("%0200d\n", 0);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const struct reading whole = log_of(lines[i])->readings.items[0];
        for (int width = 62; width < (int)strlen(lines[i]); width++)
            for (int at_words = 0; at_words < 2; at_words++) {
                const struct log *log = log_of(formatted("%s%s", wrapped(other, width, false),
                                                         wrapped(lines[i], width, at_words)));
                const struct reading *reading = log->readings.items;
                assert_int_equal(log->readings.count, 1);
                assert_int_equal(reading->rank, whole.rank);
                assert_int_equal(reading->allocated_bytes, whole.allocated_bytes);
                assert_int_equal(reading->peak_allocated_bytes, whole.peak_allocated_bytes);
                assert_int_equal(reading->peak_reserved_bytes, whole.peak_reserved_bytes);
            }
    }
}

static void digits_on_the_next_line_need_not_be_the_figures(void **state)
{
    static const char line[] = "Epoch: [0]  [1/6]  time: 2.2  data: 0.6  max mem: 2048\n";
    const struct source *source = source_with(formatted("%s2026-01-05 saved\n", line), NULL);

    (void)state;
    assert_int_equal(source->log.readings.items[0].peak_allocated_bytes, 2 * GIB);
    assert_false(source->note && *source->note);
    source = source_with(formatted("%s5\n", line), NULL);
    assert_int_equal(source->log.readings.items[0].peak_allocated_bytes, 2 * GIB);
    assert_contains(source->note, "line 1 may be wrapped");
}

static void amd_smi_is_read_in_each_layout(void **state)
{
    static const char *const logs[] = {
        "GPU: 3\n    MEM_USAGE:\n        TOTAL_VRAM: 4096 MB\n        USED_VRAM: 512 MB\n"
        "        USED_VISIBLE_VRAM: 9 MB\n",
        "GPU  POWER  GFX_CLOCK  VRAM_USED  VRAM_TOTAL\n  3  171 W    114 MHz     512 MB     4096 "
        "MB\n"
        "GPU  NAME  PID  GTT_MEM  CPU_MEM  VRAM_MEM\n  3  python  77  2.0 MB  14.0 MB  500.0 MB\n",
        "TIMESTAMP  GPU  VRAM_USED  VRAM_FREE  VRAM_TOTAL  VRAM%\n1790000000  3  512 MB  3584 MB  "
        "4096 MB  12.5 %\n",
        "GPU  XCP  POWER  GFX%  VRAM_USAGE\n  3    0  140 W   0 %  0.5/  4.0 GB\n",
        "| AMD-SMI 26.0.0  amdgpu version: 6.14 |\n| 0000:05:00.0  AMD Instinct | 0 %  45 C  0  "
        "140/750 W |\n"
        "|   3    0    2   SPX/NPS1 | 0 %   N/A   512/4096 MB |\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        const struct log *log = log_of(logs[i]);
        assert_int_equal(log->gpu_samples.count, 1);
        assert_int_equal(log->gpus.items[0].index, 3);
        assert_int_equal(log->gpu_samples.items[0].used_bytes, 512 * MIB);
        assert_int_equal(log->gpu_samples.items[0].total_bytes, 4 * GIB);
    }
}

static void every_screen_of_watch_is_read(void **state)
{
    const struct log *log = log_of(
        "\033[?1049h\033[1;24r\033[m\033[H\033[2JEvery 1.0s: gpustat\033[3;1H[0] T4 | 40'C, 0 % |"
        "\033[26G7 / 15360 MB "
        "|\033[24;80H\033[3;23H1\033[3b\033[24;80H\033[3;23H\033[X\033[C90\033[24;80H");

    (void)state;
    assert_int_equal(log->gpu_samples.count, 3);
    assert_int_equal(log->gpu_samples.items[0].used_bytes, 7 * MIB);
    assert_int_equal(log->gpu_samples.items[1].used_bytes, 1111 * MIB);
    assert_int_equal(log->gpu_samples.items[2].used_bytes, 901 * MIB);
}

static void a_quoted_cell_may_hold_line_ends(void **state)
{
    const struct source *source = source_with(
        "note,gpu_mem_used_mb,remark\r\nx,500,\"a\r\n\r\nb\"\r\nx,600,\"c\nd\"\n", NULL);

    (void)state;
    assert_int_equal(source->damaged_records, 0);
    assert_int_equal(source->log.gpu_samples.count, 2);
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
        scratch_test(step_lines_give_reserved_memory_alone),
        scratch_test(vision_trainers_give_their_allocated_peak),
        scratch_test(a_line_wrapped_anywhere_gives_the_same_reading),
        scratch_test(digits_on_the_next_line_need_not_be_the_figures),
        scratch_test(amd_smi_is_read_in_each_layout),
        scratch_test(every_screen_of_watch_is_read),
        scratch_test(a_quoted_cell_may_hold_line_ends),
        scratch_test(dcgm_counts_a_gpu_but_not_its_instances_or_cut_rows),
        scratch_test(wandb_gives_each_runs_highest),
        scratch_test(gpustat_and_rocm_smi_are_read),
        scratch_test(what_is_not_read_is_refused_by_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
