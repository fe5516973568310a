/* Each block walks down from the root. At each level a dimension names it, and it is counted in the
 * child of that name. */
#include "analysis/rollup/rollup.h"

#include <inttypes.h>

const char *const dimension_names[] = {
    [BY_CATEGORY] = "category",
    [BY_MODULE] = "module",
    [BY_PATTERN] = "pattern",
    [BY_LAYER] = "layer",
    [BY_OP] = "op",
    [BY_TENSOR] = "tensor",
    [BY_LINE] = "line",
    [BY_FUNCTION] = "function",
    [BY_FILE] = "file",
    [BY_STACK] = "stack",
    [BY_PHASE] = "phase",
    [BY_STEP] = "step",
    [BY_RULE] = "rule",
    [BY_SIZE] = "size",
    [BY_STREAM] = "stream",
    [BY_POOL] = "pool",
};

struct walk {
    struct rollup rollup;
    const struct trace *trace;
    const struct user_rules *rules;
    struct places *places;
    struct intern keys; /* numbered as the rollup's nodes are */
    struct arena names; /* as printed for each block; a node keeps its own copy */

    const struct block *block;
    struct rollup_node *node; /* the one that the block has reached */
    bool has_module;          /* a level above has named it */
};

static const char *tensor_name(struct walk *walk, const char *module)
{
    const struct name *name = &block_kind(walk->trace, walk->block)->name;
    const char *tensor = tensor_of_block(walk->places, walk->block, module);

    if (!tensor)
        return arena_printf(&walk->names, "(unnamed %s)",
                            category_name(walk->rules, walk->block->category));
    if (name->shape && name->dtype)
        return arena_printf(&walk->names, "%s %s %s", tensor, name->shape, name->dtype);
    return name->shape ? arena_printf(&walk->names, "%s %s", tensor, name->shape) : tensor;
}

/* For the dimensions that are no place in the code. */
static const char *name_in(struct walk *walk, enum dimension dimension)
{
    const struct trace *trace = walk->trace;
    const struct block *block = walk->block;
    uint32_t module = block_module(trace, block);
    int64_t bytes = block->requested_bytes;

    switch (dimension) {
    case BY_MODULE:
        return trace->modules.list.items[module].name;
    case BY_PATTERN:
        return trace->modules.list.items[module].pattern;
    case BY_LAYER: {
        int64_t layer = modules_layer_of(&trace->modules, module);
        return known(layer) ? arena_printf(&walk->names, "layer %" PRId64, layer) : "(no layer)";
    }
    case BY_OP:
        return operator_of_block(trace, block) ? operator_of_block(trace, block) : "(no operator)";
    case BY_TENSOR:
        return tensor_name(walk, walk->has_module ? "" : trace->modules.list.items[module].name);
    case BY_PHASE:
        if (block->phase)
            return phase_name(block->phase);
        return block->alloc_event == EVENT_BEFORE ? "(before the trace)" : "(unknown)";
    case BY_STEP:
        if (block->step)
            return arena_printf(&walk->names, "step %d", block->step);
        return block->alloc_event == EVENT_BEFORE ? "(before the trace)" : "(outside the steps)";
    case BY_RULE:
        return block_rule(trace, block)->name;
    case BY_SIZE: /* Scripts read this name, so --units does not change it. */
        return arena_printf(&walk->names, bytes < KIB ? "%s" : "%s (%" PRId64 " B)",
                            size_format_in(bytes, unit_for(bytes)).text, bytes);
    case BY_STREAM:
        return block->stream ? arena_printf(&walk->names, "stream 0x%" PRIx64, block->stream)
                             : "default stream";
    case BY_POOL:
        if (!block->pool || block->pool >= trace->pools.count)
            return "default pool";
        return arena_printf(&walk->names, "pool (%" PRId64 ", %" PRId64 ")",
                            trace->pools.items[block->pool].first,
                            trace->pools.items[block->pool].second);
    default:
        return category_name(walk->rules, block->category);
    }
}

/* As much of the block's place as the dimension tells, with its name there as the label. */
static struct place place_in(struct walk *walk, enum dimension dimension)
{
    if (dimension != BY_LINE && dimension != BY_PLAIN_LINE && dimension != BY_FUNCTION &&
        dimension != BY_FILE)
        return (struct place){.line = NO_VALUE, .label = name_in(walk, dimension)};
    const struct place *place =
        place_of_block_by(walk->places, walk->block, dimension != BY_PLAIN_LINE);

    if (!place->file)
        return (struct place){.line = NO_VALUE, .label = place->label};
    if (dimension == BY_FILE)
        return (struct place){place->file, .line = NO_VALUE, .label = place->file};
    if (dimension == BY_FUNCTION)
        return (struct place){place->file, place->function, .line = NO_VALUE,
                              .label = arena_printf(&walk->names, "%s (%s)", path_base(place->file),
                                                    place->function)};
    return *place;
}

static void count_block(struct rollup_node *node, const struct block *block)
{
    node->bytes += block->requested_bytes;
    node->blocks++;
    node->category_bytes[block->category] += block->requested_bytes;
    if (node->category_bytes[block->category] > node->category_bytes[node->category])
        node->category = block->category;
}

/* Moves the block to the child with the place's label. Files of one name stay apart. */
static void descend(struct walk *walk, enum dimension dimension, struct place place)
{
    struct rollup *rollup = &walk->rollup;

    place.label = intern_string(&rollup->strings, place.label);
    place.file = intern_string(&rollup->strings, place.file);
    uintptr_t key[] = {(uintptr_t)walk->node, dimension, (uintptr_t)place.label,
                       (uintptr_t)place.file};
    uint32_t number = intern_bytes(&walk->keys, key, sizeof key);

    if (number == rollup->nodes.count) {
        struct rollup_node *node = arena_alloc(&rollup->strings.arena, sizeof *node);
        place.function = intern_string(&rollup->strings, place.function);
        *node = (struct rollup_node){dimension, place, block_module(walk->trace, walk->block),
                                     .category = walk->block->category};
        ARENA_PUSH(&rollup->strings.arena, &walk->node->children, node);
        ARENA_PUSH(&rollup->strings.arena, &rollup->nodes, node);
    }
    walk->node = rollup->nodes.items[number];
    count_block(walk->node, walk->block);
}

static void descend_stack(struct walk *walk)
{
    struct block_stack stack;

    stack_of_block(walk->places, walk->block, &stack);
    for (size_t i = 0; i < stack.count; i++)
        descend(walk, BY_STACK, stack.places[i]);
}

static int compare_nodes(const void *left, const void *right)
{
    const struct rollup_node *a = *(struct rollup_node *const *)left;
    const struct rollup_node *b = *(struct rollup_node *const *)right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : strcmp(a->place.label, b->place.label);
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
            if (dimensions[i] == BY_STACK)
                descend_stack(&walk);
            else
                descend(&walk, dimensions[i], place_in(&walk, dimensions[i]));
            walk.has_module |= dimensions[i] == BY_MODULE || dimensions[i] == BY_PATTERN;
        }
    }
    VEC_SORT(&walk.rollup.root.children, compare_nodes);
    VEC_EACH_POINTER (struct rollup_node, node, &walk.rollup.nodes)
        VEC_SORT(&node->children, compare_nodes);
    places_free(walk.places);
    intern_release(&walk.keys);
    arena_release(&walk.names);
    return walk.rollup;
}

void rollup_release(struct rollup *rollup)
{
    intern_release(&rollup->strings);
}
