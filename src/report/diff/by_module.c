/* The change in requested bytes by module, where both sides have recorded names. All layers count
 * as one, so that the rows are the same for models of any depth. */
#include <string.h>

#include "report/diff/comparison.h"

static int64_t delta_of(const struct line_change *change)
{
    return change->after_bytes - change->before_bytes;
}

void comparison_report_modules(const struct comparison *comparison, size_t rows,
                               struct result *result)
{
    static const struct column name = {"module", NULL, COLUMN_TEXT, 0};
    struct table *table = result_add_table(result, "module_changes", "By module", &name, 1);
    line_changes changes =
        inventory_compare_modules(&comparison->before.inventory, &comparison->after.inventory);
    int64_t before_bytes = 0, after_bytes = 0;
    size_t folded = 0;

    change_add_columns(table, 0);
    VEC_EACH (const struct line_change, change, &changes) {
        if (rows == SIZE_MAX || (delta_of(change) && table_row_count(table) < rows)) {
            table_put_text(table, change->place->label);
            change_put(table, change->before_bytes, change->after_bytes);
            continue;
        }
        before_bytes += change->before_bytes;
        after_bytes += change->after_bytes;
        folded++;
    }
    if (folded) {
        table_put_text(table, result_printf(result, "(%zu more)", folded));
        change_put(table, before_bytes, after_bytes);
    }
    VEC_RELEASE(&changes);
}

/* Of the module whose name is the first `length` bytes of `name`, with those inside it. */
static int64_t delta_within(const line_changes *changes, const char *name, size_t length)
{
    int64_t delta = 0;

    VEC_EACH (const struct line_change, change, changes) {
        const char *label = change->place->label;
        if (strncmp(label, name, length) == 0 && (!label[length] || label[length] == '.'))
            delta += delta_of(change);
    }
    return delta;
}

void comparison_blame_module(const struct comparison *comparison, int64_t whole,
                             struct text *sentence)
{
    line_changes changes =
        inventory_compare_modules(&comparison->before.inventory, &comparison->after.inventory);
    const char *blamed = NULL;
    size_t longest = 0;

    /* A module with over half of the change has one of the largest changes in it. */
    for (size_t i = 0; i < changes.count && i < 10; i++) {
        const char *name = changes.items[i].place->label;
        for (size_t length = strlen(name); length > longest && changes.items[i].has_module;
             length--)
            if ((!name[length] || name[length] == '.') &&
                delta_within(&changes, name, length) * (whole > 0 ? 2 : -2) > llabs(whole)) {
                blamed = name;
                longest = length;
            }
    }
    if (blamed && strncmp(blamed, "*", longest) == 0) /* the model is itself the list of layers */
        text_puts(sentence, ", in the repeated layers");
    else if (blamed)
        text_printf(sentence, ", in %.*s", (int)longest, blamed);
    VEC_RELEASE(&changes);
}
