/* cuBLAS keeps a workspace for each thread and stream that multiplies matrices, and cuBLASLt a
 * smaller one. Without C++ frames only their sizes and their lasting tell them from tensors. */
#include "analysis/describe/categories/rules.h"

/* PyTorch's defaults. Only the first is a size that tensors hardly ever have. */
#define USUAL_BYTES (8 * MIB + 128 * KIB)
#define HOPPER_BYTES (32 * MIB)
#define LT_BYTES MIB
#define ROCM_BYTES (128 * MIB) /* on an MI300; older cards have Hopper's size */
#define ROCM_LT_BYTES (76 * MIB)

struct search {
    struct labeller *labeller;
    int32_t end_of_passes; /* a job may drop its workspaces after this, as Lightning does */
    bool has_rocm_sizes;
    struct map claimed;
    struct map made; /* by stack_and_size: how many blocks of a workspace's size */
};

static bool is_lt_size(const struct block *block)
{
    return block->requested_bytes == LT_BYTES || block->requested_bytes == ROCM_LT_BYTES;
}

/* Whether it is never freed; or freed after all passes, having outlived a second pass of its phase.
 */
static bool stays(const struct search *search, const struct block *block)
{
    if (block->free_event == EVENT_NEVER || block->free_event <= search->end_of_passes)
        return block->free_event == EVENT_NEVER;
    struct lifetime lifetime = lifetime_of(search->labeller, block);
    return (lifetime.born == PHASE_FORWARD ? lifetime.next_forward : lifetime.next_backward) !=
           EVENT_NEVER;
}

static bool has_workspace_size(const struct search *search, const struct block *block)
{
    int64_t bytes = block->requested_bytes;

    return search->has_rocm_sizes
               ? bytes == ROCM_BYTES || bytes == ROCM_LT_BYTES
               : bytes == USUAL_BYTES || bytes == HOPPER_BYTES || bytes == LT_BYTES;
}

static bool may_be_workspace(const struct search *search, const struct block *block)
{
    return has_workspace_size(search, block) && block_is_unlabelled(block) && stays(search, block);
}

/* The workspaces have ROCm's sizes if the first that the job's first forward pass leaves has one,
 * or if blocks of both those sizes stay side by side. On ROCm, one of the larger size is enough. */
static struct search search_start(struct labeller *labeller)
{
    const pass_list *list = &labeller->passes->list;
    struct search search = {labeller, list->count ? VEC_LAST(list)->last : EVENT_NEVER,
                            .has_rocm_sizes = false};
    const struct block *last = NULL; /* of ROCM_BYTES */
    bool has_older = false, has_older_lt = snapshot_is_rocm(labeller->trace->snapshot);

    VEC_EACH (const struct block, block, &labeller->trace->blocks) {
        int64_t bytes = block->requested_bytes;
        bool is_cuda = bytes == USUAL_BYTES || bytes == HOPPER_BYTES;
        if ((!is_cuda && bytes != ROCM_BYTES && bytes != ROCM_LT_BYTES) || !stays(&search, block))
            continue;
        struct lifetime lifetime = lifetime_of(labeller, block);
        if (lifetime.born == PHASE_FORWARD && lifetime.next_forward != EVENT_NEVER &&
            labeller->trace->digest.history == HISTORY_WHOLE) {
            search.has_rocm_sizes = !is_cuda;
            break;
        }
        has_older |= lifetime.born == PHASE_UNKNOWN && bytes == ROCM_BYTES;
        has_older_lt |= lifetime.born == PHASE_UNKNOWN && bytes == ROCM_LT_BYTES;
        search.has_rocm_sizes |=
            (has_older && has_older_lt) || (bytes == ROCM_LT_BYTES && last && last + 1 == block);
        last = bytes == ROCM_BYTES ? block : NULL;
    }
    return search;
}

