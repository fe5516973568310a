/* The rules that need only one block's stack and lifetime. */
#include "analysis/describe/categories/rules.h"

static uint32_t traits_at_free(const struct lifetime *lifetime)
{
    const struct passes *passes = lifetime->passes;

    return passes->has_free_stacks ? passes->facts[lifetime_free_stack(lifetime)].traits : 0;
}

static bool has_weight_size(const struct lifetime *lifetime)
{
    return weights_of_size(lifetime->labeller, lifetime->block->requested_bytes) > 0;
}

static bool is_workspace_by_frames(const struct lifetime *lifetime)
{
    return (lifetime->traits & TRAIT_WORKSPACE) ||
           ((lifetime->passes->traits & TRAIT_DROPS_WORKSPACES) &&
            (traits_at_free(lifetime) & TRAIT_DROPS_WORKSPACES));
}

static bool reaches_backward(const struct lifetime *lifetime)
{
    return lifetime->death >= lifetime->next_backward;
}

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

static bool outlives_backward(const struct lifetime *lifetime)
{
    if (lifetime->death <= lifetime->pass_end)
        return false;
    /* A pass that was cut short has not freed its temporaries. */
    return !lifetime->pass || !lifetime->pass->is_cut_short ||
           (lifetime->born == PHASE_BACKWARD && has_weight_size(lifetime));
}

/* autograd.grad(create_graph=True) leaves a graph, which the next backward pass goes through. */
static bool is_second_order_graph(const struct lifetime *lifetime)
{
    return lifetime->pass && lifetime->pass->returns_gradients &&
           lifetime->next_backward != EVENT_NEVER && lifetime->death >= lifetime->next_backward &&
           !has_weight_size(lifetime);
}

static bool is_freed_by_hook(const struct lifetime *lifetime)
{
    return !(lifetime->traits & (TRAIT_HOOK | TRAIT_COLLECTIVE)) &&
           (traits_at_free(lifetime) & (TRAIT_HOOK | TRAIT_COLLECTIVE)) &&
           has_weight_size(lifetime);
}

static bool outlives_run(const struct lifetime *lifetime)
{
    return lifetime->death > lifetime->run_end;
}

static bool dies_in_run(const struct lifetime *lifetime)
{
    return lifetime->death <= lifetime->run_end;
}

static bool is_short_lived(const struct lifetime *lifetime)
{
    if (lifetime->born == PHASE_UNKNOWN)
        return lifetime->birth == EVENT_BEFORE && pass_is(lifetime->after, PHASE_FORWARD) &&
               lifetime_death_phase(lifetime) == PHASE_FORWARD &&
               lifetime->death <= lifetime->after->last;
    return lifetime->death != EVENT_NEVER || lifetime->before;
}

const struct rule rule_workspace_frames = {"made or freed by cuBLAS's handle", CATEGORY_WORKSPACE,
                                           .test = is_workspace_by_frames};
const struct rule rule_gradient_bucket = {"made by DDP and kept for backward",
                                          CATEGORY_COMMUNICATION, .traits = TRAIT_BUCKETS,
                                          .test = reaches_backward};
const struct rule rule_gathered_weights = {"gathered by FSDP or replicated by DataParallel",
                                           CATEGORY_PARAMETERS, "gathered",
                                           .traits = TRAIT_GATHERS_WEIGHTS};
const struct rule rule_cache_frames = {"kept by a cache class, with no backward", CATEGORY_KV_CACHE,
                                       .traits = TRAIT_KV_CACHE, .test = is_cache};
const struct rule rule_model_setup = {
    "made by building, loading or moving a model", CATEGORY_PARAMETERS,
    .traits = TRAIT_MOVES_WEIGHTS | TRAIT_BUILDS_MODEL, .test = is_model_setup};
const struct rule rule_outlives_optimizer = {"made by an optimizer and kept",
                                             CATEGORY_OPTIMIZER_STATE, .test = outlives_optimizer};
const struct rule rule_second_order_graph = {
    "made by autograd.grad and kept for the next backward pass", CATEGORY_ACTIVATIONS,
    .phases = IN(BACKWARD), .test = is_second_order_graph};
const struct rule rule_outlives_backward = {"made in backward and outlives it", CATEGORY_GRADIENTS,
                                            .phases = IN(BACKWARD) | IN(RECOMPUTE),
                                            .test = outlives_backward};
const struct rule rule_freed_by_hook = {
    "made in backward at a parameter's size, and freed by a hook", CATEGORY_GRADIENTS,
    .phases = IN(BACKWARD), .test = is_freed_by_hook};
const struct rule rule_collective_buffer = {"made by FSDP to gather or scatter",
                                            CATEGORY_COMMUNICATION, .traits = TRAIT_COLLECTIVE};
const struct rule rule_outlives_recompute = {"made by recomputing a checkpoint and outlives that",
                                             CATEGORY_ACTIVATIONS, "recomputed",
                                             .phases = IN(RECOMPUTE), .test = outlives_run};
const struct rule rule_forward_scratch = {"made and freed in a forward pass", CATEGORY_TEMPORARIES,
                                          "forward", .phases = IN(FORWARD), .test = dies_in_run};
const struct rule rule_backward_scratch = {"made in backward and not kept", CATEGORY_TEMPORARIES,
                                           "backward", .phases = IN(BACKWARD) | IN(RECOMPUTE)};
const struct rule rule_optimizer_scratch = {"made in an optimizer step and not kept",
                                            CATEGORY_TEMPORARIES, "optimizer",
                                            .phases = IN(OPTIMIZER)};
const struct rule rule_outlives_forward = {"made in a forward pass and outlives it",
                                           CATEGORY_ACTIVATIONS, .phases = IN(FORWARD)};
const struct rule rule_short_lived = {"made between passes and kept for none", CATEGORY_TEMPORARIES,
                                      .phases = IN(SETUP) | IN(BETWEEN) | IN(UNKNOWN),
                                      .test = is_short_lived};
