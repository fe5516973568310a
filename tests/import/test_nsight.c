#include <sqlite3.h>
#include <unistd.h>

#include "support.h"

#define EXPORT "runs/mlp-nsys/nsys.sqlite.zst"
#define START_NS INT64_C(1798199573082193809)

static void run_sql(const char *path, const char *sql)
{
    sqlite3 *database;

    assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
    if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s", sqlite3_errmsg(database));
    sqlite3_close(database);
}

static const char *edited_export(const char *sql)
{
    copy_file(fixture(EXPORT), "edited.sqlite");
    run_sql("edited.sqlite", sql);
    return "edited.sqlite";
}

static void assert_refused(const char *path, enum error_kind kind, const char *words)
{
    size_t length;
    const char *bytes = read_file(path, &length);
    struct error err;

    assert_null(import_bytes(bytes, length, NULL, &err));
    assert_contains(err.message, words);
    assert_int_equal(err.kind, kind);
}

static void a_real_export_is_read_plain_or_compressed(void **state)
{
    (void)state;
    const char *paths[] = {fixture(EXPORT), "file:odd ?name#%41"};

    copy_file(paths[0], paths[1]);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const struct source *source = &import_file(paths[i])->source;
        const struct cuda_event *first = source->log.cuda_events.items;
        const struct logged_gpu *gpu = source->log.gpus.items;

        assert_string_equal(source->kind, "nsight");
        assert_int_equal(source->log.cuda_events.count, 728);
        assert_int_equal(first->time.ns, START_NS + 4343192024);
        assert_int_equal(first->operation, CUDA_ALLOCATE);
        assert_int_equal(first->memory_kind, CUDA_MEMORY_DEVICE);
        assert_int_equal(first->size_bytes, 16 * MIB);
        assert_int_equal(first->pid, 1260);
        assert_string_equal(gpu->uuid, "GPU-b286ce0f-e1f6-336d-c6c5-fa325055b788");
        assert_int_equal(gpu->pid, 1260);
        assert_int_equal(gpu->device, 0);
    }
}

static void an_older_normalised_export_is_read(void **state)
{
    (void)state;
    const struct log *log =
        &import_file(
             edited_export(
                 "DROP TABLE TARGET_INFO_CUDA_DEVICE;"
                 "ALTER TABLE CUDA_GPU_MEMORY_USAGE_EVENTS DROP COLUMN streamId;"
                 "UPDATE CUDA_GPU_MEMORY_USAGE_EVENTS SET start = start + 1798199573082193809;"
                 "UPDATE TARGET_INFO_SESSION_START_TIME SET localTime = '2026-12-25T17:22:53';"
                 "PRAGMA journal_mode = WAL"))
             ->source.log;

    assert_int_equal(log->cuda_events.items[0].time.ns, START_NS + 4343192024);
    assert_int_equal(log->gpus.items[0].device, 0);
    assert_string_equal(log->properties.items[0].key, "utc_offset_s");
    assert_string_equal(log->properties.items[0].value, "19800");
    assert_int_equal(access("edited.sqlite-shm", F_OK), -1);
}

static void pools_and_ranges_are_read(void **state)
{
    (void)state;
    const struct source *source =
        &import_file(
             edited_export(
                 "DELETE FROM CUDA_GPU_MEMORY_USAGE_EVENTS WHERE rowid > 2;"
                 "UPDATE CUDA_GPU_MEMORY_USAGE_EVENTS SET bytes = -1 WHERE rowid = 2;"
                 "UPDATE CUDA_GPU_MEMORY_USAGE_EVENTS SET localMemoryPoolAddress = 64,"
                 " localMemoryPoolSize = 900, localMemoryPoolUtilizedSize = 800;"
                 "CREATE TABLE CUDA_GPU_MEMORY_POOL_EVENTS AS SELECT 5 start, 7 << 24 globalPid,"
                 " 0 deviceId, 64 address, 3 operationType, 1 poolType, 300 localMemoryPoolSize;"
                 "INSERT INTO StringIds VALUES (9000, 'forward');"
                 "CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, text, textId);"
                 "INSERT INTO NVTX_EVENTS VALUES (1, 9, 59, (7 << 24) + 8, NULL, 9000),"
                 " (2, NULL, 75, 0, 'a domain', NULL), (3, NULL, 34, 0, 'mark', NULL)"))
             ->source;
    const struct cuda_event *events = source->log.cuda_events.items;
    const struct logged_range *ranges = source->log.ranges.items;

    assert_int_equal(source->damaged_records, 1);
    assert_int_equal(events[0].pool_type, CUDA_POOL_LOCAL);
    assert_int_equal(events[0].pool_size_bytes, 900);
    assert_int_equal(events[1].operation, CUDA_POOL_TRIMMED);
    assert_int_equal(events[1].pool_size_bytes, 300);
    assert_int_equal(source->log.ranges.count, 2);
    assert_string_equal(ranges[0].name, "forward");
    assert_int_equal(ranges[0].end_ns, START_NS + 9);
    assert_int_equal(ranges[0].pid, 7);
    assert_false(known(ranges[1].end_ns));
}

