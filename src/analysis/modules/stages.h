/* What the stages of modules_derive share. They are declared in the order in which they run. */
#ifndef ANALYSIS_MODULES_STAGES_H
#define ANALYSIS_MODULES_STAGES_H

#include "model/snapshot.h"

/* What the choice of layers needs to know of a module. */
struct outline {
    uint32_t kind;     /* equal for modules of one class; 0 for one that cannot be a layer */
    bool is_container; /* a Sequential or a ModuleList */
    bool is_looped;    /* one of a list, which its parent goes through */
};

struct forward_pass {
    size_t first, end; /* its blocks, in the search's `made` */
    int32_t pass, last_event;
    bool is_whole; /* the trace has its start, so its calls can be counted */
    bool leads_to_backward;
};

struct module_search {
    const struct trace *trace;
    struct modules *modules;
    VEC(struct outline) outlines; /* by module */
    VEC(uint32_t) made;           /* the blocks born in forward passes, in order */
    VEC(struct forward_pass) passes;
};

/* Adds a module, which has no name yet. */
uint32_t module_add(struct module_search *search, struct module module, struct outline outline);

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
