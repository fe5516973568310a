/* `summary` and `timeline`, as a user runs them. */
#include <string.h>

#include "base/text.h"
#include "support.h"

#define SMI_HEADER "timestamp, index, memory.used [MiB], memory.total [MiB]\n"
#define OOM_START                                                                                  \
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total "   \
    "capacity of 24.00 GiB of which 1.00 GiB is free. "
#define OOM_END                                                                                    \
    "Of the allocated memory 10.00 GiB is allocated by PyTorch, and 1.00 GiB is reserved by "      \
    "PyTorch but unallocated.\n"

static int64_t item(const cJSON *result, const char *name)
{
    return cell_integer(row_where(result, "ledger", "item", name), "bytes");
}

static int count_where(const cJSON *result, const char *table, const char *column, const char *text)
{
    const cJSON *row;
    int count = 0;

    cJSON_ArrayForEach (row, cJSON_GetObjectItem(result, table))
        count += same_string(cell_text(row, column), text);
    return count;
}

static int64_t highest(const cJSON *result, const char *table, const char *column)
{
    const cJSON *row;
    int64_t most = NO_VALUE;

    cJSON_ArrayForEach (row, cJSON_GetObjectItem(result, table))
        most = larger(most, cell_integer(row, column));
    return most;
}

static void assert_adds_up(const cJSON *result)
{
    int rows = row_count(result, "ledger");

    for (int i = 0; i < rows; i++) {
        const cJSON *parent = row_at(result, "ledger", i);
        int64_t depth = cell_integer(parent, "depth"), bytes = cell_integer(parent, "bytes"),
                sum = NO_VALUE;
        assert_true(bytes >= 0 || !known(bytes));
        for (int j = i + 1; j < rows && cell_integer(row_at(result, "ledger", j), "depth") > depth;
             j++) {
            const cJSON *row = row_at(result, "ledger", j);
            if (cell_integer(row, "depth") > depth + 1 || !known(cell_integer(row, "bytes")))
                continue;
            assert_string_equal(cell_text(row, "parent"), cell_text(parent, "item"));
            sum = larger(sum, 0) + cell_integer(row, "bytes");
        }
        if (known(sum))
            assert_int_equal(sum, bytes);
    }
}

static void assert_fits_a_screen(const char *text, int most_lines)
{
    int lines = 0, columns = 0;

    for (; *text; text++) {
        columns = *text == '\n' ? 0 : columns + (((unsigned char)*text & 0xc0) != 0x80);
        lines += *text == '\n';
        assert_true(columns <= 100);
    }
    assert_in_range(lines, 3, most_lines);
}

static const cJSON *summary_of(const char *text)
{
    write_file("pasted.txt", text);
    const cJSON *result = tool_json("summary", "./pasted.txt");
    assert_adds_up(result);
    return result;
}

static void a_whole_folder_is_explained_at_every_moment(void **state)
{
    static const char *const moments[] = {"peak",    "peak:allocated", "peak:reserved",
                                          "end",     "step:1",         "step:-1",
                                          "event:0", "time:7",         "peak:gpu_used"};
    const cJSON *result = NULL;

    (void)state;
    tool_text("ingest", fixture("runs/cupy-and-neighbour"));
    for (size_t i = 0; i < COUNT_OF(moments); i++) {
        result = tool_json("summary", formatted("--at=%s", moments[i]));
        assert_adds_up(result);
        assert_int_equal(item(result, "other_processes"), 5638 * MIB);
    }
    assert_near(item(result, "gpu_used"), highest(result, "gpus", "peak_used_bytes"), MIB);
    assert_int_equal(count_where(result, "findings", "kind", "other_processes"), 1);
    assert_int_equal(count_where(result, "findings", "kind", "foreign"), 1);
    assert_string_equal(
        cell_text(row_where(result, "alignment", "subject", "gpu.csv.zst"), "override"),
        "--utc-offset=gpu.csv.zst=+05:30");
    assert_fits_a_screen(tool_text("summary"), 36);
    assert_contains(run_tool("summary", "--at=time:1").err, "covers the run from");
    assert_int_equal(run_tool("summary", "--at=each").status, 2);
    assert_int_equal(run_tool("summary", "--gpu-map=5").status, 2);
}

