#include "model/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"

/* Of a parent's path in its children's, so that a deep tree of long names stays small. */
enum { MAX_PREFIX_BYTES = 600 };

static const struct {
    const char *name;
    enum category category;
} roles[ROLE_COUNT] = {
    [ROLE_NONE] = {NULL, CATEGORY_UNKNOWN},
    [ROLE_PARAMETER] = {"parameter", CATEGORY_PARAMETERS},
    [ROLE_FROZEN] = {"frozen", CATEGORY_PARAMETERS},
    [ROLE_BUFFER] = {"buffer", CATEGORY_PARAMETERS},
    [ROLE_GRADIENT] = {"gradient", CATEGORY_GRADIENTS},
    [ROLE_STATE] = {"state", CATEGORY_OPTIMIZER_STATE},
    [ROLE_MASTER] = {"master", CATEGORY_OPTIMIZER_STATE},
    [ROLE_INPUT] = {"input", CATEGORY_INPUTS},
    [ROLE_SAVED] = {"saved", CATEGORY_ACTIVATIONS},
    [ROLE_CACHE] = {"cache", CATEGORY_KV_CACHE},
    [ROLE_OUTPUT] = {"output", CATEGORY_UNKNOWN},
    [ROLE_WORKSPACE] = {"workspace", CATEGORY_WORKSPACE},
    [ROLE_SCRATCH] = {"scratch", CATEGORY_UNKNOWN},
};

const char *role_name(enum role role)
{
    return roles[role].name;
}

enum category role_category(enum role role)
{
    return roles[role].category;
}

void names_init(struct names *names)
{
    *names = (struct names){0};
    names_add(names, (struct name){.module = NO_VALUE, .grad = NO_VALUE});
}

void names_release(struct names *names)
{
    VEC_RELEASE(&names->modules);
    VEC_RELEASE(&names->order);
    VEC_RELEASE(&names->lines);
    intern_release(&names->list);
    intern_release(&names->strings);
}

uint32_t names_add(struct names *names, struct name name)
{
    name.tensor = intern_string(&names->strings, name.tensor);
    name.op = intern_string(&names->strings, name.op);
    name.shape = intern_string(&names->strings, name.shape);
    name.dtype = intern_string(&names->strings, name.dtype);
    name.maker = intern_string(&names->strings, name.maker);
    name.call = intern_string(&names->strings, name.call);
    return intern_bytes(&names->list, &name, sizeof name);
}

/* A walk of the modules. The lists of siblings are linked, with 0 for the end and so each module's
 * number plus 1; the models are the children of slot 0. */
struct walk {
    struct names *names;
    uint32_t *first_child, *next_sibling;
    const struct named_module *main_model;
    struct map uses; /* of each path */
    struct text path;
};

static const char *unique_path(struct walk *walk)
{
    for (;;) {
        const char *path = intern_string(&walk->names->strings, text_string(&walk->path));
        int64_t use = ++*map_at(&walk->uses, (uintptr_t)path, 0);
        if (use == 1)
            return path;
        text_printf(&walk->path, "#%" PRId64, use);
    }
}

static void visit(struct walk *walk, uint32_t slot, const struct named_module *parent)
{
    struct named_module *module = &walk->names->modules.items[slot - 1];

    text_clear(&walk->path);
    if (parent && parent != walk->main_model)
        text_printf(&walk->path, "%.*s.", MAX_PREFIX_BYTES, parent->path);
    text_puts(&walk->path, parent && module->name ? module->name : module->type);
    module->path = unique_path(walk);
    module->depth = parent ? parent->depth + 1 : 0;
    VEC_PUSH(&walk->names->order, slot - 1);
    for (slot = walk->first_child[slot]; slot && module->depth < NAMES_MAX_DEPTH;
         slot = walk->next_sibling[slot])
        visit(walk, slot, module);
}

