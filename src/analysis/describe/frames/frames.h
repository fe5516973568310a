/* What a call stack says about the code that ran. Only the names of PyTorch and of its well-known
 * libraries count, never the user's. */
#ifndef ANALYSIS_DESCRIBE_FRAMES_FRAMES_H
#define ANALYSIS_DESCRIBE_FRAMES_FRAMES_H

#include "base/source_path.h"
#include "model/snapshot.h"

/* A stack has the traits of all its frames. */
enum trait {
    TRAIT_PYTHON = 1 << 0,
    TRAIT_NATIVE = 1 << 1,
    TRAIT_MAIN_ROOT = 1 << 2,     /* the bottom of the main thread, if it is the outermost */
    TRAIT_THREAD_ROOT = 1 << 3,   /* likewise, of a thread that Python started */
    TRAIT_AUTOGRAD_ROOT = 1 << 4, /* likewise, of an operation that autograd runs in Python */
    TRAIT_ENGINE = 1 << 5,
    TRAIT_MODULE_CALL = 1 << 6,
    TRAIT_LOSS = 1 << 7,
    TRAIT_REPLICA_THREAD = 1 << 8,
    TRAIT_BACKWARD_CALL = 1 << 9,
    TRAIT_COMPILED_BACKWARD = 1 << 10,
    TRAIT_ROOT_GRADIENT = 1 << 11, /* makes the scalar that a backward pass starts from */
    TRAIT_RECOMPUTE = 1 << 12,
    TRAIT_OPTIMIZER = 1 << 13,
    TRAIT_STEP = 1 << 14,
    TRAIT_UPDATE_FORMULA = 1 << 15, /* the part of a step that never makes state */
    TRAIT_MOVES_WEIGHTS = 1 << 16,
    TRAIT_BUILDS_MODEL = 1 << 17,
    TRAIT_GATHERS_WEIGHTS = 1 << 18,
    TRAIT_DDP = 1 << 19,
    TRAIT_BUCKETS = 1 << 20,
    TRAIT_COLLECTIVE = 1 << 21,
    TRAIT_KV_CACHE = 1 << 22,
    TRAIT_WORKSPACE = 1 << 23,
    TRAIT_DROPS_WORKSPACES = 1 << 24,
    TRAIT_GRAD_CALL = 1 << 25, /* autograd.grad, which returns gradients and stores none */
    TRAIT_HOOK = 1 << 26,  /* of stacks only: Python code that autograd calls beside operations */
    TRAIT_LAYER = 1 << 27, /* a layer or function of torch.nn */
    TRAIT_GENERATES = 1 << 28,
    TRAIT_EVALUATES = 1 << 29, /* a trainer's evaluation loop */
    TRAIT_PLUMBING = 1 << 30,  /* see `struct place` */
};

/* Those that show a stack to be PyTorch's, and not converted from some other tool's. */
#define FAMILIAR_TRAITS (~(uint32_t)(TRAIT_PYTHON | TRAIT_NATIVE | TRAIT_HOOK | TRAIT_PLUMBING))

/* How a framework keeps what lasts. It tells blocks apart whose stacks the recording lacks. Where a
 * process shows several, the last of this list counts. */
enum keeping {
    KEEPS_TENSORS,        /* a block for each weight, gradient and moment */
    KEEPS_BUCKETS,        /* the same, and buckets that hold each gradient once more */
    KEEPS_PAGED_CACHE,    /* a block for each weight, and equal ones for the layers' caches */
    KEEPS_FLAT_GRADIENTS, /* the weights too, or not; state for each tensor */
    KEEPS_FLAT_WEIGHTS,   /* for each parameter group, with flat shards of state */
    KEEPS_FLAT_BOTH,      /* the same, and flat gradients */
    KEEPS_FLAT_SHARDS,    /* of weights, gradients and state, and a bucket */
};

/* What a frame is to the tree of modules. */
enum module_sort {
    SORT_NONE,
    SORT_OWN, /* the `forward` of a class of the user's or of a library of models */
    SORT_BUILTIN,
    SORT_SEQUENTIAL,
    SORT_COMPILED, /* stands for all that runs under torch.compile */
    SORT_WRAPPER,  /* it distributes, checkpoints or casts a model, and is no module itself */
    SORT_FUNCTION, /* it applies an autograd Function, whose `forward` is no module's */
    SORT_DYNAMO,   /* part of the compiler, or a wrapper of code that is kept from it */
};

/* What the rows of known_frames.c that match a frame say together. */
struct frame_facts {
    const struct frame *frame;
    uint32_t traits;
    uint32_t uses; /* enum use */
    enum keeping keeps;
    enum module_sort sort;
    enum operator_kind op;
    const struct known_frame *buffers; /* the first of its function's rows that have a `fit` */
    size_t buffer_rows;                /* how many those are */
    /* The frame's file with slashes, and the end of that from the package's folder on. Both are
     * the same for the user's own code. They last as long as the description. */
    const char *path, *file;
    bool is_library;
    bool calls_closure; /* it is the line at which an optimizer's step calls the user's closure */
};

enum thread {
    THREAD_MAIN, /* the one that runs the passes */
    THREAD_AUTOGRAD,
    THREAD_SIDE,
};

struct stack_facts {
    uint32_t traits;
    uint32_t caller;  /* of a forward pass: a hash of what called the model; 0 matches any */
    enum phase phase; /* PHASE_BETWEEN for plain code */
    enum thread thread;
    uint32_t root;                          /* the traits of its outermost Python frame */
    uint32_t innermost;                     /* its innermost Python frame, if it has TRAIT_PYTHON */
    size_t compiled_depth;                  /* its innermost frames that run under torch.compile */
    bool is_lone_layer;                     /* a forward pass of one layer, which a script calls */
    const struct frame_facts *buffer_maker; /* the frame whose `buffers` count; else NULL */
};

/* What is known of all the code that a process ran. */
struct code {
    struct frame_facts *frames; /* by frame */
    /* By stack. Autograd's thread records no Python frames, so the empty stack is taken to be its.
     * That holds only in a trace that has other stacks. */
    struct stack_facts *stacks;
    uint32_t traits, uses;     /* of all frames together */
    enum keeping keeps;        /* likewise */
    const char *script_folder; /* of the job's main script, with its slash; else "" */
};

/* The paths go into `arena`. */
void code_classify(const struct stacks *stacks, struct arena *arena, struct code *out);
void code_release(struct code *code);

/* Fills in the description's places and origins. */
void places_describe(struct trace *trace, const struct code *code);

#endif
