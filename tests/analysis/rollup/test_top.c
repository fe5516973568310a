/* `top`, `allocations` and --rules, through the command line. */
#include "support.h"

#include <string.h>

#include "base/text.h"
#include "import/user_files.h"

/* The MLP has layers of 1024 x 4096, 4096 x 4096 and 4096 x 10 floats, with biases. */
#define MLP_WEIGHT_BYTES ((1025 * 4096 + 4097 * 4096 + 4097 * 10) * INT64_C(4))
#define MLP fixture("runs/mlp/snapshot.pickle.zst")
#define GPT2 fixture("runs/gpt2/snapshot.pickle.zst")

static int64_t peak_of(const char *run)
{
    return cell_integer(row_at(tool_json("table", run), "table", 0), "total_bytes");
}

/* Sums the rows at one depth from `*index` on, checking each against its children. */
static int64_t sum_level(const cJSON *result, int *index, int64_t depth)
{
    int64_t sum = 0;

    while (*index < row_count(result, "top")) {
        const cJSON *row = row_at(result, "top", *index);
        if (cell_integer(row, "depth") < depth)
            break;
        ++*index;
        int64_t children = sum_level(result, index, depth + 1);
        assert_true(!children || children == cell_integer(row, "bytes"));
        sum += cell_integer(row, "bytes");
    }
    return sum;
}

static void every_nesting_adds_up_to_the_peak(void **state)
{
    static const char *const choices[] = {
        "--by=category,line", "--by=file,function,size", "--by=stack",
        "--by=stack,rule",    "--by=Step, phase",        "--by=pool,stream",
    };
    int64_t peak = peak_of(GPT2);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        int index = 0;
        assert_int_equal(sum_level(tool_json("top", GPT2, choices[i]), &index, 0), peak);
    }
}

static void the_rest_is_one_counted_row(void **state)
{
    int all = row_count(tool_json("top", GPT2, "--by=line", "--rows=all"), "top");
    const cJSON *few = tool_json("top", GPT2, "--by=line", "--rows=3");

    (void)state;
    assert_int_equal(row_count(few, "top"), 4);
    assert_int_equal(cell_integer(row_at(few, "top", 3), "folded_rows"), all - 3);
}

static void lines_are_the_users_and_gradients_are_named_by_phase(void **state)
{
    const cJSON *result = tool_json("top", MLP, "--by=line", "--at=end");

    (void)state;
    assert_int_equal(
        cell_integer(row_where(result, "top", "name", "(backward: gradients)"), "bytes"),
        MLP_WEIGHT_BYTES);
    assert_int_equal(cell_integer(row_at(result, "top", 0), "bytes"), 2 * MLP_WEIGHT_BYTES);
    assert_string_equal(cell_text(row_at(result, "top", 0), "file"), "workloads.py");
}

static void folded_stacks_weigh_the_peak(void **state)
{
    const char *text = tool_text("top", GPT2, "--format=folded");
    int64_t sum = 0;

    (void)state;
    assert_contains(text, "activations;job.py:");
    for (const char *end = strchr(text, '\n'); end; end = strchr(end + 1, '\n')) {
        const char *number = end;
        while (number[-1] != ' ')
            number--;
        sum += strtoll(number, NULL, 10);
    }
    assert_int_equal(sum, peak_of(GPT2));
}

