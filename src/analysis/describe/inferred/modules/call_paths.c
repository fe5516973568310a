#include "analysis/describe/inferred/modules/call_paths.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"

/* Real models nest about ten deep. What lies deeper counts as part of the module at this depth. */
enum { MOST_HOPS = 32 };

/* A stack names no class. PyTorch's modules are known by the function that they call, or else by
 * their file, and others by the place of their code. */
static const char *type_of(struct call_paths *paths, struct stack stack, size_t position,
                           enum module_sort sort)
{
    const struct place *place = &paths->places[stack.frames[position]], *inner = NULL;
    const char *base = path_base(place->file);

    if (sort == SORT_SEQUENTIAL)
        return "Sequential";
    if (!starts_with(place->file, "torch/") || sort == SORT_OWN)
        return arena_printf(&paths->arena, "%s:%" PRId64, base, place->line);
    while (position && (!inner || !inner->label))
        inner = &paths->places[stack.frames[--position]];
    if (inner && same_string(inner->file, "torch/nn/functional.py"))
        return inner->function;
    return arena_strndup(&paths->arena, base, strcspn(base, "."));
}

/* How many of the innermost frames run under torch.compile. The `forward` frames among them may be
 * those of tracing, or stand for whole graphs, so they would show false layers. */
static size_t count_compiled(struct call_paths *paths, struct stack stack)
{
    size_t outermost = 0;
    bool is_compiled = false;

    for (size_t i = 0; i < stack.depth; i++) {
        enum module_sort sort = paths->frames[stack.frames[i]].sort;
        is_compiled |= sort == SORT_COMPILED;
        if (is_compiled && (sort == SORT_COMPILED || sort == SORT_DYNAMO))
            outermost = i + 1;
    }
    return outermost;
}

static uint32_t site_number(struct call_paths *paths, uint64_t calling_lines, const char *file)
{
    uint64_t key[] = {calling_lines, (uintptr_t)file};

    return intern_bytes(&paths->sites, key, sizeof key);
}

static size_t find_hops(struct call_paths *paths, struct stack stack, struct hop *hops)
{
    size_t depth = 0, compiled = count_compiled(paths, stack);
    const struct place *caller = NULL;
    uint64_t lines = 0;
    bool in_function = false; /* an autograd Function, whose `forward` is no module's */

    for (size_t i = stack.depth; i-- > compiled && depth < MOST_HOPS - 1;) {
        const struct frame *frame = stacks_frame(paths->stacks, stack.frames[i]);
        const struct place *place = &paths->places[stack.frames[i]];
        enum module_sort sort = paths->frames[stack.frames[i]].sort;
        bool is_hop = sort && sort < SORT_COMPILED && !in_function;
        if (is_hop) {
            hops[depth++] = (struct hop){
                site_number(paths, lines, frame->file), stack.frames[i], frame->line, sort, caller,
                type_of(paths, stack, i, sort)};
            lines = 0;
            caller = NULL;
        }
        if (is_hop || !place->is_plumbing)
            lines = hash_mix(lines, stack.frames[i]);
        caller = place->is_plumbing ? caller : place;
        in_function =
            sort == SORT_FUNCTION || (in_function && strcmp(frame->function, "forward") != 0);
    }
    if (compiled)
        hops[depth++] = (struct hop){site_number(paths, lines, NULL),
                                     stack.frames[compiled - 1],
                                     0,
                                     SORT_COMPILED,
                                     caller,
                                     "compiled code"};
    return depth;
}

const struct call_path *call_path_of(struct call_paths *paths, uint32_t stack)
{
    if (!paths->by_stack[stack]) {
        struct hop hops[MOST_HOPS];
        size_t depth = find_hops(paths, stacks_get(paths->stacks, stack), hops);
        struct call_path *path = arena_alloc(&paths->arena, sizeof *path + depth * sizeof *hops);
        path->depth = depth;
        memcpy(path->hops, hops, depth * sizeof *hops);
        paths->by_stack[stack] = path;
    }
    return paths->by_stack[stack];
}
