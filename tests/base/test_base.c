#include <string.h>
#include <zstd.h>

#include "import/json_scan.h"
#include "support.h"

static void sizes_parse_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        {"1024", 1024},    {"11GiB", 11 * GIB}, {"1.5 mib", 1536 * KIB}, {"24GB", 24000000000},
        {"", NO_VALUE},    {"-1", NO_VALUE},    {"1.5", NO_VALUE},       {"24G", NO_VALUE},
        {"1e3", NO_VALUE}, {"0x10", NO_VALUE},  {"1,5GiB", NO_VALUE},    {"99999TiB", NO_VALUE},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t bytes = NO_VALUE;
        assert_int_equal(size_parse(cases[i].text, &bytes), known(cases[i].bytes));
        assert_int_equal(bytes, cases[i].bytes);
    }
    assert_string_equal(SIZE_TEXT(1568 * MIB), "1.53 GiB");
    assert_string_equal(SIZE_TEXT(NO_VALUE), "-");
    assert_string_equal(SIZE_TEXT(size_round_up(13316 * MIB)), "13.01 GiB");
    assert_int_equal(size_round_up(13 * GIB), 13 * GIB);
    assert_int_equal(size_round_up(614 * MIB), 614 * MIB);
}

static void map_agrees_with_an_array(void **state)
{
    int64_t expected[512] = {0};
    struct map map = {0};
    uint64_t seed = 1;

    (void)state;
    for (int64_t turn = 1; turn < 50000; turn++) {
        uint64_t key = random_below(&seed, COUNT_OF(expected));
        const int64_t *found = map_find(&map, key << 21);
        assert_int_equal(found ? *found : 0, expected[key]);
        expected[key] = random_below(&seed, 2) ? turn : 0;
        if (expected[key])
            *map_at(&map, key << 21, 0) = turn;
        else
            map_remove(&map, key << 21);
    }
    map_release(&map);
}

static void cleaning_leaves_no_control_or_invalid_byte(void **state)
{
    struct text text = {0};

    (void)state;
    text_append_clean(&text, "a\033[2J\xc2\x9b\xff\xed\xa0\x80 \xc3\xa9\xe2\x82", false);
    assert_string_equal(text.bytes, "a?[2J????? \xc3\xa9??");
    text_release(&text);
}

static void numbers_in_names_sort_by_value(void **state)
{
    (void)state;
    assert_true(compare_naturally("step9", "step10") < 0);
    assert_true(compare_naturally("b1", "a10") > 0);
    assert_true(compare_naturally("a", "a1") < 0);
    assert_int_equal(compare_naturally("rank10", "rank10"), 0);
}

static void ranks_come_from_paths(void **state)
{
    (void)state;
    assert_int_equal(rank_in_path("snapshot_rank12.pickle"), 12);
    assert_int_equal(rank_in_path("RANK-3/memory.pkl"), 3);
    assert_int_equal(rank_in_path("rank0/step_rank_7.pkl"), 7);
    assert_int_equal(rank_in_path("frank1.pkl"), NO_VALUE);
    assert_int_equal(rank_in_path("lora_rank8.pkl"), NO_VALUE);
}

static const char *lines_of(const char *bytes, size_t length)
{
    const char *joined = "";
    struct stream stream;
    struct line line;

    stream_open_memory(&stream, bytes, length);
    stream_decode_text(&stream);
    while (stream_line(&stream, &line))
        joined = formatted("%s%s%s", joined, line.text, line.ended ? "|" : "~");
    stream_close(&stream);
    return joined;
}

static void lines_end_in_any_way_and_encoding(void **state)
{
    (void)state;
    assert_string_equal(lines_of("a\r\nb\rc\n\nd", 9), "a|b|c||d~");
    assert_string_equal(lines_of("\xef\xbb\xbfx\n", 5), "x|");
    assert_string_equal(lines_of("\xff\xfe\xe9\0\r\0\n\0", 8), "\xc3\xa9|");
}

static void a_compression_bomb_is_refused(void **state)
{
    enum { PLAIN = 8 << 20, FRAMES = 200 };
    char *zeros = xcalloc(PLAIN, 1), frame[1024];
    size_t length = ZSTD_compress(frame, sizeof frame, zeros, PLAIN, 1);
    struct text bomb = {0};
    struct stream stream;
    struct error err;

    (void)state;
    assert_false(ZSTD_isError(length));
    for (int i = 0; i < FRAMES; i++)
        text_append(&bomb, frame, length);
    stream_open_memory(&stream, bomb.bytes, bomb.length);
    while (stream_fill(&stream, 1))
        stream.cursor = stream.limit;
    assert_int_equal(stream_check(&stream, &err), -1);
    assert_contains(err.message, "expands more than");
    assert_true(stream_offset(&stream) < (int64_t)PLAIN * FRAMES / 2);
    stream_close(&stream);

    /* Lines take longer than bytes, so far fewer are read. */
    struct line line = {0};
    length = ZSTD_compress(frame, sizeof frame, memset(zeros, '\n', PLAIN), PLAIN, 1);
    stream_open_memory(&stream, frame, length);
    while (stream_line(&stream, &line))
        assert_true(line.number < PLAIN / 2);
    assert_int_equal(stream_check(&stream, &err), -1);
    stream_close(&stream);
    text_release(&bomb);
    free(zeros);
}

static int64_t number_of(const char *text, int decimals)
{
    int64_t value = NO_VALUE;

    json_number((struct json_span){text, strlen(text)}, decimals, &value);
    return value;
}

static void json_numbers_are_exact_where_doubles_are_not(void **state)
{
    (void)state;
    assert_int_equal(number_of("1790857026000000001", 0), 1790857026000000001);
    assert_int_equal(number_of("7341783073209.537", 3), 7341783073209537);
    assert_int_equal(number_of("-1.5e2", 1), -1500);
    assert_int_equal(number_of("18446744073709551615", 0), -1);
    assert_int_equal(number_of("18446744073709551616", 0), NO_VALUE);
    assert_int_equal(number_of("12x", 0), NO_VALUE);
}

static void a_vector_in_an_arena_keeps_its_items_as_it_grows(void **state)
{
    struct arena arena = {0};
    VEC(int64_t) squares = {0};

    (void)state;
    for (int64_t i = 0; i < 1000; i++) {
        ARENA_PUSH(&arena, &squares, i * i);
        arena_strdup(&arena, "something in between");
    }
    assert_int_equal(squares.count, 1000);
    for (int64_t i = 0; i < 1000; i++)
        assert_int_equal(squares.items[i], i * i);
    arena_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vector_in_an_arena_keeps_its_items_as_it_grows),
        cmocka_unit_test(sizes_parse_as_people_write_them),
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(cleaning_leaves_no_control_or_invalid_byte),
        cmocka_unit_test(numbers_in_names_sort_by_value),
        cmocka_unit_test(ranks_come_from_paths),
        scratch_test(lines_end_in_any_way_and_encoding),
        cmocka_unit_test(a_compression_bomb_is_refused),
        cmocka_unit_test(json_numbers_are_exact_where_doubles_are_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
