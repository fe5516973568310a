/* What to call a block: by its line, or where its stack has none, by its tensor or module. */
#ifndef ANALYSIS_ROLLUP_PLACES_H
#define ANALYSIS_ROLLUP_PLACES_H

#include "model/snapshot.h"

struct places;

/* Borrows the trace, whose history must stay loaded. The places' strings die with the table. */
struct places *places_new(const struct trace *trace, const struct user_rules *rules);
void places_free(struct places *places);

/* Never NULL. A block without a useful frame has only a label, made of its phase and category:
 * "(backward: gradients)". */
const struct place *plain_place_of_block(struct places *places, const struct block *block);
/* The same, but such a block with a recorded name is labelled by its tensor or module:
 * "(h.*.mlp.c_fc.weight.grad)", "(backward in h.*.mlp)". It must be one of the trace's own. */
const struct place *place_of_block(struct places *places, const struct block *block);

/* The recorded operator, or else the one that the stack shows: "Gelu", "layer_norm"; else NULL. */
const char *operator_of_block(const struct trace *trace, const struct block *block);
/* The recorded name of the tensor, with the module's name replaced by `module`: by its pattern,
 * say, or by "". NULL if there is none. */
const char *tensor_of_block(struct places *places, const struct block *block, const char *module);

#endif
