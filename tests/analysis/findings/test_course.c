/* Growth and spikes in plain series, short and long, with and without noise. */
#include "analysis/findings/course.h"
#include "support.h"

enum { LONG = 100000, TRIES = 2000 };

#define SERIES(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))

static void a_short_series_grows_by_three_like_rises_or_seven(void **state)
{
    struct growth growth;

    (void)state;
    assert_true(course_grows(SERIES(50, 10, 20, 31, 40), 5, &growth));
    assert_int_equal(growth.first, 1);
    assert_int_equal(growth.rise_bytes, 10);
    assert_false(course_grows(SERIES(10, 20, 30), 5, &growth));
    assert_false(course_grows(SERIES(10, 20, 30, 40), 11, &growth));
    assert_false(course_grows(SERIES(10, 20, 30, 40, 40), 5, &growth));
    assert_false(course_grows(SERIES(10, 110, 130, 430), 5, &growth));
    assert_true(course_grows(SERIES(1, 10, 20, 30, 40, 50, 150, 160), 5, &growth));
    assert_false(course_grows(NULL, 0, 5, &growth));
}

static void a_slow_leak_shows_under_far_larger_noise(void **state)
{
    int64_t *bytes = xcalloc(LONG, sizeof *bytes);
    uint64_t seed = 1;
    struct growth growth;

    (void)state;
    for (size_t i = 0; i < LONG; i++)
        bytes[i] = 8 * GIB + (int64_t)random_below(&seed, 1024) * MIB;
    assert_false(course_grows(bytes, LONG, KIB, &growth));
    for (size_t i = 0; i < LONG; i++)
        bytes[i] += (int64_t)i * 64 * KIB;
    assert_true(course_grows(bytes, LONG, KIB, &growth));
    assert_near(growth.rise_bytes, 64 * KIB, KIB);
    for (size_t i = 0; i < LONG; i++) /* a list that each epoch empties */
        bytes[i] = 8 * GIB + (int64_t)(i % 5000) * MIB;
    assert_false(course_grows(bytes, LONG, KIB, &growth));
    free(bytes);
}

static void a_spike_is_far_above_all_that_is_usual(void **state)
{
    struct spike spike;

    (void)state;
    assert_true(course_spikes(SERIES(100, 104, 300, 102, 101), 50, &spike));
    assert_int_equal(spike.at, 2);
    assert_int_equal(spike.usual_at, 3);
    assert_false(course_spikes(SERIES(100, 104, 300, 102, 101), 200, &spike));
    assert_false(course_spikes(SERIES(100, 300, 100, 100), 50, &spike));
    assert_false(course_spikes(SERIES(100, 100, 115, 100, 100), 1, &spike));
    assert_false(course_spikes(SERIES(100, 300, 100, 300, 100), 1, &spike));
    assert_false(course_spikes(SERIES(100, 200, 300, 400, 500, 600), 1, &spike));
}

static void lengths_that_merely_vary_are_no_spike(void **state)
{
    uint64_t seed = 1;
    int64_t bytes[20];
    struct spike spike;

    (void)state;
    for (int try = 0; try < TRIES; try++) {
        for (size_t i = 0; i < COUNT_OF(bytes); i++)
            bytes[i] = 2 * GIB + (int64_t)random_below(&seed, 8192) * MIB;
        assert_false(course_spikes(bytes, COUNT_OF(bytes), MIB, &spike));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_series_grows_by_three_like_rises_or_seven),
        cmocka_unit_test(a_slow_leak_shows_under_far_larger_noise),
        cmocka_unit_test(a_spike_is_far_above_all_that_is_usual),
        cmocka_unit_test(lengths_that_merely_vary_are_no_spike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
