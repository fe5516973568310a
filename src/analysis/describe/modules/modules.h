/* The tree of a job's modules. The stages that find it are declared in the order in which they run.
 */
#ifndef ANALYSIS_DESCRIBE_MODULES_MODULES_H
#define ANALYSIS_DESCRIBE_MODULES_MODULES_H

#include "analysis/describe/frames/frames.h"

/* What the choice of layers needs to know of a module. */
struct outline {
    uint32_t kind;     /* equal for modules of one class; 0 for one that cannot be a layer */
    bool is_container; /* a Sequential or a ModuleList */
    bool is_looped;    /* one of a list, which its parent goes through */
};

/* One of the description's forward passes, with the blocks that it made. */
struct forward_pass {
    size_t first, end; /* its blocks, in the search's `made` */
    int32_t pass, last_event;
    bool is_whole; /* the trace has its start, so its calls can be counted */
    bool leads_to_backward;
};

struct module_search {
    const struct trace *trace;
    const struct code *code;
    struct modules *modules;
    VEC(struct outline) outlines; /* by module */
    VEC(uint32_t) made;           /* the blocks born in forward passes, in order */
    VEC(struct forward_pass) passes;
};

/* Needs the categories and passes. Fills in the trace's modules. */
void modules_derive(struct trace *trace, const struct code *code);

/* Adds a module, which has no name yet. */
static inline uint32_t module_add(struct module_search *search, struct module module,
                                  struct outline outline)
{
    module.layer = NO_VALUE;
    if (!search->modules->are_recorded)
        module.parameter_count = module.called = NO_VALUE;
    VEC_PUSH(&search->modules->list, module);
    VEC_PUSH(&search->outlines, outline);
    return (uint32_t)search->modules->list.count - 1;
}

/* Either of these makes the tree, and gives a module to each block whose name or stack shows it. */
void modules_from_names(struct module_search *search);
void modules_from_stacks(struct module_search *search);

/* Numbers the repeated layers. */
void modules_choose_layers(struct module_search *search);
/* Lists the layers' calls. Gives modules to the unnamed blocks of the backward passes. */
void modules_follow_passes(struct module_search *search);
/* Without names: gives modules to parameters and to optimizer state. */
void modules_place_weights(struct module_search *search);

#endif
