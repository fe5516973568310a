#include "import/timestamp.h"
#include "text_support.h"

#define HEADER "timestamp, index, memory.total [MiB], memory.used [MiB]\n"
#define ROW_0 "2026/07/03 22:11:09.763, 0, 81559 MiB, 12345 MiB\n"
#define ROW_1 "2026/07/03 22:11:09.765, 1, 81559 MiB, 23456 MiB\n"

static const char mig_table[] =
    "Fri Jul  3 12:00:00 2026\n"
    "+---------------------------------------------------------------+\n"
    "| NVIDIA-SMI 550.1    Driver Version: 550.1  CUDA Version: 12.4 |\n"
    "|======================+======================+=================|\n"
    "|  0  NVIDIA A100   On | 00000000:3E:00.0 Off |              On |\n"
    "| N/A 36C P0 9W / 400W |   1200MiB / 40960MiB |  N/A    Default |\n"
    "+----------------------+----------------------+-----------------+\n"
    "|  1  NVIDIA GB10   On | 0000000F:01:00.0 Off |             N/A |\n"
    "| N/A 36C P0 9W /  N/A | Not Supported        |   7%    Default |\n"
    "+----------------------+----------------------+-----------------+\n"
    "| MIG devices:                                                  |\n"
    "|  0   2   0   0 |  1100MiB / 20096MiB | 14  0 |  1  0  1  0  0 |\n"
    "|                |     5MiB / 32767MiB |       |                |\n"
    "|  0   2   1   1 |  1100MiB / 20096MiB | 14  0 |  1  0  1  0  0 |\n"
    "|                |     5MiB / 32767MiB |       |                |\n"
    "+---------------------------------------------------------------+\n"
    "| Processes:                                                    |\n"
    "|===============================================================|\n"
    "|  0    2    0    4242    C   /opt/my tools/python      1080MiB |\n"
    "|  0  N/A  N/A      77  C+G   desktop                   N/A     |\n"
    "+---------------------------------------------------------------+\n";

static int64_t used_mib(const struct log *log, size_t sample)
{
    assert_true(sample < log->gpu_samples.count);
    return log->gpu_samples.items[sample].used_bytes / MIB;
}

static int64_t index_of(const struct log *log, size_t sample)
{
    assert_true(sample < log->gpu_samples.count);
    return log->gpus.items[log->gpu_samples.items[sample].gpu].index;
}

static void every_format_sees_the_same_peak(void **state)
{
    static const struct {
        const char *file, *kind;
        size_t gpu_samples;
        int64_t gpu_mib, process_mib;
    } formats[] = {
        {"dmon.log", "nvidia-smi-dmon", 12, 1247, 0},
        {"pmon.log", "nvidia-smi-pmon", 0, 0, 1238},
        {"smi.txt", "nvidia-smi-table", 12, 1247, 1238},
        {"smi-memory.txt", "nvidia-smi-q", 13, 1247, 1238},
        {"smi.xml", "nvidia-smi-xml", 6, 1247, 1238},
    };

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(formats); i++) {
        const char *text =
            read_file(fixture(formatted("runs/dcgan/%s.zst", formats[i / 2].file)), NULL);
        const struct source *source = source_with(i % 2 ? without_padding(text) : text, NULL);
        int64_t gpu_bytes = 0, process_bytes = 0;
        VEC_EACH (const struct gpu_sample, sample, &source->log.gpu_samples) {
            gpu_bytes = larger(gpu_bytes, sample->used_bytes);
            assert_int_equal(sample->time.clock, STAMP_LOCAL);
        }
        VEC_EACH (const struct process_sample, sample, &source->log.process_samples) {
            process_bytes = larger(process_bytes, sample->used_bytes);
            assert_true(sample->pid == 1496 || !known(sample->pid));
        }
        assert_string_equal(source->kind, formats[i / 2].kind);
        assert_int_equal(source->damaged_records, 0);
        assert_int_equal(source->log.gpus.count, 1);
        assert_int_equal(source->log.gpu_samples.count, formats[i / 2].gpu_samples);
        assert_int_equal(gpu_bytes, formats[i / 2].gpu_mib * MIB);
        assert_int_equal(process_bytes, formats[i / 2].process_mib * MIB);
    }
}

