/* The tree of modules as the job recorded it. */
#include <string.h>

#include "analysis/describe/modules/modules.h"

static bool is_index(const char *name)
{
    return name && *name && !name[strspn(name, "0123456789")];
}

static bool is_list(const char *type)
{
    return same_string(type, "ModuleList") || same_string(type, "ModuleDict");
}

void modules_from_names(struct module_search *search)
{
    const struct names *names = &search->trace->snapshot->names;
    struct modules *modules = search->modules;
    uint32_t *numbers = arena_alloc(search->scratch, names->modules.count * sizeof *numbers);
    struct map kinds = {0}; /* by the interned name of a class */

    VEC_EACH (const uint32_t, index, &names->order) {
        const struct named_module *named = &names->modules.items[*index];
        uint32_t parent = known(named->parent) ? numbers[named->parent] : NO_MODULE;
        const struct module *outer = &modules->list.items[parent];
        struct module module = {named->path,
                                parent && named->name ? named->name : named->path,
                                .type = named->type,
                                .parent = parent,
                                .parameter_count = named->parameter_count,
                                .output_shape = named->output_shape,
                                .called = named->called};
        struct outline outline = {
            .is_container = is_list(named->type) || same_string(named->type, "Sequential"),
            .is_looped = is_index(named->name) || search->outlines.items[parent].is_container};
        if (parent && is_index(named->name) && names->modules.items[named->parent].name)
            module.label = arena_printf(&modules->arena, "%s.%s", outer->label, named->name);
        /* Only a module with parts can be a layer, and a list is never called. */
        if (parent && !is_list(outer->type))
            search->outlines.items[parent].kind =
                (uint32_t)*map_at(&kinds, (uintptr_t)outer->type, (int64_t)kinds.count + 1);
        numbers[*index] = module_add(search, module, outline);
    }
    for (size_t i = 0; i < search->trace->blocks.count; i++) {
        int64_t module = block_kind(search->trace, &search->trace->blocks.items[i])->name.module;
        modules->of_block[i] = known(module) ? numbers[module] : NO_MODULE;
    }
    map_release(&kinds);
}
