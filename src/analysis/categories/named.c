/* Facts come before rules: a block that the job held as a parameter, a gradient or the like has
 * that category, and the rules after these read it as they read their own results.
 *
 * The recorder names only some passes. The others run the same code, so the Nth block that a stack
 * makes in one of them takes the name of the Nth in a named pass, if that stack makes as many
 * blocks in both. Where named passes disagree about a place, nothing is carried to it. */
#include "analysis/categories/rules.h"
#include "base/hash.h"

enum { DISPUTED = -1 };

/* Ever looser ways to say that two blocks have the same place in their passes. */
enum likeness {
    SAME_FATE,  /* and both outlive them, or neither does: the whole name carries over */
    SAME_PLACE, /* only the maker does */
    SAME_START, /* for a pass that was cut short, whose counts say nothing */
    LIKENESSES
};

struct carrier {
    struct trace *trace;
    struct names *names;
    struct map models;       /* a place's hash to the index of a named block there */
    struct map counts, seen; /* by stack, in the present pass */
};

static void hash_place(struct carrier *carrier, const struct pass *pass, const struct block *block,
                       uint64_t hashes[LIKENESSES])
{
    uint64_t ordinal = (uint64_t)(*map_at(&carrier->seen, block->stack, 0))++;
    uint64_t start = hash_mix(hash_mix(block->stack, pass->phase), ordinal);

    hashes[SAME_PLACE] = hash_mix(start, (uint64_t)*map_at(&carrier->counts, block->stack, 0));
    hashes[SAME_FATE] = hash_mix(hashes[SAME_PLACE],
                                 (block->free_event > pass->last) + 2U * pass->is_differentiated);
    /* Backward has no stacks, so there the size must vouch for the place. */
    hashes[SAME_START] =
        hash_mix(start, block->stack ? UINT64_MAX : ~(uint64_t)block->requested_bytes);
}

static void learn(struct carrier *carrier, const struct block *block, const uint64_t *hashes)
{
    const struct block *blocks = carrier->trace->blocks.items;
    const struct name *name = names_get(carrier->names, block->name);

    for (int likeness = 0; name->phase != PHASE_UNKNOWN && likeness < LIKENESSES; likeness++) {
        int64_t *model = map_at(&carrier->models, hashes[likeness], block - blocks);
        if (*model == DISPUTED)
            continue;
        const struct name *other = names_get(carrier->names, blocks[*model].name);
        bool agree =
            other->module == name->module && (likeness != SAME_FATE || other->role == name->role);
        *model = agree ? block - blocks : DISPUTED;
    }
}

static void carry(struct carrier *carrier, const struct pass *pass, struct block *block,
                  const uint64_t *hashes)
{
    for (int likeness = 0; likeness < LIKENESSES && !block->name; likeness++) {
        const int64_t *found = map_find(&carrier->models, hashes[likeness]);
        if (!found || *found == DISPUTED || (likeness == SAME_START) != pass->is_cut_short)
            continue;
        const struct block *model = &carrier->trace->blocks.items[*found];
        struct name name = *names_get(carrier->names, model->name);
        bool is_same_size = model->requested_bytes == block->requested_bytes;
        if (likeness != SAME_FATE)
            name = (struct name){.module = name.module,
                                 .phase = name.phase,
                                 .op = name.role == ROLE_NONE ? name.op : NULL};
        if (!is_same_size)
            name.shape = NULL;
        block_set_name(block,
                       likeness == SAME_FATE && is_same_size ? model->name
                                                             : names_add(carrier->names, name),
                       true);
    }
}

static void go_through(struct carrier *carrier, const struct pass *pass, bool is_learning)
{
    struct trace *trace = carrier->trace;
    uint64_t hashes[LIKENESSES];
    bool has_work = false;

    for (int32_t event = pass->first; event <= pass->last; event++) {
        const struct block *block = block_born_at(trace, event);
        if (block) {
            ++*map_at(&carrier->counts, block->stack, 0);
            has_work |= is_learning == (block->name != NAME_NONE);
        }
    }
    for (int32_t event = pass->first; has_work && event <= pass->last; event++) {
        if (!block_born_at(trace, event))
            continue;
        struct block *block = &trace->blocks.items[trace->events.items[event].index];
        hash_place(carrier, pass, block, hashes);
        if (is_learning)
            learn(carrier, block, hashes);
        else
            carry(carrier, pass, block, hashes);
    }
    map_release(&carrier->counts);
    map_release(&carrier->seen);
}

static void carry_names(struct trace *trace, const struct passes *passes)
{
    struct carrier carrier = {.trace = trace, .names = &trace->snapshot->names};

    VEC_EACH (struct block, block, &trace->blocks)
        if (block->name_is_carried)
            block_set_name(block, NAME_NONE, false);
    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase != PHASE_OPTIMIZER && !pass->is_cut_short)
            go_through(&carrier, pass, true);
    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase != PHASE_OPTIMIZER)
            go_through(&carrier, pass, false);
    map_release(&carrier.models);
}

const struct rule rule_like_named_blocks = {
    "made at the same place in its pass as a block that the job named", CATEGORY_UNKNOWN,
    .is_certain = true};

extern const struct rule rule_recorded_name;

static void search_names(struct labeller *labeller)
{
    struct trace *trace = labeller->trace;
    const struct names *names = &trace->snapshot->names;

    if (names_count(names) == 1)
        return;
    carry_names(trace, labeller->passes);
    VEC_EACH (struct block, block, &trace->blocks) {
        enum category category = role_category((enum role)names_get(names, block->name)->role);
        bool is_gathered = labeller->passes->facts[block->stack].traits & TRAIT_GATHERS_WEIGHTS;
        if (category == CATEGORY_UNKNOWN || (category == CATEGORY_PARAMETERS && is_gathered))
            continue; /* gathered weights have a rule that says more */
        rule_label(block, block->name_is_carried ? &rule_like_named_blocks : &rule_recorded_name);
        block->category = (uint8_t)category;
        if (category == CATEGORY_PARAMETERS)
            map_at(&labeller->weight_sizes, (uint64_t)block->requested_bytes, 1);
    }
}

const struct rule rule_recorded_name = {"measured: the job held it as such", CATEGORY_UNKNOWN,
                                        .search = search_names, .is_certain = true};