static void a_healthy_recording_has_every_row_and_no_finding_of_ours(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/recorded"));

    (void)state;
    assert_adds_up(result);
    assert_near(item(result, "foreign"), 128 * MIB, MIB);
    assert_near(item(result, "context"), 628 * MIB, MIB);
    assert_string_equal(cell_text(row_at(result, "gpus", 0), "host"), "node1");
    assert_int_equal(row_count(result, "processes"), 1);
    assert_int_equal(row_count(result, "findings"), 0);
}

static void nsight_gives_what_cupti_does(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/mlp-nsys"), "--at=end");

    (void)state;
    assert_near(item(result, "foreign"), 128 * MIB, MIB);
    assert_near(item(result, "process"), 1386 * MIB, 10 * MIB);
    assert_string_equal(cell_text(row_where(result, "ledger", "item", "process"), "evidence"),
                        "estimated");
}

static void a_jobs_other_files_are_no_second_allocator(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/resnet50-oom"), "--at=oom");

    (void)state;
    assert_int_equal(row_count(result, "allocators"), 1);
    assert_int_equal(item(result, "outside_allocator"), 622 * MIB);
    assert_int_equal(row_count(tool_json("summary", fixture("runs/ddp-two-ranks")), "allocators"),
                     2);
    result = tool_json("summary", fixture("runs/resnet50-profiler"));
    assert_int_equal(row_count(result, "allocators"), 1);
    assert_adds_up(result);
    assert_true(item(result, "activations") > item(result, "allocated") / 2);
}

static void a_message_with_processes_gives_the_whole_tree(void **state)
{
    const cJSON *result = summary_of(
        OOM_START
        "Process 11 has 8.00 GiB memory in use. Including non-PyTorch memory, this process has "
        "12.00 GiB memory in use. Process 12 has 2.50 GiB memory in use. " OOM_END);

    (void)state;
    assert_int_equal(item(result, "gpu_used"), 23 * GIB);
    assert_int_equal(item(result, "outside_allocator"), GIB);
    assert_int_equal(item(result, "cached"), GIB);
    assert_int_equal(item(result, "other_processes"), 10752 * MIB);
    assert_int_equal(item(result, "unlisted"), 512 * MIB);
    assert_string_equal(cell_text(row_at(result, "findings", 0), "kind"), "oom");
    assert_fits_a_screen(tool_text("summary", "./pasted.txt"), 28);
}

static void a_message_from_a_container_finds_its_own_process(void **state)
{
    const cJSON *result = summary_of(
        OOM_START
        "Process 11 has 10.50 GiB memory in use. Process 12 has 12.50 GiB memory in use. " OOM_END);

    (void)state;
    assert_int_equal(item(result, "process"), 12800 * MIB);
    assert_int_equal(item(result, "other_processes"), 10752 * MIB);
}

static void a_message_without_processes_does_not_guess(void **state)
{
    const cJSON *result = summary_of(OOM_START OOM_END);

    (void)state;
    assert_int_equal(item(result, "unexplained"), 12 * GIB);
    assert_int_equal(count_where(result, "ledger", "item", "process"), 0);
}

static void a_message_that_does_not_add_up_is_not_clipped(void **state)
{
    const cJSON *result =
        summary_of("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of "
                   "8.00 GiB of which 0 bytes is free. " OOM_END);

    (void)state;
    assert_int_equal(item(result, "reserved"), 11 * GIB);
    assert_int_equal(count_where(result, "ledger", "item", "gpu_used"), 0);
    assert_int_equal(cell_integer(row_where(result, "findings", "kind", "disagreement"), "bytes"),
                     3 * GIB);
}

