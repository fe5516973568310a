#include "analysis/rollup/rollup.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/categories/categories.h"
#include "analysis/stacks/frames.h"

/* A deeper stack is a runaway recursion, and its innermost frames tell enough. */
enum { MOST_FRAMES = 100 };

static const struct place nowhere = {.line = NO_VALUE};

const char *dimension_name(enum dimension dimension)
{
    static const char *const names[DIMENSION_COUNT] = {
        "category", "line", "function", "file",   "stack", "phase",
        "step",     "rule", "size",     "stream", "pool",
    };

    return names[dimension];
}

/* Counts the block in the child named `rollup->name`. Files of one name stay apart. */
static struct rollup_node *descend(struct rollup *rollup, struct rollup_node *parent,
                                   enum dimension dimension, struct place place,
                                   const struct block *block)
{
    text_clear(&rollup->key);
    text_append(&rollup->key, (const char *)&parent, sizeof parent);
    text_append(&rollup->key, (const char *)&dimension, sizeof dimension);
    text_append(&rollup->key, rollup->name.bytes, rollup->name.length);
    text_puts(&rollup->key, place.file ? place.file : "");
    uint32_t number = intern_bytes(&rollup->keys, rollup->key.bytes, rollup->key.length);
    if (number == rollup->nodes.count) {
        struct rollup_node *added = arena_alloc(&rollup->arena, sizeof *added);
        *added = (struct rollup_node){arena_strdup(&rollup->arena, text_string(&rollup->name)),
                                      dimension, place, .category = block->category};
        VEC_PUSH(&rollup->nodes, added);
        VEC_PUSH(&parent->children, added);
    }
    struct rollup_node *node = rollup->nodes.items[number];
    uint64_t first_key = (uint64_t)number * MAX_CATEGORIES;
    int64_t own = *map_at(&rollup->category_bytes, first_key + block->category, 0) +=
        block->requested_bytes;
    if (own > *map_at(&rollup->category_bytes, first_key + (uint64_t)node->category, 0))
        node->category = block->category;
    node->bytes += block->requested_bytes;
    node->blocks++;
    text_clear(&rollup->name);
    return node;
}

/* Names the operation that allocated: PyTorch's innermost Python frame, or autograd's node. */
static bool name_operation(struct rollup *rollup, struct stack stack)
{
    static const char node_prefix[] = "torch::autograd::generated::";

    for (size_t i = 0; i < stack.depth && !place_of_frame(rollup->places, stack.frames[i]); i++) {
        const struct frame *frame = stacks_frame(&rollup->trace->snapshot->stacks, stack.frames[i]);
        if (frame_is_python(frame)) {
            text_printf(&rollup->name, "%s:%" PRId64 " (%s)",
                        path_base(frame_file(frame, &rollup->key)), frame->line, frame->function);
            return true;
        }
        if (starts_with(frame->function, node_prefix) && strstr(frame->function, "::apply(")) {
            const char *name = frame->function + strlen(node_prefix);
            text_append(&rollup->name, name, strcspn(name, ":"));
            return true;
        }
    }
    return false;
}

static struct rollup_node *descend_stack(struct rollup *rollup, struct rollup_node *node,
                                         const struct block *block)
{
    struct stack stack = stacks_get(&rollup->trace->snapshot->stacks, block->stack);
    const struct place *places[MOST_FRAMES];
    size_t count = 0;

    for (size_t i = 0; i < stack.depth && count < MOST_FRAMES; i++)
        if ((places[count] = place_of_frame(rollup->places, stack.frames[i])))
            count++;
    if (!count) {
        text_puts(&rollup->name, place_of_block(rollup->places, block)->label);
        node = descend(rollup, node, BY_STACK, nowhere, block);
    }
    while (count-- > 0) {
        text_puts(&rollup->name, places[count]->label);
        node = descend(rollup, node, BY_STACK, *places[count], block);
    }
    return name_operation(rollup, stack) ? descend(rollup, node, BY_STACK, nowhere, block) : node;
}

