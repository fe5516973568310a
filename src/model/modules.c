#include "model/modules.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"

void modules_release(struct modules *modules)
{
    VEC_RELEASE(&modules->list);
    VEC_RELEASE(&modules->calls);
    free(modules->of_block);
    arena_release(&modules->arena);
    *modules = (struct modules){0};
}

int64_t modules_layer_of(const struct modules *modules, uint32_t module)
{
    const struct module *at = &modules->list.items[module];

    while (!known(at->layer) && at->parent != NO_MODULE)
        at = &modules->list.items[at->parent];
    return at->layer;
}

uint32_t modules_model_of(const struct modules *modules, uint32_t module)
{
    while (modules->list.items[module].parent != NO_MODULE)
        module = (uint32_t)modules->list.items[module].parent;
    return module;
}

size_t label_stem(const char *label)
{
    size_t length = strlen(label), stem = length;

    while (stem && isdigit((unsigned char)label[stem - 1]))
        stem--;
    return stem && label[stem - 1] == ':' ? length : stem; /* that is a line's number */
}
