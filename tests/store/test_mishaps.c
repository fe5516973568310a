/* Whatever happens around an ingest, nothing is lost. The mishaps are placed by counting writes
 * and allocations, not by timing (tests/store/faults.c). Later ones are sampled, unless
 * $GPUMEM_TEST_EVERY_FAULT is set. */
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

#include "base/text.h"
#include "faults.h"
#include "support.h"

enum { NOBODY = 65534 };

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

static struct outcome ingest_with_fault(const char *kind, long turn)
{
    const char *program = program_path();

    return run_program(
        NULL, (const char *const[]){
                  "env", formatted("GPUMEM_FAULT=%s %ld", kind, turn),
                  formatted("%.*stests/faulty", (int)(path_base(program) - program), program),
                  "ingest", "new/", "--name=run", "--replace", "--db=store/s.db", NULL});
}

/* Not by read_file, which would keep thousands of copies of the store. */
static bool has_bytes(const char *path, const char *bytes, size_t length)
{
    FILE *file = fopen(path, "rb");
    char *content = xcalloc(length + 1, 1);

    assert_non_null(file);
    bool is_same = fread(content, 1, length + 1, file) == length && !memcmp(content, bytes, length);
    fclose(file);
    free(content);
    return is_same;
}

static const char *stored_facts(void)
{
    return with_sqlite(
        "store/s.db",
        "SELECT (SELECT group_concat(line || size_bytes || category) FROM allocations) || (SELECT "
        "total(used_bytes) || count(time_ns) FROM gpu_samples) || (SELECT total(size_bytes) FROM "
        "cuda_events) || (SELECT group_concat(file || kind || damaged_records) FROM sources)");
}

/* Replaces a stored run, or `is_first` makes the store, with the fault at one call after another.
 * Each time the ingest either succeeds or ends with `status` and `message`, and the store's file by
 * itself is the old one or the new one. */
static void ingest_with_each_fault(const char *kind, bool is_first, int status, const char *message,
                                   long sparseness)
{
    size_t length;
    int failures = 0;

    copy_file(fixture("runs/linear/snapshot.pickle.zst"), "new/snapshot.pickle");
    copy_file(fixture("runs/mlp/gpu.csv.zst"), "new/gpu.csv");
    copy_file(fixture("runs/cupy-async-pool/cupti.log.zst"), "new/cupti.log");
    mkdir("store", 0755);
    tool_text("ingest", fixture("runs/mlp"), "--name=run", "--db=old.db");
    const char *old = read_file("old.db", &length);
    succeeded(run_tool("ingest", "new/", "--name=run", "--db=store/s.db"));
    const char *wanted = stored_facts();
    for (long turn = 0;; turn += 1 + (getenv("GPUMEM_TEST_EVERY_FAULT") ? 0 : turn / sparseness)) {
        unlink("store/s.db");
        if (!is_first)
            write_bytes("store/s.db", old, length);
        struct outcome outcome = ingest_with_fault(kind, turn);
        if (outcome.status == FAULT_NOT_REACHED)
            break;
        if (outcome.status && (outcome.status != status || !strcasestr(outcome.err, message)))
            fail_msg("%s %ld: status %d, %s", kind, turn, outcome.status, outcome.err);
        failures += outcome.status != 0;
        if (status == 128 + SIGKILL) /* only then is it left to the next command */
            tool_text("runs", "--db=store/s.db");
        else if (access("store/s.db-journal", F_OK) == 0)
            fail_msg("%s %ld: a journal is left", kind, turn);
        bool is_old =
            is_first ? access("store/s.db", F_OK) < 0 : has_bytes("store/s.db", old, length);
        if (!(outcome.status && is_old) && !same_string(stored_facts(), wanted))
            fail_msg("%s %ld: the store is neither the old nor the new", kind, turn);
        unlink("store/s.db-journal");
    }
    assert_true(failures > 20);
    unlink("store/s.db");
}

static void a_kill_at_any_point_loses_nothing(void **state)
{
    (void)state;
    ingest_with_each_fault(formatted("signal%d", SIGKILL), false, 128 + SIGKILL, "", 16);
}

static void an_interrupt_at_any_point_is_rolled_back(void **state)
{
    (void)state;
    ingest_with_each_fault(formatted("signal%d", SIGTERM), false, 128 + SIGTERM, "", 16);
    ingest_with_each_fault(formatted("signal%d", SIGTERM), true, 128 + SIGTERM, "", 16);
}

static void a_failed_write_at_any_point_is_rolled_back(void **state)
{
    (void)state;
    ingest_with_each_fault("full", false, 1, "the disk is full", 64);
    ingest_with_each_fault("full", true, 1, "the disk is full", 16);
    ingest_with_each_fault("broken", false, 1, "input/output error", 16);
}

static void a_failed_allocation_at_any_point_is_rolled_back(void **state)
{
    (void)state;
    if (!CAN_FAIL_ALLOCATIONS)
        skip_for("needs glibc's allocator, which sanitizers replace");
    ingest_with_each_fault("memory", false, 1, " memory", 64);
}

static void a_place_that_cannot_hold_a_store_is_named_for_its_cause(void **state)
{
    static const int causes[] = {ENOLCK, ENOSYS};

    (void)state;
    copy_file(fixture("runs/linear/snapshot.pickle.zst"), "new/snapshot.pickle");
    assert_contains(run_tool("ingest", "new/", "--db=store/s.db").err, "folder does not exist");
    assert_int_equal(mkdir("store", 0755), 0);
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        assert_contains(ingest_with_fault("locks", causes[i]).err, "has no locks");
    assert_int_equal(rmdir("store"), 0);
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
    assert_contains(written.err, "permission is denied");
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
        scratch_test(an_interrupt_at_any_point_is_rolled_back),
        scratch_test(a_failed_write_at_any_point_is_rolled_back),
        scratch_test(a_failed_allocation_at_any_point_is_rolled_back),
        scratch_test(a_place_that_cannot_hold_a_store_is_named_for_its_cause),
        scratch_test(ingests_at_once_all_land),
        scratch_test(a_reader_during_an_ingest_sees_none_of_it),
        scratch_test(a_read_only_store_still_answers),
        scratch_test(what_is_not_our_store_is_left_alone),
        scratch_test(an_output_appears_whole_or_not_at_all),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
