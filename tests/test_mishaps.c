/* Whatever happens around an ingest, nothing is lost. The mishaps are placed by counting writes,
 * not by timing, so each run of the test meets the same ones. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline/pipeline.h"
#include "support.h"

enum { NOBODY = 65534 };

static int writes_left;
static bool dies;

static ssize_t failing_write(int fd, const void *bytes, size_t length, off_t offset)
{
    if (writes_left-- > 0)
        return pwrite(fd, bytes, length, offset);
    if (dies)
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

/* Exits 0 if it stored the run, 1 after a message about space, else 2. */
static void ingest_in_child(const char *path)
{
    struct ingest_options options = {.jobs = 2, .replace = true};
    sqlite3_vfs *files = sqlite3_vfs_find(NULL);
    struct ingest_outcome outcome;
    struct store *store = NULL;
    struct inputs given;
    struct error err;

    files->xSetSystemCall(files, "pwrite", (sqlite3_syscall_ptr)failing_write);
    files->xSetSystemCall(files, "pwrite64", (sqlite3_syscall_ptr)failing_write);
    bool failed = inputs_find(&path, 1, "run", "gpumem.db", &given, &err) < 0 ||
                  pipeline_open_store("gpumem.db", STORE_WRITE, NULL, &store, &err) < 0 ||
                  pipeline_ingest(store, &given.runs.items[0], &options, &outcome, &err) < 0 ||
                  store_commit(store, &err) < 0;
    store_close(store);
    _exit(!failed ? 0 : strstr(err.message, "free some space") ? 1 : 2);
}

static int status_of(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static const char *with_sqlite(const char *path, const char *sql)
{
    sqlite3 *db;
    sqlite3_stmt *statement;

    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
    const char *text = sqlite3_step(statement) == SQLITE_ROW
                           ? formatted("%s", sqlite3_column_text(statement, 0))
                           : NULL;
    assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
    sqlite3_close(db);
    return text;
}

static void stop_an_ingest_at_each_write(bool by_killing)
{
    int status = -1, stops = 0;

    tool_text("ingest", fixture("runs/linear"), "--name=run");
    const char *before = tool_text("allocations", "--format=csv");
    dies = by_killing;
    for (int writes = 0; status != 0; writes += 1 + writes / 16, stops++) {
        writes_left = writes;
        pid_t child = fork();
        if (child == 0)
            ingest_in_child(fixture("runs/mlp"));
        status = status_of(child);
        if (status == 0)
            break;
        assert_int_equal(status, by_killing ? 128 + SIGKILL : 1);
        assert_string_equal(tool_text("allocations", "--format=csv"), before);
        assert_string_equal(with_sqlite("gpumem.db", "PRAGMA integrity_check"), "ok");
    }
    assert_true(stops > 20);
    assert_string_equal(tool_text("allocations", "--format=csv"),
                        tool_text("allocations", fixture("runs/mlp"), "--format=csv"));
}

static void a_kill_at_any_point_loses_nothing(void **state)
{
    (void)state;
    stop_an_ingest_at_each_write(true);
}

static void a_full_disk_at_any_point_loses_nothing(void **state)
{
    (void)state;
    stop_an_ingest_at_each_write(false);
}

static pid_t start(const char *script)
{
    pid_t child = fork();

    if (child == 0) {
        execlp("sh", "sh", "-c", script, program_path(), fixture("runs"), NULL);
        _exit(127);
    }
    return child;
}

static void ingests_at_once_all_land(void **state)
{
    pid_t children[6];

    (void)state;
    write_file("bad.pickle", "\x80\x04");
    for (size_t i = 0; i < COUNT_OF(children); i++)
        children[i] =
            start(i % 2 ? formatted("\"$0\" ingest \"$1/mlp\" --name=run%zu >/dev/null", i)
                        : "! \"$0\" ingest bad.pickle 2>/dev/null");
    for (size_t i = 0; i < COUNT_OF(children); i++)
        assert_int_equal(status_of(children[i]), 0);
    assert_int_equal(row_count(tool_json("table"), "table"), COUNT_OF(children) / 2);
}

/* The ingest has stored one run and waits on a pipe for the file of the next. */
static void a_reader_during_an_ingest_sees_none_of_it(void **state)
{
    size_t length;
    const char *snapshot = read_file(fixture("runs/linear/snapshot.pickle.zst"), &length);

    (void)state;
    tool_text("ingest", fixture("runs/linear"));
    assert_int_equal(mkfifo("pipe", 0600), 0);
    pid_t child = start("\"$0\" ingest \"$1/mlp\" pipe >/dev/null");
    int pipe = open("pipe", O_WRONLY | O_CLOEXEC);
    assert_int_equal(row_count(tool_json("table"), "table"), 1);
    assert_int_equal(write(pipe, snapshot, length), length);
    close(pipe);
    assert_int_equal(status_of(child), 0);
    assert_int_equal(row_count(tool_json("table"), "table"), 3);
}

/* Root may write anywhere, so it becomes another user, who needs a copy of the program. */
static struct outcome without_write_access(const char *command, const char *argument)
{
    const char *user = formatted("--reuid=%d", NOBODY);
    const char *const words[] = {"setpriv", user, "./program", command, "--db=locked/store.db",
                                 argument,  NULL};

    return run_program(NULL, words + (geteuid() == 0 ? 0 : 2));
}

static void a_read_only_store_still_answers(void **state)
{
    (void)state;
    copy_file(program_path(), "program");
    copy_file(fixture("runs/linear/snapshot.pickle.zst"), "new.pickle");
    assert_int_equal(mkdir("locked", 0755), 0);
    tool_text("ingest", fixture("runs/mlp"), "--db=locked/store.db");
    const char *table = tool_text("table", "--db=locked/store.db", "--format=csv");
    with_sqlite("locked/store.db", "DROP TABLE derived_moments");
    assert_int_equal(chmod(".", 0755) | chmod("program", 0755) | chmod("new.pickle", 0644) |
                         chmod("locked/store.db", 0444) | chmod("locked", 0555),
                     0);
    struct outcome read = without_write_access("table", "--format=csv");
    struct outcome written = without_write_access("ingest", "new.pickle");
    chmod("locked", 0755);
    assert_string_equal(succeeded(read), table);
    assert_int_equal(written.status, 1);
    assert_contains(written.err, "writable");
}

static void assert_refused_untouched(const char *path, const char *why)
{
    size_t length, later;
    const char *before = read_file(path, &length), *option = formatted("--db=%s", path);
    const struct outcome outcomes[] = {run_tool("runs", option),
                                       run_tool("ingest", fixture("runs/linear"), option)};

    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        assert_int_equal(outcomes[i].status, 1);
        assert_contains(outcomes[i].err, path);
        assert_contains(outcomes[i].err, why);
    }
    const char *after = read_file(path, &later);
    assert_int_equal(later, length);
    assert_memory_equal(after, before, length);
}

