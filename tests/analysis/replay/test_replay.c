#include <string.h>

#include "analysis/derive.h"
#include "analysis/replay/moment.h"
#include "analysis/replay/replay.h"
#include "dump_writer.h"
#include "support.h"

static void assert_counters(struct counters got, struct counters wanted)
{
    assert_int_equal(got.requested, wanted.requested);
    assert_int_equal(got.allocated, wanted.allocated);
    assert_int_equal(got.active, wanted.active);
    assert_int_equal(got.reserved, wanted.reserved);
}

static void assert_adds_up(const struct moment *moment)
{
    int64_t sum = 0;

    for (int category = 0; category < MAX_CATEGORIES; category++)
        sum += larger(moment->category_bytes[category], 0);
    assert_int_equal(sum, moment->bytes.requested);
    assert_true(moment->releasable_bytes >= 0 && moment->fragmented_bytes >= 0 &&
                moment->private_pool_bytes >= 0);
    assert_int_equal(moment->bytes.active + moment->releasable_bytes + moment->fragmented_bytes +
                         moment->private_pool_bytes,
                     moment->bytes.reserved);
}

static int64_t next_number(char **rest)
{
    return strtoll(strtok_r(NULL, ",\n", rest), NULL, 10);
}

static struct counters next_counters(char **rest)
{
    struct counters counters;

    counters.requested = next_number(rest);
    counters.allocated = next_number(rest);
    counters.active = next_number(rest);
    counters.reserved = next_number(rest);
    return counters;
}

static void fixtures_give_pytorchs_own_counters(void **state)
{
    char *rest, *file;
    int checked = 0;

    (void)state;
    strtok_r(read_file(fixture("counters.csv"), NULL), "\n", &rest);
    for (; (file = strtok_r(NULL, ",\n", &rest)); checked++) {
        const struct trace *trace = derived_fixture(file);
        const struct digest *digest = &trace->digest;
        assert_string_equal(history_name(digest->history), strtok_r(NULL, ",", &rest));
        assert_int_equal(trace->event_count, next_number(&rest));
        struct counters peak = next_counters(&rest);
        if (digest->history != HISTORY_NONE)
            assert_counters(digest->peak, peak);
        assert_counters(digest->moments[MOMENT_END].bytes, next_counters(&rest));
        assert_null(digest->contradiction);
        assert_adds_up(&digest->moments[MOMENT_PEAK]);
        assert_adds_up(&digest->moments[MOMENT_END]);
    }
    assert_true(checked >= 20);
}

/* Only an older block's tail can stay hidden, so allocated bytes may be a little short. */
static void any_window_of_a_trace_gives_the_same_counters(void **state)
{
    static const char *const runs[] = {"mlp", "unet3d-cap11-batch14", "gpt2-cuda-graphs",
                                       "gpt2-varied-cap13-expandable"};
    uint64_t seed = 2;

    (void)state;
    for (size_t turn = 0; turn < 3 * COUNT_OF(runs); turn++) {
        const struct trace *whole =
            derived_fixture(formatted("runs/%s/snapshot.pickle.zst", runs[turn / 3]));
        int64_t first = (int64_t)random_below(&seed, (uint64_t)whole->event_count - 1);
        int64_t end = smaller(first + 1 + (int64_t)random_below(&seed, 1500), whole->event_count);
        struct replay expected, got;
        write_dump("window.json", whole, (struct dump_window){first, end, 0});
        struct trace *window = import_file("window.json")->snapshot->traces.items[0];
        derive_trace(window, NULL);
        assert_null(window->digest.contradiction);
        for (replay_begin(&expected, whole); expected.event < first - 1;)
            replay_advance(&expected);
        for (replay_begin(&got, window); replay_advance(&got);) {
            replay_advance(&expected);
            assert_int_equal(got.bytes.requested, expected.bytes.requested);
            assert_int_equal(got.bytes.reserved, expected.bytes.reserved);
            assert_in_range(expected.bytes.allocated - got.bytes.allocated, 0,
                            expected.bytes.allocated / 500);
        }
    }
}

static void add(struct trace *trace, enum action action, int64_t address, int64_t size)
{
    trace_append(trace, &(struct trace_entry){action, STACK_EMPTY, (uint64_t)address, 0, size,
                                              NO_VALUE, NO_VALUE, NO_VALUE});
}

static void add_free(struct trace *trace, int64_t address, int64_t size)
{
    add(trace, ACTION_FREE_REQUESTED, address, size);
    add(trace, ACTION_FREE_COMPLETED, address, size);
}

