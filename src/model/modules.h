/* The tree of a job's modules, as analysis finds it: from recorded names if there are some, else
 * from the calls of `forward` in the stacks. It is derived with a trace's history. */
#ifndef MODEL_MODULES_H
#define MODEL_MODULES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

enum { NO_MODULE = 0 };

struct module {
    const char *name;    /* unique: "transformer.h.3.mlp", or "layers.3/gpt.py:71" from stacks */
    const char *label;   /* what it adds to its parent's name */
    const char *pattern; /* the name with "*" for its layer's number: "transformer.h.*.mlp" */
    const char *type;    /* its class; from stacks, a PyTorch class or where its `forward` is */
    int64_t parent;      /* a lower number; NO_MODULE for a model */
    int64_t layer;       /* its place among the repeated layers, from 0; else NO_VALUE */
    /* Only from recorded names; else NO_VALUE and NULL. The count includes its children's. */
    int64_t parameter_count;
    int64_t called; /* as in struct named_module */
    const char *output_shape;
};

/* One run of a repeated layer in a forward pass. */
struct layer_call {
    int32_t layer;
    uint32_t module;
    int32_t pass; /* as in struct span */
    int32_t first_event,
        last_event; /* its first allocation; the event before the next one outside */
    int32_t result; /* the block that it hands on, by index; -1 if not known */
    /* The events of the backward pass that went through it; both -1 if none did. */
    int32_t backward_first, backward_last;
};

/* report/caveats.h has the words. */
enum layers_caveat {
    LAYERS_SOUND,
    /* There are calls of layers, but they may not be all. */
    LAYERS_VARY,
    LAYERS_CUT_BY_OOM,
    /* There are none. */
    LAYERS_COMPILED,
    LAYERS_NO_HISTORY,
    LAYERS_NO_MODULES,
    LAYERS_NO_WHOLE_PASS,
    LAYERS_NOT_REPEATED,
    LAYERS_CAVEATS
};

struct modules {
    bool are_recorded;
    VEC(struct module) list; /* item NO_MODULE stands for none, with the name "(no module)" */
    uint32_t *of_block;      /* by the block's index */
    int64_t layer_count;
    VEC(struct layer_call) calls; /* in order; a pass whose start the trace lacks has none */
    enum layers_caveat caveat;
    struct arena arena;
};

void modules_release(struct modules *modules);
/* The repeated layer that the module is, or lies in; else NO_VALUE. */
int64_t modules_layer_of(const struct modules *modules, uint32_t module);
/* The outermost module around it, or itself. */
uint32_t modules_model_of(const struct modules *modules, uint32_t module);
/* The length of a label or name without the index that it ends in. */
size_t label_stem(const char *label);

#endif
