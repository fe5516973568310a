/* The tree of a job's modules. The stages that find it are declared in the order in which they run.
 */
#ifndef ANALYSIS_DESCRIBE_MODULES_MODULES_H
#define ANALYSIS_DESCRIBE_MODULES_MODULES_H

#include "analysis/describe/frames/frames.h"

enum standing { FREE, CANDIDATE, LAYER, NEAR_LAYER /* in one, or around one */ };

/* What the search knows of a module, beyond what it hands on. */
struct outline {
    uint32_t kind;     /* equal for modules of one class; 0 for one that cannot be a layer */
    bool is_container; /* a Sequential or a ModuleList */
    bool is_looped;    /* one of a list, which its parent goes through */

    /* The choice of layers fills in the rest. NO_MODULE is the parent of models and of itself. */
    struct outline *parent;
    uint32_t model, part; /* the outermost module around it; the layer if there is one, else that */
    size_t depth, children;
    int64_t bytes;     /* that it and its children allocate in forward passes */
    bool lists_stages; /* it is a container, and its children have layers */
    enum standing standing;
};

/* One of the description's forward passes that allocates. */
struct forward_pass {
    int32_t number;      /* as `pass` in struct span */
    int32_t first, last; /* events; the first is an allocation */
    bool leads_to_backward;
    bool is_whole; /* the trace has its start, so its calls can be counted */
};

struct module_search {
    const struct trace *trace;
    const struct code *code;
    struct modules *modules;
    VEC(struct outline) outlines; /* by module */
    VEC(struct forward_pass) passes;
    VEC(uint32_t) layers; /* their modules */
};

/* Needs the categories and passes. Fills in the trace's modules. */
void modules_derive(struct trace *trace, const struct code *code);

/* Either of these makes the tree with its outlines, and gives a module to each block whose name or
 * stack shows it. */
void modules_from_names(struct module_search *search);
void modules_from_stacks(struct module_search *search);

/* Numbers the repeated layers. */
void modules_choose_layers(struct module_search *search);
/* Lists the layers' calls. Gives modules to the unnamed blocks of the backward passes. */
void modules_follow_passes(struct module_search *search);
/* Without names: gives modules to parameters and to optimizer state. */
void modules_place_weights(struct module_search *search);

#endif