static bool outranks(const struct named_module *model, const struct named_module *other)
{
    if ((model->called == 1) != (other->called == 1))
        return model->called == 1;
    return model->parameter_count >= other->parameter_count;
}

/* A module in a cycle, or too deep, is never reached. */
static bool order_modules(struct names *names)
{
    size_t count = names->modules.count;
    struct walk walk = {.names = names,
                        .first_child = xcalloc(count + 1, sizeof(uint32_t)),
                        .next_sibling = xcalloc(count + 1, sizeof(uint32_t))};

    names->order.count = 0;
    for (uint32_t slot = (uint32_t)count; slot > 0; slot--) {
        const struct named_module *module = &names->modules.items[slot - 1];
        if (!module->type || (known(module->parent) && (uint64_t)module->parent >= count))
            continue;
        uint32_t *first = &walk.first_child[known(module->parent) ? module->parent + 1 : 0];
        walk.next_sibling[slot] = *first;
        *first = slot;
        if (!known(module->parent) && (!walk.main_model || outranks(module, walk.main_model)))
            walk.main_model = module;
    }
    /* The main model goes first, so that it has its class's name without a number. */
    if (walk.main_model)
        visit(&walk, (uint32_t)(walk.main_model - names->modules.items) + 1, NULL);
    for (uint32_t slot = walk.first_child[0]; slot; slot = walk.next_sibling[slot])
        if (&names->modules.items[slot - 1] != walk.main_model)
            visit(&walk, slot, NULL);
    free(walk.first_child);
    free(walk.next_sibling);
    map_release(&walk.uses);
    text_release(&walk.path);
    return names->order.count == count;
}

static int compare_lines(const void *left, const void *right)
{
    const struct source_line *a = left, *b = right;
    int order = strcmp(a->file, b->file);

    return order ? order : COMPARE(a->line, b->line);
}

bool names_finish(struct names *names)
{
    for (uint32_t number = 0; number < names_count(names); number++) {
        const struct name *name = names_get(names, number);
        if ((known(name->module) && (uint64_t)name->module >= names->modules.count) ||
            (uint64_t)name->role >= ROLE_COUNT || (uint64_t)name->phase >= PHASE_COUNT)
            return false;
        for (int i = 0; number && i < NAME_OPERANDS; i++)
            if ((uint64_t)name->operands[i] >= number)
                return false;
    }
    VEC_EACH (const struct source_line, line, &names->lines)
        if (!line->file || !line->text)
            return false;
    VEC_SORT(&names->lines, compare_lines);
    return names->modules.count <= NAMES_MAX_MODULES && order_modules(names);
}

bool name_describe_tensor(const struct name *name, const char *path, struct text *out)
{
    const char *colon = *path ? ": " : "";

    if (name->role == ROLE_SAVED && name->op)
        text_printf(out, "%s%ssaved by %s", path, colon, name->op);
    else if (name->role == ROLE_OUTPUT)
        text_printf(out, "%s%soutput", path, colon);
    else if (name->role == ROLE_SCRATCH && name->maker)
        text_printf(out, "%s%sscratch of %s", path, colon, name->maker);
    else if (name->role == ROLE_NONE && name->maker)
        text_printf(out, "%s%smade by %s", path, colon, name->maker);
    else if (name->role == ROLE_CACHE)
        text_printf(out, "%s%s%s", path, colon, name->tensor ? name->tensor : "cache");
    else if (name->role == ROLE_NONE || !name->tensor)
        return false;
    else if (!*path || name->role == ROLE_INPUT)
        text_puts(out, name->tensor);
    else
        text_printf(out, "%s%s%s", path, name->tensor[0] == '(' ? " " : ".", name->tensor);
    return true;
}

const char *names_source_line(const struct names *names, const char *file, int64_t line)
{
    const struct source_line key = {file, line, NULL}, *found = NULL;

    if (file && names->lines.count)
        found = bsearch(&key, names->lines.items, names->lines.count, sizeof key, compare_lines);
    return found ? found->text : NULL;
}
