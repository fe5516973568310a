#include "analysis/describe/inferred/modules/call_paths.h"

#include <string.h>

#include "base/hash.h"

/* Real models nest about ten deep. What lies deeper counts as part of the module at this depth. */
enum { MOST_HOPS = 32 };

/* The `forward` frames under torch.compile may be those of tracing, or stand for whole graphs, and
 * would show false layers. So all compiled code is one hop. */
const struct call_path *call_path_of(const struct module_search *search, uint32_t number)
{
    const struct stacks *stacks = &search->trace->snapshot->stacks;
    struct stack stack = stacks_get(stacks, number);
    size_t depth = 0, compiled = search->code->stacks[number].compiled_depth;
    struct hop hops[MOST_HOPS];
    const struct place *caller = NULL;
    uint64_t lines = 0;
    bool in_function = false; /* an autograd Function, whose `forward` is no module's */

    for (size_t i = stack.depth; i-- > compiled && depth < MOST_HOPS - 1;) {
        const struct frame *frame = stacks_frame(stacks, stack.frames[i]);
        const struct place *place = &search->trace->description.places.items[stack.frames[i]];
        enum module_sort sort = search->code->frames[stack.frames[i]].sort;
        bool is_hop = sort && sort < SORT_COMPILED && !in_function;
        if (depth && !hops[depth - 1].callee && place->label)
            hops[depth - 1].callee = place;
        if (is_hop) {
            hops[depth++] = (struct hop){hash_mix(lines, (uintptr_t)frame->file),
                                         stack.frames[i],
                                         frame->line,
                                         sort,
                                         caller,
                                         NULL};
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
        hops[depth++] =
            (struct hop){lines, stack.frames[compiled - 1], 0, SORT_COMPILED, caller, NULL};
    struct call_path *path = arena_alloc(search->scratch, sizeof *path + depth * sizeof *hops);

    path->depth = depth;
    memcpy(path->hops, hops, depth * sizeof *hops);
    return path;
}
