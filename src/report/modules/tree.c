#include "report/modules/tree.h"

#include <string.h>

#include "base/text.h"

/* Equal layers still differ a little: the first keeps a mask, and the last hands on its result. */
enum { ALIKE_PERCENT = 5 };

static void add_bytes(struct branch *to, const int64_t *category_bytes)
{
    for (int category = 0; category < MAX_CATEGORIES; category++) {
        to->category_bytes[category] += category_bytes[category];
        to->bytes += category_bytes[category];
    }
}

static struct branch *parent_of(struct module_tree *tree, const struct branch *branch)
{
    return branch->first->parent == NO_MODULE ? &tree->root
                                              : &tree->branches[branch->first->parent];
}

struct module_tree module_tree_take(const struct trace *trace, int64_t event,
                                    const struct user_rules *rules)
{
    const struct modules *modules = &trace->modules;
    struct rollup own = rollup_take(trace, event, rules, (enum dimension[]){BY_MODULE}, 1);
    struct module_tree tree = {.count = modules->list.count};

    tree.branches = xcalloc(tree.count, sizeof *tree.branches);
    for (size_t i = 0; i < tree.count; i++) {
        const struct module *module = &modules->list.items[i];
        tree.branches[i] =
            (struct branch){module, module, 1, .parameter_count = module->parameter_count};
    }
    VEC_EACH_POINTER (struct rollup_node, node, &own.nodes)
        add_bytes(&tree.branches[node->module], node->category_bytes);
    for (size_t i = tree.count; i-- > 0;)
        add_bytes(parent_of(&tree, &tree.branches[i]), tree.branches[i].category_bytes);
    for (size_t i = 1; i <= tree.count; i++) {
        struct branch *branch = &tree.branches[i % tree.count], *parent = parent_of(&tree, branch);
        VEC_PUSH(&parent->children, branch);
    }
    rollup_release(&own);
    return tree;
}

void module_tree_release(struct module_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        VEC_RELEASE(&tree->branches[i].children);
    VEC_RELEASE(&tree->root.children);
    free(tree->branches);
}

/* Whether `next` continues the row of siblings that `row` stands for. */
static bool continues(const struct branch *row, const struct branch *next)
{
    const char *label = row->last->label, *next_label = next->first->label;
    size_t stem = label_stem(label);
    int64_t difference = 0;

    if (!label[stem] || stem != label_stem(next_label) || strncmp(label, next_label, stem) != 0 ||
        strtoull(label + stem, NULL, 10) + 1 != strtoull(next_label + stem, NULL, 10) ||
        !same_string(row->first->type, next->first->type) ||
        !same_string(row->first->output_shape, next->first->output_shape) ||
        row->first->parameter_count != next->first->parameter_count)
        return false;
    for (int category = 0; category < MAX_CATEGORIES; category++)
        difference +=
            llabs(row->category_bytes[category] / row->times - next->category_bytes[category]);
    return difference <= next->bytes / 100 * ALIKE_PERCENT;
}

static void absorb(struct branch *row, const struct branch *other)
{
    add_bytes(row, other->category_bytes);
    row->parameter_count = known_sum(row->parameter_count, other->parameter_count);
    for (size_t i = 0; i < other->children.count; i++) {
        struct branch *child = other->children.items[i];
        size_t count = row->children.count, tried = 0;
        /* Its like is nearly always at the same place, so the search starts there. */
        while (tried < count && strcmp(row->children.items[(i + tried) % count]->first->label,
                                       child->first->label) != 0)
            tried++;
        if (tried < count)
            absorb(row->children.items[(i + tried) % count], child);
        else
            VEC_PUSH(&row->children, child);
    }
}

static void add_folded(struct branch *parent, struct branch *child)
{
    struct branch *row = parent->children.count ? *VEC_LAST(&parent->children) : NULL;

    if (same_string(child->first->type, "ModuleList") && child->children.count) {
        VEC_EACH_POINTER (struct branch, item, &child->children)
            add_folded(parent, item);
    } else if (row && continues(row, child)) {
        absorb(row, child);
        row->last = child->last;
        row->times++;
    } else {
        VEC_PUSH(&parent->children, child);
    }
}

void module_tree_fold(struct branch *branch)
{
    struct branch unfolded = *branch;

    memset(&branch->children, 0, sizeof branch->children);
    VEC_EACH_POINTER (struct branch, child, &unfolded.children)
        add_folded(branch, child);
    VEC_RELEASE(&unfolded.children);
    VEC_EACH_POINTER (struct branch, child, &branch->children)
        module_tree_fold(child);
}

const char *module_type_for_people(const struct modules *modules, const struct module *module)
{
    return modules->are_recorded || !module->type || !strchr(module->type, ':') ? module->type
                                                                                : NULL;
}

const char *model_label_at(const struct trace *trace, const struct block *block,
                           struct result *result)
{
    const struct modules *modules = &trace->modules;
    const struct place *caller = block_origin(trace, block)->caller;
    uint32_t model = modules_model_of(modules, block_module(trace, block));

    if (modules->are_recorded || model == NO_MODULE || block->phase != PHASE_FORWARD || !caller)
        return NULL;
    /* A model that a trainer's code calls keeps the name of that line. */
    if (!starts_with(modules->list.items[model].label, path_base(caller->file)))
        return NULL;
    return result_printf(result, "%s:%lld", path_base(caller->file), (long long)caller->line);
}
