/* The rules that need only one block's stack and lifetime. */
#include "analysis/describe/categories/rules.h"

static bool is_cache(const struct lifetime *lifetime)
{
    return lifetime->death > lifetime->pass_end &&
           (lifetime->pass
                ? !lifetime->pass->is_differentiated
                : lifetime->birth == EVENT_BEFORE || lifetime->death >= lifetime->next_forward);
}

static bool is_model_setup(const struct lifetime *lifetime)
{
    enum { AT_ONCE_EVENTS = 8 }; /* a copy on its way to another type lives for a few events */

    if (lifetime->traits & (TRAIT_OPTIMIZER | TRAIT_DDP))
        return (lifetime->traits & TRAIT_MOVES_WEIGHTS) && lifetime->born == PHASE_FORWARD;
    if (lifetime->born != PHASE_SETUP && !(lifetime->traits & TRAIT_MOVES_WEIGHTS))
        return false;
    return lifetime->death - AT_ONCE_EVENTS > lifetime->birth;
}

static bool outlives_optimizer(const struct lifetime *lifetime)
{
    bool by_annotation = lifetime->born == PHASE_OPTIMIZER && !lifetime->passes->has_stacks;

    if (!by_annotation && !(lifetime->traits & TRAIT_OPTIMIZER))
        return false;
    return lifetime->death >= lifetime->next_forward && !(lifetime->traits & TRAIT_UPDATE_FORMULA);
}

/* For the blocks of a backward pass, recomputed ones too. */
static enum rule_number rule_in_backward(const struct labeller *labeller,
                                         const struct lifetime *lifetime)
{
    const uint32_t hooks = TRAIT_HOOK | TRAIT_COLLECTIVE;
    const struct passes *passes = lifetime->passes;
    const struct pass *pass = lifetime->pass;
    bool is_recomputed = lifetime->born == PHASE_RECOMPUTE;
    bool may_be_gradient =
        !is_recomputed && weights_of_size(labeller, lifetime->block->requested_bytes);

    /* autograd.grad(create_graph=True) leaves a graph, which the next backward pass goes through.
     */
    if (pass && pass->returns_gradients && !is_recomputed && !may_be_gradient &&
        lifetime->next_backward != EVENT_NEVER && lifetime->death >= lifetime->next_backward)
        return RULE_second_order_graph;
    /* A pass that was cut short has not freed its temporaries. */
    if (lifetime->death > lifetime->pass_end && (!pass || !pass->is_cut_short || may_be_gradient))
        return RULE_outlives_backward;
    if (may_be_gradient && !(lifetime->traits & hooks) &&
        (passes->facts[lifetime->free_stack].traits & hooks))
        return RULE_freed_by_hook;
    if (lifetime->traits & TRAIT_COLLECTIVE)
        return RULE_collective_buffer;
    if (!is_recomputed)
        return RULE_backward_scratch;
    const struct pass *run = pass_at(&passes->recomputes, lifetime->birth);
    return lifetime->death > (run ? run->last : EVENT_BEFORE) ? RULE_outlives_recompute
                                                              : RULE_backward_scratch;
}

static enum rule_number rule_of(const struct labeller *labeller, const struct lifetime *lifetime)
{
    uint32_t traits = lifetime->traits,
             at_free = labeller->passes->facts[lifetime->free_stack].traits;

    if ((traits & TRAIT_WORKSPACE) || (at_free & TRAIT_DROPS_WORKSPACES))
        return RULE_workspace_frames;
    if ((traits & TRAIT_BUCKETS) && lifetime->death >= lifetime->next_backward)
        return RULE_gradient_bucket;
    if (traits & TRAIT_GATHERS_WEIGHTS)
        return RULE_gathered_weights;
    if ((traits & TRAIT_KV_CACHE) && is_cache(lifetime))
        return RULE_cache_frames;
    if ((traits & (TRAIT_MOVES_WEIGHTS | TRAIT_BUILDS_MODEL)) && is_model_setup(lifetime))
        return RULE_model_setup;
    if (outlives_optimizer(lifetime))
        return RULE_outlives_optimizer;
    if (phase_of_pass(lifetime->born) == PHASE_BACKWARD)
        return rule_in_backward(labeller, lifetime);
    if (traits & TRAIT_COLLECTIVE)
        return RULE_collective_buffer;
    if (lifetime->born == PHASE_FORWARD)
        return lifetime->death > lifetime->pass_end ? RULE_outlives_forward : RULE_forward_scratch;
    return lifetime->born == PHASE_OPTIMIZER ? RULE_optimizer_scratch : RULE_none;
}

void label_by_lifetime(struct labeller *labeller)
{
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        if (!block_is_unlabelled(block))
            continue;
        struct lifetime lifetime = lifetime_of(labeller->passes, block);
        rule_label(block, rule_of(labeller, &lifetime));
        if (block_is_unlabelled(block))
            VEC_PUSH(&labeller->unlabelled, lifetime);
    }
}
