/* The tree of modules from a bare snapshot.
 *
 * Each forward pass is cut into nested calls. Within one call of a parent, every call of a child is
 * another module; in the next pass the same calls are the same modules again. So a module that is
 * called twice counts as two, and two models of one class count as one. Calls that have a line in
 * common are of one class. */
#include <inttypes.h>

#include "analysis/describe/inferred/modules/call_paths.h"
#include "analysis/describe/modules/modules.h"
#include "base/hash.h"

/* More calls than this from one parent are a loop over time or data, and stay with the parent. */
enum { MOST_CHILDREN = 1000 };

struct node {
    const struct hop *hop; /* of its first allocation */
    VEC(uint32_t) children;
    uint64_t parent_call; /* the last in which it ran */
};

struct builder {
    struct module_search *search;
    struct call_paths paths;
    VEC(struct node) nodes; /* by module */
    uint32_t *class_of;     /* by frame: another frame of its class, or at last itself */
    uint64_t calls;
};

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

static uint32_t add_child(struct builder *builder, uint32_t parent, const struct hop *hop)
{
    struct module_search *search = builder->search;
    struct arena *arena = &search->modules->arena;
    struct outline outline = {.is_container = hop->sort == SORT_SEQUENTIAL,
                              .is_looped = search->outlines.items[parent].is_container};
    struct module module = {.parent = parent, .type = arena_strdup(arena, hop->type)};
    size_t at_site = 0, of_label = 0;

    if (builder->nodes.items[parent].children.count == MOST_CHILDREN)
        return parent;
    VEC_EACH (const uint32_t, child, &builder->nodes.items[parent].children) {
        const struct hop *other = builder->nodes.items[*child].hop;
        at_site += other->site == hop->site;
        of_label += other->caller == hop->caller;
        search->outlines.items[*child].is_looped |= other->site == hop->site;
    }
    outline.is_looped |= at_site > 0;
    module.label = hop->caller ? arena_printf(arena, "%s:%" PRId64, path_base(hop->caller->file),
                                              hop->caller->line)
                               : "";
    if (of_label || !hop->caller)
        module.label = arena_printf(arena, "%s#%zu", module.label, of_label + 1);
    uint32_t added = module_add(search, module, outline);
    VEC_PUSH(&builder->nodes, (struct node){.hop = hop});
    VEC_PUSH(&builder->nodes.items[parent].children, added);
    return added;
}

/* The first child that has not run yet in this call of its parent, and that is called from the same
 * site or, failing that, is of the same class: training and evaluation may take different lines. */
static uint32_t next_child(struct builder *builder, uint32_t parent, uint64_t call,
                           const struct hop *hop)
{
    uint32_t found = NO_MODULE;

    VEC_EACH (const uint32_t, child, &builder->nodes.items[parent].children) {
        const struct node *node = &builder->nodes.items[*child];
        if (parent != NO_MODULE && node->parent_call == call)
            continue;
        if (node->hop->site == hop->site) {
            found = *child;
            break;
        }
        if (!found && is_same_class(builder, node->hop, hop))
            found = *child;
    }
    found = found ? found : add_child(builder, parent, hop);
    if (found != parent)
        builder->nodes.items[found].parent_call = call;
    return found;
}

static bool has_site(const struct allocation *allocation, size_t depth, uint32_t site)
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
        if (child != module)
            place_call(builder, pass, child, items + first, end - first, depth + 1);
    }
}

static void place_pass(struct builder *builder, const struct forward_pass *pass)
{
    const struct module_search *search = builder->search;
    size_t count = pass->end - pass->first;
    struct allocation *items = xcalloc(count, sizeof *items);

    for (size_t i = 0; i < count; i++) {
        items[i].block = &search->trace->blocks.items[search->made.items[pass->first + i]];
        items[i].path = call_path_of(&builder->paths, items[i].block->stack);
    }
    place_call(builder, pass, NO_MODULE, items, count, 0);
    free(items);
}

