/* To add a rule: name it in `enum rule` at its place in the order, write its test, and add its row
 * to the table below and its paragraph to gpumem-analyze-categories(7). */
#include "analysis/categories/rules.h"

static uint32_t traits_at_free(const struct lifetime *lifetime)
{
    const struct passes *passes = lifetime->labeller->passes;

    return passes->has_free_stacks ? passes->facts[lifetime_free_stack(lifetime)].traits : 0;
}

static bool outlives(const struct lifetime *lifetime, int32_t event)
{
    return lifetime->block->free_event > event;
}

static bool has_weight_size(const struct lifetime *lifetime)
{
    return map_find(&lifetime->labeller->weight_sizes, (uint64_t)lifetime->block->requested_bytes);
}

static bool is_workspace_by_frames(const struct lifetime *lifetime)
{
    return (lifetime->traits & TRAIT_WORKSPACE) ||
           ((lifetime->labeller->passes->traits & TRAIT_DROPS_WORKSPACES) &&
            (traits_at_free(lifetime) & TRAIT_DROPS_WORKSPACES));
}

static bool is_gradient_bucket(const struct lifetime *lifetime)
{
    return lifetime_reaches(lifetime, lifetime->next_backward);
}

static bool is_cache(const struct lifetime *lifetime)
{
    if (lifetime->pass)
        return !lifetime->pass->is_differentiated && outlives(lifetime, lifetime->pass_end);
    return outlives(lifetime, lifetime->pass_end) &&
           (lifetime->block->alloc_event == EVENT_BEFORE ||
            lifetime_reaches(lifetime, lifetime->next_forward));
}

static bool is_model_setup(const struct lifetime *lifetime)
{
    enum { AT_ONCE_EVENTS = 8 };

    if (lifetime->traits & (TRAIT_OPTIMIZER | TRAIT_DDP))
        return (lifetime->traits & TRAIT_MOVES_WEIGHTS) && lifetime->born == PHASE_FORWARD;
    if (lifetime->born != PHASE_SETUP && !(lifetime->traits & TRAIT_MOVES_WEIGHTS))
        return false;
    return lifetime->block->free_event - AT_ONCE_EVENTS > lifetime->block->alloc_event;
}

static bool outlives_optimizer(const struct lifetime *lifetime)
{
    bool by_annotation =
        lifetime->born == PHASE_OPTIMIZER && !lifetime->labeller->passes->has_stacks;

    if (!by_annotation && !(lifetime->traits & TRAIT_OPTIMIZER))
        return false;
    return lifetime_reaches(lifetime, lifetime->next_forward) &&
           !(lifetime->traits & TRAIT_UPDATE_FORMULA);
}

static bool outlives_backward(const struct lifetime *lifetime)
{
    if (!outlives(lifetime, lifetime->pass_end))
        return false;
    /* A pass that was cut short has not freed its temporaries. */
    return !lifetime->pass || !lifetime->pass->is_cut_short ||
           (lifetime->born == PHASE_BACKWARD && has_weight_size(lifetime));
}

/* backward(create_graph=True) leaves a graph, which the next backward pass frees. */
static bool is_second_order_graph(const struct lifetime *lifetime)
{
    if (!lifetime->pass || !outlives(lifetime, lifetime->pass_end))
        return false;
    const struct pass *next = pass_at(&lifetime->labeller->passes->list, lifetime->next_backward);
    return next && lifetime_reaches(lifetime, next->first) && !has_weight_size(lifetime) &&
           (lifetime->pass->returns_gradients || !outlives(lifetime, next->last));
}

static bool is_freed_by_hook(const struct lifetime *lifetime)
{
    return !(lifetime->traits & (TRAIT_HOOK | TRAIT_COLLECTIVE)) &&
           (traits_at_free(lifetime) & (TRAIT_HOOK | TRAIT_COLLECTIVE)) &&
           has_weight_size(lifetime);
}

static bool outlives_run(const struct lifetime *lifetime)
{
    return outlives(lifetime, lifetime->run_end);
}

static bool dies_in_run(const struct lifetime *lifetime)
{
    return !outlives(lifetime, lifetime->run_end);
}

static bool is_kept_for_backward(const struct lifetime *lifetime)
{
    if (lifetime->born == PHASE_UNKNOWN)
        return lifetime_death_phase(lifetime) == PHASE_BACKWARD;
    if (!lifetime->before || lifetime->before->phase != PHASE_FORWARD)
        return lifetime->block->alloc_event == EVENT_BEFORE && lifetime->after &&
               lifetime->after->phase == PHASE_BACKWARD &&
               lifetime_death_phase(lifetime) == PHASE_BACKWARD;
    if (lifetime->after && lifetime->after->phase == PHASE_BACKWARD)
        return lifetime_reaches(lifetime, lifetime->after->first);
    return lifetime->before->is_differentiated &&
           lifetime_death_phase(lifetime) == PHASE_BACKWARD && !site_loads_batches(lifetime);
}

