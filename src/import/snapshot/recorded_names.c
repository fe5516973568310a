/* The names that `record` adds to a snapshot, as docs/formats.md specifies them. Their tables come
 * at the end of the file, so until then a block holds the file's own number for its name. */
#include <inttypes.h>
#include <string.h>

#include "base/secrets.h"
#include "import/snapshot/builder.h"

enum { NAMES_VERSION = 1, MAX_CELLS = 13 };

struct row {
    int64_t numbers[MAX_CELLS];
    const char *texts[MAX_CELLS]; /* NULL for an empty one */
};

typedef VEC(uint32_t) number_list;

/* `kinds` has an 'n' for each number, where -1 is none, and a 't' for each text. An earlier release
 * wrote only the first `least` cells, and a later one may add more. */
static int read_row(struct builder *builder, struct value list, const char *kinds, size_t least,
                    struct row *row, struct error *err)
{
    struct items cells = value_items(&builder->values, list, VALUE_LIST);

    if (cells.count < least)
        return error_set(err, "it is not a list of %zu items", least);
    for (size_t i = cells.count; i < MAX_CELLS; i++)
        row->numbers[i] = NO_VALUE;
    for (size_t i = 0; kinds[i] && i < cells.count; i++) {
        struct value cell = cells.values[i];
        const char *text = builder_text(builder, cell);
        if (kinds[i] == 'n' &&
            (cell.type != VALUE_INTEGER || cell.as < -1 || cell.as > MAX_SIZE_BYTES))
            return error_set(err, "item %zu is not -1 or a count", i);
        if (kinds[i] == 't' && (!text || strlen(text) > NAMES_MAX_TEXT_BYTES))
            return error_set(err, "item %zu is not a text of at most %d bytes", i,
                             NAMES_MAX_TEXT_BYTES);
        row->numbers[i] = cell.as < 0 ? NO_VALUE : cell.as;
        row->texts[i] =
            text && *text ? intern_string(&builder->snapshot->names.strings, text) : NULL;
    }
    return builder_spend(builder, sizeof *row, err);
}

static void add_module(struct names *names, const struct row *row, number_list *numbers)
{
    (void)numbers;
    VEC_PUSH(&names->modules, (struct named_module){.parent = row->numbers[0],
                                                    .name = row->texts[1],
                                                    .type = row->texts[2],
                                                    .parameter_count = row->numbers[3],
                                                    .called = row->numbers[4],
                                                    .input_shape = row->texts[5],
                                                    .output_shape = row->texts[6]});
}

/* A role or phase of a later release counts as none. */
static void add_name(struct names *names, const struct row *row, number_list *numbers)
{
    struct name name = {.module = row->numbers[0],
                        .role = ROLE_COUNT - 1,
                        .phase = PHASE_COUNT - 1,
                        .tensor = row->texts[3],
                        .op = row->texts[4],
                        .shape = row->texts[5],
                        .dtype = row->texts[6],
                        .maker = row->texts[7],
                        .call = row->texts[8],
                        .grad = row->numbers[12]};

    /* An operand is an earlier row. */
    for (int i = 0; i < NAME_OPERANDS; i++)
        if ((uint64_t)row->numbers[9 + i] < numbers->count)
            name.operands[i] = numbers->items[row->numbers[9 + i]];
    while (name.role && !same_string(role_name((enum role)name.role), row->texts[1]))
        name.role--;
    while (name.phase && !same_string(phase_name((enum phase)name.phase), row->texts[2]))
        name.phase--;
    uint32_t number = names_add(names, name);
    VEC_PUSH(numbers, number);
}

/* Releases up to 1.1.0 wrote secrets down. */
static void add_line(struct names *names, const struct row *row, number_list *numbers)
{
    char masked[SECRETS_ROOM(NAMES_MAX_TEXT_BYTES)];
    struct source_line line = {row->texts[0], row->numbers[1], NULL};

    (void)numbers;
    if (row->texts[2]) {
        secrets_mask_source(row->texts[2], masked);
        line.text = intern_string(&names->strings, masked);
    }
    VEC_PUSH(&names->lines, line);
}

static const struct {
    enum word key;
    const char *name, *kinds;
    size_t least_cells, most_rows;
    void (*add)(struct names *names, const struct row *row, number_list *numbers);
} tables[] = {
    {WORD_modules, "modules", "nttnntt", 7, NAMES_MAX_MODULES, add_module},
    {WORD_names, "names", "nttttttttnnnn", 7, MAX_NAME_ROWS, add_name},
    {WORD_lines, "lines", "tnt", 3, MAX_NAME_ROWS, add_line},
};

static int read_tables(struct builder *builder, struct items members, number_list *numbers,
                       struct error *err)
{
    struct names *names = &builder->snapshot->names;

    for (size_t t = 0; t < COUNT_OF(tables); t++) {
        struct value list = value_member(members, tables[t].key);
        struct items rows = value_items(&builder->values, list, VALUE_LIST);
        if (list.type != VALUE_LIST || rows.count > tables[t].most_rows)
            return error_set(err, "'%s' is not a list within the limit of %zu rows", tables[t].name,
                             tables[t].most_rows);
        for (size_t i = 0; i < rows.count; i++) {
            struct row row = {0};
            if (read_row(builder, rows.values[i], tables[t].kinds, tables[t].least_cells, &row,
                         err) < 0)
                return error_prefix(err, "row %zu of '%s'", i, tables[t].name);
            tables[t].add(names, &row, numbers);
        }
    }
    if (!names_finish(names))
        return error_set(err,
                         "a row refers to a module that is not there or lacks a text, or the "
                         "modules are no tree within the limit of %d levels",
                         NAMES_MAX_DEPTH);
    return 0;
}

/* With no `numbers`, the blocks lose their names. */
static int name_blocks(struct builder *builder, const number_list *numbers, struct error *err)
{
    VEC_EACH (struct trace *, trace, &builder->snapshot->traces) {
        VEC_EACH (struct block, block, &(*trace)->blocks) {
            const int64_t *dumped = block->name || block->free_event != EVENT_NEVER
                                        ? NULL
                                        : map_find(&builder->dumped_names, block->address);
            uint32_t number = dumped ? (uint32_t)*dumped : block->name;
            if (numbers->count && number >= numbers->count)
                return error_set(err, "a block has the name %" PRIu32 " of only %zu", number,
                                 numbers->count - 1);
            block->name = numbers->count ? numbers->items[number] : NAME_NONE;
        }
    }
    return 0;
}

int builder_names(struct builder *builder, struct value dict, struct source *source,
                  struct error *err)
{
    struct items members = builder_members(builder, dict);
    struct value version = value_member(members, WORD_version);
    number_list numbers = {0};
    int rc = 0;

    if (dict.type == VALUE_NONE && !builder->has_names)
        return 0;
    if (dict.type == VALUE_NONE) {
        source_add_note(source, "its blocks have names, but the list of them was taken out");
    } else if (version.type != VALUE_INTEGER || version.as < 1) {
        rc = error_set(err, "there is no 'version'");
    } else if (version.as > NAMES_VERSION) {
        source_add_note(source, "its names are left out, as a later release wrote them");
    } else {
        VEC_PUSH(&numbers, NAME_NONE);
        rc = read_tables(builder, members, &numbers, err);
    }
    if (rc == 0)
        rc = name_blocks(builder, &numbers, err);
    VEC_RELEASE(&numbers);
    return rc < 0 ? error_prefix(err, "its names ('gpumem_names')") : 0;
}
