#include "text_support.h"

#define MESSAGE "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB\n"

/* The error, empty if none, from a file in a folder: `line` repeated to `bytes`, then a message. */
static struct error read_in_folder(const char *file, const char *line, size_t bytes)
{
    struct import_options options = {.in_folder = true};
    struct recording recording = {0};
    struct error err;
    struct text text = {0};
    struct stream stream;

    while (text.length < bytes)
        text_puts(&text, line);
    text_puts(&text, MESSAGE);
    source_init(&recording.source, file);
    stream_open_memory(&stream, text.bytes, text.length);
    if (import_stream(&stream, &options, &recording, &err) < 0) {
        assert_int_equal(err.kind, ERROR_NOT_RECORDING);
        assert_true(text.length < 2 * MIB || stream_offset(&stream) < (int64_t)text.length);
    } else {
        err.message[0] = '\0';
    }
    stream_close(&stream);
    recording_release(&recording);
    text_release(&text);
    return err;
}

static void a_folder_is_screened(void **state)
{
    static const struct {
        const char *file, *line;
        size_t bytes;
        const char *refusal;
    } cases[] = {
        {"train.py", "import torch\n", 1, "code"},
        {"notes/README.MD.gz", "It failed:\n", 1, "code"},
        {"launch", "#!/bin/sh\n", 1, "code"},
        {"metrics.csv", "1,0.25,0.5\n", 2 * MIB, "first 1.00 MiB"},
        {"corpus.txt", "It was a dark and stormy night, and the rain fell in torrents.\n", 9 * MIB,
         "first 8.00 MiB"},
        {"vocabulary", "word ", 2 * MIB, "without lines"},
        {"weights", "\x01\x80\x3f\x12\n", 2 * MIB, "not a recording"},
        {"train.log", "It was a dark and stormy night, and the rain fell in torrents.\n", 9 * MIB,
         NULL},
        {"job.o4242", "step 1200 | loss 0.2513 | lr 3.0e-4 | 1.95 it/s | eta 01:31:37\n", 9 * MIB,
         NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = read_in_folder(cases[i].file, cases[i].line, cases[i].bytes);
        if (cases[i].refusal)
            assert_contains(err.message, cases[i].refusal);
        else
            assert_string_equal(err.message, "");
    }
}

static void a_trainers_metrics_are_not_nvidia_smis(void **state)
{
    struct import_options in_folder = {.in_folder = true};

    (void)state;
    assert_refused("step,loss,gpu_mem_used\n1,0.5,900\n", &in_folder, ERROR_NOT_RECORDING, "");
    assert_refused("time,mem_used,mem_total\n1,900,999\n", &in_folder, ERROR_NOT_RECORDING, "");
    assert_refused("time,gpu_mem_gb\n1,9\n", &in_folder, ERROR_NOT_RECORDING, "");
    assert_refused("GPU memory (MB): 900\n12\n", NULL, ERROR_NOT_RECORDING, "no GPU memory data");
    assert_contains(source_with("time,gpu_mem_used\n1,900\n", &in_folder)->note, "column 2");
}

static void nul_runs_cut_lines(void **state)
{
    static const char rows[] = "index, memory.used\n0, 1234\n0, 12\0\0\0\0\0\0\0\0\0"
                               "0, 1300\n0\0, 1400\n";
    enum { HOLE_BYTES = 3 << 20 };
    char *bytes = xcalloc(HOLE_BYTES + sizeof rows, 1);
    struct error err;

    (void)state;
    memcpy(bytes + HOLE_BYTES, rows, sizeof rows);
    const struct recording *recording =
        import_bytes(bytes, HOLE_BYTES + sizeof rows - 1, NULL, &err);
    free(bytes);
    assert_non_null(recording);
    assert_int_equal(recording->source.damaged_records, 1);
    assert_int_equal(recording->source.log.gpu_samples.count, 3);
    assert_int_equal(recording->source.log.gpu_samples.items[1].used_bytes, 1300 * MIB);
}

static void an_overlong_line_is_noted(void **state)
{
    const struct source *source = source_with(formatted("a\n%*s\n" MESSAGE, 2 << 20, "x"), NULL);

    (void)state;
    assert_contains(source->note, "1.00 MiB");
    assert_int_equal(source->log.oom_messages.items->line, 3);
}

static void a_jobs_output_around_a_table_is_no_damage(void **state)
{
    const struct source *source = source_with(
        "index, memory.used [MiB]\n0, 9 MiB\nepoch 1, 50\n1, 2\nepoch 2, 40\n" MESSAGE, NULL);

    (void)state;
    assert_string_equal(source->kind, "nvidia-smi-csv+oom-message");
    assert_int_equal(source->log.gpu_samples.count, 1);
    assert_int_equal(source->damaged_records, 0);
}

/* Pieces of every format, shuffled and scratched, are read or refused, and give no absurd size. */
static void scrambled_logs_are_safe(void **state)
{
    static const char *const files[] = {
        "dcgan/dmon.log", "dcgan/pmon.log", "dcgan/smi.txt", "dcgan/smi-memory.txt",
        "dcgan/smi.xml",  "mlp/gpu.csv",    "mlp/apps.csv",  "resnet50-oom/train.log"};
    static const char marks[] = "|,:/ \n\"9-[<\033";
    const char *texts[COUNT_OF(files)];
    uint64_t seed = 1;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        texts[i] = read_file(fixture(formatted("runs/%s.zst", files[i])), NULL);
    for (int round = 0; round < 400; round++) {
        struct text text = {0};
        struct error err;
        for (int piece = 0; piece < 6; piece++) {
            const char *from = texts[random_below(&seed, COUNT_OF(texts))];
            from += random_below(&seed, 2) * random_below(&seed, strlen(from));
            text_append(&text, from, strnlen(from, 1 + random_below(&seed, 4000)));
        }
        for (int scratch = 0; scratch < 30; scratch++)
            text.bytes[random_below(&seed, text.length)] = marks[random_below(&seed, sizeof marks)];
        const struct recording *recording = import_bytes(text.bytes, text.length, NULL, &err);
        text_release(&text);
        if (!recording)
            continue;
        VEC_EACH (const struct gpu_sample, sample, &recording->source.log.gpu_samples) {
            assert_in_range(sample->gpu, 0, recording->source.log.gpus.count - 1);
            if (known(sample->used_bytes))
                assert_in_range(sample->used_bytes, 0, MAX_SIZE_BYTES);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_folder_is_screened),
        scratch_test(a_trainers_metrics_are_not_nvidia_smis),
        scratch_test(nul_runs_cut_lines),
        scratch_test(an_overlong_line_is_noted),
        scratch_test(a_jobs_output_around_a_table_is_no_damage),
        scratch_test(scrambled_logs_are_safe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