static bool feeds_forward(const struct lifetime *lifetime)
{
    if (lifetime->before && lifetime->before->phase == PHASE_FORWARD &&
        site_handles_results(lifetime) && !site_loads_batches(lifetime))
        return false;
    if (lifetime->next_forward == EVENT_NEVER)
        return lifetime->block->free_event == EVENT_NEVER && site_loads_batches(lifetime);
    return lifetime_reaches(lifetime, lifetime->next_forward);
}

/* Without stacks, a forward pass that no backward pass follows is unseen. */
static bool resembles_activation(const struct lifetime *lifetime)
{
    enum { LONG_LIFETIME_EVENTS = 100 };

    return site_makes_activations(lifetime) &&
           lifetime->block->free_event - LONG_LIFETIME_EVENTS > lifetime->block->alloc_event;
}

static bool is_short_lived(const struct lifetime *lifetime)
{
    if (lifetime->born == PHASE_UNKNOWN)
        return lifetime->block->alloc_event == EVENT_BEFORE && lifetime->after &&
               lifetime->after->phase == PHASE_FORWARD &&
               lifetime_death_phase(lifetime) == PHASE_FORWARD &&
               !outlives(lifetime, lifetime->after->last);
    return lifetime->block->free_event != EVENT_NEVER || lifetime->before;
}

#define IN(phase) (1U << PHASE_##phase)
#define IN_BACKWARD (IN(BACKWARD) | IN(RECOMPUTE))
#define IN_PLAIN_CODE (IN(SETUP) | IN(BETWEEN))

