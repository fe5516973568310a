/* Which layer a backward pass is in, told without stacks from what it frees.
 *
 * A forward pass is a row of parts: the layers' calls, and what a model does between them. A block
 * is "saved" if a backward pass frees it, which happens when the last operation that needs it has
 * been differentiated. Autograd goes through the parts in reverse. So a part's backward ends when
 * its saved blocks and its input are gone, and the backward of the part before it begins. */
#include "analysis/describe/modules/modules.h"

struct part {
    struct layer_call call; /* between layers, its layer is -1 and its module the model */
    int32_t own_end;        /* the last free of a saved block but its result; -1 if there is none */
    int32_t result_end;     /* the free of its result, if that is saved; else -1 */
    int32_t first_saved;    /* the first free of any saved block; else -1 */
    uint32_t owner;         /* the module that gets the blocks of its backward */
};

typedef VEC(struct part) part_list;

static const struct pass *backward_at(const struct trace *trace, int32_t event)
{
    const struct pass *pass = pass_at(&trace->description.passes, event);

    return pass_is(pass, PHASE_BACKWARD) ? pass : NULL;
}

/* Finds the part's result. Backward needs it before the part's other saved blocks, so it is the
 * saved block that is freed first. If a later block that is not saved outlives the part, and is not
 * much smaller, that is the result instead. */
static void study_part(const struct trace *trace, struct part *part)
{
    const struct block *result = NULL;
    int32_t last = part->first_saved = -1;

    BLOCKS_BETWEEN (block, trace, part->call.first_event, part->call.last_event) {
        if (block->free_event <= part->call.last_event || block->category == CATEGORY_WORKSPACE)
            continue;
        if (!backward_at(trace, block->free_event)) {
            if (block->category != CATEGORY_KV_CACHE &&
                (!result || block->requested_bytes >= result->requested_bytes / SLIGHT_RATIO))
                result = block;
            continue;
        }
        if (last < 0 || block->free_event < part->first_saved) {
            part->first_saved = block->free_event;
            result = block;
        }
        last = (int32_t)larger(last, block->free_event);
    }
    part->call.result = result ? (int32_t)(result - trace->blocks.items) : -1;
    part->result_end = result && result->free_event == part->first_saved ? part->first_saved : -1;
    part->own_end = last == part->result_end ? -1 : last;
}

static void find_parts(const struct module_search *search, const struct forward_pass *pass,
                       part_list *parts)
{
    struct part *open = NULL;

    BLOCKS_BETWEEN (block, search->trace, pass->first, pass->last) {
        uint32_t module = search->outlines.items[block_module(search->trace, block)].part;
        if (open && open->call.module == module)
            continue;
        if (open)
            open->call.last_event = block->alloc_event - 1;
        int32_t layer = (int32_t)larger(search->modules->list.items[module].layer, -1);
        open = ARENA_PUSH(search->scratch, parts,
                          (struct part){.call = {layer, module, pass->number, block->alloc_event,
                                                 pass->last, -1, -1, -1}});
    }
}

static int32_t end_of_backward(const struct part *part, const struct part *before)
{
    if (!before || before->call.pass != part->call.pass)
        return (int32_t)larger(part->own_end, part->result_end);
    /* A checkpointed layer saves nothing but its input. */
    if (part->own_end < 0 && part->call.layer >= 0)
        return before->first_saved;
    return (int32_t)larger(part->own_end, before->result_end);
}

static void find_backward_ranges(const struct module_search *search, const part_list *parts)
{
    struct map reached = {0}; /* by backward pass: the last event that a part has taken */
    bool skipped_layer = false;

    for (size_t i = parts->count; i-- > 0;) {
        struct part *part = &parts->items[i];
        int32_t end = end_of_backward(part, i ? part - 1 : NULL);
        const struct pass *pass = backward_at(search->trace, end);
        int64_t *taken = pass ? map_at(&reached, (uint64_t)pass->first, pass->first - 1) : NULL;
        if (i + 1 < parts->count && part[1].call.pass != part->call.pass)
            skipped_layer = false;
        if (!taken || end <= *taken) {
            skipped_layer |= part->call.layer >= 0;
            continue;
        }
        part->call.backward_first = (int32_t)*taken + 1;
        *taken = part->call.backward_last = end;
        /* Layers that are checkpointed or offloaded together cannot be told apart. */
        part->owner =
            skipped_layer ? search->outlines.items[part->call.module].model : part->call.module;
        skipped_layer = false;
    }
    map_release(&reached);
}

static int by_backward(const void *a, const void *b)
{
    return COMPARE(((const struct part *)a)->call.backward_last,
                   ((const struct part *)b)->call.backward_last);
}

/* Under autocast a gradient is widened after the frees of its operation, and its 16-bit form goes
 * at once. NULL if the block is no such gradient. */
static const struct block *narrow_form(const struct trace *trace, const struct block *block)
{
    size_t next = (size_t)block->alloc_event + 1;

    if (block->category != CATEGORY_GRADIENTS || next == trace->events.count ||
        !action_is_about_block(trace->events.items[next].action))
        return NULL;
    const struct block *narrow = &trace->blocks.items[trace->events.items[next].index];

    return narrow < block && narrow->phase == PHASE_BACKWARD &&
                   2 * narrow->requested_bytes == block->requested_bytes
               ? narrow
               : NULL;
}

static void place_backward_blocks(const struct module_search *search, part_list *parts)
{
    const struct trace *trace = search->trace;
    uint32_t *of_block = search->modules->of_block;
    const struct part *all = parts->items;
    size_t next = 0;

    VEC_SORT(parts, by_backward);
    for (size_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        if ((block->phase != PHASE_BACKWARD && block->phase != PHASE_RECOMPUTE) ||
            block_kind(trace, block)->known)
            continue;
        while (next < parts->count && all[next].call.backward_last < block->alloc_event)
            next++;
        const struct block *narrow = narrow_form(trace, block);
        if (narrow)
            of_block[i] = block_module(trace, narrow);
        else if (next < parts->count && all[next].call.backward_first <= block->alloc_event)
            of_block[i] = all[next].owner;
        else if (next && backward_at(trace, all[next - 1].call.backward_last) ==
                             backward_at(trace, block->alloc_event))
            of_block[i] = search->outlines.items[all[next - 1].owner].model;
    }
}

void modules_follow_passes(struct module_search *search)
{
    part_list parts = {0};

    VEC_EACH (const struct forward_pass, pass, &search->passes)
        if (pass->is_whole)
            find_parts(search, pass, &parts);
    VEC_EACH (struct part, part, &parts)
        study_part(search->trace, part);
    find_backward_ranges(search, &parts);
    VEC_EACH (const struct part, part, &parts)
        if (part->call.layer >= 0)
            VEC_PUSH(&search->modules->calls, part->call);
    place_backward_blocks(search, &parts);
}
