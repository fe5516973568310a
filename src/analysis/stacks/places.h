/* Names a block by the line that its owner would recognise: their own or their model's, not
 * PyTorch's plumbing. Each stack is worked out once. */
#ifndef ANALYSIS_STACKS_PLACES_H
#define ANALYSIS_STACKS_PLACES_H

#include "model/snapshot.h"

struct place {
    /* With slashes, and without the install prefix ("torchvision/models/resnet.py") or the main
     * script's folder. */
    const char *file;
    const char *function;
    int64_t line;
    const char *label; /* "resnet.py:146 (forward)"; never NULL */
    bool is_installed; /* in a package, and not the user's own */
    uint32_t frame;    /* its number among the stacks' frames, if it has a file */
};

struct places;

/* Borrows the trace, whose history must stay loaded. The places' strings die with the table. */
struct places *places_new(const struct trace *trace, const struct user_rules *rules);
void places_free(struct places *places);

/* NULL if the frame is plumbing. */
const struct place *place_of_frame(struct places *places, uint32_t frame);
/* NULL if the stack has no useful frame. */
const struct place *place_of_stack(struct places *places, uint32_t stack);
/* The innermost line of the user's own, outside constructors: for weights, the one that loads or
 * moves their model. NULL if there is none. */
const struct place *own_place_of_stack(struct places *places, uint32_t stack);
/* Never NULL. A block without a useful frame has only a label, made of its phase and category:
 * "(backward: gradients)". */
const struct place *plain_place_of_block(struct places *places, const struct block *block);
/* The same, but such a block with a recorded name is labelled by its tensor or module:
 * "(h.*.mlp.c_fc.weight.grad)", "(backward in h.*.mlp)". It must be one of the trace's own. */
const struct place *place_of_block(struct places *places, const struct block *block);

/* Whether the stack passes through that function of torch.nn.functional. */
bool stack_is_in_functional(const struct stacks *stacks, uint32_t stack, const char *function);
/* The recorded operator, or else the one that the stack shows: "Gelu", "layer_norm"; else NULL. */
const char *operator_of_block(struct places *places, const struct block *block);
/* The recorded name of the tensor, with the module's name replaced by `module`: by its pattern,
 * say, or by "". NULL if there is none. */
const char *tensor_of_block(struct places *places, const struct block *block, const char *module);

#endif
