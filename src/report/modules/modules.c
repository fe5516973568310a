/* `modules`: the requested bytes at one moment, by module and category. Scripts get a row for each
 * module. People get a second table, in which equal layers are one row. */
#include <inttypes.h>
#include <string.h>

#include "report/blocks.h"
#include "report/caveats.h"
#include "report/labels.h"
#include "report/modules/tree.h"

/* So that the answer fits a screen. Without --depth, a row must hold LISTED_PERCENT of the total.
 * It is divided if it holds the first share of `divided_percents` that leaves few enough rows. */
enum { LISTED_PERCENT = 1, OWN_COLUMN_PERCENT = 5, SCREEN_ROWS = 20 };
static const int divided_percents[] = {5, 10, 15, 25, 50};

struct listing {
    const struct request *request;
    const struct trace *trace;
    const struct modules *modules;
    const struct moment *moment;
    struct module_tree tree;

    struct table *table;
    bool is_folded;
    int divided_percent;
};

static bool is_about_weights(int category)
{
    return category == CATEGORY_PARAMETERS || category == CATEGORY_GRADIENTS ||
           category == CATEGORY_OPTIMIZER_STATE;
}

/* People get the small categories in one column. */
static bool has_column(const struct listing *listing, int category)
{
    const struct branch *all = &listing->tree.root;

    return !listing->is_folded ||
           all->category_bytes[category] > all->bytes / 100 * OWN_COLUMN_PERCENT;
}

