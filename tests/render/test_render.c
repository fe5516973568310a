/* Small results with known renderings, and awkward text in every format. */
#include <locale.h>
#include <math.h>
#include <string.h>

#include "render/render.h"
#include "render/text/terminal.h"
#include "support.h"

static const char awkward[] = "=a|b;\"c\"\n\033[2J\xff<b>_%{\\ 日本";

static const char *rendered(renderer *write, const struct result *result,
                            struct render_options options)
{
    struct error err;
    FILE *out = fopen("out", "w");

    assert_non_null(out);
    assert_int_equal(write(result, &options, out, &err), 0);
    assert_int_equal(fclose(out), 0);
    return read_file("out", NULL);
}

#define RENDERED(write, result, ...) rendered(write, result, (struct render_options){__VA_ARGS__})

static struct table *add_tree(struct result *result)
{
    static const struct column columns[] = {
        {"name", NULL, COLUMN_TEXT, NAMES_CATEGORY},
        {"depth", NULL, COLUMN_INTEGER, IS_DEPTH},
        {"bytes", "size", COLUMN_BYTES, HAS_BAR | IS_SUMMED},
    };
    static const struct {
        const char *name;
        int64_t depth, mib;
    } rows[] = {{"parameters", 0, 30}, {"a", 1, 20}, {"x;y", 2, 20}, {"b", 1, 4}, {"rest", 0, 15}};
    struct table *table = result_add_table(result, "top", "Held", columns, COUNT_OF(columns));

    table->layout = LAYOUT_TREE;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        table_put_text(table, rows[i].name);
        table_put_integer(table, rows[i].depth);
        table_put_integer(table, rows[i].mib * MIB);
    }
    return table;
}

static void add_every_type(struct result *result)
{
    static const struct column columns[] = {
        {"text", NULL, COLUMN_TEXT, 0},     {"words", NULL, COLUMN_TEXT, FOR_PEOPLE},
        {"big", NULL, COLUMN_INTEGER, 0},   {"delta_bytes", NULL, COLUMN_DELTA, 0},
        {"fatal", NULL, COLUMN_BOOLEAN, 0}, {"address", NULL, COLUMN_ADDRESS, 0},
        {"time_s", NULL, COLUMN_REAL, 0},
    };
    struct table *table = result_add_table(result, "rows", awkward, columns, COUNT_OF(columns));

    table_put_text(table, awkward);
    table_put_text(table, "[*] for people");
    table_put_integer(table, INT64_MAX);
    table_put_integer(table, -2048);
    table_put_integer(table, 1);
    table_put_integer(table, 0x7f00ab);
    table_put_real(table, 0.1);
    table_put_text(table, NULL);
    table_put_text(table, NULL);
    for (int i = 0; i < 4; i++)
        table_put_integer(table, NO_VALUE);
    table_put_real(table, INFINITY);
    result_add_headline(result, "%s", awkward);
    table_add_note(table, "%s", awkward);
}

/* A thousand points at 1 GiB, of which one has 3 GiB more. */
static void add_spike(struct result *result)
{
    static const struct column columns[] = {
        {"time_s", NULL, COLUMN_REAL, IS_AXIS},
        {"parameters_bytes", NULL, COLUMN_BYTES, IS_PART},
        {"activations_bytes", NULL, COLUMN_BYTES, IS_PART},
        {"reserved_bytes", NULL, COLUMN_BYTES, IS_LINE},
        {"step", NULL, COLUMN_INTEGER, IS_BAND},
        {"mark", NULL, COLUMN_TEXT, IS_MARK},
    };
    struct table *table = result_add_table(result, "timeline", NULL, columns, COUNT_OF(columns));

    table->layout = LAYOUT_SERIES;
    for (int i = 0; i < 1000; i++) {
        table_put_real(table, i / 100.0);
        table_put_integer(table, GIB);
        table_put_integer(table, i == 500 ? 3 * GIB : 0);
        table_put_integer(table, i % 333 ? NO_VALUE : 2 * GIB);
        table_put_integer(table, 1 + i / 400);
        table_put_text(table, i == 500 ? "peak" : NULL);
    }
}

static void json_is_exact_and_valid(void **state)
{
    struct result result = {0};

    (void)state;
    add_every_type(&result);
    result_add_table(&result, "none", NULL, NULL, 0);
    const char *json = RENDERED(render_json, &result, 0);
    assert_contains(json, "\"big\": 9223372036854775807, \"delta_bytes\": -2048, \"fatal\": true, "
                          "\"address\": \"0x7f00ab\", \"time_s\": 0.1}");
    assert_contains(json, "\"address\": null, \"time_s\": null}");
    assert_null(strstr(json, "people"));
    assert_string_equal(cell_text(row_at(parse_json(json), "rows", 0), "text"),
                        "=a|b;\"c\"\n?[2J?<b>_%{\\ 日本");
    assert_int_equal(row_count(parse_json(json), "none"), 0);
    result_release(&result);
}

