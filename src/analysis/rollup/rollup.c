/* Each block walks down from the root. At each level a dimension names it, and it is counted in the
 * child of that name. To add a dimension, add its naming function and a row of `dimension_table`.
 */
#include "analysis/rollup/rollup.h"

#include <inttypes.h>
#include <string.h>

static const struct place nowhere = {.line = NO_VALUE};

struct walk {
    struct rollup rollup;
    const struct trace *trace;
    const struct user_rules *rules;
    struct places *places;
    struct intern keys; /* numbered as the rollup's nodes are */
    struct text name, key;

    const struct block *block;
    struct rollup_node *node; /* the one that the block has reached */
    enum dimension dimension;
    bool has_module; /* a level above has named it */
};

static struct rollup_node *add_node(struct walk *walk, struct place place)
{
    struct arena *arena = &walk->rollup.arena;
    struct rollup_node *node = arena_alloc(arena, sizeof *node);

    place.file = arena_strdup(arena, place.file);
    place.function = arena_strdup(arena, place.function);
    place.label = node->name = arena_strdup(arena, text_string(&walk->name));
    node->dimension = walk->dimension;
    node->place = place;
    node->module = block_module(walk->trace, walk->block);
    node->category = walk->block->category;
    VEC_PUSH(&walk->node->children, node);
    return node;
}

static void count_block(struct rollup_node *node, const struct block *block)
{
    node->bytes += block->requested_bytes;
    node->blocks++;
    node->category_bytes[block->category] += block->requested_bytes;
    if (node->category_bytes[block->category] > node->category_bytes[node->category])
        node->category = block->category;
}

/* Moves the block to the child of this name. Files of one name stay apart. */
__attribute__((format(printf, 3, 4))) static void descend(struct walk *walk, struct place place,
                                                          const char *format, ...)
{
    va_list arguments;

    text_clear(&walk->name);
    va_start(arguments, format);
    text_vprintf(&walk->name, format, arguments);
    va_end(arguments);
    text_clear(&walk->key);
    text_printf(&walk->key, "%p %d %s%s", (void *)walk->node, (int)walk->dimension,
                text_string(&walk->name), place.file ? place.file : "");
    uint32_t number = intern_bytes(&walk->keys, walk->key.bytes, walk->key.length);
    if (number == walk->rollup.nodes.count) {
        struct rollup_node *added = add_node(walk, place);
        VEC_PUSH(&walk->rollup.nodes, added);
    }
    walk->node = walk->rollup.nodes.items[number];
    count_block(walk->node, walk->block);
}

static void by_place(struct walk *walk, const struct block *block)
{
    bool is_plain = walk->dimension == BY_PLAIN_LINE;
    const struct place *place =
        (is_plain ? plain_place_of_block : place_of_block)(walk->places, block);

    if (!place->file || walk->dimension == BY_LINE || is_plain)
        descend(walk, place->file ? *place : nowhere, "%s", place->label);
    else if (walk->dimension == BY_FUNCTION)
        descend(walk, (struct place){place->file, place->function, .line = NO_VALUE}, "%s (%s)",
                path_base(place->file), place->function);
    else
        descend(walk, (struct place){place->file, .line = NO_VALUE}, "%s", place->file);
}

static void by_stack(struct walk *walk, const struct block *block)
{
    struct block_stack stack;

    stack_of_block(walk->places, block, &stack);
    for (size_t i = 0; i < stack.count; i++)
        descend(walk, stack.places[i], "%s", stack.places[i].label);
}

static void by_category(struct walk *walk, const struct block *block)
{
    descend(walk, nowhere, "%s", category_name(walk->rules, block->category));
}

static void by_module(struct walk *walk, const struct block *block)
{
    const struct module *module =
        &walk->trace->modules.list.items[block_module(walk->trace, block)];

    descend(walk, nowhere, "%s", walk->dimension == BY_MODULE ? module->name : module->pattern);
    walk->has_module = true;
}

static void by_layer(struct walk *walk, const struct block *block)
{
    int64_t layer = modules_layer_of(&walk->trace->modules, block_module(walk->trace, block));

    if (known(layer))
        descend(walk, nowhere, "layer %" PRId64, layer);
    else
        descend(walk, nowhere, "(no layer)");
}

static void by_op(struct walk *walk, const struct block *block)
{
    const char *op = operator_of_block(walk->trace, block);

    descend(walk, nowhere, "%s", op ? op : "(no operator)");
}

