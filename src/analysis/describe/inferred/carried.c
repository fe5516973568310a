/* The recorder names only some passes. The others run the same code, so the Nth block that a stack
 * makes in one of them takes the kind of the Nth in a named pass, if that stack makes as many
 * blocks in both. Where named passes disagree about a place, nothing is carried to it. */
#include "analysis/describe/stages.h"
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
    struct map carried;      /* by recorded name and what is left of it: the number of that kind */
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
    const struct name *name = &block_kind(carrier->trace, block)->name;

    for (int likeness = 0; name->phase != PHASE_UNKNOWN && likeness < LIKENESSES; likeness++) {
        int64_t *model = map_at(&carrier->models, hashes[likeness], block - blocks);
        if (*model == DISPUTED)
            continue;
        const struct name *other = &block_kind(carrier->trace, &blocks[*model])->name;
        bool agree =
            other->module == name->module && (likeness != SAME_FATE || other->role == name->role);
        *model = agree ? block - blocks : DISPUTED;
    }
}

/* The number of a kind like the recorded one, without what cannot be true of another block. */
static uint32_t carried_kind(struct carrier *carrier, uint32_t number, bool is_same_fate,
                             bool is_same_size)
{
    struct description *description = &carrier->trace->description;
    int64_t *found =
        map_at(&carrier->carried, (uint64_t)number << 2 | 2U * is_same_fate | is_same_size, 0);
    struct name name = description->kinds.items[number].name;

    if (*found)
        return (uint32_t)*found;
    if (!is_same_fate)
        name = (struct name){.module = name.module,
                             .phase = name.phase,
                             .op = name.role == ROLE_NONE ? name.op : NULL,
                             .maker = name.maker,
                             .call = name.call,
                             .grad = name.grad};
    name.shape = is_same_size ? name.shape : NULL;
    *found = (int64_t)description->kinds.count;
    VEC_PUSH(&description->kinds, kind_of_name(name, KNOWN_INFERRED));
    return (uint32_t)*found;
}

static void carry(struct carrier *carrier, const struct pass *pass, const struct block *block,
                  const uint64_t *hashes)
{
    const struct block *blocks = carrier->trace->blocks.items;
    uint32_t *kind = &carrier->trace->description.kind_of_block[block - blocks];

    for (int likeness = 0; likeness < LIKENESSES && !*kind; likeness++) {
        const int64_t *found = map_find(&carrier->models, hashes[likeness]);
        if (found && *found != DISPUTED && (likeness == SAME_START) == pass->is_cut_short)
            *kind = carried_kind(carrier, blocks[*found].name, likeness == SAME_FATE,
                                 blocks[*found].requested_bytes == block->requested_bytes);
    }
}

static void go_through(struct carrier *carrier, const struct pass *pass, bool is_learning)
{
    struct trace *trace = carrier->trace;
    uint64_t hashes[LIKENESSES];
    bool has_work = false;

    BLOCKS_BETWEEN (block, trace, pass->first, pass->last) {
        ++*map_at(&carrier->counts, block->stack, 0);
        has_work |= is_learning == (block->name != NAME_NONE);
    }
    BLOCKS_BETWEEN (block, trace, pass->first, has_work ? pass->last : EVENT_BEFORE) {
        hash_place(carrier, pass, block, hashes);
        if (is_learning)
            learn(carrier, block, hashes);
        else
            carry(carrier, pass, block, hashes);
    }
    map_release(&carrier->counts);
    map_release(&carrier->seen);
}

void kinds_carry(struct trace *trace, const struct passes *passes)
{
    struct carrier carrier = {.trace = trace};

    if (trace->description.kinds.count == 1)
        return;
    trace->description.kind_of_block = xcalloc(trace->blocks.count + 1, sizeof(uint32_t));
    for (size_t i = 0; i < trace->blocks.count; i++)
        trace->description.kind_of_block[i] = trace->blocks.items[i].name;
    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase != PHASE_OPTIMIZER && !pass->is_cut_short)
            go_through(&carrier, pass, true);
    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase != PHASE_OPTIMIZER)
            go_through(&carrier, pass, false);
    map_release(&carrier.models);
    map_release(&carrier.carried);
}