static void what_is_not_our_store_is_left_alone(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/mlp"), "--db=newer.db");
    with_sqlite("newer.db", "PRAGMA user_version = 99");
    assert_refused_untouched("newer.db", "newer release");
    with_sqlite("other.db", "CREATE TABLE t (x)");
    assert_refused_untouched("other.db", "not a gpumem-analyze store");
    write_file("thesis.txt", "Chapter 1\n");
    assert_refused_untouched("thesis.txt", "not a gpumem-analyze store");
    write_file("one.txt", "\n");
    assert_refused_untouched("one.txt", "not a gpumem-analyze store");
    assert_int_equal(
        run_tool("table", fixture("runs/mlp"), "--format=csv", "-o", "newer.db").status, 2);
}

static void an_output_appears_whole_or_not_at_all(void **state)
{
    static const char *const files[] = {"out.csv", "out.xlsx"};
    glob_t drafts;

    (void)state;
    tool_text("ingest", fixture("runs/unet3d-batch2"));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_file(files[i], "before");
        assert_int_equal(
            status_of(start(formatted("ulimit -f 16; \"$0\" allocations -o %s 2>err", files[i]))),
            1);
        assert_string_equal(read_file(files[i], NULL), "before");
    }
    assert_int_equal(glob("*.part", 0, NULL, &drafts), GLOB_NOMATCH);
    assert_int_equal(status_of(start("\"$0\" table >/dev/full 2>err")), 1);
    assert_contains(read_file("err", NULL), "standard output");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_kill_at_any_point_loses_nothing),
        scratch_test(a_full_disk_at_any_point_loses_nothing),
        scratch_test(ingests_at_once_all_land),
        scratch_test(a_reader_during_an_ingest_sees_none_of_it),
        scratch_test(a_read_only_store_still_answers),
        scratch_test(what_is_not_our_store_is_left_alone),
        scratch_test(an_output_appears_whole_or_not_at_all),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
