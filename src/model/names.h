/* What the job itself said about its memory, as `record` wrote it down: the tree of modules, what
 * each block is, and the text of the user's own source lines. One process has one set.
 *
 * A block has a number into the names; 0 is "nothing is known", so a bare snapshot has only that.
 * Blocks that are the same thing in different steps share a name. Every string is interned, so
 * equal ones are equal pointers, and is NULL where it is not known. */
#ifndef MODEL_NAMES_H
#define MODEL_NAMES_H

#include "base/intern.h"
#include "base/text.h"
#include "base/units.h"
#include "model/category.h"

enum { NAME_NONE = 0, NAME_OPERANDS = 3 };
enum { NAMES_MAX_MODULES = 1 << 18, NAMES_MAX_DEPTH = 100, NAMES_MAX_TEXT_BYTES = 400 };

/* What the job held a block as. The numbers are stored. */
enum role {
    ROLE_NONE,      /* only its maker is known */
    ROLE_PARAMETER, /* that is trained */
    ROLE_FROZEN,    /* a parameter that needs no gradient */
    ROLE_BUFFER,
    ROLE_GRADIENT,  /* of a parameter */
    ROLE_STATE,     /* of an optimizer */
    ROLE_MASTER,    /* an optimizer's own copy of weights */
    ROLE_INPUT,     /* passed to a model, and made by none */
    ROLE_SAVED,     /* made by a forward pass, and saved for backward */
    ROLE_CACHE,     /* held by a key-value cache */
    ROLE_OUTPUT,    /* returned by the module that made it, and not saved */
    ROLE_WORKSPACE, /* given back when cuBLAS was told to drop its workspaces */
    ROLE_SCRATCH,   /* made and freed within one operator, and read as a tensor by none */
    ROLE_COUNT
};

struct named_module {
    int64_t parent;          /* NO_VALUE for a model, which is a module that no other holds */
    const char *name;        /* in its parent, as "mlp" or "3"; NULL for a model */
    const char *type;        /* its class, as "GPT2MLP" */
    int64_t parameter_count; /* elements, with its children's; shared ones count once */
    /* Whether it or a module in it ran. 0 is said only of a model; NO_VALUE is "cannot tell". */
    int64_t called;
    const char *input_shape, *output_shape; /* of its largest call: "[8, 512, 768]", or several */

    /* Set by names_finish. A path is unique. A model's is its class, with "#2" for the second of
     * one. In the largest model that ran, the rest are as named_modules() gives them, such as
     * "transformer.h.3.mlp"; in any other they begin with the model's path. */
    const char *path;
    int64_t depth; /* 0 for a model */
};

struct name {
    /* Into `modules`; else NO_VALUE. From ROLE_PARAMETER to ROLE_MASTER it is the tensor's owner,
     * which for a flat buffer is the module that holds all its parts. For any other block it is the
     * innermost module that was running, or whose backward was, when the block was made. */
    int64_t module;
    int64_t role;  /* enum role */
    int64_t phase; /* enum phase, of its making; PHASE_UNKNOWN outside a pass or an update */
    /* Within the module: "weight", "weight.grad", "weight.exp_avg", "(148 tensors)" for a flat
     * buffer. For an input its argument, as "input_ids"; for a saved tensor the operator's word for
     * it, as "self" or "result". */
    const char *tensor;
    /* The operator that saved it, as "Gelu" or "Softmax"; for a block made in backward, the one
     * that was running, as "GeluBackward". */
    const char *op;
    const char *shape; /* "[8, 512, 3072]"; of this process's shard, where it is sharded */
    const char *dtype; /* "bfloat16" */

    /* The rest is known for a block that was made while the recorder followed the operators. */

    /* The innermost aten operator around the allocation that does more than allocate: "mm",
     * "_to_copy", "_foreach_sqrt". If there is none, the one that allocated: "empty". */
    const char *maker;
    /* The outermost operator that Python code or an autograd node called: "linear", "to". For a
     * Python autograd Function other than a checkpoint, its class. */
    const char *call;
    /* The names of the first GPU blocks that the maker read, in order. Each is lower than this
     * name's own number; NAME_NONE for a block without a name, and after the last. */
    int64_t operands[NAME_OPERANDS];
    /* 1 or 0: whether the model was called with gradients enabled. NO_VALUE outside forward passes
     * and their recomputation. */
    int64_t grad;
};

struct source_line {
    const char *file; /* as in its frame */
    int64_t line;
    const char *text; /* without its indentation */
};

struct names {
    VEC(struct named_module) modules;
    VEC(uint32_t) order; /* all modules, each followed by those in it; set by names_finish */
    VEC(struct source_line) lines; /* by file and line, after names_finish */
    struct intern list, strings;
};

void names_init(struct names *names);
void names_release(struct names *names);

/* Copies the strings. An equal name gets the same number. */
uint32_t names_add(struct names *names, struct name name);
/* Once all is added. False if the modules are no tree within the limits, or a name is out of range.
 */
bool names_finish(struct names *names);

static inline size_t names_count(const struct names *names)
{
    return names->list.entries.count;
}

static inline const struct name *names_get(const struct names *names, uint32_t number)
{
    return (const void *)names->list.entries.items[number].bytes;
}

/* NULL for ROLE_NONE. */
const char *role_name(enum role role);
/* CATEGORY_UNKNOWN for a role that decides none. */
enum category role_category(enum role role);

/* Appends what people call the tensor: "transformer.h.3.mlp.c_fc.weight.grad", "input_ids",
 * "transformer.h.3.mlp.c_fc: saved by Gelu", "lm_head: output", "lm_head: made by mm". False if
 * there is no such name. `path` stands for its module, and may be "". */
bool name_describe_tensor(const struct name *name, const char *path, struct text *out);

/* The text of a line of the user's own code, as it was when the job ran; else NULL. */
const char *names_source_line(const struct names *names, const char *file, int64_t line);

#endif
