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

enum standing { FREE, CANDIDATE, LAYER, NEAR_LAYER /* in one, or around one */ };

struct group {
    uint64_t kind;
    int64_t count, bytes;
    bool is_looped;
};

struct choice {
    const struct outline *outlines;
    const struct modules *modules;
    const struct module *list;
    size_t count;
    int64_t *bytes; /* by module, with its children's; those of all stand at NO_MODULE */
    enum standing *standing;
};

/* Models may share a class, and it need not be a layer in each. */
static uint64_t kind_of(const struct choice *choice, size_t module)
{
    return (uint64_t)modules_model_of(choice->modules, (uint32_t)module) << 32 |
           choice->outlines[module].kind;
}

/* Whether the module may be a layer, as the outermost of its kind. */
static bool is_outermost(const struct choice *choice, size_t module, const struct tier *tier)
{
    const struct outline *outline = &choice->outlines[module];

    if (choice->standing[module] != FREE || outline->is_container != tier->is_container)
        return false;
    for (int64_t at = choice->list[module].parent; choice->list[at].parent != NO_MODULE;
         at = choice->list[at].parent)
        if (choice->outlines[at].kind == outline->kind)
            return false;
    return choice->list[module].parent != NO_MODULE;
}

/* Whether a candidate goes through a list that has this module. */
static bool is_in_stage(const struct choice *choice, size_t module, const struct tier *tier)
{
    int64_t at = choice->list[module].parent;

    while (choice->standing[at] != CANDIDATE && choice->outlines[at].is_container)
        at = choice->list[at].parent;
    return choice->standing[at] == CANDIDATE && choice->outlines[module].is_looped &&
           choice->outlines[module].is_container == tier->is_container;
}

typedef bool module_test(const struct choice *choice, size_t module, const struct tier *tier);

/* Of the modules that pass the test, the repeated kind with most bytes. */
static struct group largest_group(const struct choice *choice, module_test *test,
                                  const struct tier *tier)
{
    VEC(struct group) groups = {0};
    struct map by_kind = {0};
    struct group best = {0};

    for (size_t module = 1; module < choice->count; module++) {
        const struct outline *outline = &choice->outlines[module];
        if (!outline->kind || !test(choice, module, tier))
            continue;
        uint64_t kind = kind_of(choice, module);
        struct group *group = VEC_FOR_KEY(&groups, &by_kind, kind, (struct group){.kind = kind});
        group->count++;
        group->bytes += choice->bytes[module];
        group->is_looped |= outline->is_looped;
    }
    VEC_EACH (const struct group, group, &groups)
        if (group->count >= tier->fewest && (group->is_looped || !tier->must_loop) &&
            group->bytes > best.bytes)
            best = *group;
    VEC_RELEASE(&groups);
    map_release(&by_kind);
    return best;
}

/* The group's modules become the only candidates. Children come first, so that the test still sees
 * the old standing of their parents. */
static void nominate(struct choice *choice, struct group group, module_test *test,
                     const struct tier *tier)
{
    for (size_t module = choice->count; module-- > 1;) {
        if (kind_of(choice, module) == group.kind && test(choice, module, tier))
            choice->standing[module] = CANDIDATE;
        else if (choice->standing[module] == CANDIDATE)
            choice->standing[module] = FREE;
    }
}

static void confirm_candidates(struct choice *choice)
{
    enum standing *standing = choice->standing;

    for (size_t module = 1; module < choice->count; module++) {
        for (int64_t at = choice->list[module].parent; at; at = choice->list[at].parent) {
            if (standing[at] == LAYER)
                standing[module] = NEAR_LAYER;
            else if (standing[module] == CANDIDATE)
                standing[at] = NEAR_LAYER;
        }
        if (standing[module] == CANDIDATE)
            standing[module] = LAYER;
    }
}

static bool add_layers(struct choice *choice, const struct tier *tier)
{
    struct group group = largest_group(choice, is_outermost, tier);

    if (!group.kind || group.bytes < choice->bytes[NO_MODULE] / 100 * tier->least_percent)
        return false;
    nominate(choice, group, is_outermost, tier);
    for (;;) {
        struct group inner = largest_group(choice, is_in_stage, tier);
        if (inner.bytes < group.bytes / 100 * STAGE_PERCENT || 2 * inner.count < 3 * group.count)
            break;
        nominate(choice, group = inner, is_in_stage, tier);
    }
    confirm_candidates(choice);
    return true;
}

/* In a list of stages that are lists of layers, a stage may open with a class of its own. */
static void add_lone_layers(struct choice *choice)
{
    const struct module *list = choice->list;
    size_t *children = xcalloc(choice->count, sizeof *children);
    bool *lists_stages = xcalloc(choice->count, sizeof *lists_stages);

    for (size_t module = 1; module < choice->count; module++) {
        int64_t stage = list[module].parent, outer = list[stage].parent;
        children[stage]++;
        lists_stages[outer] |=
            choice->standing[module] == LAYER && choice->outlines[outer].is_container;
    }
    for (size_t module = 1; module < choice->count; module++)
        if (choice->standing[module] == FREE && children[module] >= FEWEST_PARTS &&
            !choice->outlines[module].is_container &&
            choice->outlines[list[module].parent].is_container &&
            lists_stages[list[list[module].parent].parent])
            choice->standing[module] = LAYER;
    free(children);
    free(lists_stages);
}

static void weigh(const struct module_search *search, struct choice *choice)
{
    VEC_EACH (const uint32_t, index, &search->made) {
        const struct block *block = &search->trace->blocks.items[*index];
        if (block->category != CATEGORY_WORKSPACE)
            choice->bytes[search->modules->of_block[*index]] += block->requested_bytes;
    }
    choice->bytes[NO_MODULE] = 0;
    for (size_t module = choice->count; module-- > 1;)
        choice->bytes[choice->list[module].parent] += choice->bytes[module];
}

void modules_choose_layers(struct module_search *search)
{
    struct modules *modules = search->modules;
    size_t count = modules->list.count;
    struct choice choice = {search->outlines.items,
                            modules,
                            modules->list.items,
                            count,
                            xcalloc(count, sizeof *choice.bytes),
                            xcalloc(count, sizeof *choice.standing)};

    weigh(search, &choice);
    for (size_t i = 0; i < COUNT_OF(tiers) && !add_layers(&choice, &tiers[i]); i++)
        continue;
    while (add_layers(&choice, &tiers[0]))
        continue;
    add_lone_layers(&choice);
    for (size_t module = 1; module < count; module++)
        if (choice.standing[module] == LAYER)
            modules->list.items[module].layer = modules->layer_count++;
    free(choice.bytes);
    free(choice.standing);
}