static void another_ranks_message_does_not_join_the_snapshot(void **state)
{
    (void)state;
    copy_file(fixture("runs/resnet50-oom/snapshot.pickle.zst"), "run/snapshot.pickle");
    const char *own =
        strstr(read_file(fixture("runs/resnet50-oom/train.log.zst"), NULL), "CUDA out of memory");
    assert_non_null(own);
    write_file("run/train.log", formatted("[rank1]: " OOM_START OOM_END "[rank2]: %.*s\n",
                                          (int)strcspn(own, "\n"), own));
    const cJSON *result = tool_json("summary", "run/");
    assert_int_equal(row_count(result, "allocators"), 2);
    assert_int_equal(cell_integer(row_where(result, "allocators", "history", "whole"), "rank"), 2);
}

#define SUMMARY(device, allocated, reserved)                                                       \
    "|                  PyTorch CUDA memory summary, device ID " device "                 |\n"     \
    "|        Metric         | Cur Usage  | Peak Usage | Tot Alloc  | Tot Freed  |\n"              \
    "| Allocated memory      | 0 B | " allocated " | " allocated " | " allocated " |\n"            \
    "| GPU reserved memory   | " reserved " | " reserved " | " reserved " | 0 B |\n"

static void summaries_alone_give_peaks_and_a_large_cache(void **state)
{
    const cJSON *result =
        summary_of(SUMMARY("0", "0 B", "0 B") SUMMARY("1", "2000 MiB", "9000 MiB"));

    (void)state;
    assert_int_equal(row_count(result, "allocators"), 2);
    assert_int_equal(item(result, "cached"), 7000 * MIB);
    assert_string_equal(cell_text(row_where(result, "ledger", "item", "cached"), "evidence"),
                        "estimated");
    assert_int_equal(count_where(result, "findings", "kind", "cache"), 1);
    assert_int_equal(count_where(result, "findings", "kind", "imbalance"), 0);
}

static void a_lone_log_gives_its_fullest_gpu(void **state)
{
    const cJSON *result = summary_of(SMI_HEADER "2026/01/02 10:00:00.000, 0, 2000 MiB, 24000 MiB\n"
                                                "2026/01/02 10:00:00.001, 1, 100 MiB, 24000 MiB\n"
                                                "2026/01/02 10:00:01.000, 0, 3000 MiB, 24000 MiB\n"
                                                "2026/01/02 10:00:01.001, 1, 9000 MiB, 24000 MiB\n"
                                                "2026/01/02 10:00:02.000, 0, 2500 MiB, 24000 MiB\n"
                                                "2026/01/02 10:00:02.001, 1, 700 MiB, 24000 MiB\n");

    (void)state;
    assert_int_equal(item(result, "gpu_used"), 9000 * MIB);
    assert_int_equal(count_where(result, "findings", "kind", "imbalance"), 1);
    assert_int_equal(count_where(result, "findings", "kind", "incomplete_ledger"), 1);
    assert_int_equal(item(tool_json("summary", "./pasted.txt", "--at=end"), "gpu_used"), 700 * MIB);
    assert_int_equal(
        item(tool_json("summary", "./pasted.txt", "--device=0", "--at=time:2"), "gpu_used"),
        2500 * MIB);
    assert_int_equal(row_count(tool_json("summary", "./pasted.txt", "--per-rank"), "ledger"), 2);
    assert_int_equal(run_tool("summary", "./pasted.txt", "--device=2").status, 1);
    assert_int_equal(run_tool("summary", "./pasted.txt", "--at=step:1").status, 1);
    assert_int_equal(count_where(tool_json("timeline", "./pasted.txt"), "timeline", "gpu", "GPU 0"),
                     3);
}

