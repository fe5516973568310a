/* The tree of a job's modules. Its stages are declared in the order in which they run. */
#ifndef ANALYSIS_DESCRIBE_MODULES_MODULES_H
#define ANALYSIS_DESCRIBE_MODULES_MODULES_H

#include "analysis/describe/frames/frames.h"

enum standing { FREE, CANDIDATE, LAYER, NEAR_LAYER /* in one, or around one */ };

/* What the search knows of a module, beyond what it hands on. */
struct outline {
    uint32_t kind;     /* equal for modules of one class; 0 for one that cannot be a layer */
    bool is_container; /* a Sequential or a ModuleList */
    bool is_looped;    /* one of a list, which its parent goes through */
    uint32_t model;    /* the outermost module around it, or itself */
    size_t depth;      /* 1 for a model */
    VEC(uint32_t) children;

    /* While the tree is made from stacks. */
    const struct hop *hop; /* of its first allocation */
    uint64_t parent_call;  /* the last in which it ran */

    /* From the choice of layers on. */
    struct outline *parent; /* that of NO_MODULE is itself */
    uint32_t part;          /* the layer that it is in, or else its model */
    int64_t bytes;          /* that it and its children allocate in forward passes */
    bool lists_stages;      /* it is a container, and its children have layers */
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
    struct arena *scratch;        /* lasts as long as the search, and holds all its lists */
    VEC(struct outline) outlines; /* by module */
    VEC(struct forward_pass) passes;
    VEC(uint32_t) layers; /* their modules */
};

/* Completes the module and its outline, and returns its number. */
static inline uint32_t module_add(struct module_search *search, struct module module,
                                  struct outline outline)
{
    struct outline *parent = &search->outlines.items[module.parent];
    uint32_t number = (uint32_t)search->modules->list.count;

    module.layer = NO_VALUE;
    outline.model = module.parent == NO_MODULE ? number : parent->model;
    outline.depth = parent->depth + 1;
    ARENA_PUSH(search->scratch, &parent->children, number);
    ARENA_PUSH(search->scratch, &search->outlines, outline);
    VEC_PUSH(&search->modules->list, module);
    return number;
}

/* Either makes the tree, and gives a module to each block whose name or stack shows it. */
void modules_from_names(struct module_search *search);
void modules_from_stacks(struct module_search *search);

/* Numbers the repeated layers. */
void modules_choose_layers(struct module_search *search);
/* Lists the layers' calls. Gives modules to the unnamed blocks of the backward passes. */
void modules_follow_passes(struct module_search *search);
/* Without names: gives modules to parameters and to optimizer state. */
void modules_place_weights(struct module_search *search);

#endif