static void by_tensor(struct walk *walk, const struct block *block)
{
    const struct name *name = &block_kind(walk->trace, block)->name;
    const char *module = walk->trace->modules.list.items[block_module(walk->trace, block)].name;
    const char *tensor = tensor_of_block(walk->places, block, walk->has_module ? "" : module);

    if (tensor && name->shape)
        descend(walk, nowhere, "%s %s%s%s", tensor, name->shape, name->dtype ? " " : "",
                name->dtype ? name->dtype : "");
    else if (tensor)
        descend(walk, nowhere, "%s", tensor);
    else
        descend(walk, nowhere, "(unnamed %s)", category_name(walk->rules, block->category));
}

static void by_phase(struct walk *walk, const struct block *block)
{
    const char *unknown = block->alloc_event == EVENT_BEFORE ? "(before the trace)" : "(unknown)";

    descend(walk, nowhere, "%s", block->phase ? phase_name(block->phase) : unknown);
}

static void by_step(struct walk *walk, const struct block *block)
{
    if (block->step)
        descend(walk, nowhere, "step %d", block->step);
    else
        descend(walk, nowhere,
                block->alloc_event == EVENT_BEFORE ? "(before the trace)" : "(outside the steps)");
}

static void by_rule(struct walk *walk, const struct block *block)
{
    descend(walk, nowhere, "%s", block_rule(walk->trace, block)->name);
}

static void by_size(struct walk *walk, const struct block *block)
{
    int64_t bytes = block->requested_bytes;
    /* Scripts read this name, so --units does not change it. */
    struct size_text size = size_format_in(bytes, unit_for(bytes));

    if (bytes < KIB)
        descend(walk, nowhere, "%s", size.text);
    else
        descend(walk, nowhere, "%s (%" PRId64 " B)", size.text, bytes);
}

static void by_stream(struct walk *walk, const struct block *block)
{
    if (block->stream)
        descend(walk, nowhere, "stream 0x%" PRIx64, block->stream);
    else
        descend(walk, nowhere, "default stream");
}

static void by_pool(struct walk *walk, const struct block *block)
{
    const struct pool_id *pools = walk->trace->pools.items;

    if (block->pool && block->pool < walk->trace->pools.count)
        descend(walk, nowhere, "pool (%" PRId64 ", %" PRId64 ")", pools[block->pool].first,
                pools[block->pool].second);
    else
        descend(walk, nowhere, "default pool");
}

static const struct {
    const char *name;
    void (*descend)(struct walk *walk, const struct block *block);
} dimension_table[] = {
    [BY_CATEGORY] = {"category", by_category},
    [BY_MODULE] = {"module", by_module},
    [BY_PATTERN] = {"pattern", by_module},
    [BY_LAYER] = {"layer", by_layer},
    [BY_OP] = {"op", by_op},
    [BY_TENSOR] = {"tensor", by_tensor},
    [BY_LINE] = {"line", by_place},
    [BY_FUNCTION] = {"function", by_place},
    [BY_FILE] = {"file", by_place},
    [BY_STACK] = {"stack", by_stack},
    [BY_PHASE] = {"phase", by_phase},
    [BY_STEP] = {"step", by_step},
    [BY_RULE] = {"rule", by_rule},
    [BY_SIZE] = {"size", by_size},
    [BY_STREAM] = {"stream", by_stream},
    [BY_POOL] = {"pool", by_pool},
    [BY_PLAIN_LINE] = {"line", by_place},
};

const char *dimension_name(enum dimension dimension)
{
    return dimension_table[dimension].name;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct rollup_node *a = *(struct rollup_node *const *)left;
    const struct rollup_node *b = *(struct rollup_node *const *)right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

struct rollup rollup_take(const struct trace *trace, int64_t event, const struct user_rules *rules,
                          const enum dimension *dimensions, size_t dimension_count)
{
    struct walk walk = {.trace = trace, .rules = rules, .places = places_new(trace, rules)};

    VEC_EACH (const struct block, block, &trace->blocks) {
        if (!block_is_live(block, event))
            continue;
        walk.block = block;
        walk.has_module = false;
        walk.node = &walk.rollup.root;
        count_block(walk.node, block);
        for (size_t i = 0; i < dimension_count; i++) {
            walk.dimension = dimensions[i];
            dimension_table[walk.dimension].descend(&walk, block);
        }
    }
    VEC_SORT(&walk.rollup.root.children, compare_nodes);
    VEC_EACH (struct rollup_node *, node, &walk.rollup.nodes)
        VEC_SORT(&(*node)->children, compare_nodes);
    places_free(walk.places);
    intern_release(&walk.keys);
    text_release(&walk.name);
    text_release(&walk.key);
    return walk.rollup;
}

void rollup_release(struct rollup *rollup)
{
    VEC_EACH (struct rollup_node *, node, &rollup->nodes)
        VEC_RELEASE(&(*node)->children);
    VEC_RELEASE(&rollup->root.children);
    VEC_RELEASE(&rollup->nodes);
    arena_release(&rollup->arena);
}
