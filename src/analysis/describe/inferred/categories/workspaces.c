/* cuBLAS keeps a workspace for each thread and stream that multiplies matrices, and cuBLASLt a
 * smaller one. Without C++ frames only their sizes and their lasting tell them from tensors. */
#include "analysis/describe/categories/rules.h"

/* PyTorch's defaults. Only the first is a size that tensors hardly ever have. */
#define USUAL_BYTES (8 * MIB + 128 * KIB)
#define HOPPER_BYTES (32 * MIB)
#define LT_BYTES MIB
#define ROCM_BYTES (128 * MIB) /* on an MI300; older cards have Hopper's size */
#define ROCM_LT_BYTES (76 * MIB)

static bool is_lt_size(const struct block *block)
{
    return block->requested_bytes == LT_BYTES || block->requested_bytes == ROCM_LT_BYTES;
}

static bool has_workspace_size(const struct block *block, bool on_rocm)
{
    int64_t bytes = block->requested_bytes;

    return on_rocm ? bytes == ROCM_BYTES || bytes == ROCM_LT_BYTES
                   : bytes == USUAL_BYTES || bytes == HOPPER_BYTES || bytes == LT_BYTES;
}

/* Whether a later pass is of the kind that made it. */
static bool pass_comes_again(const struct lifetime *lifetime)
{
    return (lifetime->born == PHASE_FORWARD ? lifetime->next_forward : lifetime->next_backward) !=
           EVENT_NEVER;
}

/* A job may drop its workspaces after all passes, as Lightning does. */
static bool stays(const struct lifetime *lifetime)
{
    return lifetime->death == EVENT_NEVER ||
           (pass_comes_again(lifetime) && lifetime->death > lifetime->passes->last_event);
}

static bool may_be_workspace(const struct labeller *labeller, const struct lifetime *lifetime)
{
    return has_workspace_size(lifetime->block, labeller->has_rocm_workspaces) &&
           block_is_unlabelled(lifetime->block) && stays(lifetime);
}

/* The workspaces have ROCm's sizes if the first that the job's first forward pass leaves has one,
 * or if blocks of both those sizes stay side by side. On ROCm, one of the larger size is enough. */
static bool have_rocm_sizes(const struct passes *passes, const lifetime_list *staying)
{
    bool has_older = false, has_older_lt = snapshot_is_rocm(passes->trace->snapshot);
    bool has_pair = false;

    VEC_EACH (const struct lifetime, lifetime, staying) {
        int64_t bytes = lifetime->block->requested_bytes;
        if (bytes != LT_BYTES && lifetime->born == PHASE_FORWARD && pass_comes_again(lifetime) &&
            passes->is_whole)
            return has_workspace_size(lifetime->block, true);
        has_older |= lifetime->born == PHASE_UNKNOWN && bytes == ROCM_BYTES;
        has_older_lt |= lifetime->born == PHASE_UNKNOWN && bytes == ROCM_LT_BYTES;
        has_pair |= bytes == ROCM_LT_BYTES && lifetime > staying->items &&
                    lifetime[-1].block + 1 == lifetime->block &&
                    lifetime[-1].block->requested_bytes == ROCM_BYTES;
    }
    return has_pair || (has_older && has_older_lt);
}

/* Counts one more workspace of the block's kind, unless its stream has `most` already. */
static bool claim(struct map *claimed, const struct block *block, enum thread thread, int most)
{
    uint64_t kind = (uint64_t)thread * 2 + is_lt_size(block);
    int64_t *count = map_at(claimed, block->stream * 8 + kind, 0);

    return *count < most && ++*count;
}

/* The order of blocks from before the trace is lost, but such a pair shares its stack. Where that
 * stack has left more of either size, activations are among them and the sizes decide nothing. */
static void label_older_pairs(const lifetime_list *staying, struct map *claimed)
{
    struct map counts[2] = {0}; /* by is_lt_size, and then by stack */

    VEC_EACH (const struct lifetime, older, staying)
        if (older->birth == EVENT_BEFORE && older->born == PHASE_FORWARD)
            ++*map_at(&counts[is_lt_size(older->block)], older->block->stack, 0);
    VEC_EACH (const struct lifetime, older, staying)
        if (older->birth == EVENT_BEFORE && older->born == PHASE_FORWARD &&
            *map_at(&counts[0], older->block->stack, 0) == 1 &&
            *map_at(&counts[1], older->block->stack, 0) == 1 &&
            claim(claimed, older->block, THREAD_MAIN, 1))
            rule_label(older->block, RULE_workspace_size);
    map_release(&counts[0]);
    map_release(&counts[1]);
}

/* A block that is never freed may still be an activation, unless a later pass of the same kind, or
 * the backward pass, would have freed it. */
static bool has_proved_lasting(const struct lifetime *lifetime)
{
    const struct pass *pass = lifetime->pass;
    const struct passes *passes = lifetime->passes;

    if (!pass)
        return lifetime->birth == EVENT_BEFORE && lifetime->after;
    if (pass_comes_again(lifetime))
        return true;
    /* The only pass of its kind, if it is also the job's first. */
    return passes->is_whole && !pass->is_cut_short && pass - passes->list.items < 2 &&
           (pass->is_differentiated || passes->has_backward);
}

/* Nothing has proved lasting in a first pass that was cut short. There the workspace is known by
 * its place: a product makes it right after its result, and does so only once, while each layer
 * makes the same activations and gradients again. */
