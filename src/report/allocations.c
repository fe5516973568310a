/* `allocations`: every block in order of birth or, with --at, the live ones, largest first. */
#include "analysis/rollup/labels.h"
#include "report/blocks.h"
#include "report/labels.h"

enum { DEFAULT_TERMINAL_ROWS = 40 };

typedef VEC(const struct block *) block_refs;

static struct table *add_table(const struct subject *subject, struct result *result)
{
    unsigned owner = subject->alignment.allocators.count > 1 ? 0 : FOR_SCRIPTS;
    const struct column columns[] = {
        {"alloc_event", "made at event", COLUMN_INTEGER, 0},
        {"free_event", "freed at", COLUMN_INTEGER, 0},
        {"requested_bytes", NULL, COLUMN_BYTES, 0},
        {"category", NULL, COLUMN_TEXT, NAMES_CATEGORY},
        {"rule", NULL, COLUMN_TEXT, 0},
        {"place", "line", COLUMN_TEXT, 0},
        {"detail", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"weak", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
        {"step", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"phase", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"allocated_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"address", NULL, COLUMN_ADDRESS, FOR_SCRIPTS},
        {"stream", NULL, COLUMN_ADDRESS, FOR_SCRIPTS},
        {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"rank", NULL, COLUMN_INTEGER, owner},
        {"device", NULL, COLUMN_INTEGER, owner | HIDE_IF_EMPTY},
        {"module", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"layer", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"op", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"tensor", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
        {"shape", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"dtype", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"maker", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    };

    return result_add_table(result, "allocations", NULL, columns, COUNT_OF(columns));
}

static void put_row(struct table *table, const struct allocator *allocator, struct places *places,
                    const struct user_rules *rules, const struct block *block)
{
    struct rule_info rule = *block_rule(allocator->trace, block);
    struct block_naming naming = naming_of(allocator->trace, places, block);

    table_put(table, block->alloc_event,
              block->free_event == EVENT_NEVER ? NO_VALUE : block->free_event,
              block->requested_bytes, category_name(rules, block->category), rule.name,
              place_of_block(places, block)->label);
    table_put(table, rule.detail, rule.evidence, block->weak, block->step ? block->step : NO_VALUE,
              phase_name(block->phase), block->size_bytes);
    table_put(table, (int64_t)block->address, (int64_t)block->stream, allocator->process,
              allocator->rank, allocator->device);
    table_put(table, naming.module, naming.layer, naming.op, naming.tensor, naming.shape,
              naming.dtype, naming.maker);
}

static int compare_births(const void *left, const void *right)
{
    const struct block *a = *(const struct block *const *)left;
    const struct block *b = *(const struct block *const *)right;

    return a->alloc_event != b->alloc_event ? COMPARE(a->alloc_event, b->alloc_event)
                                            : COMPARE(a->address, b->address);
}

static int compare_sizes(const void *left, const void *right)
{
    int64_t a = (*(const struct block *const *)left)->requested_bytes;
    int64_t b = (*(const struct block *const *)right)->requested_bytes;

    return a != b ? COMPARE(b, a) : compare_births(left, right);
}

/* The terminal shows few rows, so the others are not built, nor their ranks loaded. */
static bool is_full(const struct request *request, const struct table *table)
{
    return request->target == TARGET_TERMINAL && table->terminal_rows &&
           table_row_count(table) >= table->terminal_rows;
}

static int add_rows(const struct request *request, const struct allocator *allocator,
                    struct table *table, struct error *err)
{
    struct subject *subject = request->subjects[0];
    bool at_moment = request->selection.at_given;
    struct moment moment;
    block_refs blocks = {0};

    if (subject_need_history(subject, allocator->trace, err) < 0 ||
        (at_moment && subject_moment(subject, allocator, request->selection.at, &moment, err) < 0))
        return -1;
    VEC_EACH (const struct block, block, &allocator->trace->blocks)
        if (!at_moment || block_is_live(block, moment.event))
            VEC_PUSH(&blocks, block);
    VEC_SORT(&blocks, at_moment ? compare_sizes : compare_births);
    struct places *places = places_new(allocator->trace, subject->rules);
    size_t shown = 0;
    while (shown < blocks.count && !is_full(request, table))
        put_row(table, allocator, places, subject->rules, blocks.items[shown++]);
    if (shown < blocks.count)
        table->unbuilt = result_printf(table->result, "%zu more", blocks.count - shown);
    if (at_moment)
        result_add_headline(
            table->result, "Blocks live on %s %s: %zu.", allocator_label(allocator, table->result),
            blocks_moment_text(request, allocator, &moment, table->result), blocks.count);
    blocks_add_caveats(allocator->trace, table->result);
    places_free(places);
    VEC_RELEASE(&blocks);
    return 0;
}

int report_allocations(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    const struct allocator *chosen;
    size_t rows = request->rows ? request->rows : DEFAULT_TERMINAL_ROWS;

    if (subject_select_trace(subject, &request->selection, &chosen, err) < 0)
        return -1;
    struct table *table = add_table(subject, result);
    table->terminal_rows = rows == SIZE_MAX ? 0 : rows;
    /* A moment belongs to one allocator. */
    if (request->selection.at_given)
        return add_rows(request, chosen, table, err);
    size_t unread = 0;
    VEC_EACH (const struct allocator, allocator, &subject->alignment.allocators) {
        if (!allocator->trace || !selection_admits(&request->selection, allocator))
            continue;
        if (is_full(request, table))
            unread++;
        else if (add_rows(request, allocator, table, err) < 0)
            return -1;
    }
    if (unread)
        table->unbuilt =
            result_printf(result, "%s%sthose of %zu other %s", table->unbuilt ? table->unbuilt : "",
                          table->unbuilt ? ", and " : "", unread,
                          unread > 1 ? "ranks or devices" : "rank or device");
    return 0;
}
