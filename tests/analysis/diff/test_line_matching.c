/* Source lines are found again after the code was installed elsewhere, edited or renamed. */
#include "analysis/describe/describe.h"
#include "analysis/diff/lines.h"
#include "support.h"

/* An allocation made at a line, by calling a function of PyTorch's or (with NULL) none. */
struct made_call {
    const char *file, *function;
    int64_t line;
    const char *callee;
    int64_t bytes;
};

struct compared {
    struct inventory before, after;
    line_changes changes;
};

static void take(const struct made_call *calls, struct inventory *out)
{
    struct snapshot *snapshot = snapshot_new();
    struct trace *trace = snapshot_trace(snapshot, 0);
    struct stacks *stacks = &snapshot->stacks;

    for (uint64_t address = GIB; calls->file; calls++, address += GIB) {
        struct frame callee = {.file = "/env/site-packages/torch/nn/functional.py",
                               .function = calls->callee ? calls->callee : "",
                               .line = 7};
        uint32_t frames[] = {stacks_add_frame(stacks, callee),
                             stacks_add_frame(stacks, (struct frame){.file = calls->file,
                                                                     .function = calls->function,
                                                                     .line = calls->line})};
        uint32_t stack = stacks_add(stacks, frames + !calls->callee, calls->callee ? 2 : 1);

        trace_append(trace, &(struct trace_entry){ACTION_ALLOC, stack, address, 0, calls->bytes,
                                                  NO_VALUE, NO_VALUE, NO_VALUE});
    }
    describe_excerpt(trace);
    inventory_take(trace, (int64_t)trace->events.count - 1, NULL, out);
    snapshot_free(snapshot);
}

static void compare(const struct made_call *before, const struct made_call *after,
                    struct compared *out)
{
    take(before, &out->before);
    take(after, &out->after);
    out->changes = inventory_compare(&out->before, &out->after);
}

static void release(struct compared *compared)
{
    inventory_release(&compared->before);
    inventory_release(&compared->after);
    VEC_RELEASE(&compared->changes);
}

static void assert_change(const struct compared *compared, int64_t before_line, int64_t after_line,
                          int64_t delta_bytes)
{
    int found = 0;

    VEC_EACH (const struct line_change, change, &compared->changes)
        found += change->before_line == before_line && change->after_line == after_line &&
                 change->after_bytes - change->before_bytes == delta_bytes;
    assert_int_equal(found, 1);
}

static void another_install_path_and_system(void **state)
{
    const struct made_call before[] = {{"/home/a/job/nets/model.py", "forward", 10, "linear", 100},
                                       {"/home/a/job/heads/model.py", "forward", 10, "linear", 7},
                                       {0}};
    const struct made_call after[] = {{"C:\\ci\\nets\\model.py", "forward", 10, "linear", 300},
                                      {"C:\\ci\\heads\\model.py", "forward", 10, "linear", 8},
                                      {0}};
    struct compared compared;

    (void)state;
    compare(before, after, &compared);
    assert_change(&compared, 10, 10, 200);
    assert_change(&compared, 10, 10, 1);
    release(&compared);
}

static void an_inserted_line_takes_the_number_of_an_old_one(void **state)
{
    const struct made_call before[] = {
        {"m.py", "forward", 10, NULL, 1000}, {"m.py", "forward", 11, NULL, 2000}, {0}};
    const struct made_call after[] = {{"m.py", "forward", 10, NULL, 1000},
                                      {"m.py", "forward", 11, NULL, 5000},
                                      {"m.py", "forward", 12, NULL, 2000},
                                      {0}};
    struct compared compared;

    (void)state;
    compare(before, after, &compared);
    assert_change(&compared, 10, 10, 0);
    assert_change(&compared, 11, 12, 0);
    assert_change(&compared, NO_VALUE, 11, 5000);
    release(&compared);
}

static void another_branch_is_no_edit(void **state)
{
    const struct made_call before[] = {{"m.py", "forward", 10, "conv2d", 10},
                                       {"m.py", "forward", 12, NULL, 20},
                                       {"m.py", "forward", 15, "linear", 30},
                                       {0}};
    const struct made_call after[] = {{"m.py", "forward", 10, "conv2d", 10},
                                      {"m.py", "forward", 14, NULL, 20},
                                      {"m.py", "forward", 15, "linear", 30},
                                      {0}};
    struct compared compared;

    (void)state;
    compare(before, after, &compared);
    assert_change(&compared, 12, NO_VALUE, -20);
    assert_change(&compared, NO_VALUE, 14, 20);
    release(&compared);
}

static void functions_that_changed_places(void **state)
{
    const struct made_call before[] = {
        {"m.py", "encode", 10, "conv2d", 10}, {"m.py", "decode", 50, "linear", 20}, {0}};
    const struct made_call after[] = {
        {"m.py", "decode", 10, "linear", 22}, {"m.py", "encode", 50, "conv2d", 11}, {0}};
    struct compared compared;

    (void)state;
    compare(before, after, &compared);
    assert_change(&compared, 10, 50, 1);
    assert_change(&compared, 50, 10, 2);
    release(&compared);
}

static void a_renamed_file_but_not_another_model(void **state)
{
    const struct made_call before[] = {
        {"v1.py", "forward", 10, "conv2d", 10}, {"v1.py", "forward", 11, "relu", 20}, {0}};
    const struct made_call renamed[] = {
        {"v2.py", "forward", 13, "conv2d", 11}, {"v2.py", "forward", 14, "relu", 22}, {0}};
    const struct made_call other[] = {
        {"v2.py", "forward", 10, "linear", 11}, {"v2.py", "forward", 11, "relu", 22}, {0}};
    struct compared compared;

    (void)state;
    compare(before, renamed, &compared);
    assert_change(&compared, 11, 14, 2);
    release(&compared);
    compare(before, other, &compared);
    assert_int_equal(compared.changes.count, 4);
    release(&compared);
}

/* In a file too long to align in full, with edits all over it and every size changed. */
static void every_line_of_a_long_edited_file(void **state)
{
    enum { LINES = 1500 };
    static const char *const callees[] = {"linear", "conv2d", "relu", "softmax", "dropout"};
    static struct made_call before[LINES + 1], after[LINES + 1];
    uint64_t seed = 5;
    int64_t line = 0, shift = 0;
    struct compared compared;

    (void)state;
    for (int i = 0; i < LINES; i++) {
        line += 1 + (int64_t)random_below(&seed, 4);
        shift += i % 20 ? 0 : (int64_t)random_below(&seed, 9);
        before[i] =
            (struct made_call){"m.py", "call", line, callees[i % COUNT_OF(callees)], 1000 + i};
        after[i] = before[i];
        after[i].line += shift;
        after[i].bytes += 5000;
    }
    compare(before, after, &compared);
    assert_int_equal(compared.changes.count, LINES);
    for (int i = 0; i < LINES; i++)
        assert_change(&compared, before[i].line, after[i].line, 5000);
    release(&compared);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_install_path_and_system),
        cmocka_unit_test(an_inserted_line_takes_the_number_of_an_old_one),
        cmocka_unit_test(another_branch_is_no_edit),
        cmocka_unit_test(functions_that_changed_places),
        cmocka_unit_test(a_renamed_file_but_not_another_model),
        cmocka_unit_test(every_line_of_a_long_edited_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