static void csv_reads_alike_however_it_was_saved(void **state)
{
    const char *const texts[] = {
        HEADER ROW_0 ROW_1,
        replaced(HEADER ROW_0 ROW_1, ", ", ";"),
        replaced(HEADER ROW_0 ROW_1, ", ", "\t"),
        replaced(HEADER ROW_0 ROW_1, "\n", ",\r\n,,,\r\n"),
        replaced(HEADER ROW_0 ROW_1, " MiB", ""),
        replaced(HEADER ROW_0 ROW_1, "12345 MiB", "\"12,345\""),
        replaced(HEADER ROW_0 ROW_1, "12345 MiB", "\033[1;31m12345\xc2\xa0MiB\033[0m"),
        "GPU memory, run 4\n\nTIMESTAMP,GPU_ID,Mem Total (MB),mem_used_mb\n" ROW_0 ROW_1,
        "$ nvidia-smi --query-gpu=timestamp,index,memory.total,memory.used "
        "--format=csv,noheader\n" ROW_0 ROW_1,
        replaced("time,index,memory.total,memory.used\n,,[MiB],[MiB]\n" ROW_0 ROW_1, " MiB", ""),
        HEADER ROW_0 "1, 81559 MiB, 23456 MiB\n",
        replaced(HEADER ROW_0 ROW_1, "09.", "09,"),
        replaced(replaced(HEADER ROW_0 ROW_1, " MiB", ""), "[MiB]", "[Mi B]"),
        "sampled_at,card,mem_used_mb,gpu_mem_mib\n" ROW_0 ROW_1,
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct source *source = source_with(texts[i], NULL);
        const struct log *log = &source->log;
        assert_int_equal(source->damaged_records, 0);
        assert_int_equal(log->gpu_samples.count, 2);
        assert_int_equal(used_mib(log, 0), 12345);
        assert_int_equal(used_mib(log, 1), 23456);
        assert_int_equal(index_of(log, 1), 1);
        assert_int_equal(log->gpu_samples.items[1].poll, 0);
        assert_int_equal(log->gpu_samples.items[0].time.ns, 1783116669763 * MILLISECOND_NS);
    }
}

static void a_file_without_a_header_needs_its_columns_named(void **state)
{
    const char *used = read_file(fixture("runs/dcgan/used.csv.zst"), NULL);
    struct import_options named = {.smi_columns = "memory.used"};
    struct import_options apps = {.smi_columns = "pid,name,used_memory"};
    struct import_options wrong = {.smi_columns = "timestamp,power.draw"};

    (void)state;
    assert_refused(used, NULL, ERROR_NOT_RECORDING, "--smi-columns");
    assert_refused(ROW_0 ROW_1, NULL, ERROR_NOT_RECORDING, "--smi-columns");
    assert_refused(ROW_0 ROW_1, &named, ERROR_NOT_RECORDING, "line 1");
    assert_refused(ROW_0, &wrong, ERROR_MISUSE, "memory.used");
    assert_int_equal(used_mib(&source_with(used, &named)->log, 0), 0);
    assert_int_equal(used_mib(&source_with(HEADER ROW_0, &named)->log, 0), 12345);
    assert_string_equal(source_with("7, python, 9 MiB\n", &apps)->log.process_samples.items->name,
                        "python");
    named.in_folder = true;
    assert_refused("loading\n12\nepoch one\ndone\n", &named, ERROR_NOT_RECORDING, "");
}

static void damaged_lines_are_counted(void **state)
{
    const struct source *source = source_with(
        HEADER ROW_0 "26/07/03 22:11:10.763, 0, 81559 MiB, 1 MiB\n"
                     "2026/07/03 22:11:11.763, 0, 81559 MiB, 12" ROW_0
                     "Unable to determine the device handle for GPU 0000:3E:00.0\n"
                     "2026/07/03 22:11:12.763, 0, 81559 MiB, 99999 MiB\n"
                     "2026/07/03 22:11:13.763, 0, 81559 MiB, [GPU is lost]\n" HEADER ROW_1,
        NULL);

    (void)state;
    assert_int_equal(log_of(HEADER ",,-,-\n" ROW_0)->gpus.count, 1);
    assert_int_equal(source->damaged_records, 4);
    assert_contains(source->note, "broken rows, first at line 4");
    assert_int_equal(source->log.gpu_samples.count, 3);
    assert_false(known(source->log.gpu_samples.items[1].used_bytes));
    /* A full-width 9 */
    source = source_with(HEADER ROW_0 "2026/07/03 22:11:11.763, 0, 81559 MiB, 1\xef\xbc\x99 MiB\n",
                         NULL);
    assert_int_equal(source->damaged_records, 1);
    assert_contains(source->note, "broken rows, first at line 3");
}

