#include "import/timestamp.h"
#include "support.h"

#define NOON_NS (INT64_C(1783080000) * SECOND_NS) /* 2026-07-03 12:00:00 UTC */

static void local_spellings_agree(void **state)
{
    static const char *const spellings[] = {
        "2026/07/03 12:00:00.000",
        "2026-07-03 12:00:00,000",
        "2026-07-03T12:00:00",
        "2026-07-03_12-00-00",
        "20260703 12:00:00",
        "20260703_120000",
        "20260703120000",
        "Fri Jul  3 12:00:00 2026",
        "Fri Jul 3 12:00:00 CST 2026",
        "03.07.2026 12:00",
        "Fri 03 Jul 2026 12:00:00 PM",
        "July 3, 2026, 12:00:00 pm",
        "3-Jul-26 12:00",
        "46206.500000",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct stamp stamp = timestamp_dated(spellings[i]);
        if (stamp.clock != STAMP_LOCAL || stamp.ns != NOON_NS)
            fail_msg("misread '%s'", spellings[i]);
    }
}

static void zones_and_counts_are_on_the_epoch(void **state)
{
    static const char *const spellings[] = {
        "2026-07-03T12:00:00Z",
        "2026-07-03T17:30:00+05:30",
        "Fri, 03 Jul 2026 04:00:00 -0800",
        "Fri Jul  3 12:00:00 UTC 2026",
        "Fri Jul  3 15:00:00 +03 2026",
        "1783080000",
        "1783080000.000",
        "1783080000000",
        "1783080000000000",
        "1783080000000000000",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct stamp stamp = timestamp_dated(spellings[i]);
        if (stamp.clock != STAMP_EPOCH || stamp.ns != NOON_NS)
            fail_msg("misread '%s'", spellings[i]);
    }
    assert_int_equal(timestamp_dated(spellings[1]).zone_s, 19800);
}

static void resolution_follows_the_digits(void **state)
{
    (void)state;
    assert_int_equal(timestamp_dated("2026/07/03 12:00").resolution_ns, 60 * SECOND_NS);
    assert_int_equal(timestamp_dated("2026/07/03 12:00:00").resolution_ns, SECOND_NS);
    assert_int_equal(timestamp_dated("2026/07/03 12:00:00.250").resolution_ns, MILLISECOND_NS);
    assert_int_equal(timestamp_dated("1783080000.25").ns, NOON_NS + 250 * MILLISECOND_NS);
}

static void a_year_at_the_end_leaves_both_orders(void **state)
{
    struct written_time time = timestamp_parse("03/07/2026 12:00:00");

    (void)state;
    assert_int_equal(time.form, TIME_YEAR_LAST);
    assert_int_equal(time.day_first_ns, NOON_NS);
    assert_int_equal(time.stamp.ns, NOON_NS - 118 * DAY_NS);
    assert_false(known(timestamp_parse("13/07/2026 12:00:00").stamp.ns));
}

static void other_text_is_no_date(void **state)
{
    static const char *const texts[] = {
        "",    "2026/02/30 12:00:00",  "2026/07/03 25:00:00", "2026/07/03",
        "N/A", "99999999999999999999", "2026/07/03 12:0",     "2026/07/03 12:00:00 and more",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(timestamp_parse(texts[i]).form, TIME_UNREADABLE);
    assert_int_equal(timestamp_parse("12:00:01").form, TIME_OF_DAY);
    assert_int_equal(timestamp_parse("12.5").form, TIME_ELAPSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(local_spellings_agree),
        cmocka_unit_test(zones_and_counts_are_on_the_epoch),
        cmocka_unit_test(resolution_follows_the_digits),
        cmocka_unit_test(a_year_at_the_end_leaves_both_orders),
        cmocka_unit_test(other_text_is_no_date),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
