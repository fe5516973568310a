/* The rows of a snapshot's settings and stacks. */
#include "base/text.h"
#include "store/rows.h"

struct stack_row {
    const char *frames;
};

#define ROW struct setting
static const struct row_type settings = ROW_TYPE("fact_settings", TEXT(key), TEXT(value));
#undef ROW

#define ROW struct frame
static const struct row_type frames =
    ROW_TYPE("fact_frames", TEXT(file), TEXT(function), INTEGER(line), TEXT(fx_node), TEXT(fx_op),
             TEXT(fx_trace));
#undef ROW

#define ROW struct stack_row
static const struct row_type lists = ROW_TYPE("fact_stacks", TEXT(frames));
#undef ROW

void settings_rows(struct rows *rows, enum rows_verb verb, struct snapshot *snapshot)
{
    ROWS_APPLY(rows, verb, &settings, &snapshot->settings);
    VEC_EACH (const struct setting, setting, &snapshot->settings)
        rows_require(rows, setting->key && setting->value);
}

static void insert_stacks(struct rows *rows, const struct stacks *stacks)
{
    struct text list = {0};

    for (uint32_t number = 0; number < stacks_frame_count(stacks); number++)
        rows_insert(rows, &frames, number, stacks_frame(stacks, number), 1);
    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        struct stack stack = stacks_get(stacks, number);
        text_clear(&list);
        text_puts(&list, "[");
        for (size_t i = 0; i < stack.depth; i++) {
            char item[sizeof ",4294967295"], *end = item + sizeof item;
            char *start = digits_before(end, stack.frames[i], 10);
            if (i)
                *--start = ',';
            text_append(&list, start, (size_t)(end - start));
        }
        text_puts(&list, "]");
        rows_insert(rows, &lists, number, &(struct stack_row){list.bytes}, 1);
    }
    text_release(&list);
}

struct loading {
    struct rows *rows;
    struct stacks *stacks;
    VEC(uint32_t) frames;
};

static void load_frame(void *context, const void *item)
{
    struct loading *loading = context;

    stacks_add_frame(loading->stacks, *(const struct frame *)item);
}

static void load_stack(void *context, const void *item)
{
    struct loading *loading = context;
    const char *list = ((const struct stack_row *)item)->frames;
    char *end;

    loading->frames.count = 0;
    for (; list && *list; list = end) {
        unsigned long frame = strtoul(list + 1, &end, 10);
        if (end == list + 1)
            break;
        rows_require(loading->rows, frame < stacks_frame_count(loading->stacks));
        VEC_PUSH(&loading->frames, (uint32_t)frame);
    }
    stacks_add(loading->stacks, loading->frames.items, loading->frames.count);
}

void stacks_rows(struct rows *rows, enum rows_verb verb, struct stacks *stacks)
{
    struct loading loading = {.rows = rows, .stacks = stacks};

    if (verb == ROWS_INSERT) {
        insert_stacks(rows, stacks);
    } else if (verb == ROWS_LOAD) {
        rows_visit(rows, &frames, load_frame, &loading);
        rows_visit(rows, &lists, load_stack, &loading);
        VEC_RELEASE(&loading.frames);
    } else {
        rows_remove(rows, &frames);
        rows_remove(rows, &lists);
    }
}
