/* Logs long enough to be streamed, packed in memory and stored as series lose no sample. */
#include <inttypes.h>
#include <sqlite3.h>

#include "pipeline/pipeline.h"
#include "pipeline/subject.h"
#include "text_support.h"

#define SECOND_NS INT64_C(1000000000)

enum { GPUS = 4, POLLS = 17000 }; /* more rows than a survey takes */

static int64_t used_mib(int poll, int gpu)
{
    return (poll / 7 + 13 * gpu) * 4099 % 40000;
}

static bool is_missing(int poll, int gpu)
{
    return gpu == 1 && poll % 1000 == 999;
}

/* Starts at 2026/07/03 00:00:00. `$` in the columns' values stands for the GPU's index. */
static const char *long_log(const char *names, const char *values)
{
    struct text text = {0};

    text_printf(&text, "timestamp, %sutilization.gpu [%%], memory.used [MiB]\n", names);
    for (int poll = 0; poll < POLLS; poll++)
        for (int gpu = 0; gpu < GPUS; gpu++) {
            text_printf(&text, "2026/07/03 %02d:%02d:%02d.%03d, ", poll / 3600, poll / 60 % 60,
                        poll % 60, poll % 100 + gpu);
            for (const char *c = values; *c; c++)
                text_printf(&text, "%c", *c == '$' ? '0' + gpu : *c);
            text_printf(&text, "%d %%, ", (poll + gpu) % 101);
            if (is_missing(poll, gpu))
                text_puts(&text, "[N/A]\n");
            else
                text_printf(&text, "%" PRId64 " MiB\n", used_mib(poll, gpu));
        }
    const char *log = formatted("%s", text.bytes);
    text_release(&text);
    return log;
}

static int64_t time_ns(int poll, int gpu)
{
    return (1783036800 + poll) * SECOND_NS + (poll % 100 + gpu) * (SECOND_NS / 1000);
}

static void every_sample_is_read_whether_or_not_rows_name_their_gpu(void **state)
{
    const char *texts[] = {long_log("index, power.draw [W], ", "$, 7$.50 W, "), long_log("", "")};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct source *source =
            source_with(formatted("%s2026/07/03 05:00:00.000, 1", texts[i]), NULL);
        struct sample_walk walk = SAMPLES_WALK(&source->log.gpu_samples);
        struct gpu_sample sample;
        for (int row = 0; row < POLLS * GPUS; row++) {
            int poll = row / GPUS, gpu = row % GPUS;
            assert_true(samples_next(&walk, &sample));
            assert_int_equal(source->log.gpus.items[sample.gpu].index, gpu);
            assert_int_equal(sample.poll, poll);
            assert_int_equal(sample.time.ns, time_ns(poll, gpu));
            assert_int_equal(sample.utilization_percent, (poll + gpu) % 101);
            assert_int_equal(sample.used_bytes,
                             is_missing(poll, gpu) ? NO_VALUE : used_mib(poll, gpu) * MIB);
        }
        assert_false(samples_next(&walk, &sample));
        assert_int_equal(source->damaged_records, 1);
    }
}

static void the_views_have_every_sample_in_any_client(void **state)
{
    sqlite3 *db;
    sqlite3_stmt *rows;

    (void)state;
    write_file("node.csv", long_log("index, ", "$, "));
    tool_text("ingest", "node.csv");
    assert_int_equal(sqlite3_open("gpumem.db", &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db,
                                        "SELECT written_ns, gpu_index, coalesce(used_bytes, -1), "
                                        "utilization_percent FROM gpu_samples ORDER BY written_ns",
                                        -1, &rows, NULL),
                     SQLITE_OK);
    for (int row = 0; row < POLLS * GPUS; row++) {
        int poll = row / GPUS, gpu = row % GPUS;
        assert_int_equal(sqlite3_step(rows), SQLITE_ROW);
        assert_int_equal(sqlite3_column_int64(rows, 0), time_ns(poll, gpu));
        assert_int_equal(sqlite3_column_int64(rows, 1), gpu);
        assert_int_equal(sqlite3_column_int64(rows, 2),
                         is_missing(poll, gpu) ? -1 : used_mib(poll, gpu) * MIB);
        assert_int_equal(sqlite3_column_int64(rows, 3), (poll + gpu) % 101);
    }
    assert_int_equal(sqlite3_step(rows), SQLITE_DONE);
    sqlite3_finalize(rows);
    sqlite3_close(db);
}

static void a_later_release_derives_the_same_from_the_facts(void **state)
{
    struct text apps = {0};
    sqlite3 *db;

    (void)state;
    text_puts(&apps, "timestamp, pid, process_name, used_gpu_memory [MiB]\n");
    for (int row = 0; row < POLLS; row++)
        text_printf(&apps, "%d, %d, job%d, %" PRId64 " MiB\n", 1783036800 + row / 2, 7 + row % 2,
                    row % 2, used_mib(row, 0));
    write_file("run/apps.csv", apps.bytes);
    text_release(&apps);
    write_file("run/node.csv", long_log("index, ", "$, "));
    tool_text("ingest", "run");
    const char *before = tool_text("timeline", "--format=csv");
    assert_int_equal(
        cell_integer(
            row_at(
                tool_json("query", "SELECT count(*) AS n FROM process_samples WHERE name = 'job1'"),
                "rows", 0),
            "n"),
        POLLS / 2);
    assert_int_equal(sqlite3_open("gpumem.db", &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, "DELETE FROM derived_state", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
    assert_string_equal(tool_text("timeline", "--format=csv"), before);
    tool_text("remove", "run");
    assert_int_equal(
        cell_integer(
            row_at(tool_json("query", "SELECT count(*) AS n FROM fact_gpu_series"), "rows", 0),
            "n"),
        0);
}

static void a_run_that_drops_its_samples_keeps_no_packed_ones(void **state)
{
    struct subject subject = {0};
    struct error err;

    (void)state;
    write_file("node.csv", long_log("index, ", "$, "));
    tool_text("ingest", "node.csv", "--name=run");
    assert_int_equal(pipeline_open_store("gpumem.db", STORE_READ, NULL, &subject.store, &err), 0);
    assert_int_equal(subject_open(&subject, "run", &(struct overrides){0}, &err), 0);
    const struct packed_samples *packed = &subject.run.sources.items[0].log.gpu_samples.earlier;
    assert_true(packed->bytes.capacity > 0);
    subject_drop_samples(&subject);
    assert_int_equal(packed->bytes.capacity, 0);
    subject_close(&subject);
    store_close(subject.store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_sample_is_read_whether_or_not_rows_name_their_gpu),
        scratch_test(a_run_that_drops_its_samples_keeps_no_packed_ones),
        scratch_test(the_views_have_every_sample_in_any_client),
        scratch_test(a_later_release_derives_the_same_from_the_facts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