static void wrong_options_are_misuse(void **state)
{
    static const char *const options[] = {"--by=colour", "--by=", "--by=line,line", "--rows=-1",
                                          "--at=each"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_int_equal(run_tool("top", MLP, options[i]).status, 2);
}

static void allocations_lists_every_block_or_the_live_ones(void **state)
{
    const cJSON *all = tool_json("allocations", MLP), *first = row_at(all, "allocations", 0);
    const cJSON *live = tool_json("allocations", MLP, "--at=peak");
    int64_t sum = 0;

    (void)state;
    assert_int_equal(cell_integer(first, "requested_bytes"), 1024 * 4096 * 4);
    assert_int_equal(cell_integer(first, "free_event"), NO_VALUE);
    assert_string_equal(cell_text(first, "rule"), "model_setup");
    assert_int_equal(
        cell_integer(row_where(all, "allocations", "category", "inputs"), "free_event"), 120);
    for (int i = 0; i < row_count(live, "allocations"); i++)
        sum += cell_integer(row_at(live, "allocations", i), "requested_bytes");
    assert_int_equal(sum, peak_of(MLP));
}

static void rules_apply_to_a_stored_run_and_leave_it_alone(void **state)
{
    (void)state;
    write_file("rules", "teacher = module.py:_apply\nspare = no_such_function\n");
    tool_text("ingest", MLP, "--name=mlp");
    struct outcome outcome = run_tool("top", "--by=category", "--rules=rules", "--format=json");
    const cJSON *row = row_where(parse_json(succeeded(outcome)), "top", "name", "teacher");
    assert_int_equal(cell_integer(row, "bytes"), MLP_WEIGHT_BYTES);
    assert_contains(outcome.err, "no_such_function");
    row = row_at(tool_json("table", "--rules=rules"), "table", 0);
    assert_int_equal(cell_integer(row, "teacher_bytes"), MLP_WEIGHT_BYTES);
    row = row_at(tool_json("table"), "table", 0);
    assert_int_equal(cell_integer(row, "parameters_bytes"), MLP_WEIGHT_BYTES);
}

/* The rules as "category=pattern;...", or the error. */
static const char *read_rules(const char *text)
{
    struct user_rules rules = {0};
    struct stream stream;
    struct error err;
    const char *read = "";

    stream_open_memory(&stream, text, strlen(text));
    int status = user_rules_read(&stream, &rules, &err);
    VEC_EACH (const struct user_rule, rule, &rules.rules)
        read = formatted("%s%s=%s;", read, category_name(&rules, rule->category), rule->pattern);
    stream_close(&stream);
    user_rules_release(&rules);
    return status < 0 ? formatted("%s", err.message) : read;
}

static void rules_may_be_typed_or_saved_in_many_ways(void **state)
{
    static const char *const texts[] = {
        "optimizer_state = a/b.py:f\n",
        "# mine\n\n  Optimizer State: a\\b.py:f  # why\r\n",
        "\xef\xbb\xbf\"Category\",\"Pattern\"\r\n,,\r\n\"optimizer-state\",\"a/b.py:f\",\r\n",
        "pattern,category\na/b.py:f,optimizer_state\n",
        "sep=;\noptimizer_state;a/b.py:f",
        "optimizer_state\ta/b.py:f\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_string_equal(read_rules(texts[i]), "optimizer_state=a/b.py:f;");
}

static void a_mistyped_rule_is_refused_with_its_line(void **state)
{
    struct text many = {0};

    (void)state;
    assert_contains(read_rules("a = b\nteacher build\n"), "line 2: 'teacher build' is no rule");
    assert_contains(read_rules("teacher =\n"), "line 1");
    assert_contains(read_rules("ema.py = ema\n"), "no name for a category");
    assert_contains(read_rules("paramters = x\n"), "slip for 'parameters'");
    assert_contains(read_rules("total = x\n"), "column");
    assert_contains(read_rules("ema = a.py, b.py\n"), "more than one pattern");
    assert_contains(read_rules("# nothing\n"), "no rules");
    for (int i = 0; i < MAX_CATEGORIES; i++)
        text_printf(&many, "new%d = x\n", i);
    assert_contains(read_rules(text_string(&many)), "line 23: more than 22");
    text_release(&many);
}

static void the_terminal_reads_no_rank_that_it_does_not_show(void **state)
{
    const char *run = fixture("runs/ddp-two-ranks");
    int first = row_count(tool_json("allocations", run, "--rank=0"), "allocations");
    int all = row_count(tool_json("allocations", run), "allocations");

    (void)state;
    assert_contains(tool_text("allocations", run),
                    formatted("... and %d more, and those of 1 other rank", first - 40));
    assert_contains(tool_text("allocations", run, formatted("--rows=%d", first + 1)),
                    formatted("... and %d more;", all - first - 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_nesting_adds_up_to_the_peak),
        scratch_test(the_rest_is_one_counted_row),
        scratch_test(lines_are_the_users_and_gradients_are_named_by_phase),
        scratch_test(folded_stacks_weigh_the_peak),
        scratch_test(wrong_options_are_misuse),
        scratch_test(allocations_lists_every_block_or_the_live_ones),
        scratch_test(the_terminal_reads_no_rank_that_it_does_not_show),
        scratch_test(rules_apply_to_a_stored_run_and_leave_it_alone),
        scratch_test(rules_may_be_typed_or_saved_in_many_ways),
        scratch_test(a_mistyped_rule_is_refused_with_its_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