/* Counts one more workspace of the block's kind, unless its stream has `most` already. */
static bool claim(struct map *claimed, const struct block *block, enum thread thread, int most)
{
    uint64_t kind = (uint64_t)thread * 2 + is_lt_size(block);
    int64_t *count = map_at(claimed, block->stream * 8 + kind, 0);

    return *count < most && ++*count;
}

/* A linear layer with a bias makes both kinds, one right after the other. */
static struct block *partner_of(const struct search *search, struct block *block)
{
    const struct trace *trace = search->labeller->trace;

    if (block->alloc_event == EVENT_BEFORE || block == VEC_LAST(&trace->blocks))
        return NULL;
    struct block *next = block + 1;
    return !is_lt_size(block) && is_lt_size(next) && next->alloc_event != EVENT_BEFORE &&
                   may_be_workspace(search, next)
               ? next
               : NULL;
}

static uint64_t older_key(const struct block *block, bool is_lt)
{
    return (uint64_t)block->stack * 2 + is_lt;
}

/* The order of blocks from before the trace is lost, but such a pair shares its stack. Where that
 * stack has left more of either size, activations are among them and the sizes decide nothing. */
static void label_older_pairs(struct search *search)
{
    struct map counts = {0};
    block_list older = {0};

    VEC_EACH (struct block, block, &search->labeller->trace->blocks)
        if (block->alloc_event == EVENT_BEFORE && may_be_workspace(search, block) &&
            lifetime_of(search->labeller, block).born == PHASE_FORWARD) {
            ++*map_at(&counts, older_key(block, is_lt_size(block)), 0);
            VEC_PUSH(&older, block);
        }
    VEC_EACH_POINTER (struct block, block, &older)
        if (*map_at(&counts, older_key(block, false), 0) == 1 &&
            *map_at(&counts, older_key(block, true), 0) == 1 &&
            claim(&search->claimed, block, THREAD_MAIN, 1))
            rule_label(block, RULE_workspace_size);
    VEC_RELEASE(&older);
    map_release(&counts);
}

/* A block that is never freed may still be an activation, unless a later pass of the same kind, or
 * the backward pass, would have freed it. */
static bool has_proved_lasting(const struct lifetime *lifetime)
{
    const struct pass *pass = lifetime->pass;
    const struct passes *passes = lifetime->passes;

    if (!pass)
        return lifetime->birth == EVENT_BEFORE && lifetime->after;
    if ((lifetime->born == PHASE_FORWARD ? lifetime->next_forward : lifetime->next_backward) !=
        EVENT_NEVER)
        return true;
    /* The only pass of its kind, if it is also the job's first. */
    return lifetime->passes->trace->digest.history == HISTORY_WHOLE && !pass->is_cut_short &&
           pass - passes->list.items < 2 && (pass->is_differentiated || passes->has_backward);
}

/* Nothing has proved lasting in a first pass that was cut short. There the workspace is known by
 * its place: a product makes it right after its result, and does so only once, while each layer
 * makes the same activations and gradients again. */
static bool follows_first_product(const struct search *search, const struct lifetime *lifetime)
{
    const struct trace *trace = search->labeller->trace;
    const struct block *block = lifetime->block;
    enum operator_kind op = block_origin(trace, block)->op;

    return lifetime->pass && trace->digest.history == HISTORY_WHOLE &&
           block > trace->blocks.items && block[-1].stack == block->stack &&
           block[-1].free_event > block->alloc_event &&
           (op == OP_LINEAR || op == OP_LOSS || op == OP_OTHER) &&
           *map_find(&search->made, stack_and_size(block)) == 1 &&
           (lifetime->born == PHASE_FORWARD ||
            !weights_of_size(search->labeller, block->requested_bytes));
}