static struct place name_place(struct rollup *rollup, enum dimension dimension,
                               const struct block *block)
{
    struct place place = *place_of_block(rollup->places, block);

    if (!place.file || dimension == BY_LINE) {
        text_puts(&rollup->name, place.label);
        return place.file ? place : nowhere;
    }
    if (dimension == BY_FUNCTION)
        text_printf(&rollup->name, "%s (%s)", path_base(place.file), place.function);
    else
        text_puts(&rollup->name, place.file);
    return (struct place){place.file, dimension == BY_FUNCTION ? place.function : NULL, NO_VALUE,
                          NULL};
}

static void name_property(struct rollup *rollup, enum dimension dimension,
                          const struct block *block)
{
    struct text *name = &rollup->name;
    const char *older = block->alloc_event == EVENT_BEFORE ? "(before the trace)" : NULL;

    if (dimension == BY_CATEGORY)
        text_puts(name, category_name(rollup->rules, block->category));
    else if (dimension == BY_RULE)
        text_puts(name, rule_info(block->rule).name);
    else if (dimension == BY_PHASE)
        text_puts(name, block->phase ? phase_name(block->phase) : older ? older : "(unknown)");
    else if (dimension == BY_STEP && block->step)
        text_printf(name, "step %d", block->step);
    else if (dimension == BY_STEP)
        text_puts(name, older ? older : "(outside the steps)");
    else if (dimension == BY_SIZE && block->requested_bytes < KIB)
        text_puts(name, SIZE_TEXT(block->requested_bytes));
    else if (dimension == BY_SIZE)
        text_printf(name, "%s (%" PRId64 " B)", SIZE_TEXT(block->requested_bytes),
                    block->requested_bytes);
    else if (dimension == BY_STREAM && block->stream)
        text_printf(name, "stream 0x%" PRIx64, block->stream);
    else if (dimension == BY_POOL && block->pool && block->pool < rollup->trace->pools.count)
        text_printf(name, "pool (%" PRId64 ", %" PRId64 ")",
                    rollup->trace->pools.items[block->pool].first,
                    rollup->trace->pools.items[block->pool].second);
    else
        text_printf(name, "default %s", dimension_name(dimension));
}

void rollup_add(struct rollup *rollup, const struct block *block, const enum dimension *dimensions,
                size_t dimension_count)
{
    struct rollup_node *node = &rollup->root;

    node->bytes += block->requested_bytes;
    node->blocks++;
    for (size_t i = 0; i < dimension_count; i++) {
        enum dimension dimension = dimensions[i];
        if (dimension == BY_STACK) {
            node = descend_stack(rollup, node, block);
        } else if (dimension == BY_LINE || dimension == BY_FUNCTION || dimension == BY_FILE) {
            node = descend(rollup, node, dimension, name_place(rollup, dimension, block), block);
        } else {
            name_property(rollup, dimension, block);
            node = descend(rollup, node, dimension, nowhere, block);
        }
    }
}

static int compare_nodes(const void *left, const void *right)
{
    const struct rollup_node *a = *(struct rollup_node *const *)left;
    const struct rollup_node *b = *(struct rollup_node *const *)right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

void rollup_finish(struct rollup *rollup)
{
    VEC_SORT(&rollup->root.children, compare_nodes);
    VEC_EACH (struct rollup_node *, node, &rollup->nodes)
        VEC_SORT(&(*node)->children, compare_nodes);
}

void rollup_release(struct rollup *rollup)
{
    VEC_EACH (struct rollup_node *, node, &rollup->nodes)
        VEC_RELEASE(&(*node)->children);
    VEC_RELEASE(&rollup->root.children);
    VEC_RELEASE(&rollup->nodes);
    intern_release(&rollup->keys);
    map_release(&rollup->category_bytes);
    text_release(&rollup->name);
    text_release(&rollup->key);
    arena_release(&rollup->arena);
}