static void add_table(struct listing *listing, bool is_folded, struct result *result)
{
    const struct user_rules *rules = listing->request->rules;
    const unsigned part = IS_PART | IS_SUMMED | HIDE_IF_EMPTY;
    const struct column columns[] = {
        {"module", NULL, COLUMN_TEXT, 0},
        {is_folded ? "first_module" : "parent", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {is_folded ? "times" : "layer", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"depth", NULL, COLUMN_INTEGER, FOR_SCRIPTS | IS_DEPTH},
    };
    /* These come last, so that a narrow terminal has all the bytes side by side. */
    const struct column details[] = {
        {"type", NULL, COLUMN_TEXT, is_folded && !listing->modules->are_recorded ? FOR_SCRIPTS : 0},
        {"output_shape", "output", COLUMN_TEXT, HIDE_IF_EMPTY},
        {"parameter_count", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    };
    struct table *table = result_add_table(
        result, is_folded ? "folded_modules" : "modules",
        is_folded ? "Requested memory by module" : "Every module", columns, COUNT_OF(columns));

    listing->table = table;
    listing->is_folded = is_folded;
    for (int category = 0; category < category_count(rules); category++) {
        const char *name = result_printf(result, "%s_bytes", category_name(rules, category));
        if (has_column(listing, category))
            table_add_column(
                table, (struct column){name, category == CATEGORY_KV_CACHE ? "KV cache" : NULL,
                                       COLUMN_BYTES, part});
    }
    if (is_folded)
        table_add_column(table, (struct column){"other_bytes", NULL, COLUMN_BYTES, part});
    table_add_column(table,
                     (struct column){"total_bytes", NULL, COLUMN_BYTES, IS_TOTAL | IS_SUMMED});
    for (size_t i = 0; i < COUNT_OF(details); i++)
        table_add_column(table, details[i]);
    if (!is_folded)
        table_add_column(table, (struct column){"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW});
    table->layout = is_folded ? LAYOUT_TREE : LAYOUT_NONE;
}

/* Stacks tie weights to a layer at best, so elsewhere their absence proves nothing. */
static bool cannot_tell(const struct listing *listing, const struct branch *branch, int category)
{
    const struct branch *no_module = listing->tree.branches;
    int64_t all = listing->moment->category_bytes[category];

    if (!known(all) || listing->modules->are_recorded || !is_about_weights(category))
        return !known(all);
    return all && branch != no_module && !branch->category_bytes[category] &&
           (!branch->first || !known(branch->first->layer) || no_module->category_bytes[category]);
}

static void put_figures(const struct listing *listing, const struct branch *branch, size_t depth)
{
    const struct module *module = branch->first;
    struct table *table = listing->table;
    int64_t other_bytes = 0;

    table_put_integer(table, (int64_t)depth);
    for (int category = 0; category < category_count(listing->request->rules); category++) {
        int64_t bytes = branch->category_bytes[category];
        if (has_column(listing, category))
            table_put_integer(table, cannot_tell(listing, branch, category) ? NO_VALUE : bytes);
        else
            other_bytes += bytes;
    }
    if (listing->is_folded)
        table_put_integer(table, other_bytes);
    table_put(table, branch->bytes, module ? module->type : NULL,
              module ? module->output_shape : NULL, branch->parameter_count);
}

static void put_modules(const struct listing *listing, const struct branch *parent, size_t depth)
{
    VEC_EACH_POINTER (struct branch, branch, &parent->children) {
        table_put(listing->table, branch->first->name, parent->first ? parent->first->name : NULL,
                  branch->first->layer);
        put_figures(listing, branch, depth);
        table_put_integer(listing->table, true);
        if (depth + 1 != listing->request->depth)
            put_modules(listing, branch, depth + 1);
    }
}

/* A model's is that of the call whose blocks hold the most. */
static const char *label_now(const struct listing *listing, const struct module *module)
{
    const struct trace *trace = listing->trace;
    const char *best = module->label;
    int64_t most_bytes = 0;
    struct map bytes = {0};

    if (module->parent != NO_MODULE)
        return best;
    VEC_EACH (const struct block, block, &trace->blocks) {
        const char *label =
            block_is_live(block, listing->moment->event) &&
                    modules_model_of(listing->modules, block_module(trace, block)) ==
                        module - listing->modules->list.items
                ? model_label_at(trace, block, listing->table->result)
                : NULL;
        int64_t sum = label ? *map_at(&bytes, (uintptr_t)label, 0) += block->requested_bytes : 0;
        best = sum > most_bytes ? label : best;
        most_bytes = larger(most_bytes, sum);
    }
    map_release(&bytes);
    return best;
}

static const char *folded_label(const struct listing *listing, const struct branch *branch)
{
    struct result *result = listing->table->result;
    const char *last = branch->last->label;
    const char *type = module_type_for_people(listing->modules, branch->first);
    const char *label =
        branch->times == 1 ? label_now(listing, branch->first)
                           : result_printf(result, "%s-%s, %" PRId64 " times", branch->first->label,
                                           last + label_stem(last), branch->times);

    return listing->modules->are_recorded || !type ? label
                                                   : result_printf(result, "%s %s", label, type);
}

static bool holds(const struct listing *listing, const struct branch *branch, int percent)
{
    return branch->bytes && branch->bytes >= listing->tree.root.bytes / 100 * percent;
}

static void put_folded(const struct listing *listing, const struct branch *parent, size_t depth)
{
    size_t most = listing->request->depth, shown = 0, left_out = 0;
    struct branch rest = *parent;

    VEC_EACH_POINTER (struct branch, branch, &parent->children) {
        if (most ? branch == listing->tree.branches && !branch->bytes
                 : !holds(listing, branch, depth ? LISTED_PERCENT : 0)) {
            left_out += branch->bytes > 0;
            continue;
        }
        table_put(listing->table, folded_label(listing, branch), branch->first->name,
                  branch->times);
        put_figures(listing, branch, depth);
        if (most ? depth + 1 < most : holds(listing, branch, listing->divided_percent))
            put_folded(listing, branch, depth + 1);
        shown++;
        rest.bytes -= branch->bytes;
        for (int category = 0; category < MAX_CATEGORIES; category++)
            rest.category_bytes[category] -= branch->category_bytes[category];
    }
    if (!shown || !holds(listing, &rest, most ? 0 : LISTED_PERCENT))
        return;
    rest.first = NULL;
    rest.parameter_count = NO_VALUE;
    table_put(listing->table, left_out ? "(the rest)" : "(itself)", (const char *)NULL, NO_VALUE);
    put_figures(listing, &rest, depth);
}

static void add_headline(const struct listing *listing, const struct allocator *allocator,
                         struct result *result)
{
    const struct request *request = listing->request;
    int64_t count = listing->modules->layer_count, all = listing->tree.root.bytes;
    int64_t in_layers = 0, least = NO_VALUE, most = 0;
    struct text sentence = {0};

    for (size_t i = 0; i < listing->tree.count; i++) {
        const struct branch *branch = &listing->tree.branches[i];
        if (known(branch->first->layer)) {
            in_layers += branch->bytes;
            least = smaller(least, branch->bytes);
            most = larger(most, branch->bytes);
        }
    }
    text_printf(&sentence, "%s: of %s %s, ", run_label(request->subjects[0], allocator, result),
                SIZE_TEXT(all), blocks_moment_text(request, allocator, listing->moment, result));
    if (!count)
        text_printf(&sentence, "modules hold %s", SIZE_TEXT(all - listing->tree.branches->bytes));
    else if (listing->modules->caveat == LAYERS_VARY)
        text_printf(&sentence, "the repeated layers hold %s", SIZE_TEXT(in_layers));
    else if (most - least <= most / 10)
        text_printf(&sentence, "%" PRId64 " repeated layers hold %s, about %s each", count,
                    SIZE_TEXT(in_layers), SIZE_TEXT(in_layers / count));
    else
        text_printf(&sentence, "%" PRId64 " repeated layers hold %s, from %s to %s each", count,
                    SIZE_TEXT(in_layers), SIZE_TEXT(least), SIZE_TEXT(most));
    result_add_headline(result, "%s.", result_take(result, &sentence));
}

static void add_notes(const struct listing *listing, struct result *result)
{
    const struct modules *modules = listing->modules;
    const struct branch *no_module = listing->tree.branches;
    int64_t weights = 0;

    if (modules->caveat)
        result_add_note(result, "%s", layers_caveat_text(modules->caveat));
    if (modules->are_recorded)
        return;
    for (int category = 0; category < MAX_CATEGORIES; category++)
        weights += is_about_weights(category) ? no_module->category_bytes[category] : 0;
    if (modules->list.count > 1)
        result_add_note(result,
                        "Estimated from stacks: a module is named by the line that calls it. "
                        "Weights, their gradients and their "
                        "state go to a layer or else to the model, by their order and sizes.");
    if (modules->list.count > 1 && weights > listing->tree.root.bytes / 100 * LISTED_PERCENT)
        result_add_note(result, "For %s of those, the stacks and sizes show no module.",
                        SIZE_TEXT(weights));
    result_add_hint(result, "'gpumem-analyze record' writes down the modules' own names.");
}

int report_modules(const struct request *request, struct result *result, struct error *err)
{
    const struct allocator *allocator;
    struct moment moment;

    if (blocks_select(request, &allocator, &moment, err) < 0)
        return -1;
    struct listing listing = {request, allocator->trace, &allocator->trace->modules, &moment,
                              .tree =
                                  module_tree_take(allocator->trace, moment.event, request->rules)};

    add_headline(&listing, allocator, result);
    add_notes(&listing, result);
    add_table(&listing, false, result);
    put_modules(&listing, &listing.tree.root, 0);
    module_tree_fold(&listing.tree.root);
    add_table(&listing, true, result);
    for (size_t i = 0; i < COUNT_OF(divided_percents); i++) {
        listing.divided_percent = divided_percents[i];
        listing.table->cells.count = 0;
        put_folded(&listing, &listing.tree.root, 0);
        if (request->depth || table_row_count(listing.table) <= SCREEN_ROWS)
            break;
    }
    blocks_add_caveats(allocator->trace, result);
    module_tree_release(&listing.tree);
    return 0;
}
