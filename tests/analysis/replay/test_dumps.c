/* Periodic dumps of one process, made by cutting a real trace. */
#include "dump_writer.h"
#include "support.h"

static const char unet[] = "runs/unet3d-batch2/snapshot.pickle.zst";

static const char *blocks_of(const char *run)
{
    return tool_text(
        "query", "--format=csv",
        formatted("SELECT alloc_event, free_event, address, size_bytes, category, line "
                  "FROM allocations WHERE run = '%s'",
                  run));
}

static int64_t count_of(const char *sql)
{
    return cell_integer(
        row_at(tool_json("query", formatted("SELECT count(*) AS n FROM %s", sql)), "rows", 0), "n");
}

static void assert_merges_to_the_whole(const struct trace *trace, const struct dump_window *windows,
                                       size_t count)
{
    write_dump("whole/snapshot.json", trace,
               (struct dump_window){0, trace->event_count, windows[0].drift_us});
    for (size_t i = 0; i < count; i++)
        write_dump(formatted("parts/step%zu.json", 8 + i), trace, windows[i]);
    tool_text("ingest", "whole/", "parts/");
    assert_int_equal(count_of("allocators WHERE run = 'parts' AND history = 'whole'"), 1);
    assert_int_equal(count_of("allocators WHERE run = 'parts'"), 1);
    assert_string_equal(blocks_of("parts"), blocks_of("whole"));
    assert_int_equal(count_of("annotations WHERE run = 'parts'"),
                     count_of("annotations WHERE run = 'whole'"));
    assert_int_equal(count_of("(SELECT DISTINCT dump FROM segments WHERE run = 'parts')"), count);
}

static void growing_dumps_count_each_event_once(void **state)
{
    const struct trace *trace = derived_fixture(unet);
    const struct dump_window windows[] = {
        {0, 900, 0}, {0, 1801, -350}, {0, trace->event_count, 120}};

    (void)state;
    assert_merges_to_the_whole(trace, windows, COUNT_OF(windows));
}

static void rings_that_overlap_or_meet_join(void **state)
{
    const struct trace *trace = derived_fixture(unet);
    const struct dump_window windows[] = {
        {0, 1000, 0}, {700, 1500, 40}, {1497, 2000, 55}, {2000, trace->event_count, 60}};

    (void)state;
    assert_merges_to_the_whole(trace, windows, COUNT_OF(windows));
}

static void dumps_without_times_join(void **state)
{
    const struct trace *trace = derived_fixture(unet);
    const struct dump_window windows[] = {{0, 1000, NO_VALUE}, {0, trace->event_count, NO_VALUE}};

    (void)state;
    assert_merges_to_the_whole(trace, windows, COUNT_OF(windows));
}

static void a_gap_is_bridged_and_the_history_called_partial(void **state)
{
    const struct trace *trace =
        derived_fixture("runs/gpt2-varied-cap13-expandable/snapshot.pickle.zst");

    (void)state;
    write_dump("run/a.json", trace, (struct dump_window){0, 1200, 0});
    write_dump("run/b.json", trace,
               (struct dump_window){trace->event_count - 900, trace->event_count, 0});
    const cJSON *summary = tool_json("summary", "run/"),
                *allocator = row_at(summary, "allocators", 0);
    assert_int_equal(row_count(summary, "allocators"), 1);
    assert_string_equal(cell_text(allocator, "history"), "partial");
    assert_int_equal(cell_integer(allocator, "end_allocated_bytes"),
                     trace->digest.moments[MOMENT_END].bytes.allocated);
    assert_int_equal(cell_integer(allocator, "end_reserved_bytes"),
                     trace->digest.moments[MOMENT_END].bytes.reserved);
    assert_true(cell_integer(allocator, "peak_requested_bytes") <= trace->digest.peak.requested);
    for (int i = 0; i < row_count(summary, "findings"); i++)
        assert_string_not_equal(cell_text(row_at(summary, "findings", i), "kind"), "disagreement");
}

static void a_later_ingest_extends_the_stored_process(void **state)
{
    const struct trace *trace = derived_fixture(unet);

    (void)state;
    write_dump("whole/all.json", trace, (struct dump_window){0, trace->event_count, 0});
    write_dump("run/1.json", trace, (struct dump_window){0, 900, 0});
    write_dump("run/3.json", trace, (struct dump_window){800, 1900, 0});
    tool_text("ingest", "run/", "whole/");
    write_dump("run/2.json", trace, (struct dump_window){300, 1200, 0});
    write_dump("run/4.json", trace, (struct dump_window){1500, trace->event_count, 0});
    assert_contains(tool_text("ingest", "run/"), "Added 2 files");
    assert_string_equal(blocks_of("run"), blocks_of("whole"));
    assert_contains(tool_text("ingest", "run/"), "unchanged");
}

static void equal_files_of_different_ranks_stay_apart(void **state)
{
    (void)state;
    copy_file(fixture(unet), "run/rank0.pickle");
    copy_file(fixture(unet), "run/rank1.pickle");
    assert_int_equal(row_count(tool_json("summary", "run/"), "allocators"), 2);
}

static void ranks_without_names_stay_apart(void **state)
{
    (void)state;
    copy_file(fixture("runs/ddp-two-ranks/snapshot_rank0.pickle.zst"), "run/a.pickle");
    copy_file(fixture("runs/ddp-two-ranks/snapshot_rank1.pickle.zst"), "run/b.pickle");
    assert_int_equal(row_count(tool_json("summary", "run/"), "allocators"), 2);
}

static void the_same_job_run_again_is_another_job(void **state)
{
    const struct trace *trace = derived_fixture(unet);

    (void)state;
    write_dump("run/monday.json", trace, (struct dump_window){0, trace->event_count, 0});
    write_dump("run/tuesday.json", trace, (struct dump_window){0, trace->event_count, 86400000000});
    struct outcome outcome = run_tool("ingest", "run/");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "ingest runs/*/");
}

static void jobs_that_ran_side_by_side_are_told_from_ranks(void **state)
{
    const struct trace *one = derived_fixture(unet),
                       *other = derived_fixture("runs/gpt2/snapshot.pickle.zst");

    (void)state;
    write_dump("sweep/a/snapshot.json", one, (struct dump_window){0, one->event_count, 0});
    write_dump(
        "sweep/b/snapshot.json", other,
        (struct dump_window){0, other->event_count, one->digest.start_us - other->digest.start_us});
    assert_contains(run_tool("ingest", "sweep/").err, "is out of step with");
    tool_text("ingest", "sweep/a/", "sweep/b/", "--name=one");
    copy_file(fixture("runs/ddp-two-ranks/snapshot_rank0.pickle.zst"), "job/a/snapshot.pickle");
    copy_file(fixture("runs/ddp-two-ranks/snapshot_rank1.pickle.zst"), "job/b/snapshot.pickle");
    assert_int_equal(row_count(tool_json("summary", "job/"), "allocators"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(growing_dumps_count_each_event_once),
        scratch_test(rings_that_overlap_or_meet_join),
        scratch_test(dumps_without_times_join),
        scratch_test(a_gap_is_bridged_and_the_history_called_partial),
        scratch_test(a_later_ingest_extends_the_stored_process),
        scratch_test(equal_files_of_different_ranks_stay_apart),
        scratch_test(ranks_without_names_stay_apart),
        scratch_test(the_same_job_run_again_is_another_job),
        scratch_test(jobs_that_ran_side_by_side_are_told_from_ranks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
