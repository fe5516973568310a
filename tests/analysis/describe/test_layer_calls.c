/* Calls of a layer are told apart by the order of its lines. Each case is one forward pass, written
 * as the stacks of its allocations below the model's own frame. */
#include "analysis/derive.h"
#include "support.h"

#include <string.h>

/* A stack is frames joined by ">", outermost first. A frame is a line of the user's file, or a
 * letter for a module of PyTorch's. */
static uint32_t stack_of(struct stacks *stacks, const char *text)
{
    uint32_t frames[16];
    size_t first = COUNT_OF(frames);

    frames[--first] =
        stacks_add_frame(stacks, (struct frame){"/job/train.py", "<module>", .line = 9});
    frames[--first] =
        stacks_add_frame(stacks, (struct frame){"/job/net.py", "forward", .line = 900});
    for (; *text && *text != ' '; text += strcspn(text, "> "), text += *text == '>') {
        const char *file = *text == 'S'   ? "/env/site-packages/torch/nn/modules/container.py"
                           : *text == 'L' ? "/env/site-packages/torch/nn/modules/linear.py"
                           : *text == 'N' ? "/env/site-packages/torch/nn/modules/normalization.py"
                                          : "/job/net.py";
        frames[--first] = stacks_add_frame(
            stacks, (struct frame){file, "forward", .line = larger(strtol(text, NULL, 10), 1)});
    }
    return stacks_add(stacks, frames + first, COUNT_OF(frames) - first);
}

static int64_t layers_in(const char *pass)
{
    struct snapshot *snapshot = snapshot_new();
    struct trace *trace = snapshot_trace(snapshot, 0);

    trace_append(trace, &(struct trace_entry){ACTION_SEGMENT_ALLOC, STACK_EMPTY, GIB, 0, GIB,
                                              NO_VALUE, NO_VALUE, NO_VALUE});
    VEC_PUSH(&trace->segments, (struct dumped_segment){.address = GIB, .size_bytes = GIB});
    for (uint64_t address = GIB; *pass; address += 4 * MIB) {
        trace_append(trace,
                     &(struct trace_entry){ACTION_ALLOC, stack_of(&snapshot->stacks, pass), address,
                                           0, 4 * MIB, NO_VALUE, NO_VALUE, NO_VALUE});
        pass += strcspn(pass, " ");
        pass += strspn(pass, " ");
    }
    trace_finish(trace);
    derive_trace(trace, NULL);
    int64_t count = trace->modules.layer_count;

    assert_int_equal(trace->modules.calls.count, count);
    snapshot_free(snapshot);
    return count;
}

static void a_call_ends_where_the_line_jumps_back(void **state)
{
    (void)state;
    assert_int_equal(layers_in("10>N 11>L 12  10>N 11>L 12  10>N 11>L 12"), 3);
    /* The first call alone takes a branch, at its start or at its end; or the last does. */
    assert_int_equal(layers_in("8 10>N 12  10>N 12  10>N 12"), 3);
    assert_int_equal(layers_in("10>N 12 14>L  10>N 12  10>N 12"), 3);
    assert_int_equal(layers_in("10>N 12  10>N 12  10>N 12 14>L"), 3);
}

static void a_statement_of_several_lines_is_no_new_call(void **state)
{
    (void)state;
    assert_int_equal(layers_in("10>N 12>L 11>L 14  10>N 12>L 11>L 14"), 2);
    assert_int_equal(layers_in("10>N 13>L 12>L  10>N 13>L 12>L"), 2);
    assert_int_equal(layers_in("11>N 10>L  11>N 10>L  11>N 10>L"), 3);
    assert_int_equal(layers_in("10 11>L 10 14>L"), 0);
}

static void a_single_line_is_counted_by_what_it_calls(void **state)
{
    (void)state;
    assert_int_equal(layers_in("10>N 10>L 10  10>N 10>L 10  10>N 10>L 10"), 3);
    assert_int_equal(layers_in("10>L 10>N 10>L 10 10>L"), 0);
    /* A wrapper of the layers is not one of them. */
    assert_int_equal(layers_in("50>S>10>N 50>S>11>L  50>S>10>N 50>S>11>L"), 2);
}

static void classes_of_one_file_in_a_sequential(void **state)
{
    (void)state;
    assert_int_equal(layers_in("S>10>L  S>20>N S>21>L  S>20>N S>21>L  S>20>N S>21>L  S>30>L"), 3);
}

static void lines_that_are_alternatives(void **state)
{
    (void)state;
    assert_int_equal(layers_in("S>64>S>L S>64>S>N  S>64>S>L S>64>S>N  S>62>S>L S>62>S>N S>62 "
                               "S>64>S>L S>64>S>N"),
                     4);
    assert_int_equal(layers_in("S>62>S>L S>62>S>N S>62 S>64>S>L S>64>S>N S>64 "
                               "S>62>S>L S>62>S>N S>62 S>64>S>L S>64>S>N S>64"),
                     2);
}

static void a_line_that_runs_on_end_and_a_stage_with_its_own_class(void **state)
{
    (void)state;
    assert_int_equal(
        layers_in("S>43>S>N S>43>S>L S>43  S>45>S>L S>45  S>45>S>L S>45  S>45>S>L S>45"), 4);
    assert_int_equal(layers_in("S>S>10>L S>S>11>N S>S>12>L  S>S>30>L S>S>31>N  S>S>30>L S>S>31>N"),
                     3);
}

static void the_layers_of_stages_and_of_two_loops(void **state)
{
    (void)state;
    assert_int_equal(layers_in("50>10>N 50>11>L 50>10>N 50>11>L 50>10>N 50>11>L 52 "
                               "50>10>N 50>11>L 50>10>N 50>11>L 50>10>N 50>11>L 52"),
                     6);
    assert_int_equal(layers_in("100>10>N 100>11>L 100>10>N 100>11>L "
                               "101>30>N 101>31>L 101>30>N 101>31>L 101>30>N 101>31>L"),
                     5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_ends_where_the_line_jumps_back),
        cmocka_unit_test(a_statement_of_several_lines_is_no_new_call),
        cmocka_unit_test(a_single_line_is_counted_by_what_it_calls),
        cmocka_unit_test(classes_of_one_file_in_a_sequential),
        cmocka_unit_test(lines_that_are_alternatives),
        cmocka_unit_test(a_line_that_runs_on_end_and_a_stage_with_its_own_class),
        cmocka_unit_test(the_layers_of_stages_and_of_two_loops),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