static void a_context_on_another_ranks_gpu_is_stray(void **state)
{
    static const char working[] =
        "gpu_uuid, pid, used_gpu_memory [MiB]\nGPU-aa, 10, 9000 MiB\nGPU-bb, 11, 9000 MiB\n";

    (void)state;
    assert_int_equal(count_where(summary_of(working), "findings", "kind", "stray_context"), 0);
    const cJSON *result = summary_of(formatted("%sGPU-aa, 11, 414 MiB\n", working));
    assert_int_equal(cell_integer(row_where(result, "findings", "kind", "stray_context"), "bytes"),
                     414 * MIB);
    const char *spread_out = formatted("%sGPU-aa, 11, 4000 MiB\n", working);
    assert_int_equal(count_where(summary_of(spread_out), "findings", "kind", "stray_context"), 0);
    result = summary_of(formatted("%sGPU-aa, 12, 4000 MiB\nGPU-cc, 12, 4500 MiB\n", spread_out));
    assert_int_equal(cell_integer(row_where(result, "findings", "kind", "stray_context"), "bytes"),
                     8000 * MIB);
}

static void a_log_below_the_allocator_is_a_disagreement(void **state)
{
    struct text log = {0};

    (void)state;
    copy_file(fixture("runs/resnet50/snapshot.pickle.zst"), "run/snapshot.pickle");
    int64_t start_us =
        cell_integer(row_at(tool_json("timeline", "run/"), "timeline", 0), "time_us");
    text_puts(&log, "timestamp, memory.used [MiB]\n");
    for (int64_t second = -2; second < 10; second++)
        text_printf(&log, "%lld, 600 MiB\n", (long long)start_us / 1000000 + second);
    write_file("run/gpu.csv", log.bytes);
    text_release(&log);
    const cJSON *result = tool_json("summary", "run/");
    assert_int_equal(count_where(result, "findings", "kind", "disagreement"), 1);
    assert_int_equal(count_where(result, "ledger", "item", "gpu_used"), 0);
}

static void many_ranks_give_one_ledger_and_their_outliers(void **state)
{
    (void)state;
    for (int rank = 0; rank < 24; rank++)
        copy_file(fixture(rank == 17 ? "runs/mlp/snapshot.pickle.zst"
                                     : "runs/linear/snapshot.pickle.zst"),
                  formatted("run/rank%d.pickle", rank));
    tool_text("ingest", "run/");
    const cJSON *result = tool_json("summary");
    assert_int_equal(row_count(result, "allocators"), 24);
    assert_int_equal(count_where(result, "ledger", "process", "rank 17"),
                     row_count(result, "ledger"));
    assert_contains(tool_text("summary"), "the fullest of 24 ranks");
    assert_fits_a_screen(tool_text("summary"), 36);
    assert_int_equal(count_where(tool_json("summary", "--per-rank"), "ledger", "item", "reserved"),
                     24);
    assert_string_equal(cell_text(row_at(tool_json("summary", "--rank=3"), "ledger", 0), "process"),
                        "rank 3");
}

static const char *message_of_kind(const cJSON *result, const char *kind)
{
    return cell_text(row_where(result, "findings", "kind", kind), "message");
}

static const char *evidence_of(const cJSON *result, const char *name)
{
    return cell_text(row_where(result, "ledger", "item", name), "evidence");
}

/* Copies a file of the resnet50 run into run/, up to a number of lines. */
static void copy_start(const char *name, int lines)
{
    const char *text = read_file(fixture(formatted("runs/resnet50/%s.zst", name)), NULL),
               *end = text;

    while (lines-- && *end)
        end += strcspn(end, "\n") + 1;
    write_bytes(formatted("run/%s", name), text, (size_t)(end - text));
}

static void copy_resnet(int gpu_lines, int apps_lines)
{
    copy_file(fixture("runs/resnet50/snapshot.pickle.zst"), "run/snapshot.pickle");
    copy_start("gpu.csv", gpu_lines);
    copy_start("apps.csv", apps_lines);
}

