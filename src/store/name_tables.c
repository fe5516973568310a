/* The rows of a snapshot's names, and of which block has which. */
#include "store/rows.h"

struct block_name {
    int64_t block, name;
};

#define ROW struct named_module
static const struct row_type modules =
    ROW_TYPE("fact_modules", INTEGER(parent), TEXT(name), TEXT(type), INTEGER(parameter_count),
             INTEGER(called), TEXT(input_shape), TEXT(output_shape));
#undef ROW

#define ROW struct name
static const struct row_type list =
    ROW_TYPE("fact_names", INTEGER(module), INTEGER(role), INTEGER(phase), TEXT(tensor), TEXT(op),
             TEXT(shape), TEXT(dtype), TEXT(maker), TEXT(call), LIST(operands), INTEGER(grad));
#undef ROW

#define ROW struct source_line
static const struct row_type lines =
    ROW_TYPE("fact_source_lines", TEXT(file), INTEGER(line), TEXT(text));
#undef ROW

#define ROW struct block_name
static const struct row_type block_names =
    ROW_TYPE("fact_block_names", INTEGER(block), INTEGER(name));
#undef ROW

static void load_name(void *names, const void *item)
{
    names_add(names, *(const struct name *)item);
}

void names_rows(struct rows *rows, enum rows_verb verb, struct names *names)
{
    struct intern *strings = rows->strings;

    rows->strings = &names->strings;
    ROWS_APPLY(rows, verb, &modules, &names->modules);
    ROWS_APPLY(rows, verb, &lines, &names->lines);
    if (verb == ROWS_INSERT) {
        for (uint32_t number = NAME_NONE + 1; number < names_count(names); number++)
            rows_insert(rows, &list, number, names_get(names, number), 1);
    } else if (verb == ROWS_LOAD) {
        rows_visit(rows, &list, load_name, names);
        rows_require(rows, names_finish(names));
    } else {
        rows_remove(rows, &list);
    }
    rows->strings = strings;
}

void block_name_rows(struct rows *rows, enum rows_verb verb, struct trace *trace)
{
    VEC(struct block_name) named = {0};
    bool has_names = verb == ROWS_INSERT && names_count(&trace->snapshot->names) > 1;

    for (size_t i = 0; has_names && i < trace->blocks.count; i++)
        if (trace->blocks.items[i].name)
            VEC_PUSH(&named, (struct block_name){(int64_t)i, trace->blocks.items[i].name});
    ROWS_APPLY(rows, verb, &block_names, &named);
    for (size_t i = 0; verb == ROWS_LOAD && i < named.count; i++) {
        struct block_name row = named.items[i];
        rows_require(rows, (uint64_t)row.block < trace->blocks.count &&
                               (uint64_t)row.name < names_count(&trace->snapshot->names));
        if (rows->rc == 0)
            trace->blocks.items[row.block].name = (uint32_t)row.name;
    }
    VEC_RELEASE(&named);
}
