/* The description of a job's step: what each block is, where in the code it was made, the passes,
 * and the facts about the job.
 *
 * analysis/describe/ makes it with a trace's history, from recorded facts first and then from
 * stacks and sizes. Rollups, diffs, findings and predictions read it, and never a frame or a
 * recorded name. */
#ifndef MODEL_STEP_H
#define MODEL_STEP_H

#include "model/names.h"
#include "model/schedule.h"

/* The kinds of operator that predictions tell apart. */
enum operator_kind {
    OP_OTHER, /* in a stack, a tensor's own methods and arithmetic leave no frame */
    OP_LINEAR,
    OP_CONVOLUTION,
    OP_NORM, /* one that autocast runs in 32 bits, so not batch norm */
    OP_BATCH_NORM,
    OP_DROPOUT,
    OP_MAX_POOL,
    OP_EMBEDDING,
    OP_SOFTMAX,
    OP_RELU,      /* unlike most activation functions, it saves its result */
    OP_SILU,      /* the gate of most language models' MLPs */
    OP_ATTENTION, /* scaled_dot_product_attention, or another fused kernel */
    OP_ROTARY,    /* rotary position embeddings */
    OP_FORMULA,   /* an activation function of Transformers, which may be written out in Python */
    OP_LOSS,
};

/* A line of source code, as one frame gives it. */
struct place {
    /* With slashes, and without the install prefix ("torchvision/models/resnet.py") or the main
     * script's folder. */
    const char *file;
    const char *function;
    int64_t line;
    const char *label; /* "resnet.py:146 (forward)"; NULL for native code */
    bool is_installed; /* in a package, and not the user's own */
    bool is_plumbing;  /* it stands between a model's line and the allocator, and names no block */
    uint32_t frame;    /* its number among the stacks' frames */
    const char *path;  /* the whole of `file`; NULL if the frame has no file and line */
    const char *code;  /* the text of the line, if `record` kept it; else NULL */
};

/* What one call stack says of the blocks that it made. Each pointer may be NULL. */
struct stack_origin {
    const struct place *line; /* the innermost that is not plumbing */
    /* The innermost line of the user's own, outside constructors: for weights, the one that loads
     * or moves their model. */
    const struct place *own_line;
    const struct place *caller;    /* the user's line that called the outermost module */
    const struct place *operation; /* the innermost Python frame, if that is plumbing */
    const char *op_name;           /* "layer_norm", "GeluBackward0" */
    enum operator_kind op;
    /* Hashes of its Python frames, and of those among them outside the innermost `forward`. One
     * call of an operator makes its casts, its result and its workspace under different C++ frames.
     */
    uint32_t python_frames, module_callers;
};

enum { MOST_RANK = 6 };

struct shape {
    int rank; /* -1 if it is not known, or has more than MOST_RANK sizes */
    int64_t sizes[MOST_RANK];
};

/* Reads the first shape of the recorder's "[8, 512], [8]", and returns its elements; NO_VALUE if
 * there is none, or it has more than a block can hold. A shape without elements gets no rank. */
int64_t shape_parse(const char *text, struct shape *out);

/* What the job said that a block is. The same block of every step has the same kind. */
struct tensor_kind {
    struct name name; /* the recorder's words, for output */
    /* Inferred for a block of a pass without names, which takes the kind of the same block in a
     * named pass. Not known in a bare snapshot. */
    enum known known;
    struct shape shape;
    int width; /* bytes an element; 0 if the type is not known */
    bool is_float;
};

/* Why a forward pass ran. */
enum purpose {
    PURPOSE_TRAINING,   /* a backward pass follows, or would have */
    PURPOSE_REFERENCE,  /* within each training step, without gradients: a teacher or a reference */
    PURPOSE_EVALUATION, /* without gradients, apart from the training */
    PURPOSE_GENERATION,
};

/* One forward pass, backward pass or optimizer step. */
struct pass {
    int32_t first, last; /* inclusive; an optimizer step without events has last == first - 1 */
    enum phase phase;
    uint32_t caller;        /* a hash of what called a forward pass; 0 if not known */
    int32_t next_forward;   /* the first event of the next one; else EVENT_NEVER */
    int32_t next_backward;  /* likewise */
    bool is_cut_short;      /* by an OOM, or by the dump */
    bool returns_gradients; /* a backward pass of autograd.grad */
    bool is_differentiated; /* a forward pass whose blocks a backward pass frees */
    int32_t end; /* as `last`, but a forward pass includes the loss that its backward starts from */
    int32_t step; /* from 1; 0 outside any */
    enum purpose purpose;
};

typedef VEC(struct pass) pass_list;

/* The rule that gave a block its category. */
struct rule_info {
    const char *name;     /* stable, for scripts: "outlives_backward" */
    const char *detail;   /* the finer name after the category's slash; often NULL */
    const char *evidence; /* for people: "made in backward and outlives it" */
};

struct description {
    VEC(struct place) places;         /* by frame */
    VEC(struct stack_origin) origins; /* by stack */
    VEC(struct rule_info) rules; /* by a block's `rule`; the last stands for all of the user's */
    /* The recorded names by their numbers, and then those that were inferred. */
    VEC(struct tensor_kind) kinds;
    uint32_t *kind_of_block;  /* by the block's index; NULL if each block's `name` is its kind */
    pass_list passes;         /* in order, not overlapping; a span's `pass` counts them from 1 */
    struct schedule schedule; /* with the facts about the job */
    /* By size: how many 16-bit copies of the weights a forward pass makes, if it is under autocast.
     * This also serves the passes that the schedule leaves out. */
    struct map casts;
    struct arena arena;
};

void description_release(struct description *description);

void passes_sort(pass_list *list);
/* How many passes of the list begin at or before the event. */
size_t passes_begun(const pass_list *list, int32_t event);
/* NULL between passes. */
const struct pass *pass_at(const pass_list *list, int32_t event);

static inline bool pass_is(const struct pass *pass, enum phase phase)
{
    return pass && pass->phase == phase;
}

#endif
