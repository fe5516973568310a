/* The tree of modules from a bare snapshot.
 *
 * Each forward pass is cut into nested calls. Within one call of a parent, every call of a child is
 * another module; in the next pass the same calls are the same modules again. So a module that is
 * called twice counts as two, and two models of one class count as one. Calls that have a line in
 * common are of one class. */
#include <inttypes.h>

#include "analysis/describe/inferred/modules/call_paths.h"
#include "base/hash.h"

/* More calls than this from one parent are a loop over time or data, and stay with the parent. */
enum { MOST_CHILDREN = 1000 };

struct builder {
    struct module_search *search;
    const struct call_path **paths; /* by stack; NULL until it is needed */
    uint32_t *class_of;             /* by frame: another frame of its class, or at last itself */
    uint64_t calls;                 /* of modules, so far */
};

static const struct call_path *path_of(struct builder *builder, const struct block *block)
{
    const struct call_path **path = &builder->paths[block->stack];

    return *path = *path ? *path : call_path_of(builder->search, block->stack);
}

static uint32_t find_class(const struct builder *builder, uint32_t frame)
{
    uint32_t *class_of = builder->class_of;

    while (class_of[frame] != frame)
        frame = class_of[frame] = class_of[class_of[frame]];
    return frame;
}

static void join_classes(const struct builder *builder, const struct allocation *items,
                         size_t count, size_t depth)
{
    for (size_t i = 1; i < count; i++)
        builder->class_of[find_class(builder, items[i].path->hops[depth].frame)] =
            find_class(builder, items->path->hops[depth].frame);
}

static bool is_same_class(const struct builder *builder, const struct hop *a, const struct hop *b)
{
    return a->sort == SORT_OWN && find_class(builder, a->frame) == find_class(builder, b->frame);
}

/* A stack names no class. PyTorch's modules are known by the function that they call, or else by
 * their file, and others by the place of their code: "layer_norm", "linear", "gpt.py:71". */
static const char *type_of(const struct module_search *search, const struct hop *hop)
{
    const char *file = search->trace->description.places.items[hop->frame].file,
               *base = path_base(file);

    if (hop->sort == SORT_SEQUENTIAL || hop->sort == SORT_COMPILED)
        return hop->sort == SORT_SEQUENTIAL ? "Sequential" : "compiled code";
    if (!starts_with(file, "torch/") || hop->sort == SORT_OWN)
        return arena_printf(&search->modules->arena, "%s:%" PRId64, base, hop->line);
    if (hop->callee && same_string(hop->callee->file, "torch/nn/functional.py"))
        return arena_strdup(&search->modules->arena, hop->callee->function);
    return arena_strndup(&search->modules->arena, base, strcspn(base, "."));
}

static uint32_t add_child(struct module_search *search, uint32_t parent, const struct hop *hop)
{
    struct arena *arena = &search->modules->arena;
    const struct outline *outer = &search->outlines.items[parent];
    struct outline outline = {
        .is_container = hop->sort == SORT_SEQUENTIAL, .is_looped = outer->is_container, .hop = hop};
    size_t of_label = 0;

    if (outer->children.count == MOST_CHILDREN)
        return parent;
    VEC_EACH (const uint32_t, child, &outer->children) {
        struct outline *sibling = &search->outlines.items[*child];
        of_label += sibling->hop->caller == hop->caller;
        if (sibling->hop->site == hop->site)
            sibling->is_looped = outline.is_looped = true;
    }
    struct module module = {.type = type_of(search, hop),
                            .parent = parent,
                            .parameter_count = NO_VALUE,
                            .called = NO_VALUE};

    module.label = hop->caller ? arena_printf(arena, "%s:%" PRId64, path_base(hop->caller->file),
                                              hop->caller->line)
                               : "";
    if (of_label || !hop->caller)
        module.label = arena_printf(arena, "%s#%zu", module.label, of_label + 1);
    return module_add(search, module, outline);
}

/* The first child that has not run yet in this call of its parent, and that is called from the same
 * site or, failing that, is of the same class: training and evaluation may take different lines. */
static uint32_t next_child(struct builder *builder, uint32_t parent, uint64_t call,
                           const struct hop *hop)
{
    struct module_search *search = builder->search;
    uint32_t found = NO_MODULE;

    VEC_EACH (const uint32_t, child, &search->outlines.items[parent].children) {
        const struct outline *other = &search->outlines.items[*child];
        if (parent != NO_MODULE && other->parent_call == call)
            continue;
        if (other->hop->site == hop->site)
            return *child;
        if (!found && is_same_class(builder, other->hop, hop))
            found = *child;
    }
    return found ? found : add_child(search, parent, hop);
}

static bool has_site(const struct allocation *allocation, size_t depth, uint64_t site)
{
    return allocation->path->depth > depth && allocation->path->hops[depth].site == site;
}

