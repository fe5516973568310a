/* All that a page says of a block, other than its size and its life. A million blocks have a few
 * thousand distinct labels, and their stacks make one tree of frames. */
#include "analysis/rollup/labels.h"
#include "report/history/history.h"
#include "report/modules/tree.h"

static const struct column label_columns[] = {
    {"category", NULL, COLUMN_INTEGER, 0}, {"module", NULL, COLUMN_INTEGER, 0},
    {"frame", NULL, COLUMN_INTEGER, 0},    {"findings", NULL, COLUMN_INTEGER, 0},
    {"line", NULL, COLUMN_TEXT, 0},        {"file", NULL, COLUMN_TEXT, 0},
    {"caller", NULL, COLUMN_TEXT, 0},      {"evidence", NULL, COLUMN_TEXT, 0},
    {"tensor", NULL, COLUMN_TEXT, 0},      {"shape", NULL, COLUMN_TEXT, 0},
    {"dtype", NULL, COLUMN_TEXT, 0},       {"op", NULL, COLUMN_TEXT, 0},
    {"maker", NULL, COLUMN_TEXT, 0},
};

static const struct column frame_columns[] = {
    {"parent", NULL, COLUMN_INTEGER, 0}, {"name", NULL, COLUMN_TEXT, 0},
    {"file", NULL, COLUMN_TEXT, 0},      {"code", NULL, COLUMN_TEXT, 0},
    {"is_own", NULL, COLUMN_BOOLEAN, 0},
};

static const struct column module_columns[] = {
    {"parent", NULL, COLUMN_INTEGER, 0}, {"name", NULL, COLUMN_TEXT, 0},
    {"label", NULL, COLUMN_TEXT, 0},     {"pattern", NULL, COLUMN_TEXT, 0},
    {"type", NULL, COLUMN_TEXT, 0},
};

struct labelling {
    const struct trace *trace;
    struct places *places;
    struct result *history;
    struct table *labels, *frames;
    struct intern frame_keys; /* numbered as the rows of `frames` are */
};

/* The row of the stack's innermost frame. */
static int64_t put_frames(struct labelling *labelling, const struct block *block)
{
    struct intern *strings = &labelling->history->strings;
    struct block_stack stack;
    int64_t row = -1;

    stack_of_block(labelling->places, block, &stack);
    for (const struct place *place = stack.places; place < stack.places + stack.count; place++) {
        int64_t parent = row;
        uint64_t key[] = {(uint64_t)parent, (uintptr_t)intern_string(strings, place->label),
                          (uintptr_t)intern_string(strings, place->file)};
        row = intern_bytes(&labelling->frame_keys, key, sizeof key);
        if ((size_t)row == table_row_count(labelling->frames))
            table_put(labelling->frames, parent, place->label, place->file, place->code,
                      place->file && !place->is_installed);
    }
    return row;
}

static void put_label(struct labelling *labelling, const struct block *block, uint32_t findings)
{
    const struct trace *trace = labelling->trace;
    const struct place *line = place_of_block(labelling->places, block);
    struct block_naming naming = naming_of(trace, labelling->places, block);
    int64_t frame = put_frames(labelling, block);

    table_put(labelling->labels, block->category, block_module(trace, block), frame, findings,
              line->label, line->file, model_label_at(trace, block, labelling->history),
              block_rule(trace, block)->evidence);
    table_put(labelling->labels, naming.tensor, naming.shape, naming.dtype, naming.op,
              naming.maker);
}

static void add_modules(const struct modules *modules, struct result *history)
{
    struct table *table =
        result_add_table(history, "modules", NULL, module_columns, COUNT_OF(module_columns));

    VEC_EACH (const struct module, module, &modules->list)
        table_put(table, module->parent, module->name, module->label, module->pattern,
                  module_type_for_people(modules, module));
}

static void add_categories(const struct user_rules *rules, struct result *history)
{
    static const struct column name = {"name", NULL, COLUMN_TEXT, NAMES_CATEGORY};
    struct table *table = result_add_table(history, "categories", NULL, &name, 1);

    for (int category = 0; category < category_count(rules); category++)
        table_put(table, category_name(rules, category));
}

uint32_t *history_add_labels(const struct trace *trace, const struct user_rules *rules,
                             const uint32_t *findings, struct result *history)
{
    struct labelling labelling = {
        trace, places_new(trace, rules), history,
        result_add_table(history, "labels", NULL, label_columns, COUNT_OF(label_columns)),
        .frames =
            result_add_table(history, "frames", NULL, frame_columns, COUNT_OF(frame_columns))};
    uint32_t *rows = xcalloc(trace->blocks.count + 1, sizeof *rows), row = 0;
    struct intern seen = {0};

    for (size_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        uint32_t key[] = {block->stack, block_module(trace, block), findings[i],
                          (uint32_t)(block_kind(trace, block) - trace->description.kinds.items),
                          (uint32_t)block->rule << 16 | (uint32_t)block->category << 8 |
                              block->phase};
        rows[i] = row = intern_after(&seen, row, key, sizeof key);
        if (row == table_row_count(labelling.labels))
            put_label(&labelling, block, findings[i]);
    }
    add_modules(&trace->modules, history);
    add_categories(rules, history);
    intern_release(&seen);
    intern_release(&labelling.frame_keys);
    places_free(labelling.places);
    return rows;
}
