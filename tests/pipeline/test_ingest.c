/* How paths become runs, and what a second ingest may change. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

static const char *mlp(const char *file)
{
    return fixture(formatted("runs/mlp/%s.zst", file));
}

static const char *column_of(const char *sql)
{
    const cJSON *answer =
        tool_json("query", formatted("SELECT group_concat(x, ' ') AS x FROM (%s ORDER BY 1)", sql));

    return cell_text(row_at(answer, "rows", 0), "x");
}

#define run_names() column_of("SELECT run AS x FROM runs")

static void assert_fails(struct outcome outcome, int status, const char *why)
{
    assert_contains(outcome.err, why);
    assert_int_equal(outcome.status, status);
    assert_string_equal(outcome.out, "");
}

static void runs_are_named_after_folders_and_files(void **state)
{
    static const char *const files[] = {"a/snapshot.pickle", "b/snapshot.pickle", "x/run/s",
                                        "y/run/s",           "qwen1.5b.pkl.gz",   "twin.pkl",
                                        "twin.bin"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        copy_file(mlp("snapshot.pickle"), files[i]);
    tool_text("ingest", files[0], files[1], "x/run/", "y/run", files[4], files[5], files[6]);
    succeeded(
        run_program(mlp("gpu.csv"), (const char *const[]){program_path(), "ingest", "-", NULL}));
    assert_string_equal(run_names(), "a b qwen1.5b stdin twin.bin twin.pkl x-run y-run");
}

static void new_files_join_a_run_and_the_same_change_nothing(void **state)
{
    size_t before, after;

    (void)state;
    copy_file(mlp("snapshot.pickle"), "run/snapshot.pickle");
    tool_text("ingest", "run");
    copy_file(mlp("gpu.csv"), "run/logs/gpu.csv");
    assert_contains(tool_text("ingest", "run"), "Added 1 file to run 'run'");
    const char *summary = tool_text("summary", "--format=json");
    read_file("gpumem.db", &before);
    assert_contains(tool_text("ingest", "run"), "unchanged");
    read_file("gpumem.db", &after);
    assert_int_equal(before, after);
    assert_string_equal(tool_text("summary", "--format=json"), summary);
    assert_string_equal(column_of("SELECT file AS x FROM sources"), "logs/gpu.csv snapshot.pickle");
}

static void recording_again_into_a_folder_never_loses_the_run(void **state)
{
    (void)state;
    copy_file(mlp("snapshot.pickle"), "run/snapshot.pickle");
    tool_text("ingest", "run/");
    const char *first = tool_text("table", "--format=json");
    copy_file(fixture("runs/linear/snapshot.pickle.zst"), "run/snapshot.pickle");
    assert_fails(run_tool("ingest", "run/"), 1, "--name=NEW, or overwrite the run with --replace");
    assert_int_equal(rename("run/snapshot.pickle", "run/other.pickle"), 0);
    assert_fails(run_tool("ingest", "run/"), 1, "--name=NEW, or overwrite it with --replace");
    assert_string_equal(tool_text("table", "--format=json"), first);
    tool_text("ingest", "run/", "--name=second");
    assert_contains(tool_text("ingest", "run/", "--replace"), "Replaced");
    assert_string_equal(column_of("SELECT DISTINCT file AS x FROM sources"), "other.pickle");
    assert_string_equal(run_names(), "run second");
}

static void other_flags_read_a_file_again_but_never_lose_it(void **state)
{
    (void)state;
    copy_file(mlp("snapshot.pickle"), "run/snapshot.pickle");
    write_file("run/used.csv", "100, 900\n200, 900\n");
    tool_text("ingest", "run/");
    assert_null(column_of("SELECT used_bytes AS x FROM gpu_samples"));
    tool_text("ingest", "run/", "--smi-columns=memory.free,memory.used");
    assert_string_equal(column_of("SELECT used_bytes >> 20 AS x FROM gpu_samples"), "900 900");
    tool_text("ingest", "run/", "--smi-columns=memory.used,memory.total");
    tool_text("ingest", "run/");
    assert_string_equal(column_of("SELECT used_bytes >> 20 AS x FROM gpu_samples"), "100 200");
    assert_string_equal(column_of("SELECT count(*) AS x FROM allocators"), "1");
}

static void a_folder_may_hold_anything_else(void **state)
{
    (void)state;
    copy_file(mlp("snapshot.pickle"), "snapshot.pickle");
    write_file("train.py", "import torch\n");
    write_bytes("model.pt", "PK\3\4\0\0", 6);
    write_file(".git/config", "");
    assert_int_equal(symlink(".", "loop") | symlink("nowhere", "dangling"), 0);
    tool_text("ingest", ".", "--name=here");
    tool_text("ingest", ".", "--name=here"); /* now with the store in it */
    assert_string_equal(column_of("SELECT file || ':' || status AS x FROM sources"),
                        "model.pt:skipped snapshot.pickle:read train.py:skipped");
}