/* Wherever a file is cut, each figure read from it is one that the whole file has. */
static void a_cut_file_is_never_misread(void **state)
{
    const char *const texts[] = {
        HEADER ROW_0 ROW_1,
        replaced(HEADER ROW_0 ROW_1, " MiB", ""),
        "# gpu sm fb\n# Idx % MB\n 0 99 12345\n 1 99 23456\n",
        mig_table,
        "GPU 00000000:3E:00.0\n FB Memory Usage\n  Total : 81559 MiB\n  Used : 12345 MiB\n"
        " Processes\n  Process ID : 4242\n   Used GPU Memory : 12000 MiB\n",
        "<nvidia_smi_log><gpu id='0000:3E:00.0'><fb_memory_usage><used>12345 MiB</used>"
        "</fb_memory_usage></gpu></nvidia_smi_log>\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct log *whole = log_of(texts[i]);
        /* Nothing tells a cut first row without units from a whole one. */
        size_t first = i == 1 || i == 2 ? (size_t)(strstr(texts[i], "12345\n") + 5 - texts[i]) : 1;
        for (size_t length = first; length < strlen(texts[i]); length++) {
            struct error err;
            const struct recording *cut = import_bytes(texts[i], length, NULL, &err);
            const struct log *log = cut ? &cut->source.log : whole;
            for (size_t k = 0; k < log->gpu_samples.count; k++)
                if (known(log->gpu_samples.items[k].used_bytes))
                    assert_int_equal(used_mib(log, k), used_mib(whole, k));
            VEC_EACH (const struct process_sample, sample, &log->process_samples)
                if (known(sample->used_bytes))
                    assert_true(sample->pid == 4242 &&
                                sample->used_bytes == whole->process_samples.items->used_bytes);
        }
    }
}

static void ambiguous_values_are_refused_with_the_cause(void **state)
{
    const char *dates = "timestamp,memory.used\n03/07/2026 23:59:59,1\n";
    const struct log *log = log_of(formatted("%s13/07/2026 00:00:01,2\n", dates));

    (void)state;
    assert_refused(formatted("%s04/08/2026 00:00:01,2\n", dates), NULL, ERROR_FAILURE,
                   "day from the month in dates such as '03/07/2026");
    assert_int_equal(log->gpu_samples.items[0].time.ns, 1783123199 * SECOND_NS);
    assert_refused("index;memory.used\n0;1.234\n", NULL, ERROR_FAILURE, "line 2: '1.234'");
    assert_refused("index\tmemory.used [MiB]\n0\t12.345\n", NULL, ERROR_FAILURE, "'12.345'");
    assert_refused("memory.used [MiB]\n12.345\n", NULL, ERROR_FAILURE, "'12.345'");
    assert_refused("index;used_mib\n0;512,125\n", NULL, ERROR_FAILURE, "'512,125'");
    assert_int_equal(log_of("index\tmemory.used [MiB]\n0\t12,345\n")->gpu_samples.items->used_bytes,
                     12345 * MIB);
    assert_int_equal(log_of("index\tmemory.used [GiB]\n0\t12.125\n")->gpu_samples.items->used_bytes,
                     12416 * MIB);
}

static void one_day_or_a_midnight_settles_dates(void **state)
{
    const char *first = "timestamp,memory.used\n03/07/2026 23:59:59,1\n";
    const struct source *day = source_with(first, NULL);

    (void)state;
    assert_int_equal(day->log.gpu_samples.items[0].time.clock, STAMP_RELATIVE);
    assert_contains(day->note, "only the time of day");
    assert_int_equal(
        log_of(formatted("%s04/07/2026 00:00:01,2\n", first))->gpu_samples.items[0].time.ns,
        1783123199 * SECOND_NS);
    assert_int_equal(
        log_of(formatted("%s03/08/2026 00:00:01,2\n", first))->gpu_samples.items[0].time.ns,
        1772927999 * SECOND_NS);
}