static void a_log_that_ends_early_is_not_taken_for_a_measurement(void **state)
{
    (void)state;
    copy_resnet(1000, 40);
    const cJSON *result = tool_json("summary", "run/", "--at=end");
    assert_adds_up(result);
    assert_string_equal(evidence_of(result, "other_processes"), "estimated");
    assert_contains(message_of_kind(result, "incomplete_ledger"), "s before this moment");

    copy_resnet(10, 1000);
    result = tool_json("summary", "run/");
    assert_int_equal(item(result, "outside_allocator"), 772 * MIB);
    assert_int_equal(count_where(result, "findings", "kind", "disagreement"), 0);
}

static void a_log_of_another_day_is_joined_with_a_warning(void **state)
{
    (void)state;
    copy_resnet(1000, 1000);
    assert_int_equal(count_where(tool_json("summary", "run/"), "findings", "kind", "disagreement"),
                     0);
    for (const char *const *name = (const char *const[]){"run/gpu.csv", "run/apps.csv", NULL};
         *name; name++) {
        char *text = read_file(*name, NULL);
        for (char *at = text; (at = strstr(at, "\n2026/")); at++)
            at[4] = '5';
        write_file(*name, text);
    }
    assert_contains(message_of_kind(tool_json("summary", "run/"), "disagreement"), "another run");
    assert_int_equal(count_where(tool_json("summary", "run/", "--clock-shift=none"), "ledger",
                                 "item", "gpu_used"),
                     0);
}

static void a_logger_that_slows_down_still_covers_the_job(void **state)
{
    struct text log = {0};

    (void)state;
    text_puts(&log, "timestamp, memory.used [MiB]\n");
    for (int tenths = 0; tenths < 3600; tenths += tenths < 3000 ? 1 : 10)
        text_printf(&log, "%d.%d, %d MiB\n", 1790000000 + tenths / 10, tenths % 10, tenths);
    write_file("gpu.csv", log.bytes);
    text_release(&log);
    assert_int_equal(item(tool_json("summary", "./gpu.csv", "--at=time:330.45"), "gpu_used"),
                     3300 * MIB);
}

static void one_list_of_processes_does_not_speak_for_a_whole_log(void **state)
{
    (void)state;
    write_file("run/apps.csv", "gpu_uuid, pid, used_gpu_memory [MiB]\nGPU-aa, 10, 500 MiB\n");
    write_file("run/gpu.csv", "uuid, memory.used [MiB]\nGPU-aa, 510 MiB\nGPU-aa, 9000 MiB\n");
    const cJSON *result = tool_json("summary", "run/");
    assert_int_equal(item(result, "gpu_used"), 9000 * MIB);
    assert_int_equal(count_where(result, "findings", "kind", "other_processes"), 0);
}

static void cupti_and_a_summary_in_one_output_are_one_process(void **state)
{
    (void)state;
    copy_start("gpu.csv", 1000);
    copy_start("apps.csv", 1000);
    copy_file(fixture("runs/resnet50/cupti.log.zst"), "run/cupti.log");
    const cJSON *result = tool_json("summary", "run/");
    assert_int_equal(row_count(result, "processes"), 1);
    assert_int_equal(item(result, "outside_allocator"), 772 * MIB);
}

static void output_that_shows_more_than_the_snapshot_is_reported(void **state)
{
    (void)state;
    copy_resnet(1000, 1000);
    write_file("run/train.log", SUMMARY("0", "1000 MiB", "1200 MiB"));
    assert_int_equal(count_where(tool_json("summary", "run/"), "findings", "kind", "disagreement"),
                     0);
    write_file("run/train.log", SUMMARY("0", "9000 MiB", "9200 MiB"));
    assert_contains(message_of_kind(tool_json("summary", "run/"), "disagreement"), "8.79 GiB");
    write_file("run/train.log", OOM_START OOM_END);
    assert_contains(tool_text("summary", "run/"), "The job ran out of memory");
    assert_contains(message_of_kind(tool_json("summary", "run/"), "disagreement"), "10.00 GiB");
    copy_file(fixture("runs/cupy-async-pool/cupti.log.zst"), "run/train.log");
    assert_contains(message_of_kind(tool_json("summary", "run/"), "incomplete_ledger"), "CUPTI");
}

