/* The tensors of a job's steps, each with a size, a birth, a death and what it is. The description
 * (model/step.h) has them as recorded. A change of training rewrites a copy, which the allocator's
 * model then replays.
 *
 * Times are positions in the trace, as reals, so that there is room between any two. Tensors are in
 * order of birth. A change sets `bytes` to 0 to drop one and calls schedule_add to make one, and
 * neither takes effect before schedule_settle, so pointers stay valid while it works. */
#ifndef MODEL_SCHEDULE_H
#define MODEL_SCHEDULE_H

#include <math.h>

#include "base/map.h"
#include "base/units.h"
#include "base/vec.h"
#include "model/category.h"
#include "model/job.h"

#define NEVER HUGE_VAL
/* Much less than the time between two events, for ordering what a change adds. */
#define INSTANT (1.0 / 128)

/* Weights from this size on are matrices; biases and norms' scales stay below it. */
#define MATRIX_BYTES (128 * KIB)

enum { NO_LAYER = -1, NO_BLOCK = -1 };

/* What a tensor is, beyond its category. It may have several of these. */
enum tensor_role {
    IS_SCRATCH = 1 << 0,       /* made and freed within one operator: a kernel's workspace */
    IS_REDUCTION = 1 << 1,     /* the partial sums of a reduction over the batch */
    IS_WEIGHT_SHAPED = 1 << 2, /* no weight or gradient itself, but sized by one */
    IS_WEIGHT_CAST = 1 << 3,   /* a weight in the type of its product: cast, or unpacked */
    IS_INPUT_CAST = 1 << 4,    /* autocast's copy of a linear layer's or convolution's input */
    IS_OUTPUT = 1 << 5,        /* of a linear layer or convolution */
    IS_FIXED_TYPE = 1 << 6,    /* masks, indices, ids and statistics */
    IS_NORM_INPUT = 1 << 7,
    IS_NORM_RESULT = 1 << 8,
    IS_NORMALISED = 1 << 9, /* in a norm written out in Python, the values before the scale */
    IS_UPCAST = 1 << 10,    /* such a norm computes it in 32 bits, whatever the model's type */
    IS_LOGITS = 1 << 11,    /* a score for each class or token, or what a loss makes of those */
    IS_SCORES = 1 << 12,  /* attention's matrix of tokens by tokens, or a copy or gradient of it */
    IS_BATCHED = 1 << 13, /* it grows with the batch */
    IS_EVALUATED = 1 << 14, /* made by an evaluation, whose batch is not the training's */
    IS_MASTER = 1 << 15,    /* an optimizer's 32-bit copy of a weight */
    IS_FROZEN = 1 << 16,    /* a weight that does not learn */
    /* These three are of a weight, and also of its casts, its gradient and its state. */
    IS_HEAD = 1 << 17,   /* it makes the logits */
    IS_TABLE = 1 << 18,  /* an embedding looks rows up in it */
    IS_LINEAR = 1 << 19, /* the matrix of any other linear layer */
    /* Two more fields, for `recorded` and `doubted`. */
    HAS_WIDTH = 1 << 20,
    HAS_LENGTH_POWER = 1 << 21,
    IS_KEPT_WIDE = 1 << 22, /* for predictions: autocast would leave it in 32 bits */
};

enum { WEIGHT_ROLES = IS_HEAD | IS_TABLE | IS_LINEAR };

struct tensor {
    int64_t bytes;
    double born, dies;
    int64_t unbounded_bytes; /* of a reduction: what it would take if PyTorch set no bound */
    uint32_t roles;
    /* How each role, or its absence, is known. It is inferred unless its bit is in one of these. A
     * doubted one could as well be otherwise, and a prediction's range counts it both ways. */
    uint32_t recorded, doubted;
    int32_t block;  /* by index, for its kind, module and origin; NO_BLOCK if a change made it */
    uint32_t stack; /* the `python_frames` of its origin */
    uint32_t lane;
    uint32_t serial;       /* orders equal births */
    int32_t layer;         /* of a weight */
    int32_t rows, columns; /* of a weight's matrix, and so of its gradient and state; else 0 */
    uint8_t category, phase;
    uint8_t op;           /* enum operator_kind: what made it, or in backward is differentiated */
    uint8_t width;        /* bytes an element, of a floating-point type; else 0 */
    uint8_t length_power; /* its size grows with the length to this power: 0, 1 or 2 */
};

/* A backward pass, and the forward passes since the one before. */
struct round {
    double forward_first, backward_first, backward_last;
    /* From the head's first tensor until backward is through the head; NAN without logits. */
    double loss_first, loss_last;
    int32_t step;
};

/* One run of a repeated layer that a backward pass went through, or would have. */
struct call {
    double first, last, backward_first, backward_last;
    double input, result; /* the births of what it takes and hands on; NAN if not known */
    int32_t layer;
    uint32_t round;
    bool is_doubted; /* the reader may not count it among the layers */
};