static void commas_in_names_and_echoed_commands_are_no_damage(void **state)
{
    const struct source *source = source_with(
        "pid, process_name, used_gpu_memory [MiB]\n7, run a=1,b=2, c, 10 MiB\n+ sleep 5\n"
        "ann@box:~$ date\nD:\\jobs>timeout 5\nWed 08/19/2020\n8, python, 20 MiB\n"
        "9, python, 30 MiB8, python, 20 MiB\n",
        NULL);

    (void)state;
    assert_int_equal(source->log.process_samples.count, 2);
    assert_string_equal(source->log.process_samples.items[0].name, "run a=1,b=2, c");
    assert_int_equal(source->damaged_records, 1); /* the glued rows */
}

static void times_of_day_pass_midnight(void **state)
{
    const struct log *log = log_of("#Time gpu fb\n 23:59:59 0 5\n 00:00:01 0 6\n");

    (void)state;
    assert_int_equal(log->gpu_samples.items[1].time.ns - log->gpu_samples.items[0].time.ns,
                     2 * SECOND_NS);
}

static void a_shell_loop_dates_each_poll(void **state)
{
    const char *turn = "Fri Jul  3 12:00:0X UTC 2026\nmemory.used [MiB]\n10 MiB\n2X MiB\n"
                       "pid, used_gpu_memory [MiB]\n7, 5 MiB\n";
    const struct source *source =
        source_with(formatted("%s%s%s", replaced(turn, "X", "0"), replaced(turn, "X", "1"),
                              replaced(turn, "X", "2")),
                    NULL);
    const struct log *log = &source->log;

    (void)state;
    assert_int_equal(source->damaged_records, 0);
    assert_int_equal(log->gpus.count, 2);
    assert_int_equal(index_of(log, 5), 1);
    assert_int_equal(used_mib(log, 5), 22);
    assert_int_equal(log->gpu_samples.items[5].time.ns, 1783080002 * SECOND_NS);
    assert_int_equal(log->process_samples.items[1].time.ns, 1783080001 * SECOND_NS);
}

/* Two rows a second, `apart_ms` from each other, or without milliseconds if that is negative. */
static size_t gpus_in_pairs(int apart_ms, int second_mib)
{
    const char *text = "timestamp, memory.used [MiB]\n";

    for (int i = 0; i < 12; i++)
        text = formatted("%s2026/07/03 12:00:%02d%s, %d MiB\n", text, i / 2,
                         apart_ms < 0 ? "" : formatted(".%03d", i % 2 * apart_ms),
                         (i % 2 ? second_mib : 100) + (i > 4));
    return log_of(text)->gpus.count;
}

static void nameless_gpus_are_told_apart_by_their_bursts(void **state)
{
    (void)state;
    assert_int_equal(gpus_in_pairs(3, 100), 2);
    assert_int_equal(gpus_in_pairs(500, 100), 1);
    assert_int_equal(gpus_in_pairs(-1, 900), 2);
    assert_int_equal(gpus_in_pairs(-1, 100), 1);
}

static void a_column_called_gpu_is_an_index_only_if_it_counts(void **state)
{
    (void)state;
    assert_int_equal(index_of(log_of("gpu,index,memory.used\n0,0,4\n1,0,4\n"), 1), 1);
    assert_int_equal(log_of("gpu,memory.used\n0,4\n97,4\n100,4\n")->gpus.count, 1);
    assert_string_equal(log_of("gpu,memory.used\nTesla T4,4\n")->gpus.items->name, "Tesla T4");
}

static void a_new_process_joins_the_poll_of_its_time(void **state)
{
    const struct log *log = log_of("timestamp, pid, used_gpu_memory [MiB]\n"
                                   "2026/07/03 12:00:00.000, 8, 1 MiB\n"
                                   "2026/07/03 12:00:00.050, 7, 1 MiB\n"
                                   "2026/07/03 12:00:00.051, 8, [N/A]\n");

    (void)state;
    assert_int_equal(log->process_samples.items[1].poll, 1);
    assert_int_equal(log->process_samples.items[2].poll, 1);
    assert_false(known(log->process_samples.items[2].gpu));
}

