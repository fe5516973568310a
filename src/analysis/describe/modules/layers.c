/* Which modules are the repeated layers: the units that people count, checkpoint and shard.
 *
 * They are the class whose modules allocate most in the forward passes, or the class within it if
 * it is only a stage made of those. Other classes that a loop calls outside them are added, such as
 * a decoder's layers after an encoder's. No layer lies in another. */
#include "analysis/describe/modules/modules.h"

/* So much of a stage's bytes are its layers'; the rest is pooling and joining. */
enum { STAGE_PERCENT = 80 };
/* With fewer modules in it, a lone class is a norm or a projection between the layers. */
enum { FEWEST_PARTS = 3 };

/* What may be taken for layers, in the order of trust. */
static const struct tier {
    bool is_container, must_loop;
    int64_t fewest;
    int64_t least_percent; /* of the forward passes' bytes; below that it is some small helper */
} tiers[] = {
    {false, true, 2, 10},
    {false, false, 2, 10},
    {true, false, 3, 10}, /* two Sequentials are a body and a head */
    {false, true, 2, 1},  /* a loss in chunks can allocate many times what all layers do */
};

/* The modules of one class in one model. Models may share a class that is no layer in each. */
struct group {
    uint64_t key;
    int64_t count, bytes;
    bool is_looped;
};

static uint64_t group_key(const struct outline *module)
{
    return (uint64_t)module->model << 32 | module->kind;
}

/* Whether the module may be a layer, as the outermost of its kind within a model. */
static bool is_outermost(const struct outline *module)
{
    for (const struct outline *at = module->parent; at->depth > 1; at = at->parent)
        if (at->kind == module->kind)
            return false;
    return module->standing == FREE && module->depth > 1;
}

/* Whether a candidate goes through a list that has this module. */
static bool is_in_stage(const struct outline *module)
{
    const struct outline *at = module->parent;

    while (at->standing != CANDIDATE && at->is_container)
        at = at->parent;
    return at->standing == CANDIDATE && module->is_looped;
}

typedef bool module_test(const struct outline *module);

/* Of the modules that pass the test, the repeated kind with most bytes. */
static struct group largest_group(const struct module_search *search, module_test *test,
                                  const struct tier *tier)
{
    VEC(struct group) groups = {0};
    struct map by_key = {0};
    struct group best = {0};

    VEC_EACH (const struct outline, module, &search->outlines) {
        if (!module->kind || module->is_container != tier->is_container || !test(module))
            continue;
        uint64_t key = group_key(module);
        struct group *group = VEC_FOR_KEY(&groups, &by_key, key, (struct group){.key = key});
        group->count++;
        group->bytes += module->bytes;
        group->is_looped |= module->is_looped;
    }
    VEC_EACH (const struct group, group, &groups)
        if (group->count >= tier->fewest && (group->is_looped || !tier->must_loop) &&
            group->bytes > best.bytes)
            best = *group;
    VEC_RELEASE(&groups);
    map_release(&by_key);
    return best;
}

/* The group's modules become the only candidates. Children come first, so that the test still sees
 * the old standing of their parents. */
static void nominate(const struct module_search *search, struct group group, module_test *test)
{
    for (struct outline *module = VEC_LAST(&search->outlines); module->depth; module--) {
        if (group_key(module) == group.key && test(module))
            module->standing = CANDIDATE;
        else if (module->standing == CANDIDATE)
            module->standing = FREE;
    }
}

static void confirm_candidates(const struct module_search *search)
{
    VEC_EACH (struct outline, module, &search->outlines) {
        for (struct outline *at = module->parent; at->depth; at = at->parent) {
            if (at->standing == LAYER)
                module->standing = NEAR_LAYER;
            else if (module->standing == CANDIDATE)
                at->standing = NEAR_LAYER;
        }
        if (module->standing == CANDIDATE)
            module->standing = LAYER;
    }
}

static bool add_layers(const struct module_search *search, const struct tier *tier)
{
    struct group group = largest_group(search, is_outermost, tier);
    int64_t all_bytes = search->outlines.items[NO_MODULE].bytes;

    if (!group.key || group.bytes < all_bytes / 100 * tier->least_percent)
        return false;
    nominate(search, group, is_outermost);
    for (;;) {
        struct group inner = largest_group(search, is_in_stage, tier);
        if (inner.bytes < group.bytes / 100 * STAGE_PERCENT || 2 * inner.count < 3 * group.count)
            break;
        nominate(search, group = inner, is_in_stage);
    }
    confirm_candidates(search);
    return true;
}

/* In a list of stages that are lists of layers, a stage may open with a class of its own. */
static void add_lone_layers(const struct module_search *search)
{
    VEC_EACH (const struct outline, module, &search->outlines)
        if (module->standing == LAYER)
            module->parent->parent->lists_stages = module->parent->parent->is_container;
    VEC_EACH (struct outline, module, &search->outlines)
        if (module->standing == FREE && module->children.count >= FEWEST_PARTS &&
            !module->is_container && module->parent->is_container &&
            module->parent->parent->lists_stages)
            module->standing = LAYER;
}

static void measure_tree(const struct module_search *search)
{
    struct outline *all = search->outlines.items;

    for (size_t number = 0; number < search->outlines.count; number++)
        all[number].parent = &all[search->modules->list.items[number].parent];
    VEC_EACH (const struct block, block, &search->trace->blocks)
        if (block->phase == PHASE_FORWARD && block->category != CATEGORY_WORKSPACE)
            all[block_module(search->trace, block)].bytes += block->requested_bytes;
    all[NO_MODULE].bytes = 0;
    for (struct outline *module = VEC_LAST(&search->outlines); module->depth; module--)
        module->parent->bytes += module->bytes;
}

void modules_choose_layers(struct module_search *search)
{
    measure_tree(search);
    for (size_t i = 0; i < COUNT_OF(tiers) && !add_layers(search, &tiers[i]); i++)
        continue;
    while (add_layers(search, &tiers[0]))
        continue;
    add_lone_layers(search);
    for (uint32_t number = 1; number < search->outlines.count; number++) {
        struct outline *module = &search->outlines.items[number];
        module->part =
            module->standing == LAYER || module->depth == 1 ? number : module->parent->part;
        if (module->standing == LAYER) {
            search->modules->list.items[number].layer = search->modules->layer_count++;
            ARENA_PUSH(search->scratch, &search->layers, number);
        }
    }
}
