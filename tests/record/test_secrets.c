/* No secret is written down, and none that an earlier release wrote down is shown or copied. */
#include <string.h>

#include <sqlite3.h>

#include "record_support.h"

#define SECRET "made-up"

static bool file_has(const char *path, const char *text)
{
    size_t length;
    const char *bytes = read_file(path, &length);

    return memmem(bytes, length, text, strlen(text)) != NULL;
}

static void the_command_and_source_lines_are_masked_before_they_are_written(void **state)
{
    (void)state;
    /* The stand-in's stacks all point at the first line. */
    write_file("job.py", "import torch; torch.allocate(); dict(token='" SECRET "', size=7)\n");
    succeeded(record("--", "python3", "job.py", "--max_tokens=512", "--api_key", SECRET));
    assert_string_equal(manifest_fact("command"), "python3 job.py --max_tokens=512 --api_key ***");
    assert_false(file_has(only_file("run/manifest-*"), SECRET));
    assert_true(file_has(only_file("run/snapshot-*"), "dict(token='***', size=7)"));
}

static void an_earlier_recording_is_masked_as_it_is_read(void **state)
{
    static const char edit[] =
        "import glob, pickle\n"
        "for name in glob.glob('run/manifest-*'):\n"
        "    text = open(name).read(); open(name, 'w').write(text.replace('***', '" SECRET "'))\n"
        "for name in glob.glob('run/snapshot-*'):\n"
        "    snapshot = pickle.load(open(name, 'rb'))\n"
        "    snapshot['gpumem_names']['lines'][0][2] = 'load(token=\"" SECRET "\")'\n"
        "    pickle.dump(snapshot, open(name, 'wb'))";

    (void)state;
    write_file("job.py", "import torch; torch.allocate()\n");
    succeeded(record("--", "python3", "job.py", "--hf_token=x"));
    succeeded(run_program(NULL, (const char *[]){"python3", "-c", edit, NULL}));
    assert_true(file_has(only_file("run/manifest-*"), SECRET));
    tool_text("ingest", "run/");
    assert_false(file_has("gpumem.db", SECRET));
    assert_true(file_has("gpumem.db", "--hf_token=***"));
    assert_true(file_has("gpumem.db", "load(token=\"***\")"));
}

static void an_earlier_store_is_masked_when_asked_merged_or_upgraded(void **state)
{
    static const char both[] = "SELECT value FROM fact_properties WHERE key = 'command' UNION "
                               "SELECT text FROM fact_source_lines";
    sqlite3 *db;

    (void)state;
    copy_file(fixture("stores/format2.db.zst"), "old.db");
    assert_int_equal(sqlite3_open("old.db", &db), SQLITE_OK);
    assert_int_equal(
        sqlite3_exec(db,
                     "INSERT INTO fact_properties SELECT (max(id) << 32) + 999, 'host', NULL, NULL,"
                     " 'command', 'a --token " SECRET
                     "' FROM fact_sources WHERE snapshot_id IS NULL"
                     " AND NOT skipped;"
                     "INSERT INTO fact_source_lines SELECT (max(id) << 32) + 999, 'a.py', 1,"
                     " 'f(token=\"" SECRET "\")' FROM fact_snapshots",
                     NULL, NULL, NULL),
        SQLITE_OK);
    sqlite3_close(db);
    const char *shown = tool_text("query", both, "--db=old.db");
    assert_contains(shown, "a --token ***");
    assert_contains(shown, "f(token=\"***\")");
    tool_text("ingest", "old.db");
    assert_true(file_has("gpumem.db", "a --token ***"));
    assert_false(file_has("gpumem.db", SECRET));
    tool_text("ingest", fixture("runs/linear"), "--name=more", "--db=old.db");
    assert_false(file_has("old.db", SECRET));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        record_test(the_command_and_source_lines_are_masked_before_they_are_written),
        record_test(an_earlier_recording_is_masked_as_it_is_read),
        record_test(an_earlier_store_is_masked_when_asked_merged_or_upgraded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