void label_workspaces(struct labeller *labeller)
{
    struct search search = search_start(labeller);

    label_older_pairs(&search);
    VEC_EACH (const struct block, block, &labeller->trace->blocks)
        if (has_workspace_size(&search, block))
            ++*map_at(&search.made, stack_and_size(block), 0);
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        if (!may_be_workspace(&search, block))
            continue;
        struct lifetime lifetime = lifetime_of(labeller, block);
        enum thread thread = lifetime.born == PHASE_BACKWARD || lifetime.born == PHASE_RECOMPUTE
                                 ? THREAD_AUTOGRAD
                                 : THREAD_MAIN;
        bool in_pass = lifetime.born == PHASE_FORWARD || thread == THREAD_AUTOGRAD;
        bool has_no_passes = !labeller->passes->list.count && !labeller->passes->has_stacks;
        struct block *partner = in_pass || has_no_passes ? partner_of(&search, block) : NULL;
        if (lifetime.traits & TRAIT_WORKSPACE) {
            claim(&search.claimed, block, thread, 1);
        } else if (block->requested_bytes == USUAL_BYTES || partner) {
            claim(&search.claimed, block, thread, 1);
            rule_label(block, RULE_workspace_size);
            if (partner && claim(&search.claimed, partner, thread, INT32_MAX))
                rule_label(partner, RULE_workspace_size);
        } else if (in_pass &&
                   (has_proved_lasting(&lifetime) || follows_first_product(&search, &lifetime)) &&
                   !(lifetime.traits & (TRAIT_KV_CACHE | TRAIT_OPTIMIZER | TRAIT_BUCKETS |
                                        TRAIT_GATHERS_WEIGHTS | TRAIT_MOVES_WEIGHTS)) &&
                   claim(&search.claimed, block, thread,
                         lifetime.traits & TRAIT_REPLICA_THREAD ? INT32_MAX : 1)) {
            rule_label(block, RULE_workspace_size);
        }
    }
    map_release(&search.claimed);
    map_release(&search.made);
}

/* After size matching, gives each thread that lacks a workspace one of the blocks that are left. It
 * must have no frames, unless another thread's workspace shows that its size is this GPU's. */
void label_leftover_workspaces(struct labeller *labeller)
{
    const struct passes *passes = labeller->passes;
    struct search search = search_start(labeller);
    int threads = passes->traits & TRAIT_REPLICA_THREAD ? 3 : 2; /* main, autograd, a replica's */
    bool has_usual = false, has_hopper = false;
    bool may_train = passes->has_backward || !passes->list.count; /* so autograd has one too */
    int candidates = 0;

    VEC_EACH_POINTER (struct block, block, &labeller->unlabelled)
        candidates += may_be_workspace(&search, block);
    /* Without passes no weights have been matched, and many such blocks are more likely those. */
    if (!candidates || (!passes->list.count && candidates > threads + 1))
        return;
    VEC_EACH (const struct block, block, &labeller->trace->blocks) {
        may_train |=
            block->category == CATEGORY_GRADIENTS || block->category == CATEGORY_OPTIMIZER_STATE;
        if (block->category == CATEGORY_WORKSPACE && stays(&search, block)) {
            claim(&search.claimed, block, THREAD_MAIN, INT32_MAX);
            has_usual |= block->requested_bytes == USUAL_BYTES;
            has_hopper |= block->requested_bytes == HOPPER_BYTES;
        }
    }
    /* Without a history, only another workspace shows that the job has multiplied matrices. */
    bool may_have_any = labeller->trace->events.count || has_usual || has_hopper;
    for (size_t i = labeller->unlabelled.count; may_have_any && i-- > 0;) {
        struct block *block = labeller->unlabelled.items[i];
        int most = is_lt_size(block) || !may_train ? 1 : threads;
        bool is_frameless = block->alloc_event == EVENT_BEFORE && block->stack == STACK_EMPTY;
        if (!may_be_workspace(&search, block) ||
            (has_usual && block->requested_bytes == HOPPER_BYTES) ||
            !(is_frameless || (has_hopper && block->requested_bytes == HOPPER_BYTES)))
            continue;
        if (claim(&search.claimed, block, THREAD_MAIN, most))
            rule_label(block, RULE_leftover_workspace);
    }
    map_release(&search.claimed);
}
