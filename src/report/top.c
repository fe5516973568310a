/* `top`: the blocks live at one moment, as a tree. A row's children add up to it. */
#include <inttypes.h>
#include <string.h>

#include "analysis/profiled.h"
#include "base/text.h"
#include "report/blocks.h"
#include "report/labels.h"

/* Without --rows, a row is shown if it holds this share of the total, so that the answer fits a
 * screen and hides nothing large. At the top level there is room for smaller ones. */
#define LEAST_PERCENT 1.5
#define LEAST_OUTER_PERCENT 0.1
enum { OUTER_ROWS = 20 };

struct top {
    struct table *table;
    const struct user_rules *rules;
    struct dimensions by;
    size_t rows; /* under any one row; 0 for the default */
    bool for_flame_graph;
    bool is_profiled; /* from a profiler's events, for want of a snapshot */
    int64_t total_bytes;
};

static struct table *add_table(const struct top *top, struct result *result)
{
    struct text names = {0};
    bool is_by_category = false;

    for (size_t i = 0; i < top->by.count; i++) {
        text_printf(&names, "%s%s", i ? " / " : "", dimension_names[top->by.items[i]]);
        is_by_category |= top->by.items[i] == BY_CATEGORY;
    }
    const char *title = result_take(result, &names);
    const struct column columns[] = {
        {"name", title, COLUMN_TEXT, 0},
        {"dimension", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"depth", NULL, COLUMN_INTEGER, FOR_SCRIPTS | IS_DEPTH},
        {"bytes", top->is_profiled ? "allocated" : "requested", COLUMN_BYTES, HAS_BAR | IS_SUMMED},
        {"share_percent", "share", COLUMN_PERCENT, 0},
        {"blocks", NULL, COLUMN_INTEGER, IS_SUMMED},
        {"category", "mostly", COLUMN_TEXT,
         NAMES_CATEGORY | (is_by_category || top->is_profiled ? FOR_SCRIPTS : 0)},
        {"file", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"line", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"function", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"folded_rows", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    };
    struct table *table = result_add_table(result, "top", NULL, columns, COUNT_OF(columns));

    table->layout = LAYOUT_TREE;
    return table;
}

static void put_row(const struct top *top, const struct rollup_node *node, size_t depth,
                    int64_t folded_rows)
{
    struct table *table = top->table;

    table_put(table, node->place.label, dimension_names[node->dimension], (int64_t)depth,
              node->bytes, 100.0 * (double)node->bytes / (double)larger(top->total_bytes, 1),
              node->blocks);
    table_put(table, node->category < 0 ? NULL : category_name(top->rules, node->category),
              node->place.file, node->place.line, node->place.function, folded_rows);
}

static bool is_notable(const struct top *top, int64_t bytes, double percent)
{
    return (double)bytes * 100 >= (double)top->total_bytes * percent;
}

static size_t rows_shown(const struct top *top, const struct rollup_node *parent, size_t depth)
{
    size_t count = parent->children.count, shown = 1;

    if (!count || (!top->rows && parent->children.items[0]->dimension == BY_CATEGORY && !depth))
        return count;
    if (top->rows)
        return top->rows >= count || top->rows + 1 == count ? count : top->rows;
    while (shown < count &&
           is_notable(top, parent->children.items[shown]->bytes,
                      depth || shown >= OUTER_ROWS ? LEAST_PERCENT : LEAST_OUTER_PERCENT))
        shown++;
    /* "(1 more)" would take the same room as the row itself. */
    return shown + (shown + 1 == count &&
                    is_notable(top, parent->children.items[shown]->bytes, LEAST_OUTER_PERCENT));
}

static void put_children(const struct top *top, const struct rollup_node *parent, size_t depth)
{
    size_t shown = rows_shown(top, parent, depth), count = parent->children.count;
    struct rollup_node rest = {.place.line = NO_VALUE, .category = -1};
    struct rollup_node own = *parent;

    own.place.label = "(itself)";
    own.category = -1;
    for (size_t i = 0; i < count; i++) {
        const struct rollup_node *child = parent->children.items[i];
        own.bytes -= child->bytes;
        own.blocks -= child->blocks;
        if (i < shown) {
            put_row(top, child, depth, NO_VALUE);
            put_children(top, child, depth + 1);
            continue;
        }
        rest.category = i == shown || rest.category == child->category ? child->category : -1;
        rest.dimension = child->dimension;
        rest.bytes += child->bytes;
        rest.blocks += child->blocks;
    }
    if (own.blocks && shown < count && !top->rows && !is_notable(top, own.bytes, LEAST_PERCENT)) {
        rest.bytes += own.bytes;
        rest.blocks += own.blocks;
        rest.category = -1;
        count++;
    } else if (count && own.blocks && !top->for_flame_graph) {
        put_row(top, &own, depth, NO_VALUE);
    }
    if (shown < count) {
        rest.place.label = result_printf(top->table->result, "(%zu more)", count - shown);
        put_row(top, &rest, depth, (int64_t)(count - shown));
    }
}

static int choose_profiled_dimensions(const struct request *request,
                                      const struct allocator *allocator, struct top *top,
                                      struct error *err)
{
    if (!request->by.count)
        top->by = profiled_has_callers(allocator) ? (struct dimensions){{BY_FUNCTION, BY_OP}, 2}
                                                  : (struct dimensions){{BY_OP}, 1};
    for (size_t i = 0; i < top->by.count; i++)
        if (!profiled_knows(top->by.items[i]))
            return error_set(
                err,
                "a profiler trace cannot be divided by %s; use --by with op, function, file, "
                "stack, step or size, or record a snapshot with 'gpumem-analyze record'",
                dimension_names[top->by.items[i]]);
    return 0;
}

int report_top(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    struct dimensions usual = {{BY_CATEGORY, request->for_flame_graph ? BY_STACK : BY_LINE}, 2};
    struct top top = {.rules = subject->rules,
                      .by = request->by.count ? request->by : usual,
                      .rows = request->rows,
                      .for_flame_graph = request->for_flame_graph};
    const struct allocator *allocator = NULL;
    struct moment moment;

    if (!subject->run.snapshots.count &&
        subject_select(subject, &request->selection, &allocator, err) < 0)
        return -1;
    top.is_profiled = allocator && profiled_has_blocks(allocator);
    if (top.is_profiled
            ? choose_profiled_dimensions(request, allocator, &top, err) < 0 ||
                  subject_moment(subject, allocator, request->selection.at, &moment, err) < 0
            : blocks_select(request, &allocator, &moment, err) < 0)
        return -1;
    const struct trace *trace = allocator->trace;
    struct rollup rollup =
        top.is_profiled
            ? profiled_rollup(allocator, &moment, top.by.items, top.by.count)
            : rollup_take(trace, moment.event, subject->rules, top.by.items, top.by.count);

    top.rows = request->for_flame_graph ? SIZE_MAX : top.rows;
    top.total_bytes = rollup.root.bytes;
    top.table = add_table(&top, result);
    put_children(&top, &rollup.root, 0);
    result_add_headline(result, "%s: %" PRId64 " %s %s %s.", run_label(subject, allocator, result),
                        rollup.root.blocks, rollup.root.blocks == 1 ? "block holds" : "blocks hold",
                        SIZE_TEXT(rollup.root.bytes),
                        blocks_moment_text(request, allocator, &moment, result));
    if (top.is_profiled)
        result_add_note(result, "This is a profiler's trace, which has no categories. What was "
                                "allocated before it began counts as one block.");
    else
        blocks_add_caveats(trace, result);
    rollup_release(&rollup);
    return 0;
}