static void finish_with_segment(struct trace *trace, int64_t size)
{
    VEC_PUSH(&trace->segments,
             (struct dumped_segment){.address = GIB, .size_bytes = size, .is_large = true});
    trace_finish(trace);
    derive_trace(trace, NULL);
}

static void a_short_tail_counts_as_allocated(void **state)
{
    struct snapshot *snapshot = snapshot_new();
    struct trace *trace = snapshot_trace(snapshot, 0);

    (void)state;
    add(trace, ACTION_SEGMENT_ALLOC, GIB, 20 * MIB);
    add(trace, ACTION_ALLOC, GIB, 19 * MIB);
    add_free(trace, GIB, 19 * MIB);
    add(trace, ACTION_ALLOC, GIB, 18 * MIB + 1);
    add_free(trace, GIB, 18 * MIB + 1);
    finish_with_segment(trace, 20 * MIB);
    assert_int_equal(trace->blocks.items[0].size_bytes, 20 * MIB);
    assert_int_equal(trace->blocks.items[1].size_bytes, 18 * MIB + 512);
    snapshot_free(snapshot);
}

static void an_older_blocks_tail_shows_when_a_neighbour_arrives(void **state)
{
    struct snapshot *snapshot = snapshot_new();
    struct trace *trace = snapshot_trace(snapshot, 0);

    (void)state;
    add(trace, ACTION_ALLOC, GIB + 4 * MIB, 2 * MIB);
    add_free(trace, GIB, 3 * MIB + 512);
    add_free(trace, GIB + 4 * MIB, 2 * MIB);
    finish_with_segment(trace, 20 * MIB);
    assert_counters(trace->digest.peak,
                    (struct counters){5 * MIB + 512, 6 * MIB, 6 * MIB, 20 * MIB});
    snapshot_free(snapshot);
}

static void a_trace_may_start_between_the_two_frees(void **state)
{
    struct snapshot *snapshot = snapshot_new();
    struct trace *trace = snapshot_trace(snapshot, 0);

    (void)state;
    add(trace, ACTION_FREE_COMPLETED, GIB, 2 * MIB);
    finish_with_segment(trace, 20 * MIB);
    assert_int_equal(trace->digest.history, HISTORY_PARTIAL);
    assert_counters(trace->digest.peak, (struct counters){2 * MIB, 0, 2 * MIB, 20 * MIB});
    snapshot_free(snapshot);
}

/* Events at random, with frees left out and doubled: the two ways to a moment must still agree. */
static void any_generated_trace_adds_up(void **state)
{
    uint64_t seed = 3;

    (void)state;
    for (int turn = 0; turn < 300; turn++) {
        struct snapshot *snapshot = snapshot_new();
        struct trace *trace = snapshot_trace(snapshot, 0);
        struct replay replay;
        for (uint64_t left = random_below(&seed, 60); left; left--) {
            int64_t slot = (int64_t)random_below(&seed, 6);
            add(trace, (enum action)random_below(&seed, 3), GIB + slot * 4 * MIB,
                1 + slot * 800000);
        }
        finish_with_segment(trace, 24 * MIB);
        for (replay_begin(&replay, trace); replay_advance(&replay);) {
            struct moment moment = moment_at_event(trace, replay.event);
            assert_counters(moment.bytes, replay.bytes);
            assert_in_range(moment.bytes.allocated, 0, moment.bytes.active);
            assert_true(moment.bytes.requested <= trace->digest.peak.requested);
            for (int category = 0; category < MAX_CATEGORIES; category++)
                assert_int_equal(larger(moment.category_bytes[category], 0),
                                 replay.category_bytes[category]);
        }
        snapshot_free(snapshot);
    }
}

static void moments_are_named_as_documented(void **state)
{
    struct when when;
    struct error err;

    (void)state;
    assert_int_equal(when_parse("step:-1", &when, &err), 0);
    assert_true(when.kind == WHEN_STEP && when.value == -1);
    assert_int_equal(when_parse("time:1.5", &when, &err), 0);
    assert_true(when.kind == WHEN_TIME && when.value == 1500000);
    assert_int_equal(when_parse("step:0", &when, &err), -1);
    assert_int_equal(when_parse("time:nan", &when, &err), -1);
    assert_int_equal(err.kind, ERROR_MISUSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(fixtures_give_pytorchs_own_counters),
        scratch_test(any_window_of_a_trace_gives_the_same_counters),
        cmocka_unit_test(a_short_tail_counts_as_allocated),
        cmocka_unit_test(an_older_blocks_tail_shows_when_a_neighbour_arrives),
        cmocka_unit_test(a_trace_may_start_between_the_two_frees),
        cmocka_unit_test(any_generated_trace_adds_up),
        cmocka_unit_test(moments_are_named_as_documented),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
