#include "import/user_files.h"
#include "text_support.h"

/* "run column bytes precision;" for each figure, or the error. */
static const char *figures_of(const char *text)
{
    struct published published = {0};
    struct stream stream;
    struct error err;
    const char *result = "";

    stream_open_memory(&stream, text, strlen(text));
    int rc = published_read(&stream, &published, &err);
    VEC_EACH (const struct published_figure, figure, &published.figures)
        result = formatted("%s%s %s %lld %lld;", result, figure->run, figure->column,
                           (long long)figure->bytes, (long long)figure->precision_bytes);
    stream_close(&stream);
    VEC_RELEASE(&published.figures);
    arena_release(&published.arena);
    return rc < 0 ? formatted("%s", err.message) : result;
}

static void the_header_states_the_unit(void **state)
{
    (void)state;
    assert_contains(figures_of(read_file(fixture("lomo-table1.csv"), NULL)),
                    "llama7b-adamw optimizer_state 80863496765 10737418;llama7b-adamw-ac");
    assert_string_equal(figures_of("run,total [GB],gradients_bytes,note\na,1.5,7,see page 4\n"),
                        "a total 1500000000 100000000;a gradients 7 1;");
}

static void it_reads_alike_however_it_was_saved(void **state)
{
    static const char *const texts[] = {
        "run,optimizer_state [MB],total [MB]\na,1234.5,\n",
        "\xef\xbb\xbfTable 1\r\n\r\nRun;Optimizer State (MB);Total (MB)\r\na;1.234,5;-\r\n;;\r\n",
        "optimizer_state_mb\trun\n1234.5 MB\ta",
        "\"Model\",\"Optimizer state, MB\"\n\"a\",\"1,234.5\"\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_string_equal(figures_of(texts[i]), "a optimizer_state 1234500000 100000;");
}

static void doubtful_files_are_refused_with_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"run,parameters\na,1\n", "line 1: column 'parameters' states no unit"},
        {"run,parameters (B)\na,7\n", "'parameters (B)' has no unit that is known"},
        {"run,gradients [GiB],optimizer_state [Gigs]\na,1,2\n",
         "'optimizer_state [Gigs]' has no unit"},
        {"run,total [GB],total [GiB]\n", "two columns"},
        {"run,total [GB]\na,12,5\n", "line 2: it has more cells"},
        {"run;total [MB]\na;1.234\n", "line 2: '1.234' may have a decimal mark"},
        {"run,total [GB]\na,-3\n", "'-3' under 'total [GB]' is not a size"},
        {"run,total [GB]\na,1\na,2\n", "line 3: run 'a' has a row already"},
        {"run,total [GB]\n,1\n", "names no run"},
        {"run,total [GB]\n\"a\nb\",1\n", "quote is not closed"},
        {"run,total [GB]\n", "no figures"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(figures_of(cases[i][0]), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_header_states_the_unit),
        scratch_test(it_reads_alike_however_it_was_saved),
        scratch_test(doubtful_files_are_refused_with_the_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