/* The allocations are those of one call of `module`, whose children are at `depth` in the paths. */
static void place_call(struct builder *builder, const struct forward_pass *pass, uint32_t module,
                       struct allocation *items, size_t count, size_t depth)
{
    const struct block *blocks = builder->search->trace->blocks.items;
    uint64_t call = ++builder->calls;

    for (size_t i = 0; i < count; i++)
        builder->search->modules->of_block[items[i].block - blocks] = module;
    for (size_t first = 0, end = 1, run_end = 0; first < count; first = end++) {
        if (items[first].path->depth <= depth)
            continue;
        const struct hop *hop = &items[first].path->hops[depth];
        if (first >= run_end) {
            for (run_end = end; run_end < count && has_site(&items[run_end], depth, hop->site);)
                run_end++;
            if (call_starts_mark(items + first, run_end - first, depth, pass->leads_to_backward))
                join_classes(builder, items + first, run_end - first, depth);
        }
        while (end < run_end && !(items[end].starts >> depth & 1))
            end++;
        join_classes(builder, items + first, end - first, depth);
        uint32_t child = next_child(builder, module, call, hop);
        if (child == module)
            continue;
        builder->search->outlines.items[child].parent_call = call;
        place_call(builder, pass, child, items + first, end - first, depth + 1);
    }
}

/* A pass with the same stacks as an earlier one has the same modules. Most are such. */
static void place_whole_passes(struct builder *builder)
{
    const struct module_search *search = builder->search;
    const struct trace *trace = search->trace;
    uint32_t *of_block = search->modules->of_block;
    VEC(struct allocation) made = {0};
    struct map earlier = {0};

    VEC_EACH (const struct forward_pass, pass, &search->passes) {
        uint64_t hash = 0;
        size_t i = made.count = 0;
        if (!pass->is_whole)
            continue;
        BLOCKS_BETWEEN (block, trace, pass->first, pass->last) {
            hash = hash_mix(hash, block->stack);
            VEC_PUSH(&made, (struct allocation){block, path_of(builder, block), 0});
        }
        const struct forward_pass *same = search->passes.items;
        same += *map_at(&earlier, hash, pass - same);
        if (same == pass)
            place_call(builder, pass, NO_MODULE, made.items, made.count, 0);
        else
            BLOCKS_BETWEEN (twin, trace, same->first, same->last)
                if (i < made.count)
                    of_block[made.items[i++].block - trace->blocks.items] =
                        block_module(trace, twin);
    }
    VEC_RELEASE(&made);
    map_release(&earlier);
}

/* For a block whose place in its pass is not known: the innermost module that alone fits its stack.
 * Only a trace without a whole pass gets its modules this way. */
static uint32_t place_uncounted(struct builder *builder, const struct block *block)
{
    const struct call_path *path = path_of(builder, block);
    uint32_t module = NO_MODULE;

    for (const struct hop *hop = path->hops; hop < path->hops + path->depth; hop++) {
        uint32_t found = NO_MODULE;
        VEC_EACH (const uint32_t, child, &builder->search->outlines.items[module].children) {
            const struct hop *other = builder->search->outlines.items[*child].hop;
            if (other->site != hop->site && (module || !is_same_class(builder, other, hop)))
                continue;
            if (found)
                return module;
            found = *child;
        }
        if (!found && builder->calls)
            return module;
        module = found ? found : add_child(builder->search, module, hop);
    }
    return module;
}

void modules_from_stacks(struct module_search *search)
{
    const struct trace *trace = search->trace;
    size_t frames = trace->description.places.count, stacks = trace->description.origins.count;
    uint32_t *of_block = search->modules->of_block;
    struct builder builder = {search, arena_alloc(search->scratch, stacks * sizeof(void *)),
                              arena_alloc(search->scratch, frames * sizeof(uint32_t)), 0};

    for (uint32_t frame = 0; frame < frames; frame++)
        builder.class_of[frame] = frame;
    place_whole_passes(&builder);
    VEC_EACH (const struct forward_pass, pass, &search->passes)
        if (!pass->is_whole)
            BLOCKS_BETWEEN (block, trace, pass->first, pass->last)
                of_block[block - trace->blocks.items] = place_uncounted(&builder, block);
    for (size_t i = 0; trace->digest.history != HISTORY_WHOLE && i < trace->blocks.count; i++)
        if (trace->blocks.items[i].alloc_event == EVENT_BEFORE)
            of_block[i] = place_uncounted(&builder, &trace->blocks.items[i]);
    VEC_EACH (struct outline, module, &search->outlines)
        if (module->hop && (module->hop->sort == SORT_OWN || module->is_container))
            module->kind = find_class(&builder, module->hop->frame) + 1;
}