static void nvprof_has_lifetimes_or_says_how_to_get_them(void **state)
{
    (void)state;
    run_sql("a.nvvp", "CREATE TABLE StringTable (_id_ INTEGER PRIMARY KEY, value);"
                      "INSERT INTO StringTable VALUES (2, 'Tesla T4');"
                      "CREATE TABLE CUPTI_ACTIVITY_KIND_DEVICE AS SELECT 0 id, 2 name,"
                      " x'000102030405060708090a0b0c0d0e0f' uuid;"
                      "CREATE TABLE CUPTI_ACTIVITY_KIND_MEMORY (memoryKind, address, bytes, start,"
                      " end, processId, deviceId)");
    assert_refused("a.nvvp", ERROR_NOT_RECORDING, "--track-memory-allocations on");
    run_sql("a.nvvp", "INSERT INTO CUPTI_ACTIVITY_KIND_MEMORY VALUES (3, 64, 8, 10, 30, 77, 0),"
                      " (2, 96, 4, 20, 0, 77, 0)");
    const struct log *log = &import_file("a.nvvp")->source.log;

    assert_int_equal(log->cuda_events.count, 3);
    assert_int_equal(log->cuda_events.items[1].operation, CUDA_RELEASE);
    assert_int_equal(log->cuda_events.items[1].memory_kind, CUDA_MEMORY_DEVICE);
    assert_int_equal(log->cuda_events.items[2].memory_kind, CUDA_MEMORY_PINNED);
    assert_string_equal(log->gpus.items[0].name, "Tesla T4");
    assert_string_equal(log->gpus.items[0].uuid, "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f");
}

static void other_databases_are_told_apart(void **state)
{
    (void)state;
    assert_refused(edited_export("DROP TABLE CUDA_GPU_MEMORY_USAGE_EVENTS"), ERROR_NOT_RECORDING,
                   "--cuda-memory-usage=true");
    run_sql("other.db", "CREATE TABLE trials (loss)");
    assert_refused("other.db", ERROR_NOT_RECORDING, "not one of Nsight Systems");
    run_sql("other.db", "PRAGMA application_id = 0x47504d41");
    assert_refused("other.db", ERROR_NOT_RECORDING, "a gpumem-analyze store");
}

static void a_cut_export_is_a_failure(void **state)
{
    (void)state;
    size_t length;
    const char *bytes = read_file(fixture(EXPORT), &length);

    write_bytes("cut.sqlite", bytes, length / 2);
    assert_refused("cut.sqlite", ERROR_FAILURE, "export it again");
}

static void views_are_not_run(void **state)
{
    (void)state;
    assert_refused(
        edited_export("DROP TABLE CUDA_GPU_MEMORY_USAGE_EVENTS;"
                      "DROP TABLE TARGET_INFO_SYSTEM_ENV;"
                      "CREATE VIEW TARGET_INFO_SYSTEM_ENV AS WITH RECURSIVE r(name, value)"
                      " AS (SELECT 1, 1 UNION ALL SELECT * FROM r) SELECT * FROM r;"
                      "CREATE VIEW CUDA_GPU_MEMORY_USAGE_EVENTS AS SELECT name AS start"
                      " FROM TARGET_INFO_SYSTEM_ENV"),
        ERROR_NOT_RECORDING, "without memory records");
}

static void lookups_without_an_index_are_given_up(void **state)
{
    (void)state;
    assert_refused(
        edited_export("DROP TABLE StringIds;"
                      "CREATE TABLE StringIds AS WITH RECURSIVE r(id) AS (SELECT 1 UNION"
                      " ALL SELECT id + 1 FROM r LIMIT 9000) SELECT id, 'x' value FROM r;"
                      "CREATE TABLE NVTX_EVENTS AS SELECT 34 eventType, 1 start, 0 textId"
                      " FROM StringIds"),
        ERROR_FAILURE, "far more work");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_real_export_is_read_plain_or_compressed),
        scratch_test(an_older_normalised_export_is_read),
        scratch_test(pools_and_ranges_are_read),
        scratch_test(nvprof_has_lifetimes_or_says_how_to_get_them),
        scratch_test(other_databases_are_told_apart),
        scratch_test(a_cut_export_is_a_failure),
        scratch_test(views_are_not_run),
        scratch_test(lookups_without_an_index_are_given_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