/* Free blocks serve only requests of their own pool and stream. */
struct lane {
    uint32_t pool; /* 0 is the default pool */
    uint64_t stream;
};

/* Where a recording ends. */
struct cut {
    bool is_in_step; /* of training, which therefore lacks its peak */
    double step_first,
        before_first; /* of the step that it ends in, and of the one before; or NAN */
    double time;      /* of its last event */
    enum phase phase;
    int64_t refused_bytes; /* the request that killed the job; else 0 */
};

typedef VEC(struct tensor) tensor_list;

/* Steps repeat themselves, so a long trace gives only its opening steps, in which the cache
 * settles, and the one that holds its peak. */
struct schedule {
    tensor_list tensors, added;
    VEC(struct round) rounds;
    VEC(struct call) calls; /* in order */
    VEC(struct lane) lanes;
    struct map lane_numbers; /* a copy starts without, and so can only add lanes that are new */
    struct job job;
    struct cut cut;
    double peak; /* the trace's or, if that is in a step that lacks its start, the next step's */

    /* The rest is for predictions. */
    bool expands;    /* the allocator has expandable segments */
    bool owes_parts; /* the job adds up the gradients of several rounds, and a step has only one */
    /* Which way a change decides what is doubted: -1 for less memory, 1 for more, 0 the likelier.
     */
    int lean;
};

void schedule_copy(const struct schedule *schedule, struct schedule *out);
void schedule_release(struct schedule *schedule);

/* A tensor like `model`, but for these three. The pointer lasts until the next is added. */
struct tensor *schedule_add(struct schedule *schedule, const struct tensor *model, int64_t bytes,
                            double born, double dies);
void schedule_settle(struct schedule *schedule);
/* The number of a lane, which is added if it is new. */
uint32_t schedule_lane(struct schedule *schedule, struct lane lane);

/* The first tensor that is not born before `time`; if none is, or for NAN, the end of the list. */
struct tensor *schedule_from(const struct schedule *schedule, double time);
/* NULL if none is born just then. */
struct tensor *schedule_born_at(const struct schedule *schedule, double time);
/* The bytes of the tensors of a category that are live at `time`, and have one of the roles unless
 * those are 0. */
int64_t schedule_bytes(const struct schedule *schedule, double time, enum category category,
                       uint32_t roles);

/* The sizes of the tensors that have one of the roles. The caller releases the map. */
struct map schedule_sizes(const struct schedule *schedule, uint32_t roles);

static inline struct tensor *schedule_end(const struct schedule *schedule)
{
    return schedule->tensors.items + schedule->tensors.count;
}

/* The first birth from `time` on; NEVER if there is none. */
static inline double schedule_next_birth(const struct schedule *schedule, double time)
{
    const struct tensor *next = schedule_from(schedule, time);

    return next < schedule_end(schedule) ? next->born : NEVER;
}

/* Walks the tensors born from `first` to `last`, inclusive. */
#define TENSORS_BETWEEN(tensor_, schedule, first, last)                                            \
    for (struct tensor *tensor_ = schedule_from(schedule, first);                                  \
         tensor_ < schedule_end(schedule) && tensor_->born <= (last); tensor_++)

/* Autograd makes a gradient, and frees what it was made from, within this many events. */
enum { ADJACENT_EVENTS = 4 };

/* A tensor is slight beside another that is this many times its size. Statistics and biases are,
 * as they lack a dimension, and dimensions below this are rare. */
enum { SLIGHT_RATIO = 16 };

static inline bool is_slight(int64_t bytes, int64_t beside_bytes)
{
    return bytes * SLIGHT_RATIO <= beside_bytes;
}

/* Whether the round's backward pass frees it. */
static inline bool tensor_is_saved(const struct tensor *tensor, const struct round *round)
{
    return tensor->born < round->backward_first && tensor->dies >= round->backward_first &&
           tensor->dies <= round->backward_last + 1;
}

static inline bool tensor_is_of_update(const struct tensor *tensor)
{
    return tensor->phase == PHASE_OPTIMIZER && tensor->category == CATEGORY_TEMPORARIES;
}

/* Whether a forward or backward pass made it for its own use. */
static inline bool tensor_is_of_passes(const struct tensor *tensor)
{
    return (tensor->category == CATEGORY_ACTIVATIONS || tensor->category == CATEGORY_TEMPORARIES) &&
           tensor->phase != PHASE_OPTIMIZER && tensor->phase != PHASE_SETUP;
}

static inline bool tensor_is_of_forward(const struct tensor *tensor)
{
    return (tensor->phase == PHASE_FORWARD || tensor->phase == PHASE_RECOMPUTE) &&
           tensor_is_of_passes(tensor);
}

static inline int64_t tensor_elements(const struct tensor *tensor)
{
    return tensor->bytes / larger(tensor->width, 1);
}

#endif
