#include <inttypes.h>
#include <string.h>

#include "analysis/describe/describe.h"
#include "analysis/describe/modules/modules.h"

static uint32_t opening_stack(const struct trace *trace, const struct forward_pass *pass)
{
    return trace->blocks.items[trace->events.items[pass->first].index].stack;
}

/* A trace that wrapped round may begin in the middle of a forward pass. The first block of that
 * pass then has a stack with which no other pass begins. If there is no other pass, the sign is
 * that the backward pass frees activations that are older than the trace. */
static bool starts_within_pass(const struct module_search *search)
{
    const struct trace *trace = search->trace;
    const struct forward_pass *pass = search->passes.items;

    BLOCKS_BETWEEN (earlier, trace, 0, pass->first - 1)
        return false;
    for (size_t i = 1; i < search->passes.count; i++)
        if (opening_stack(trace, &pass[i]) == opening_stack(trace, pass))
            return false;
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->alloc_event == EVENT_BEFORE && block->category == CATEGORY_ACTIVATIONS &&
            pass_is(pass_at(&trace->description.passes, block->free_event), PHASE_BACKWARD))
            return true;
    return search->passes.count > 1;
}

static void list_forward_passes(struct module_search *search)
{
    const struct trace *trace = search->trace;
    const pass_list *passes = &trace->description.passes;

    VEC_EACH (const struct pass, pass, passes) {
        struct forward_pass found = {(int32_t)(pass - passes->items) + 1, pass->first, pass->end,
                                     pass->next_backward == pass->end + 1, true};
        while (found.first <= found.last && !block_born_at(trace, found.first))
            found.first++;
        VEC_EACH (const struct gap, gap, &trace->gaps)
            found.is_whole &= found.first > gap->last_event + 1 || found.last < gap->first_event;
        if (pass->phase == PHASE_FORWARD && found.first <= found.last)
            ARENA_PUSH(search->scratch, &search->passes, found);
    }
    if (search->passes.count && trace->digest.history != HISTORY_WHOLE)
        search->passes.items->is_whole &= !starts_within_pass(search);
}

/* A module from stacks is known by the lines that lead to it, from its layer or its model. A file
 * is not repeated: "layers.3/gpt.py:71:40". */
static void name_by_calls(struct modules *modules)
{
    struct intern taken = {0};

    for (size_t number = 1; number < modules->list.count; number++) {
        struct module *module = &modules->list.items[number];
        if (known(module->layer))
            module->label = arena_printf(&modules->arena, "layers.%" PRId64, module->layer);
        const struct module *parent = &modules->list.items[module->parent];
        size_t file = strcspn(module->label, ":");
        if (known(module->layer) || module->parent == NO_MODULE)
            module->name = module->label;
        else if (strncmp(module->label, parent->label, file + 1) == 0 && module->label[file])
            module->name =
                arena_printf(&modules->arena, "%s%s", parent->name, module->label + file);
        else
            module->name = arena_printf(&modules->arena, "%s/%s", parent->name, module->label);
        /* Files in different folders may have one name. */
        if (intern_bytes(&taken, module->name, strlen(module->name)) + 1 < number) {
            module->name = arena_printf(&modules->arena, "%s (%zu)", module->name, number);
            intern_string(&taken, module->name);
        }
    }
    intern_release(&taken);
}

static void add_patterns(struct modules *modules)
{
    VEC_EACH (struct module, module, &modules->list) {
        const struct module *parent = &modules->list.items[module->parent];
        size_t stem = label_stem(module->name);
        module->pattern = module->name;
        if (known(module->layer) && module->name[stem])
            module->pattern = arena_printf(&modules->arena, "%.*s*", (int)stem, module->name);
        else if (parent->pattern != parent->name && starts_with(module->name, parent->name))
            module->pattern = arena_printf(&modules->arena, "%s%s", parent->pattern,
                                           module->name + strlen(parent->name));
    }
}

/* Whether calls that were counted from stacks may be miscounted. The last pass may be unfinished,
 * but any others that begin with the same layer should end with the same one. */
static enum layers_caveat doubt_layers(const struct module_search *search)
{
    const struct forward_pass *last = VEC_LAST(&search->passes);
    const struct layer_call *first = search->modules->calls.items;
    struct map endings = {0}; /* by a pass's first layer: the last that it reaches */
    enum layers_caveat caveat = LAYERS_SOUND;

    VEC_EACH (const struct segment_event, event, &search->trace->segment_events)
        if (first->pass == last->number && event->action == ACTION_OOM &&
            event->event == last->last)
            return LAYERS_CUT_BY_OOM;
    VEC_EACH (const struct layer_call, call, &search->modules->calls) {
        if (call < VEC_LAST(&search->modules->calls) && call[1].pass == call->pass)
            continue;
        if (call->pass != last->number &&
            *map_at(&endings, (uint64_t)first->layer, call->layer) != call->layer)
            caveat = LAYERS_VARY;
        first = call + 1;
    }
    map_release(&endings);
    return caveat;
}

static enum layers_caveat find_caveat(const struct module_search *search)
{
    bool has_whole_pass = false;

    if (search->modules->calls.count)
        return search->modules->are_recorded ? LAYERS_SOUND : doubt_layers(search);
    VEC_EACH (const struct forward_pass, pass, &search->passes) {
        has_whole_pass |= pass->is_whole;
        BLOCKS_BETWEEN (block, search->trace, pass->first, pass->last)
            if (search->code->stacks[block->stack].compiled_depth)
                return LAYERS_COMPILED;
    }
    if (search->trace->digest.history == HISTORY_NONE)
        return LAYERS_NO_HISTORY;
    if (search->modules->list.count == 1)
        return LAYERS_NO_MODULES;
    if (!has_whole_pass)
        return LAYERS_NO_WHOLE_PASS;
    return LAYERS_NOT_REPEATED;
}

void describe_modules(struct trace *trace, struct code *code)
{
    struct modules *modules = &trace->modules;
    struct arena scratch = {0};
    struct module_search search = {trace, code, modules, .scratch = &scratch};

    modules_release(modules);
    modules->of_block = xcalloc(trace->blocks.count + 1, sizeof *modules->of_block);
    VEC_PUSH(&modules->list, (struct module){"(no module)", "(no module)", .layer = NO_VALUE,
                                             .parameter_count = NO_VALUE, .called = NO_VALUE});
    ARENA_PUSH(&scratch, &search.outlines, (struct outline){0});
    list_forward_passes(&search);
    modules->are_recorded = trace->snapshot->names.modules.count > 0;
    (modules->are_recorded ? modules_from_names : modules_from_stacks)(&search);
    modules_choose_layers(&search);
    modules_follow_passes(&search);
    if (!modules->are_recorded) {
        modules_place_weights(&search);
        name_by_calls(modules);
    }
    add_patterns(modules);
    /* cuBLAS keeps its workspace for all modules, whichever of them came first. */
    for (size_t i = 0; i < trace->blocks.count; i++)
        if (trace->blocks.items[i].category == CATEGORY_WORKSPACE)
            modules->of_block[i] = NO_MODULE;
    modules->caveat = find_caveat(&search);
    arena_release(&scratch);
    code_release(code);
}