const struct rule_row rule_table[RULE_COUNT] = {
    [RULE_WORKSPACE_SIZE] = {{"workspace_size", NULL,
                              "a thread's first lasting block of a cuBLAS workspace's size"},
                             CATEGORY_WORKSPACE,
                             .search = workspaces_search_traced},
    [RULE_WORKSPACE_FRAMES] = {{"workspace_frames", NULL, "made or freed by cuBLAS's handle"},
                               CATEGORY_WORKSPACE,
                               .test = is_workspace_by_frames},
    [RULE_GRADIENT_BUCKET] = {{"gradient_bucket", NULL, "made by DDP and kept for backward"},
                              CATEGORY_COMMUNICATION,
                              .traits = TRAIT_BUCKETS,
                              .test = is_gradient_bucket},
    [RULE_GATHERED_WEIGHTS] = {{"gathered_weights", "gathered",
                                "gathered by FSDP or replicated by DataParallel"},
                               CATEGORY_PARAMETERS,
                               .traits = TRAIT_GATHERS_WEIGHTS},
    [RULE_CACHE_FRAMES] = {{"cache_frames", NULL, "kept by a cache class, with no backward"},
                           CATEGORY_KV_CACHE,
                           .traits = TRAIT_KV_CACHE,
                           .test = is_cache},
    [RULE_MODEL_SETUP] = {{"model_setup", NULL, "made by building, loading or moving a model"},
                          CATEGORY_PARAMETERS,
                          .traits = TRAIT_MOVES_WEIGHTS | TRAIT_BUILDS_MODEL,
                          .test = is_model_setup},
    [RULE_OUTLIVES_OPTIMIZER] = {{"outlives_optimizer", NULL, "made by an optimizer and kept"},
                                 CATEGORY_OPTIMIZER_STATE,
                                 .test = outlives_optimizer},
    [RULE_SECOND_ORDER_GRAPH] = {{"second_order_graph", NULL,
                                  "made in one backward pass and freed by the next"},
                                 CATEGORY_ACTIVATIONS,
                                 .phases = IN_BACKWARD,
                                 .test = is_second_order_graph},
    [RULE_OUTLIVES_BACKWARD] = {{"outlives_backward", NULL, "made in backward and outlives it"},
                                CATEGORY_GRADIENTS,
                                .phases = IN_BACKWARD,
                                .test = outlives_backward},
    [RULE_FREED_BY_HOOK] = {{"freed_by_hook", NULL,
                             "made in backward at a parameter's size, and freed by a hook"},
                            CATEGORY_GRADIENTS,
                            .phases = IN(BACKWARD),
                            .test = is_freed_by_hook},
    [RULE_COLLECTIVE_BUFFER] = {{"collective_buffer", NULL, "made by FSDP to gather or scatter"},
                                CATEGORY_COMMUNICATION,
                                .traits = TRAIT_COLLECTIVE},
    [RULE_OUTLIVES_RECOMPUTE] = {{"outlives_recompute", "recomputed",
                                  "made by recomputing a checkpoint and outlives that"},
                                 CATEGORY_ACTIVATIONS,
                                 .phases = IN(RECOMPUTE),
                                 .test = outlives_run},
    [RULE_COMPILER_SCRATCH] = {{"compiler_scratch", "compiler",
                                "made while torch.compile tunes its kernels"},
                               CATEGORY_TEMPORARIES,
                               .traits = TRAIT_COMPILER},
    [RULE_FORWARD_SCRATCH] = {{"forward_scratch", "forward", "made and freed in a forward pass"},
                              CATEGORY_TEMPORARIES,
                              .phases = IN(FORWARD),
                              .test = dies_in_run},
    [RULE_BACKWARD_SCRATCH] = {{"backward_scratch", "backward", "made in backward and not kept"},
                               CATEGORY_TEMPORARIES,
                               .phases = IN_BACKWARD},
    [RULE_OPTIMIZER_SCRATCH] = {{"optimizer_scratch", "optimizer",
                                 "made in an optimizer step and not kept"},
                                CATEGORY_TEMPORARIES,
                                .phases = IN(OPTIMIZER)},
    [RULE_GROWING_CACHE] = {{"growing_cache", NULL,
                             "one of a set that each forward pass replaces with a larger one"},
                            CATEGORY_KV_CACHE,
                            .search = caches_search_growing,
                            .is_weak = true},
    [RULE_OUTLIVES_FORWARD] = {{"outlives_forward", NULL, "made in a forward pass and outlives it"},
                               CATEGORY_ACTIVATIONS,
                               .phases = IN(FORWARD)},
    [RULE_LIKE_TRACED_BLOCKS] = {{"like_traced_blocks", NULL,
                                  "older than the trace, and freed as such blocks later are"},
                                 CATEGORY_UNKNOWN,
                                 .search = twins_search},
    [RULE_PARAMETER_SIZES] = {{"parameter_sizes", NULL, "lasts, and has a gradient's size"},
                              CATEGORY_PARAMETERS,
                              .search = sizes_search_copies},
    [RULE_GRADIENT_SIZES] = {{"gradient_sizes", NULL,
                              "older than the trace, in a set with the gradients' sizes"},
                             CATEGORY_GRADIENTS,
                             .is_weak = true},
    [RULE_STATE_SIZES] = {{"state_sizes", NULL,
                           "lasts, in a further set with the parameters' shapes"},
                          CATEGORY_OPTIMIZER_STATE,
                          .is_weak = true},
    [RULE_COPY_OF_WEIGHTS] = {{"copy_of_weights", "copy",
                               "lasts, in one such set more than the optimizer needs"},
                              CATEGORY_PARAMETERS,
                              .is_weak = true},
    [RULE_LEFTOVER_WORKSPACE] = {{"leftover_workspace", NULL,
                                  "lasts, with the size of a cuBLAS workspace that a thread lacks"},
                                 CATEGORY_WORKSPACE,
                                 .search = workspaces_search_leftovers},
    [RULE_OLDER_BUCKETS] = {{"older_buckets", NULL,
                             "older than the trace, under DDP, and together the gradients' size"},
                            CATEGORY_COMMUNICATION,
                            .search = leftovers_search_buckets,
                            .is_weak = true},
    [RULE_FIXED_BATCH] = {{"fixed_batch", NULL,
                           "one of a few large older blocks, where no batch is ever loaded"},
                          CATEGORY_INPUTS,
                          .search = leftovers_search_batch,
                          .is_weak = true},
    [RULE_LASTING_LEFTOVER] = {{"lasting_leftover", NULL,
                                "there from the start, as buffers and frozen weights are"},
                               CATEGORY_PARAMETERS,
                               .search = leftovers_search_weights,
                               .is_weak = true},
    [RULE_KEPT_FOR_BACKWARD] = {{"kept_for_backward", NULL,
                                 "made outside the model, as for the loss, and kept for backward"},
                                CATEGORY_ACTIVATIONS,
                                .phases = IN(BETWEEN) | IN(UNKNOWN),
                                .test = is_kept_for_backward,
                                .prepare = sites_survey},
    [RULE_PILES_UP] = {{"piles_up", "accumulating", "made step after step and never freed"},
                       CATEGORY_UNKNOWN,
                       .phases = IN(BETWEEN),
                       .test = site_piles_up},
    [RULE_FEEDS_FORWARD] = {{"feeds_forward", NULL,
                             "made before a forward pass and live when it starts"},
                            CATEGORY_INPUTS,
                            .phases = IN(BETWEEN),
                            .test = feeds_forward},
    [RULE_ACTIVATION_SIZES] = {{"activation_sizes", NULL,
                                "has no stack, but an activation's size and a long life"},
                               CATEGORY_ACTIVATIONS,
                               .phases = IN(BETWEEN),
                               .test = resembles_activation,
                               .is_weak = true},
    [RULE_SHORT_LIVED] = {{"short_lived", NULL, "made between passes and kept for none"},
                          CATEGORY_TEMPORARIES,
                          .phases = IN_PLAIN_CODE | IN(UNKNOWN),
                          .test = is_short_lived},
    [RULE_NONE] = {{"none", NULL, "no evidence"}, .category = CATEGORY_UNKNOWN},
};

size_t rule_count(void)
{
    return RULE_COUNT;
}

struct rule_info rule_info(size_t rule)
{
    return rule < RULE_COUNT ? rule_table[rule].info
                             : (struct rule_info){"user", NULL, "matches a line of --rules"};
}

void rule_label(struct block *block, enum rule rule)
{
    block->rule = (uint16_t)rule;
    block->category = (uint8_t)rule_table[rule].category;
    block->weak = rule_table[rule].is_weak;
}
