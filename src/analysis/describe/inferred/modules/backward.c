/* Which layer a backward pass is in, told without stacks from what it frees.
 *
 * A forward pass is a row of parts: the layers' calls, and what a model does between them. A block
 * is "saved" if a backward pass frees it, which happens when the last operation that needs it has
 * been differentiated. Autograd goes through the parts in reverse. So a part's backward ends when
 * its saved blocks and its input are gone, and the backward of the part before it begins. */
#include "analysis/describe/modules/modules.h"

/* A layer's result may be so many times smaller than a tensor inside it. A norm's statistics are
 * smaller still. */
enum { RESULT_RATIO = 16 };

struct part {
    struct layer_call call; /* its layer is -1 between layers */
    uint32_t module;        /* the layer, or else the model */
    int32_t own_end;        /* the last free of a saved block but its result; -1 if there is none */
    int32_t result_end;     /* the free of its result, if that is saved; else -1 */
    int32_t first_saved;    /* the first free of any saved block; else -1 */
};

struct follower {
    const struct module_search *search;
    uint32_t *part_of; /* by module: the layer that it is in, or else its model */
    VEC(struct part) parts;
};

static const struct pass *backward_at(const struct trace *trace, int32_t event)
{
    const struct pass *pass = pass_at(&trace->description.passes, event);

    return pass_is(pass, PHASE_BACKWARD) ? pass : NULL;
}

/* Finds the part's result. Backward needs it before the part's other saved blocks, so it is the
 * saved block that is freed first. If a later block that is not saved outlives the part, and is not
 * much smaller, that is the result instead. */
static void study_part(const struct trace *trace, struct part *part, const uint32_t *made,
                       size_t count)
{
    const struct block *blocks = trace->blocks.items, *result = NULL;
    int32_t last = -1;

    for (size_t i = 0; i < count; i++) {
        const struct block *block = &blocks[made[i]];
        if (block->free_event <= part->call.last_event || block->category == CATEGORY_WORKSPACE)
            continue;
        if (!backward_at(trace, block->free_event)) {
            if (block->category != CATEGORY_KV_CACHE &&
                (!result || block->requested_bytes >= result->requested_bytes / RESULT_RATIO))
                result = block;
            continue;
        }
        if (last < 0 || block->free_event < part->first_saved) {
            part->first_saved = block->free_event;
            result = block;
        }
        last = (int32_t)larger(last, block->free_event);
    }
    part->call.result = result ? (int32_t)(result - blocks) : -1;
    part->result_end = result && result->free_event == part->first_saved ? part->first_saved : -1;
    part->own_end = last == part->result_end ? -1 : last;
}

static void find_parts(struct follower *follower, const struct forward_pass *pass)
{
    const struct module_search *search = follower->search;
    const struct block *blocks = search->trace->blocks.items;
    const uint32_t *made = search->made.items, *of_block = search->modules->of_block;

    for (size_t first = pass->first, end = first; first < pass->end; first = end) {
        uint32_t module = follower->part_of[of_block[made[first]]];
        while (end < pass->end && follower->part_of[of_block[made[end]]] == module)
            end++;
        int32_t layer = (int32_t)larger(search->modules->list.items[module].layer, -1);
        int32_t last = end < pass->end ? blocks[made[end]].alloc_event - 1 : pass->last_event;
        struct part part = {{layer, pass->pass, blocks[made[first]].alloc_event, last, -1, -1, -1},
                            module,
                            -1,
                            -1,
                            -1};
        study_part(search->trace, &part, made + first, end - first);
        VEC_PUSH(&follower->parts, part);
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

static void find_backward_ranges(struct follower *follower)
{
    const struct trace *trace = follower->search->trace;
    const struct modules *modules = follower->search->modules;
    struct map reached = {0}; /* by backward pass: the last event that a part has taken */
    bool skipped_layer = false;

    for (size_t i = follower->parts.count; i-- > 0;) {
        struct part *part = &follower->parts.items[i];
        int32_t end = end_of_backward(part, i ? part - 1 : NULL);
        const struct pass *pass = backward_at(trace, end);
        int64_t *taken = pass ? map_at(&reached, (uint64_t)pass->first, pass->first - 1) : NULL;
        if (i + 1 < follower->parts.count && part[1].call.pass != part->call.pass)
            skipped_layer = false;
        if (!taken || end <= *taken) {
            skipped_layer |= part->call.layer >= 0;
            continue;
        }
        part->call.backward_first = (int32_t)*taken + 1;
        *taken = part->call.backward_last = end;
        /* Layers that are checkpointed or offloaded together cannot be told apart. */
        if (skipped_layer)
            part->module = modules_model_of(modules, part->module);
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

static void place_backward_blocks(struct follower *follower)
{
    const struct trace *trace = follower->search->trace;
    const struct modules *modules = follower->search->modules;
    const struct part *parts = follower->parts.items;
    size_t next = 0, count = follower->parts.count;

    VEC_SORT(&follower->parts, by_backward);
    for (size_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        if ((block->phase != PHASE_BACKWARD && block->phase != PHASE_RECOMPUTE) ||
            block_kind(trace, block)->known)
            continue;
        while (next < count && parts[next].call.backward_last < block->alloc_event)
            next++;
        const struct block *narrow = narrow_form(trace, block);
        if (narrow) {
            modules->of_block[i] = modules->of_block[narrow - trace->blocks.items];
        } else if (next < count && parts[next].call.backward_first <= block->alloc_event) {
            modules->of_block[i] = parts[next].module;
        } else if (next && backward_at(trace, parts[next - 1].call.backward_last) ==
                               backward_at(trace, block->alloc_event)) {
            modules->of_block[i] = modules_model_of(modules, parts[next - 1].module);
        }
    }
}

void modules_follow_passes(struct module_search *search)
{
    struct modules *modules = search->modules;
    struct follower follower = {search, .part_of = xcalloc(modules->list.count, sizeof(uint32_t))};

    for (uint32_t module = 1; module < modules->list.count; module++) {
        const struct module *at = &modules->list.items[module];
        follower.part_of[module] =
            known(at->layer) || at->parent == NO_MODULE ? module : follower.part_of[at->parent];
    }
    VEC_EACH (const struct forward_pass, pass, &search->passes)
        if (pass->is_whole)
            find_parts(&follower, pass);
    find_backward_ranges(&follower);
    VEC_EACH (const struct part, part, &follower.parts)
        if (part->call.layer >= 0)
            VEC_PUSH(&modules->calls, part->call);
    place_backward_blocks(&follower);
    VEC_RELEASE(&follower.parts);
    free(follower.part_of);
}