static void a_damaged_rank_fails_its_run_unless_skipped(void **state)
{
    size_t length;
    const char *whole = read_file(mlp("snapshot.pickle"), &length);

    (void)state;
    write_bytes("run/rank0.pickle", whole, length);
    write_bytes("run/rank1.pickle", whole, length / 2);
    assert_fails(run_tool("ingest", "run/"), 1, "'run/rank1.pickle': at byte");
    write_file("run/rank1.pickle", "");
    assert_fails(run_tool("ingest", "run/"), 1, "--skip-damaged");
    assert_null(run_names());
    tool_text("ingest", "run/", "--skip-damaged");
    assert_contains(run_tool("table").err, "lacks 'rank1.pickle'");
    write_bytes("run/rank1.pickle", whole, length);
    tool_text("ingest", "run/");
    assert_string_equal(column_of("SELECT rank AS x FROM allocators"), "0 1");
    assert_string_equal(run_tool("table").err, "");
}

static void input_without_data_says_how_to_record(void **state)
{
    (void)state;
    write_file("run/notes.txt", "nothing here\n");
    assert_fails(run_tool("ingest", "run/"), 1, "no file in 'run/' has GPU memory data");
    assert_fails(run_tool("summary", "run/notes.txt"), 1, "record");
    assert_fails(run_tool("ingest", "missing/"), 1, "'missing/'");
    assert_fails(run_tool("summary"), 1, "no run is stored");
}

static void a_folder_past_the_depth_limit_is_refused_as_that(void **state)
{
    const char *path = "deep";

    (void)state;
    for (int depth = 0; depth < 70; depth++, path = formatted("%s/d", path))
        assert_int_equal(mkdir(path, 0700), 0);
    assert_fails(run_tool("ingest", "./deep"), 1, "deeper than the limit of 64");
}

static void one_bad_path_undoes_the_whole_ingest(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/linear"));
    write_file("bad.pickle", "\x80\x04");
    assert_fails(run_tool("ingest", fixture("runs/mlp"), "bad.pickle"), 1, "bad.pickle");
    assert_fails(run_tool("remove", "linear", "absent"), 1, "no run 'absent'");
    assert_string_equal(run_names(), "linear");
}

static void a_stored_name_wins_over_a_path_with_a_notice(void **state)
{
    (void)state;
    tool_text("ingest", fixture("runs/linear"), "--name=run");
    copy_file(mlp("snapshot.pickle"), "run/snapshot.pickle");
    assert_contains(run_tool("table", "run").err, "'./run'");
    assert_string_not_equal(tool_text("table", "run"), tool_text("table", "run/"));
    tool_text("ingest", fixture("runs/linear"));
    assert_fails(run_tool("summary"), 2, "2 runs are stored");
}

static void the_stores_of_nodes_add_up_to_a_single_ingest(void **state)
{
    static const char *const files[] = {"snapshot_rank0.pickle.zst", "gpu.csv.zst", "apps.csv.zst",
                                        "snapshot_rank1.pickle.zst", "train.log.zst"};
    static const char *const asks[][2] = {{"summary", "--per-rank"},
                                          {"table", "--per-rank"},
                                          {"allocations", "--rank=0"},
                                          {"timeline", "--rank=1"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        tool_text("ingest", fixture(formatted("runs/ddp-two-ranks/%s", files[i])), "--name=job",
                  i < 3 ? "--db=node0.db" : "--db=node1.db");
    tool_text("ingest", "node1.db", "node0.db");
    assert_contains(tool_text("ingest", "gpumem.db", "node0.db", "node1.db"), "unchanged");
    tool_text("ingest", fixture("runs/ddp-two-ranks"), "--name=job", "--db=single.db", "--jobs=1");
    for (size_t i = 0; i < COUNT_OF(asks); i++)
        assert_string_equal(tool_text(asks[i][0], asks[i][1], "--format=json"),
                            tool_text(asks[i][0], asks[i][1], "--format=json", "--db=single.db"));
}

static void a_store_met_in_a_folder_is_not_added(void **state)
{
    (void)state;
    copy_file(mlp("snapshot.pickle"), "run/snapshot.pickle");
    tool_text("ingest", fixture("runs/linear"), "--db=run/old.db");
    tool_text("ingest", "run/");
    assert_string_equal(run_names(), "run");
}

static void many_ranks_read_in_parallel_keep_their_order(void **state)
{
    (void)state;
    for (int rank = 0; rank < 256; rank++)
        copy_file(rank == 200 ? mlp("snapshot.pickle") : fixture("runs/linear/snapshot.pickle.zst"),
                  formatted("run/rank%d.pickle", rank));
    assert_string_equal(tool_text("table", "run/", "--per-rank", "--format=csv", "--jobs=7"),
                        tool_text("table", "run/", "--per-rank", "--format=csv", "--jobs=1"));
    assert_int_equal(cell_integer(row_at(tool_json("table", "run/"), "table", 0), "rank"), 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(runs_are_named_after_folders_and_files),
        scratch_test(new_files_join_a_run_and_the_same_change_nothing),
        scratch_test(recording_again_into_a_folder_never_loses_the_run),
        scratch_test(other_flags_read_a_file_again_but_never_lose_it),
        scratch_test(a_folder_may_hold_anything_else),
        scratch_test(a_damaged_rank_fails_its_run_unless_skipped),
        scratch_test(input_without_data_says_how_to_record),
        scratch_test(a_folder_past_the_depth_limit_is_refused_as_that),
        scratch_test(one_bad_path_undoes_the_whole_ingest),
        scratch_test(a_stored_name_wins_over_a_path_with_a_notice),
        scratch_test(the_stores_of_nodes_add_up_to_a_single_ingest),
        scratch_test(a_store_met_in_a_folder_is_not_added),
        scratch_test(many_ranks_read_in_parallel_keep_their_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
