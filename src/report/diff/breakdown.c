/* The change in requested bytes, divided by category and by source line. */
#include <inttypes.h>

#include "report/diff/comparison.h"

void change_add_columns(struct table *table, unsigned hints)
{
    table_add_column(table, (struct column){"before_bytes", NULL, COLUMN_BYTES, hints});
    table_add_column(table, (struct column){"after_bytes", NULL, COLUMN_BYTES, hints});
    table_add_column(table,
                     (struct column){"delta_bytes", "change", COLUMN_DELTA, hints | HAS_BAR});
}

void change_put(struct table *table, int64_t before_bytes, int64_t after_bytes)
{
    table_put(table, before_bytes, after_bytes, known_difference(after_bytes, before_bytes));
}

static bool has_categories(const struct side *side)
{
    int64_t sum = 0;

    for (int category = 0; category < MAX_CATEGORIES; category++)
        sum += larger(side->moment.category_bytes[category], 0);
    return sum == side->bytes[METRIC_REQUESTED];
}

struct category_change {
    int category;
    int64_t before_bytes, after_bytes, delta_bytes;
};

static int largest_first(const void *a, const void *b)
{
    const struct category_change *x = a, *y = b;

    return llabs(x->delta_bytes) != llabs(y->delta_bytes)
               ? COMPARE(llabs(y->delta_bytes), llabs(x->delta_bytes))
               : COMPARE(x->category, y->category);
}

void comparison_report_categories(const struct comparison *comparison, struct result *result)
{
    static const struct column name = {"category", NULL, COLUMN_TEXT, NAMES_CATEGORY};
    struct table *table =
        result_add_table(result, "categories", "Requested memory by category", &name, 1);
    VEC(struct category_change) changes = {0};

    change_add_columns(table, IS_SUMMED);
    if (!known(comparison_delta(comparison, METRIC_REQUESTED)))
        return;
    /* Unless both sides know their categories, all of each is unknown. */
    int64_t of_before[MAX_CATEGORIES] = {[CATEGORY_UNKNOWN] =
                                             comparison->before.bytes[METRIC_REQUESTED]};
    int64_t of_after[MAX_CATEGORIES] = {[CATEGORY_UNKNOWN] =
                                            comparison->after.bytes[METRIC_REQUESTED]};
    bool both_know = has_categories(&comparison->before) && has_categories(&comparison->after);

    table->layout = both_know ? LAYOUT_GRID : LAYOUT_NONE;
    for (int category = 0; category < category_count(comparison->rules); category++) {
        int64_t before =
            (both_know ? comparison->before.moment.category_bytes : of_before)[category];
        int64_t after = (both_know ? comparison->after.moment.category_bytes : of_after)[category];

        if (before > 0 || after > 0)
            VEC_PUSH(&changes, (struct category_change){category, before, after,
                                                        larger(after, 0) - larger(before, 0)});
    }
    VEC_SORT(&changes, largest_first);
    VEC_EACH (const struct category_change, change, &changes) {
        const char *category = category_name(comparison->rules, change->category);

        table_put(table, category, change->before_bytes, change->after_bytes, change->delta_bytes);
        if (!known(change->before_bytes) || !known(change->after_bytes))
            table_add_note(
                table,
                "The recording of %s cannot tell %s from other categories, so this change may not "
                "be real.",
                (known(change->before_bytes) ? comparison->after : comparison->before).label,
                category_words(category));
    }
    VEC_RELEASE(&changes);
}

static const struct column line_details[] = {
    {"category", NULL, COLUMN_TEXT, FOR_SCRIPTS | NAMES_CATEGORY},
    {"file", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"function", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"before_line", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"after_line", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"lines", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
};

static void put_line(const struct comparison *comparison, const struct line_change *change,
                     struct table *table)
{
    const struct place *place = change->place;
    bool moved = known(change->before_line) && known(change->after_line) &&
                 change->before_line != change->after_line;
    bool named_as_after = place->line == change->after_line;

    table_put_text(table,
                   moved ? result_printf(table->result, "%s, %s %" PRId64, place->label,
                                         named_as_after ? "was" : "now",
                                         named_as_after ? change->before_line : change->after_line)
                         : place->label);
    change_put(table, change->before_bytes, change->after_bytes);
    table_put(table,
              change->category_deltas[change->category]
                  ? category_name(comparison->rules, change->category)
                  : NULL,
              place->file, place->function, change->before_line, change->after_line, 1);
}

static void put_rest(const char *label, int64_t before_bytes, int64_t after_bytes, int64_t lines,
                     struct table *table)
{
    table_put_text(table, label);
    change_put(table, before_bytes, after_bytes);
    for (int i = 0; i < 3; i++)
        table_put_text(table, NULL);
    table_put(table, NO_VALUE, NO_VALUE, lines);
}

static void fold(const struct line_change *first, size_t count, const char *kind,
                 struct table *table)
{
    int64_t before = 0, after = 0;

    for (size_t i = 0; i < count; i++) {
        before += first[i].before_bytes;
        after += first[i].after_bytes;
    }
    put_rest(result_printf(table->result, "(%zu %s line%s)", count, kind, count == 1 ? "" : "s"),
             before, after, (int64_t)count, table);
}

static bool names_lines(const struct side *side)
{
    VEC_EACH (struct rollup_node *const, line, &side->inventory.lines.nodes)
        if ((*line)->place.file)
            return true;
    return false;
}

static void note_missing_stacks(const struct side *side, const struct side *other,
                                struct table *table)
{
    if (side->inventory.lines.root.blocks && !names_lines(side) && names_lines(other))
        table_add_note(table,
                       "The blocks of %s have no Python stacks, so these rows show how the two "
                       "were recorded and not what changed.",
                       side->label);
}

void comparison_report_lines(const struct comparison *comparison, size_t rows,
                             struct result *result)
{
    static const struct column name = {"line", NULL, COLUMN_TEXT, 0};
    struct table *table = result_add_table(result, "lines", "By source line", &name, 1);
    const struct line_change *lines = comparison->lines.items;
    size_t count = comparison->lines.count, changed = 0;

    change_add_columns(table, 0);
    for (size_t i = 0; i < COUNT_OF(line_details); i++)
        table_add_column(table, line_details[i]);
    if (!comparison->has_lines && known(comparison_delta(comparison, METRIC_REQUESTED))) {
        table->layout = LAYOUT_NONE;
        put_rest("(no stacks)", comparison->before.bytes[METRIC_REQUESTED],
                 comparison->after.bytes[METRIC_REQUESTED], NO_VALUE, table);
    }
    note_missing_stacks(&comparison->before, &comparison->after, table);
    note_missing_stacks(&comparison->after, &comparison->before, table);
    while (changed < count && lines[changed].before_bytes != lines[changed].after_bytes)
        changed++;
    size_t shown = rows == SIZE_MAX ? count : changed <= rows + 1 ? changed : rows;

    for (size_t i = 0; i < shown; i++)
        put_line(comparison, &lines[i], table);
    if (shown < changed)
        fold(lines + shown, changed - shown, "other changed", table);
    if (shown < count && changed < count)
        fold(lines + changed, count - changed, "unchanged", table);
}