static bool follows_first_product(const struct labeller *labeller, const struct lifetime *lifetime,
                                  const struct map *made)
{
    const struct block *block = lifetime->block;
    enum operator_kind op = block_origin(labeller->trace, block)->op;

    return lifetime->pass && labeller->passes->is_whole && block > labeller->trace->blocks.items &&
           block[-1].stack == block->stack && block[-1].free_event > block->alloc_event &&
           (op == OP_LINEAR || op == OP_LOSS || op == OP_OTHER) &&
           *map_find(made, stack_and_size(block)) == 1 &&
           (lifetime->born == PHASE_FORWARD || !weights_of_size(labeller, block->requested_bytes));
}

/* A linear layer with a bias makes both kinds, one right after the other. */
static bool are_partners(const struct lifetime *first, const struct lifetime *second)
{
    return first->block + 1 == second->block && first->birth != EVENT_BEFORE &&
           second->birth != EVENT_BEFORE && !is_lt_size(first->block) && is_lt_size(second->block);
}

void label_workspaces(struct labeller *labeller)
{
    const uint32_t other_uses = TRAIT_KV_CACHE | TRAIT_OPTIMIZER | TRAIT_BUCKETS |
                                TRAIT_GATHERS_WEIGHTS | TRAIT_MOVES_WEIGHTS;
    const struct passes *passes = labeller->passes;
    lifetime_list staying = {0};
    struct map claimed = {0}, made = {0}; /* the latter counts by stack_and_size */

    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        if (!has_workspace_size(block, false) && !has_workspace_size(block, true))
            continue;
        struct lifetime lifetime = lifetime_of(passes, block);
        ++*map_at(&made, stack_and_size(block), 0);
        if (stays(&lifetime))
            ARENA_PUSH(&labeller->arena, &staying, lifetime);
    }
    labeller->has_rocm_workspaces = have_rocm_sizes(passes, &staying);
    VEC_KEEP(struct lifetime, lifetime, &staying, may_be_workspace(labeller, lifetime));
    label_older_pairs(&staying, &claimed);
    VEC_EACH (const struct lifetime, lifetime, &staying) {
        struct block *block = lifetime->block;
        if (!block_is_unlabelled(block))
            continue;
        bool in_backward = phase_of_pass(lifetime->born) == PHASE_BACKWARD;
        bool in_pass = in_backward || lifetime->born == PHASE_FORWARD;
        enum thread thread = in_backward ? THREAD_AUTOGRAD : THREAD_MAIN;
        bool has_partner = (in_pass || (!passes->list.count && !passes->has_stacks)) &&
                           lifetime < VEC_LAST(&staying) && are_partners(lifetime, lifetime + 1);
        if (lifetime->traits & TRAIT_WORKSPACE) {
            claim(&claimed, block, thread, 1); /* frames have a rule that says more */
        } else if (block->requested_bytes == USUAL_BYTES || has_partner) {
            for (int i = 0; i <= has_partner; i++) {
                claim(&claimed, &block[i], thread, 1);
                rule_label(&block[i], RULE_workspace_size);
            }
        } else if (in_pass && !(lifetime->traits & other_uses) &&
                   (has_proved_lasting(lifetime) ||
                    follows_first_product(labeller, lifetime, &made)) &&
                   claim(&claimed, block, thread,
                         lifetime->traits & TRAIT_REPLICA_THREAD ? INT32_MAX : 1)) {
            rule_label(block, RULE_workspace_size);
        }
    }
    map_release(&claimed);
    map_release(&made);
}

/* After size matching, gives each thread that lacks a workspace one of the blocks that are left. It
 * must have no frames, unless another thread's workspace shows that its size is this GPU's. */
void label_leftover_workspaces(struct labeller *labeller)
{
    const struct passes *passes = labeller->passes;
    struct map claimed = {0};
    int threads = passes->traits & TRAIT_REPLICA_THREAD ? 3 : 2; /* main, autograd, a replica's */
    bool has_usual = false, has_hopper = false;
    bool may_train = passes->has_backward || !passes->list.count; /* so autograd has one too */
    int candidates = 0;

    VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled)
        candidates += may_be_workspace(labeller, lifetime);
    /* Without passes no weights have been matched, and many such blocks are more likely those. */
    if (!candidates || (!passes->list.count && candidates > threads + 1))
        return;
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        may_train |=
            block->category == CATEGORY_GRADIENTS || block->category == CATEGORY_OPTIMIZER_STATE;
        if (block->category == CATEGORY_WORKSPACE && block->free_event > passes->last_event) {
            claim(&claimed, block, THREAD_MAIN, INT32_MAX);
            has_usual |= block->requested_bytes == USUAL_BYTES;
            has_hopper |= block->requested_bytes == HOPPER_BYTES;
        }
    }
    /* Without a history, only another workspace shows that the job has multiplied matrices. */
    bool may_have_any = labeller->trace->events.count || has_usual || has_hopper;
    for (size_t i = labeller->unlabelled.count; may_have_any && i-- > 0;) {
        struct block *block = labeller->unlabelled.items[i].block;
        int most = is_lt_size(block) || !may_train ? 1 : threads;
        bool is_frameless = block->alloc_event == EVENT_BEFORE && block->stack == STACK_EMPTY;
        if (!may_be_workspace(labeller, &labeller->unlabelled.items[i]) ||
            (has_usual && block->requested_bytes == HOPPER_BYTES) ||
            !(is_frameless || (has_hopper && block->requested_bytes == HOPPER_BYTES)))
            continue;
        if (claim(&claimed, block, THREAD_MAIN, most))
            rule_label(block, RULE_leftover_workspace);
    }
    map_release(&claimed);
}
