/* The store keeps every fact, and its views tell the truth. */
#include <glob.h>
#include <sqlite3.h>
#include <string.h>

#include "base/text.h"
#include "dump_writer.h"
#include "store/store.h"
#include "support.h"

static void change_store(const char *sql)
{
    sqlite3 *db;

    assert_int_equal(sqlite3_open("gpumem.db", &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static const cJSON *first_row(const char *sql)
{
    return row_at(tool_json("query", sql), "rows", 0);
}

static void drop_derived_tables(void)
{
    change_store(cell_text(
        first_row("SELECT group_concat('DROP TABLE ' || name, ';') AS sql FROM sqlite_master "
                  "WHERE type = 'table' AND name GLOB 'derived_*'"),
        "sql"));
}

static void every_fixture_answers_the_same_from_its_facts_alone(void **state)
{
    static const char *const commands[] = {"summary",     "table",    "top",
                                           "allocations", "timeline", "whatif"};
    struct outcome by_path[COUNT_OF(commands)];
    glob_t folders;

    (void)state;
    assert_int_equal(glob(fixture("[rl]*/*/"), 0, NULL, &folders), 0);
    assert_true(folders.gl_pathc >= 26);
    for (size_t f = 0; f < folders.gl_pathc; f++) {
        succeeded(run_program(
            NULL, (const char *const[]){"cp", "-R", folders.gl_pathv[f], "copy", NULL}));
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            by_path[i] = run_tool(commands[i], "copy/", "--format=json");
        succeeded(by_path[0]);
        tool_text("ingest", "copy/", "--replace");
        succeeded(run_program(
            NULL, (const char *const[]){"sh", "-c", "chmod -R u+w copy && rm -r copy", NULL}));
        drop_derived_tables();
        for (size_t i = 0; i < COUNT_OF(commands); i++) {
            struct outcome by_name = run_tool(commands[i], "copy", "--format=json");
            assert_int_equal(by_name.status, by_path[i].status);
            if (strcmp(by_name.out, by_path[i].out) != 0)
                fail_msg("%s differs for %s", commands[i], folders.gl_pathv[f]);
        }
    }
    globfree(&folders);
}

static void a_loaded_history_is_the_one_that_was_read(void **state)
{
    static const char *const runs[] = {"gpt2-wrapped", "gpt2-cuda-graphs", "resnet50-oom",
                                       "mlp-cpp-stacks", "gpt2-varied-cap13-expandable"};
    struct store *store;
    struct run run;
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const char *path = fixture(formatted("runs/%s/snapshot.pickle.zst", runs[i]));
        const struct trace *read = import_file(path)->snapshot->traces.items[0];
        tool_text("ingest", path, "--name=run", "--replace");
        assert_int_equal(store_open("gpumem.db", STORE_READ, NULL, &store, &err), 0);
        assert_int_equal(store_load_run(store, "run", 0, &run, &err), 0);
        struct trace *loaded = run.snapshots.items[0]->traces.items[0];
        assert_int_equal(store_load_history(store, loaded, &err), 0);
#define ASSERT_SAME(vec)                                                                           \
    assert_int_equal(loaded->vec.count, read->vec.count);                                          \
    assert_memory_equal(loaded->vec.items, read->vec.items,                                        \
                        read->vec.count * sizeof *read->vec.items)
        ASSERT_SAME(events);
        assert_int_equal(loaded->blocks.count, read->blocks.count);
        for (size_t b = 0; b < read->blocks.count; b++) /* up to the padding */
            assert_memory_equal(&loaded->blocks.items[b], &read->blocks.items[b],
                                offsetof(struct block, pool_recorded) + 1);
        ASSERT_SAME(segment_events);
        ASSERT_SAME(segments);
        ASSERT_SAME(dumped_blocks);
        ASSERT_SAME(pools);
        assert_int_equal(loaded->annotations.count, read->annotations.count);
        assert_int_equal(loaded->snapshot->settings.count, read->snapshot->settings.count);
        assert_int_equal(stacks_count(&loaded->snapshot->stacks),
                         stacks_count(&read->snapshot->stacks));
        run_release(&run);
        store_close(store);
    }
}

static void the_allocations_view_has_each_blocks_labels(void **state)
{
    const struct trace *trace = derived_fixture("runs/unet3d-batch2/snapshot.pickle.zst");

    (void)state;
    tool_text("ingest", fixture("runs/linear"), fixture("runs/unet3d-batch2"));
    const cJSON *answer =
        tool_json("query", "SELECT * FROM allocations WHERE run = 'unet3d-batch2'");
    assert_int_equal(row_count(answer, "rows"), trace->blocks.count);
    for (int i = 0; i < row_count(answer, "rows"); i++) {
        const struct block *block = &trace->blocks.items[i];
        const cJSON *row = row_at(answer, "rows", i);
        assert_int_equal(cell_integer(row, "alloc_event"), block->alloc_event);
        assert_int_equal(cell_integer(row, "size_bytes"), block->size_bytes);
        assert_int_equal(cell_integer(row, "step"), block->step ? block->step : NO_VALUE);
        assert_string_equal(cell_text(row, "category"), category_name(NULL, block->category));
        assert_string_equal(cell_text(row, "rule"), block_rule(trace, block)->name);
    }
    assert_string_equal(
        cell_text(first_row("SELECT function FROM stacks JOIN allocations USING (run, stack) "
                            "WHERE run = 'linear' AND alloc_event = 1 ORDER BY depth DESC"),
                  "function"),
        "<module>");
}

static void removing_a_run_leaves_no_row_of_it(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/mlp"), fixture("runs/resnet50-oom"),
              fixture("runs/mlp-nsys"));
    assert_int_equal(row_count(tool_json("remove", "mlp", "resnet50-oom", "mlp-nsys"), "runs"), 0);
    const char *sum = cell_text(
        first_row("SELECT group_concat('(SELECT count(*) FROM ' || name || ')', '+') AS sum "
                  "FROM sqlite_master WHERE type = 'table' AND name NOT IN "
                  "('derived_state', 'sqlite_sequence')"),
        "sum");
    assert_int_equal(cell_integer(first_row(formatted("SELECT %s AS n", sum)), "n"), 0);
}

/* Its first blocks are in the store by the time that the cut shows. */
static bool file_has(const char *path, const char *word)
{
    size_t length;
    const char *bytes = read_file(path, &length);

    return memmem(bytes, length, word, strlen(word));
}

static void what_is_removed_or_replaced_is_gone_from_the_file(void **state)
{
    (void)state;
    for (int replaces = 0; replaces < 2; replaces++) {
        tool_text("ingest", fixture("runs/linear"));
        tool_text("ingest", fixture("runs/gpt2"), "--tag=note=confidential");
        tool_text("ingest", fixture("runs/mlp"));
        assert_true(file_has("gpumem.db", "modeling_gpt2") &&
                    file_has("gpumem.db", "confidential"));
        if (replaces)
            tool_text("ingest", fixture("runs/mlp"), "--name=gpt2", "--replace");
        else
            tool_text("remove", "gpt2");
        assert_false(file_has("gpumem.db", "modeling_gpt2") ||
                     file_has("gpumem.db", "confidential"));
        assert_int_equal(cell_integer(first_row("PRAGMA freelist_count"), "freelist_count"), 0);
        assert_int_equal(row_count(tool_json("table"), "table"), 2 + replaces);
    }
}

static void a_long_damaged_file_that_is_skipped_leaves_no_blocks(void **state)
{
    size_t length;
    const char *whole = read_file(fixture("lomo/llama7b-adamw-ac/snapshot.pickle.zst"), &length);

    (void)state;
    write_bytes("run/rank0.pickle", whole, length - 100);
    copy_file(fixture("runs/linear/snapshot.pickle.zst"), "run/rank1.pickle");
    tool_text("ingest", "run/", "--skip-damaged");
    assert_int_equal(cell_integer(first_row("SELECT count(*) AS n FROM fact_traces"), "n"), 1);
    assert_int_equal(cell_integer(first_row("SELECT count(*) AS n FROM fact_allocations"), "n"),
                     14);
}

/* Without the index, each step would read every block. */
static void steps_find_their_allocations_by_an_index(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/mlp"));
    assert_contains(tool_text("query", "--format=csv",
                              ("EXPLAIN QUERY PLAN SELECT count(*) FROM steps "
                               "JOIN allocations USING (run, process, device, step)")),
                    "derived_stretches_by_step (step=?");
}

static void a_packed_log_gives_what_its_rows_do(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/gpt2"));
    const char *packed = tool_text("timeline", "--format=json");
    assert_int_not_equal(
        cell_integer(first_row("SELECT count(*) AS n FROM derived_packed_rows"), "n"), 0);
    change_store("UPDATE derived_packed_rows SET data = substr(data, 1, length(data) - 3)");
    assert_contains(run_tool("timeline").err, "is damaged");
    change_store("DELETE FROM derived_state");
    assert_string_equal(tool_text("timeline", "--format=json"), packed);
}

static void a_query_only_reads(void **state)
{
    static const char *const attempts[] = {
        "DELETE FROM fact_runs",           "DROP VIEW runs",
        "ATTACH 'other.db' AS other",      "VACUUM INTO 'other.db'",
        "PRAGMA user_version = 9",         "CREATE TEMP TABLE t (x)",
        "SELECT 1; DELETE FROM fact_runs", "COMMIT",
        "SELECT load_extension('x')",
    };

    (void)state;
    tool_text("ingest", fixture("runs/linear"), "--name=it's; \"x\"");
    for (size_t i = 0; i < COUNT_OF(attempts); i++)
        assert_int_not_equal(run_tool("query", attempts[i]).status, 0);
    assert_string_equal(cell_text(first_row("SELECT run FROM runs; -- a comment"), "run"),
                        "it's; \"x\"");
    assert_string_equal(
        tool_text("query", "--format=csv", "SELECT 1 AS a, 1.5 AS a, NULL AS c, x'ff' AS d"),
        "a,a:2,c,d\n1,1.5,,ff\n");
}

/* The store was made by the first release of its format, and formatN-views.csv is what that said of
 * it. Neither ever changes. */
static void assert_opens_whole(int format, int view_count)
{
    char *rest, *view;
    int views = 0;

    copy_file(fixture(formatted("stores/format%d.db.zst", format)), "gpumem.db");
    strtok_r(read_file(fixture(formatted("stores/format%d-views.csv", format)), NULL), "\n", &rest);
    for (; (view = strtok_r(NULL, ",", &rest)); views++) {
        int64_t rows = strtoll(strtok_r(NULL, ",", &rest), NULL, 10);
        const char *columns = strtok_r(NULL, "\n", &rest);
        const char *sql = formatted("SELECT count(*) AS n FROM (SELECT %s FROM %s)", columns, view);
        assert_int_equal(cell_integer(first_row(sql), "n"), rows);
    }
    assert_int_equal(views, view_count);
    assert_string_equal(tool_text("allocations", "mlp", "--format=csv"),
                        tool_text("allocations", fixture("runs/mlp"), "--format=csv"));
    change_store("UPDATE derived_state SET analysis_version = 0");
    assert_string_equal(tool_text("summary", "mlp", "--format=csv"),
                        tool_text("summary", fixture("runs/mlp"), "--format=csv"));
    succeeded(run_tool("ingest", fixture("runs/mlp"),
                       fixture("runs/linear"))); /* the files' hashes still match */
}

static void a_store_of_format_1_opens_whole(void **state)
{
    (void)state;
    assert_opens_whole(1, 16);
    /* The ingest has migrated it. */
    assert_int_equal(cell_integer(first_row("PRAGMA user_version"), "user_version"), 3);
}

static void a_store_of_format_2_opens_whole(void **state)
{
    (void)state;
    assert_opens_whole(2, 19);
    assert_string_equal(tool_text("modules", "llama-flat-named", "--format=csv"),
                        tool_text("modules", fixture("runs/llama-flat-named"), "--format=csv"));
}

static void a_store_of_format_3_opens_whole(void **state)
{
    (void)state;
    assert_opens_whole(3, 20);
    assert_string_equal(
        tool_text("plan", "llama-died50", "--format=csv"),
        tool_text("plan", fixture("tuning/llama-died50.pickle.zst"), "--format=csv"));
    assert_int_equal(
        cell_integer(row_at(tool_json("summary", "server"), "servers", 0), "cache_tokens"), 122880);
}

static void rows_that_make_no_sense_are_a_damaged_store(void **state)
{
    static const char *const changes[] = {
        "DELETE FROM fact_allocations WHERE alloc_event = 1",
        "UPDATE fact_block_kinds SET alloc_stack = 99999",
        "UPDATE fact_block_kinds SET events_to_done = 99999",
        "UPDATE fact_allocations SET kind = 99999",
        "UPDATE fact_stacks SET frames = '[99999]'",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        tool_text("ingest", fixture("runs/linear"), "--replace");
        change_store(changes[i]);
        struct outcome outcome = run_tool("allocations");
        assert_int_equal(outcome.status, 1);
        assert_contains(outcome.err, "is damaged");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_fixture_answers_the_same_from_its_facts_alone),
        scratch_test(a_loaded_history_is_the_one_that_was_read),
        scratch_test(the_allocations_view_has_each_blocks_labels),
        scratch_test(removing_a_run_leaves_no_row_of_it),
        scratch_test(what_is_removed_or_replaced_is_gone_from_the_file),
        scratch_test(a_long_damaged_file_that_is_skipped_leaves_no_blocks),
        scratch_test(steps_find_their_allocations_by_an_index),
        scratch_test(a_packed_log_gives_what_its_rows_do),
        scratch_test(a_query_only_reads),
        scratch_test(a_store_of_format_1_opens_whole),
        scratch_test(a_store_of_format_2_opens_whole),
        scratch_test(a_store_of_format_3_opens_whole),
        scratch_test(rows_that_make_no_sense_are_a_damaged_store),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
