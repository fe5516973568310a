#include <string.h>

#include "support.h"

static void assert_answer(const char *bytes, size_t length, const char *remedy)
{
    struct error err;

    assert_null(import_bytes(bytes, length, NULL, &err));
    assert_int_equal(err.kind, ERROR_NOT_RECORDING);
    assert_contains(err.message, remedy);
}

#define ANSWER(bytes, remedy) assert_answer(bytes, sizeof bytes - 1, remedy)

static void each_known_format_gets_its_remedy(void **state)
{
    (void)state;
    ANSWER("NVIDIA Tegra Profiler Report\n\0\1", "nsys export --type=sqlite");
    ANSWER("NVR\0\2\0\0\0", "Nsight Compute");
    ANSWER("PK\3\4\0\0model/data.pkl", "torch.save checkpoint");
    ANSWER("\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", "torch.save checkpoint");
    ANSWER("\x40\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\",\"data_offsets\":[0,4]}}", "safetensors");
    ANSWER("PK\3\4\0\0xl/workbook.xml", "as CSV");
    ANSWER("PK\3\4\0\0run/gpu.csv", "unzip FILE");
    ANSWER("\3757zXZ\0\0", "xz -dk FILE");
    ANSWER("BZh91AY&SY\1", "bzip2 -dk FILE");
    ANSWER("version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
}

static void an_archive_is_not_read_as_the_log_inside_it(void **state)
{
    (void)state;
    copy_file(fixture("runs/mlp/gpu.csv.zst"), "gpu.csv");
    succeeded(run_program(NULL, (const char *const[]){"tar", "-czf", "run.tgz", "gpu.csv", NULL}));
    size_t length;
    const char *bytes = read_file("run.tgz", &length);
    assert_answer(bytes, length, "tar -xf FILE");
}

static void a_raw_nsight_stream_is_known_by_its_name(void **state)
{
    (void)state;
    write_bytes("report1.qdstrm", "\1\0\0\0\2\0\0\0", 8);
    struct outcome outcome = run_tool("ingest", "report1.qdstrm");

    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "QdstrmImporter");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_known_format_gets_its_remedy),
        scratch_test(an_archive_is_not_read_as_the_log_inside_it),
        scratch_test(a_raw_nsight_stream_is_known_by_its_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