static void csv_cells_stay_text(void **state)
{
    struct result result = {0};

    (void)state;
    add_every_type(&result);
    add_tree(&result);
    assert_string_equal(RENDERED(render_csv, &result, 0),
                        "text,big,delta_bytes,fatal,address,time_s\n"
                        "\"'=a|b;\"\"c\"\"\n?[2J?<b>_%{\\ 日本\","
                        "9223372036854775807,-2048,true,0x7f00ab,0.1\n"
                        ",,,,,\n");
    assert_contains(RENDERED(render_csv, &result, .only_table = "top"), "\nb,1,4194304\n");
    result_release(&result);
}

static void text_draws_trees_and_bars(void **state)
{
    struct result result = {0};

    (void)state;
    struct table *table = add_tree(&result);
    assert_string_equal(RENDERED(render_text, &result, .width = 40, .ascii = true),
                        "Held\n"
                        "name             size\n"
                        "parameters  30.00 MiB  #################\n"
                        "|- a        20.00 MiB  ###########\n"
                        "|  `- x;y   20.00 MiB  ###########\n"
                        "`- b         4.00 MiB  ##\n"
                        "rest        15.00 MiB  #########\n"
                        "total       45.00 MiB\n");
    assert_contains(RENDERED(render_text, &result, .unit = unit_named("MB", 2)), "(MB)\n");
    assert_contains(RENDERED(render_text, &result, .colour = true), "\033[38;5;25m");
    table->terminal_rows = 2;
    assert_contains(RENDERED(render_text, &result, 0), "3 more; --table=top");
    result_release(&result);
}

static void text_fits_any_width_and_has_no_controls(void **state)
{
    struct result result = {0};

    (void)state;
    add_every_type(&result);
    add_spike(&result);
    struct table *tree = add_tree(&result);
    for (int depth = 0; depth < 40; depth++) {
        table_put_text(tree, formatted("%0*d and 日本語 words", 5 * depth, 7));
        table_put_integer(tree, depth);
        table_put_integer(tree, depth * GIB);
    }
    for (int width = 40; width < 140; width++) {
        const char *line = RENDERED(render_text, &result, .width = width);
        assert_null(strpbrk(line, "\033\xff"));
        assert_null(strstr(line, " \n"));
        assert_contains(line, "9223372036854775807");
        for (size_t length; *line; line += length + 1) {
            length = strcspn(line, "\n");
            assert_in_range(terminal_measure(line, length), 0, width);
        }
    }
    result_release(&result);
}

static void people_miss_hidden_rows_and_get_whole_commands(void **state)
{
    static const struct column columns[] = {{"name", NULL, COLUMN_TEXT, 0},
                                            {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW}};
    struct result result = {0};
    struct table *table = result_add_table(&result, "rows", NULL, columns, COUNT_OF(columns));

    (void)state;
    result_add_headline(&result, "To see all_of it, you may run `tool --an_option FILE`.");
    for (int hidden = 0; hidden < 2; hidden++) {
        table_put_text(table, hidden ? "dull" : "large");
        table_put_integer(table, hidden);
    }
    assert_string_equal(RENDERED(render_text, &result, .width = 40),
                        "To see all_of it, you may run\n`tool --an_option FILE`.\n\nname\nlarge\n");
    assert_string_equal(RENDERED(render_text, &result, .only_table = "rows"),
                        "name\nlarge\ndull\n");
    assert_string_equal(RENDERED(render_csv, &result, 0), "name\nlarge\ndull\n");
    assert_contains(RENDERED(render_markdown, &result, 0),
                    "all\\_of it, you may run `tool --an_option FILE`.");
    assert_int_equal(terminal_fit("it has 224.7 MiB", 14), strlen("it has"));
    result_release(&result);
}

static void chart_keeps_a_peak_of_one_point(void **state)
{
    struct result result = {0};

    (void)state;
    add_spike(&result);
    const char *chart = RENDERED(render_text, &result, .width = 52, .ascii = true);
    assert_contains(chart, formatted("  4.00 GiB +%20s%%\n", ""));
    assert_contains(chart, "  2.00 GiB +--------------------%-------------------\n");
    assert_contains(chart, formatted("\n%32s^peak\n", ""));
    assert_contains(chart, "# parameters  % activations  - reserved\n");
    result_release(&result);
}

