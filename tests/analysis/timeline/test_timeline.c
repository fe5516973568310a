/* What thinning keeps of a long curve. */
#include "analysis/timeline/thinning.h"
#include "base/text.h"
#include "support.h"

enum { POINTS = 20000, SPACING = 1000, LEVEL = 1000, SPIKE = 3000 };

static struct point points[POINTS];

typedef VEC(int64_t) positions;

static positions thinned(int64_t budget)
{
    bool keeps[POINTS] = {0};
    positions kept = {0};

    thinning_pick(&(struct thinning){points, NULL, keeps}, 0, POINTS, true, budget);
    for (int64_t i = 0; i < POINTS; i++)
        if (keeps[i])
            VEC_PUSH(&kept, i);
    assert_in_range(kept.count, 1, budget);
    return kept;
}

/* Each spike rises at once, and falls in two halves. */
static void a_spike_is_drawn_as_long_as_it_lasted(void **state)
{
    (void)state;
    for (uint64_t seed = 1, round = 0; round < 50; round++) {
        int64_t lasted = 0, drawn = 0;
        for (int64_t i = 0, start = 0; i < POINTS; i++) {
            if (i % SPACING == 0)
                start = i + 1 + (int64_t)random_below(&seed, SPACING / 2);
            points[i].time_ns =
                i ? points[i - 1].time_ns + 1 + (int64_t)random_below(&seed, 50) : 0;
            points[i].bytes = i == start       ? SPIKE
                              : i == start + 1 ? (SPIKE + LEVEL) / 2 - 20
                                               : LEVEL + (int64_t)random_below(&seed, 10);
            lasted += i && 2 * points[i - 1].bytes > 3 * LEVEL
                          ? points[i].time_ns - points[i - 1].time_ns
                          : 0;
        }
        positions kept = thinned(600);
        for (const int64_t *at = kept.items; at < VEC_LAST(&kept); at++)
            drawn +=
                2 * points[*at].bytes > 3 * LEVEL ? points[at[1]].time_ns - points[*at].time_ns : 0;
        VEC_RELEASE(&kept);
        assert_int_equal(drawn, lasted);
    }
}

/* As when a job idles for an hour and then runs for a second. */
static void a_burst_keeps_its_share_of_the_points(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int64_t i = 0; i < POINTS; i++) {
        points[i].time_ns = i ? 1000 * POINTS + i : 0;
        points[i].bytes = (int64_t)random_below(&seed, SPIKE);
    }
    positions kept = thinned(600);
    for (const int64_t *at = kept.items; at < VEC_LAST(&kept); at++)
        assert_in_range(at[1] - *at, 1, POINTS / 40);
    VEC_RELEASE(&kept);
}

static void the_fullest_step_has_all_its_events(void **state)
{
    const cJSON *result = tool_json("timeline", fixture("runs/gpt2"), "--points=12000"), *row;
    int64_t step = cell_integer(row_where(result, "timeline", "mark", "peak"), "step");
    int64_t before = NO_VALUE, skipped[2] = {0};

    (void)state;
    cJSON_ArrayForEach (row, cJSON_GetObjectItem(result, "timeline")) {
        int64_t event = cell_integer(row, "event");
        if (known(event) && known(before))
            skipped[cell_integer(row, "step") == step] += event - before - 1;
        before = larger(before, event);
    }
    assert_int_equal(skipped[true], 0);
    assert_true(skipped[false] > 10000);
}

static void a_fatal_oom_has_its_limit_and_request(void **state)
{
    const char *run = fixture("runs/resnet50-oom");
    const cJSON *oom = row_at(tool_json("summary", run), "ooms", 0);
    const cJSON *point = row_where(tool_json("timeline", run), "timeline", "mark", "OOM");

    (void)state;
    assert_int_equal(cell_integer(point, "refused_bytes"), cell_integer(oom, "request_bytes"));
    assert_int_equal(cell_integer(point, "limit_bytes"),
                     cell_integer(oom, "reserved_bytes") + cell_integer(oom, "free_bytes"));
}

/* The export's slices begin with their category, and then give the tensor. */
static void perfetto_has_a_slice_for_each_large_block(void **state)
{
    const char *run = fixture("runs/mlp");
    const cJSON *trace = parse_json(tool_text("timeline", run, "--format=perfetto")), *row;
    int64_t peak_us = 0, live_bytes = 0, open = 0, bytes[512] = {0};

    (void)state;
    peak_us = cell_integer(row_where(trace, "traceEvents", "name", "peak"), "ts");
    cJSON_ArrayForEach (row, cJSON_GetObjectItem(trace, "traceEvents")) {
        const cJSON *id = cJSON_GetObjectItem(row, "id2"),
                    *about = cJSON_GetObjectItem(row, "args");
        if (!id)
            continue;
        long number = strtol(cell_text(id, "local"), NULL, 10);
        bool begins = same_string(cell_text(row, "ph"), "b");
        assert_in_range(number, 1, COUNT_OF(bytes) - 1);
        open += begins ? 1 : -1;
        if (about && cell_integer(row, "ts") <= peak_us)
            bytes[number] = cell_integer(about, "bytes");
        if (!begins && cell_integer(row, "ts") <= peak_us)
            bytes[number] = 0;
    }
    assert_int_equal(open, 0);
    for (size_t i = 0; i < COUNT_OF(bytes); i++)
        live_bytes += bytes[i];
    assert_true(live_bytes > 0);
    cJSON_ArrayForEach (
        row, cJSON_GetObjectItem(tool_json("allocations", run, "--at=peak"), "allocations"))
        if (cell_integer(row, "requested_bytes") >= MIB)
            live_bytes -= cell_integer(row, "requested_bytes");
    assert_int_equal(live_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spike_is_drawn_as_long_as_it_lasted),
        cmocka_unit_test(a_burst_keeps_its_share_of_the_points),
        scratch_test(the_fullest_step_has_all_its_events),
        scratch_test(a_fatal_oom_has_its_limit_and_request),
        scratch_test(perfetto_has_a_slice_for_each_large_block),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
