/* What to call a block: by its line, or where its stack has none, by its tensor or module. */
#ifndef ANALYSIS_ROLLUP_PLACES_H
#define ANALYSIS_ROLLUP_PLACES_H

#include "model/snapshot.h"

struct places;

/* Borrows the trace, whose history must stay loaded. The places' strings die with the table. */
struct places *places_new(const struct trace *trace, const struct user_rules *rules);
void places_free(struct places *places);

/* Never NULL. A block without a useful frame has only a label. With `by_name` and a recorded name,
 * that is its tensor or module: "(h.*.mlp.c_fc.weight.grad)", "(backward in h.*.mlp)". Else it is
 * its phase and category: "(backward: gradients)". The block must be one of the trace's own. */
const struct place *place_of_block_by(struct places *places, const struct block *block,
                                      bool by_name);

static inline const struct place *place_of_block(struct places *places, const struct block *block)
{
    return place_of_block_by(places, block, true);
}

/* A deeper stack is a runaway recursion, and its innermost frames tell enough. */
enum { MOST_FRAMES = 100 };

/* A block's stack for people: outermost first and without plumbing, or else the block's own place.
 * Last comes what allocated within the innermost line, if that is known. Only frames have a file.
 */
struct block_stack {
    struct place places[MOST_FRAMES + 1];
    size_t count;
};

void stack_of_block(struct places *places, const struct block *block, struct block_stack *out);

/* The recorded operator, or else the one that the stack shows: "Gelu", "layer_norm"; else NULL. */
const char *operator_of_block(const struct trace *trace, const struct block *block);
/* The recorded name of the tensor, with the module's name replaced by `module`: by its pattern,
 * say, or by "". NULL if there is none. */
const char *tensor_of_block(struct places *places, const struct block *block, const char *module);

#endif