static void markdown_escapes_markup(void **state)
{
    struct result result = {0};

    (void)state;
    add_every_type(&result);
    add_tree(&result);
    const char *markdown = RENDERED(render_markdown, &result, 0);
    assert_contains(markdown, "| =a\\|b;\"c\" ?\\[2J?\\<b\\>\\_%{\\\\ 日本 |");
    assert_contains(markdown, "| --- | ---: |\n| parameters | 30.00 MiB |\n| &emsp;a |");
    assert_contains(markdown, "| **total** | **45.00 MiB** |\n");
    result_release(&result);
}

static void only_our_own_backquotes_make_code(void **state)
{
    struct result result = {0};

    (void)state;
    result_add_headline(&result, "%s and %s grew at `%s`; `diff` says why.", "1. `a`", "b`@c",
                        "x = `y`");
    result_add_note(&result, "%s", "- http://host")->hint = "`top` lists it.";
    const char *markdown = RENDERED(render_markdown, &result, 0);
    assert_contains(markdown, "1\\. \\`a\\` and b\\`@<!---->c grew at `` x = `y` ``; `diff` says");
    assert_contains(markdown, "\\- http\\://host `top` lists it.");
    assert_contains(RENDERED(render_latex, &result, 0),
                    "\\`{}a\\`{} and b\\`{}@c grew at \\texttt{x");
    assert_contains(RENDERED(render_html, &result, 0), "`a` and b`@c grew at <code>x = `y`</code>");
    assert_contains(RENDERED(render_text, &result, .width = 100), "b`@c grew at `x = `y``; `diff`");
    result_release(&result);
}

static void latex_compiles(void **state)
{
    struct result result = {0};

    (void)state;
    if (run_program(NULL, (const char *const[]){"sh", "-c", "kpsewhich booktabs.sty", NULL}).status)
        skip_for("needs LaTeX with booktabs");
    add_every_type(&result);
    add_tree(&result);
    add_spike(&result);
    result_add_note(&result, "#$&~^ é ð × → --flag `a_b --c`");
    write_file("paper.tex", formatted("\\documentclass[twocolumn]{article}\\usepackage{booktabs}\n"
                                      "\\begin{document}\n%s\\end{document}\n",
                                      RENDERED(render_latex, &result, 0)));
    result_release(&result);
    const char *log = succeeded(
        run_program(NULL, (const char *const[]){"pdflatex", "-halt-on-error", "paper.tex", NULL}));
    assert_null(strstr(log, "Overfull"));
}

static void folded_gives_each_row_its_own_bytes(void **state)
{
    struct result result = {0};

    (void)state;
    add_tree(&result);
    assert_string_equal(RENDERED(render_folded, &result, 0),
                        "parameters;a;x,y 20971520\nparameters;b 4194304\nparameters 6291456\n"
                        "rest 15728640\n");
    result_release(&result);
}

static void perfetto_has_counters_slices_and_marks(void **state)
{
    struct result result = {0};
    struct error err;

    (void)state;
    add_spike(&result);
    const char *json = RENDERED(render_perfetto, &result, 0);
    assert_contains(json, "{\"name\": \"activations\", \"ph\": \"C\", \"pid\": 1, \"tid\": 0, "
                          "\"ts\": 5000000, \"args\": {\"bytes\": 3221225472}}");
    const cJSON *trace = parse_json(json);
    assert_int_equal(cell_integer(row_where(trace, "traceEvents", "name", "2"), "ts"), 4000000);
    assert_string_equal(cell_text(row_where(trace, "traceEvents", "name", "peak"), "ph"), "i");
    assert_int_equal(render_folded(&result, &(struct render_options){0}, stdout, &err), -1);
    assert_int_equal(err.kind, ERROR_MISUSE);
    result_release(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(json_is_exact_and_valid),
        scratch_test(csv_cells_stay_text),
        scratch_test(text_draws_trees_and_bars),
        scratch_test(text_fits_any_width_and_has_no_controls),
        scratch_test(people_miss_hidden_rows_and_get_whole_commands),
        scratch_test(chart_keeps_a_peak_of_one_point),
        scratch_test(markdown_escapes_markup),
        scratch_test(only_our_own_backquotes_make_code),
        scratch_test(latex_compiles),
        scratch_test(folded_gives_each_row_its_own_bytes),
        scratch_test(perfetto_has_counters_slices_and_marks),
    };

    setlocale(LC_CTYPE, "C.UTF-8");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