static void an_early_summary_does_not_give_the_peak(void **state)
{
    (void)state;
    copy_file(fixture("runs/resnet50-no-history/snapshot.pickle.zst"), "run/snapshot.pickle");
    write_file("run/train.log", SUMMARY("0", "100 MiB", "120 MiB"));
    assert_false(
        known(highest(tool_json("summary", "run/"), "allocators", "peak_allocated_bytes")));
    copy_file(fixture("runs/resnet50-no-history/train.log.zst"), "run/train.log");
    assert_contains(tool_text("summary", "run/"), "Tensors peaked at 3.07 GiB");

    const cJSON *result = summary_of(SUMMARY("0", "100 MiB", "120 MiB") OOM_START OOM_END);
    assert_int_equal(highest(result, "allocators", "peak_allocated_bytes"), 10 * GIB);
    assert_int_equal(item(tool_json("summary", "./pasted.txt", "--at=peak"), "reserved"), 11 * GIB);
}

static void a_messages_neighbours_never_overfill_the_gpu(void **state)
{
    const cJSON *result = summary_of(
        SUMMARY("0", "20000 MiB", "21000 MiB") OOM_START
        "Process 11 has 11.00 GiB memory in use. Including non-PyTorch memory, this process has "
        "12.00 GiB memory in use. " OOM_END);

    (void)state;
    assert_int_equal(item(result, "gpu_used"), 23 * GIB);
    result = tool_json("summary", "./pasted.txt", "--at=peak");
    assert_int_equal(item(result, "process"), 21000 * MIB + GIB);
    assert_int_equal(count_where(result, "ledger", "item", "gpu_used"), 0);
}

static void an_idle_gpu_has_no_peak_and_one_table_no_timeline(void **state)
{
    (void)state;
    write_file("gpu.csv", SMI_HEADER "2026/01/02 10:00:00.000, 0, 4 MiB, 24000 MiB\n"
                                     "2026/01/02 10:00:00.001, 1, 4 MiB, 24000 MiB\n"
                                     "2026/01/02 10:00:01.000, 0, 4 MiB, 24000 MiB\n"
                                     "2026/01/02 10:00:01.001, 1, 4 MiB, 24000 MiB\n");
    assert_contains(tool_text("summary", "./gpu.csv"),
                    "one of 2 GPUs. Its 2 samples in 1.00 s all show the same.");
    write_file("gpu.csv", SMI_HEADER "2026/01/02 10:00:00.000, 0, 4 MiB, 24000 MiB\n"
                                     "2026/01/02 10:00:00.001, 1, 9 MiB, 24000 MiB\n");
    assert_contains(run_tool("timeline", "./gpu.csv").err, "one moment");
}

static void thinning_loses_no_peak(void **state)
{
    static const int budgets[] = {100, 333, 2000};

    (void)state;
    tool_text("ingest", fixture("runs/gpt2"));
    const cJSON *summary = tool_json("summary");
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        const cJSON *result = tool_json("timeline", formatted("--points=%d", budgets[i])), *row;
        double time_s = 0;
        assert_in_range(row_count(result, "timeline"), budgets[i] / 4, budgets[i] + budgets[i] / 5);
        for (const char *const *name =
                 (const char *const[]){"requested", "allocated", "reserved", NULL};
             *name; name++)
            assert_int_equal(highest(result, "timeline", formatted("%s_bytes", *name)),
                             highest(summary, "allocators", formatted("peak_%s_bytes", *name)));
        assert_int_equal(highest(result, "timeline", "gpu_used_bytes"),
                         highest(summary, "gpus", "peak_used_bytes"));
        assert_int_equal(highest(result, "timeline", "process_used_bytes"),
                         highest(summary, "processes", "peak_used_bytes"));
        assert_int_equal(highest(result, "timeline", "cuda_bytes"),
                         highest(summary, "processes", "peak_cuda_bytes"));
        assert_int_equal(
            cell_integer(row_where(result, "timeline", "mark", "peak"), "activations_bytes"),
            item(summary, "activations"));
        assert_int_equal(row_count(result, "steps"), highest(summary, "allocators", "steps"));
        cJSON_ArrayForEach (row, cJSON_GetObjectItem(result, "timeline")) {
            assert_true(cJSON_GetObjectItem(row, "time_s")->valuedouble >= time_s);
            time_s = cJSON_GetObjectItem(row, "time_s")->valuedouble;
        }
    }
    assert_int_equal(run_tool("timeline", "--points=3").status, 2);
}