static void the_boxed_table_survives_pasting(void **state)
{
    const char *const texts[] = {
        mig_table,
        without_padding(mig_table),
        replaced(mig_table, "\n", " "),
        formatted("[job] %s", replaced(mig_table, "\n", "\n[job] ")),
        replaced(mig_table, "00000000:3E:00.0", "xxxx"),
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct log *log = log_of(texts[i]);
        const struct process_sample *processes = log->process_samples.items;
        assert_int_equal(log->gpu_samples.count, 3);
        assert_string_equal(log->gpus.items[0].name, "NVIDIA A100");
        assert_int_equal(used_mib(log, 0), 1200);
        assert_false(known(log->gpu_samples.items[1].used_bytes));
        assert_int_equal(log->gpu_samples.items[1].utilization_percent, 7);
        assert_string_equal(log->gpu_samples.items[2].instance, "GI 2");
        assert_int_equal(used_mib(log, 2), 1100);
        assert_int_equal(log->process_samples.count, 3);
        assert_string_equal(processes[0].name, "/opt/my tools/python");
        assert_int_equal(processes[0].used_bytes, 1080 * MIB);
        assert_true(processes[1].pid == 77 && !known(processes[1].used_bytes));
        assert_true(processes[2].gpu == 1 && !known(processes[2].pid));
    }
}

static void mig_instances_are_not_their_gpu(void **state)
{
    static const char *const texts[] = {
        "GPU 00000000:3E:00.0\nMIG Device\nGPU Instance ID : 2\nFB Memory Usage\nUsed : 11 MiB\n"
        "BAR1 Memory\nUsed : 1 MiB\nFB Memory Usage\nUsed : 50 MiB\n"
        "BAR1 Memory Usage\nUsed : 2 MiB\n",
        "<nvidia_smi_log><gpu id='00000000:3E:00.0'><mig_devices><mig_device>"
        "<gpu_instance_id>2</gpu_instance_id><fb_memory_usage><used>11 MiB</used></fb_memory_usage>"
        "</mig_device></mig_devices><fb_memory_usage><used>50 MiB</used></fb_memory_usage>"
        "<bar1_memory_usage><used>2 MiB</used></bar1_memory_usage></gpu></nvidia_smi_log>",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct log *log = log_of(texts[i]);
        assert_string_equal(log->gpus.items[0].bus_id, "0000:3e:00.0");
        assert_int_equal(used_mib(log, 0), 50);
        assert_int_equal(used_mib(log, 1), 11);
        assert_string_equal(log->gpu_samples.items[1].instance, "GI 2");
    }
}

static void a_damaged_xml_document_spares_the_others(void **state)
{
    const char *whole = read_file(fixture("runs/dcgan/smi.xml.zst"), NULL);
    const struct source *source = source_with(formatted("%.300s\n%s", whole, whole), NULL);

    (void)state;
    assert_int_equal(source->damaged_records, 1);
    assert_int_equal(source->log.gpu_samples.count, 6);
}

static void output_without_memory_says_how_to_log_it(void **state)
{
    static const char *const cases[][2] = {
        {"timestamp, utilization.memory [%]\n2026/07/03 12:00:00.000, 9 %\n", "memory.used"},
        {"# gpu sm mem\n# Idx % %\n 0 10 2\n", "dmon -s m"},
        {"# gpu pid type sm mem command\n 0 7 C 1 2 my job\n", "pmon -s m"},
        {"pid, used_gpu_memory [MiB]\n7, [N/A]\n", "Windows"},
        {"index, memory.used [MiB]\n0, [N/A]\n", "--query-compute-apps"},
        {"process_name, used_gpu_memory [MiB]\npython, 9 MiB\n", "needs both pid"},
        {HEADER, "no rows"},
        {"Failed to initialize NVML: Driver/library version mismatch\n", "version mismatch"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], NULL, ERROR_NOT_RECORDING, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_format_sees_the_same_peak),
        scratch_test(csv_reads_alike_however_it_was_saved),
        scratch_test(a_file_without_a_header_needs_its_columns_named),
        scratch_test(damaged_lines_are_counted),
        scratch_test(a_cut_file_is_never_misread),
        scratch_test(ambiguous_values_are_refused_with_the_cause),
        scratch_test(one_day_or_a_midnight_settles_dates),
        scratch_test(commas_in_names_and_echoed_commands_are_no_damage),
        scratch_test(times_of_day_pass_midnight),
        scratch_test(a_shell_loop_dates_each_poll),
        scratch_test(nameless_gpus_are_told_apart_by_their_bursts),
        scratch_test(a_column_called_gpu_is_an_index_only_if_it_counts),
        scratch_test(a_new_process_joins_the_poll_of_its_time),
        scratch_test(the_boxed_table_survives_pasting),
        scratch_test(mig_instances_are_not_their_gpu),
        scratch_test(a_damaged_xml_document_spares_the_others),
        scratch_test(output_without_memory_says_how_to_log_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