/* A pass with the same stacks as an earlier one has the same modules. Most are such. */
static void place_whole_passes(struct builder *builder)
{
    const struct module_search *search = builder->search;
    const uint32_t *made = search->made.items;
    uint32_t *of_block = search->modules->of_block;
    struct map earlier = {0};

    VEC_EACH (const struct forward_pass, pass, &search->passes) {
        uint64_t hash = pass->end - pass->first;
        if (!pass->is_whole)
            continue;
        for (size_t i = pass->first; i < pass->end; i++)
            hash = hash_mix(hash, search->trace->blocks.items[made[i]].stack);
        size_t same = (size_t)*map_at(&earlier, hash, (int64_t)pass->first);
        if (same == pass->first)
            place_pass(builder, pass);
        for (size_t i = pass->first; same != pass->first && i < pass->end; i++)
            of_block[made[i]] = of_block[made[same + i - pass->first]];
    }
    map_release(&earlier);
}

/* For a block whose place in its pass is not known: the innermost module that alone fits its stack.
 * Only a trace without a whole pass gets its modules this way. */
static uint32_t place_uncounted(struct builder *builder, const struct call_path *path)
{
    uint32_t module = NO_MODULE;

    for (const struct hop *hop = path->hops; hop < path->hops + path->depth; hop++) {
        uint32_t found = NO_MODULE;
        VEC_EACH (const uint32_t, child, &builder->nodes.items[module].children) {
            const struct hop *other = builder->nodes.items[*child].hop;
            if (other->site != hop->site && (module || !is_same_class(builder, other, hop)))
                continue;
            if (found)
                return module;
            found = *child;
        }
        if (!found && builder->calls)
            return module;
        module = found ? found : add_child(builder, module, hop);
    }
    return module;
}

static void place_the_rest(struct builder *builder)
{
    const struct module_search *search = builder->search;
    const struct trace *trace = search->trace;
    uint32_t *of_block = search->modules->of_block;

    VEC_EACH (const struct forward_pass, pass, &search->passes)
        for (size_t i = pass->first; !pass->is_whole && i < pass->end; i++) {
            uint32_t stack = trace->blocks.items[search->made.items[i]].stack;
            of_block[search->made.items[i]] =
                place_uncounted(builder, call_path_of(&builder->paths, stack));
        }
    for (size_t i = 0; trace->digest.history != HISTORY_WHOLE && i < trace->blocks.count; i++)
        if (trace->blocks.items[i].alloc_event == EVENT_BEFORE)
            of_block[i] = place_uncounted(
                builder, call_path_of(&builder->paths, trace->blocks.items[i].stack));
}

void modules_from_stacks(struct module_search *search)
{
    const struct stacks *stacks = &search->trace->snapshot->stacks;
    size_t frames = stacks_frame_count(stacks);
    struct builder builder = {search,
                              {stacks, search->code->frames,
                               search->trace->description.places.items,
                               .by_stack = xcalloc(stacks_count(stacks) + 1, sizeof(void *))},
                              .class_of = xcalloc(frames + 1, sizeof *builder.class_of)};

    for (uint32_t frame = 0; frame < frames; frame++)
        builder.class_of[frame] = frame;
    VEC_PUSH(&builder.nodes, (struct node){0});
    place_whole_passes(&builder);
    place_the_rest(&builder);
    for (size_t module = 0; module < builder.nodes.count; module++) {
        const struct hop *hop = builder.nodes.items[module].hop;
        if (hop && (hop->sort == SORT_OWN || hop->sort == SORT_SEQUENTIAL))
            search->outlines.items[module].kind = find_class(&builder, hop->frame) + 1;
        VEC_RELEASE(&builder.nodes.items[module].children);
    }
    VEC_RELEASE(&builder.nodes);
    free(builder.paths.by_stack);
    intern_release(&builder.paths.sites);
    arena_release(&builder.paths.arena);
    free(builder.class_of);
}