static void a_spike_in_a_long_log_survives(void **state)
{
    struct text log = {0};

    (void)state;
    text_puts(&log, "memory.used [MiB]\n");
    for (int i = 0; i < 20000; i++)
        text_printf(&log, "%d MiB\n", i == 12345 ? 9000 : i == 777 ? 1 : 2000 + i % 7);
    write_file("used.csv", log.bytes);
    text_release(&log);
    const cJSON *result = tool_json("timeline", "./used.csv", "--points=100");
    assert_in_range(row_count(result, "timeline"), 25, 100);
    assert_int_equal(highest(result, "timeline", "gpu_used_bytes"), 9000 * MIB);
    assert_true(cJSON_IsNull(cJSON_GetObjectItem(row_at(result, "timeline", 0), "time_s")));
}

static void an_oom_is_marked_and_one_moment_is_no_timeline(void **state)
{
    (void)state;
    assert_int_equal(
        count_where(tool_json("timeline", fixture("runs/resnet50-oom"), "--points=100"), "timeline",
                    "mark", "OOM"),
        1);
    write_file("pasted.txt", OOM_START OOM_END);
    assert_contains(run_tool("timeline", "./pasted.txt").err, "one moment");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_whole_folder_is_explained_at_every_moment),
        scratch_test(a_healthy_recording_has_every_row_and_no_finding_of_ours),
        scratch_test(nsight_gives_what_cupti_does),
        scratch_test(a_jobs_other_files_are_no_second_allocator),
        scratch_test(a_message_with_processes_gives_the_whole_tree),
        scratch_test(a_message_from_a_container_finds_its_own_process),
        scratch_test(a_message_without_processes_does_not_guess),
        scratch_test(a_message_that_does_not_add_up_is_not_clipped),
        scratch_test(another_ranks_message_does_not_join_the_snapshot),
        scratch_test(summaries_alone_give_peaks_and_a_large_cache),
        scratch_test(a_lone_log_gives_its_fullest_gpu),
        scratch_test(a_context_on_another_ranks_gpu_is_stray),
        scratch_test(a_log_below_the_allocator_is_a_disagreement),
        scratch_test(many_ranks_give_one_ledger_and_their_outliers),
        scratch_test(a_log_that_ends_early_is_not_taken_for_a_measurement),
        scratch_test(a_log_of_another_day_is_joined_with_a_warning),
        scratch_test(a_logger_that_slows_down_still_covers_the_job),
        scratch_test(one_list_of_processes_does_not_speak_for_a_whole_log),
        scratch_test(cupti_and_a_summary_in_one_output_are_one_process),
        scratch_test(output_that_shows_more_than_the_snapshot_is_reported),
        scratch_test(an_early_summary_does_not_give_the_peak),
        scratch_test(a_messages_neighbours_never_overfill_the_gpu),
        scratch_test(an_idle_gpu_has_no_peak_and_one_table_no_timeline),
        scratch_test(thinning_loses_no_peak),
        scratch_test(a_spike_in_a_long_log_survives),
        scratch_test(an_oom_is_marked_and_one_moment_is_no_timeline),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
