/* The tree of modules as the job recorded it. */
#include <string.h>

#include "analysis/describe/modules/modules.h"

static bool is_index(const char *name)
{
    return name && *name && !name[strspn(name, "0123456789")];
}

void modules_from_names(struct module_search *search)
{
    const struct names *names = &search->trace->snapshot->names;
    struct modules *modules = search->modules;
    uint32_t *numbers = xcalloc(names->modules.count, sizeof *numbers);
    struct map kinds = {0}; /* by the interned name of a class */

    VEC_EACH (const uint32_t, index, &names->order) {
        const struct named_module *named = &names->modules.items[*index];
        const struct named_module *outer =
            known(named->parent) ? &names->modules.items[named->parent] : NULL;
        uint32_t parent = outer ? numbers[named->parent] : NO_MODULE;
        struct module module = {named->path,
                                outer && named->name ? named->name : named->path,
                                .type = named->type,
                                .parent = parent,
                                .parameter_count = named->parameter_count,
                                .output_shape = named->output_shape,
                                .called = named->called};
        if (outer && is_index(named->name) && outer->name)
            module.label = arena_printf(&modules->arena, "%s.%s", modules->list.items[parent].label,
                                        named->name);
        /* Only a module with parts can be a layer, and a list is never called. */
        if (outer && !same_string(outer->type, "ModuleList") &&
            !same_string(outer->type, "ModuleDict"))
            search->outlines.items[parent].kind =
                (uint32_t)*map_at(&kinds, (uintptr_t)outer->type, (int64_t)kinds.count + 1);
        bool is_container = same_string(named->type, "Sequential") ||
                            same_string(named->type, "ModuleList") ||
                            same_string(named->type, "ModuleDict");
        numbers[*index] = module_add(
            search, module,
            (struct outline){0, is_container,
                             is_index(named->name) || search->outlines.items[parent].is_container});
    }
    for (size_t i = 0; i < search->trace->blocks.count; i++) {
        int64_t module = block_kind(search->trace, &search->trace->blocks.items[i])->name.module;
        modules->of_block[i] = known(module) ? numbers[module] : NO_MODULE;
    }
    map_release(&kinds);
    free(numbers);
}
