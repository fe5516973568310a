/* A job as `plan` sees it: tensors, each with a size, a birth and a death. A change of training
 * rewrites the schedule, and the allocator's model replays the result.
 *
 * Times are positions in the trace, as reals, so that there is room between any two. Tensors are in
 * order of birth. A change sets `bytes` to 0 to drop one and calls schedule_add to make one, and
 * neither takes effect before schedule_settle, so pointers stay valid while it works. */
#ifndef ANALYSIS_PREDICT_PLAN_SCHEDULE_H
#define ANALYSIS_PREDICT_PLAN_SCHEDULE_H

#include <math.h>

#include "analysis/predict/plan/operators.h"
#include "analysis/predict/workload.h"

#define NEVER HUGE_VAL
/* Much less than the time between two events, for ordering what a change adds. */
#define INSTANT (1.0 / 128)

/* Weights from this size on are matrices; biases and norms' scales stay below it. */
#define MATRIX_BYTES (128 * KIB)

enum { NO_LAYER = -1 };

/* What a tensor is to the changes, beyond its category. roles.c has the evidence for each. */
enum tensor_role {
    IS_SCRATCH = 1 << 0,       /* freed before anything else is made: a kernel's workspace */
    IS_REDUCTION = 1 << 1,     /* the partial sums of a reduction over the batch */
    IS_WEIGHT_SHAPED = 1 << 2, /* no weight or gradient itself, but sized by one */
    IS_WEIGHT_CAST = 1 << 3,   /* autocast's 16-bit copy of a weight */
    IS_INPUT_CAST = 1 << 4,    /* likewise, of a linear layer's or convolution's input */
    IS_OUTPUT = 1 << 5,        /* of a linear layer or convolution */
    IS_FIXED_TYPE = 1 << 6,    /* masks, indices, ids and statistics */
    IS_NORM_INPUT = 1 << 7,
    IS_NORM_RESULT = 1 << 8,
    IS_NORMALISED = 1 << 9, /* in a norm written out in Python, the values before the scale */
    IS_UPCAST = 1 << 10,    /* such a norm computes it in 32 bits, whatever the model's type */
    IS_LOGITS = 1 << 11,    /* a score for each class or token, or a gradient of those */
    IS_HEAD = 1 << 12,      /* a cast or a gradient of the weight that makes the logits */
    IS_MASTER = 1 << 13,    /* an optimizer's 32-bit copy of a weight */
    IS_UNBATCHED = 1 << 14, /* its recorded shape lacks the batch */
};

struct tensor {
    int64_t bytes;
    double born, dies;
    int64_t unbounded_bytes; /* of a reduction: what it would take if PyTorch set no bound */
    /* Of a layer's matrix, or its gradient or state: an adapter's share of its size, per rank. */
    float adapter_share;
    uint32_t stack, lane;
    uint32_t serial; /* orders equal births */
    int32_t layer;   /* of a weight */
    uint16_t roles;
    uint8_t category, phase, op;
    uint8_t width; /* bytes an element, where `record` noted it; else 0 */
};

/* A backward pass, and the forward passes since the one before. */
struct round {
    double forward_first, backward_first, backward_last;
    int32_t step;
};

/* One run of a repeated layer that a backward pass went through. */
struct call {
    double first, last, backward_first, backward_last;
    double input, result; /* the births of what it takes and hands on; NAN if not known */
    int32_t layer;
    uint32_t round;
};

/* What was added to a recording that ends before the job's peak. */
enum completion {
    COMPLETION_NONE,
    COMPLETION_REPEATED,   /* a step like the last whole one */
    COMPLETION_FIRST_STEP, /* the rest of the first step, and a second */
    COMPLETION_LOWER_BOUND /* what is sure to come; more may */
};

struct job_facts {
    uint32_t uses; /* enum library_use */
    bool has_stacks, has_names, is_checkpointed, has_private_pools;
    bool skips_steps; /* of a long trace */
    enum precision precision;
    enum optimizer optimizer;
    bool optimizer_is_assumed;
    bool updates_in_place; /* the optimizer's step has no temporaries to speak of */
    bool has_tied_head, has_frozen_weights;
    int64_t batch_size;     /* 0 if not known; without names, a guess */
    int64_t hidden_size;    /* elements in a layer's vectors; 0 if not known */
    int64_t gradient_bytes; /* left by a backward pass */
    int64_t layer_count, layer_weight_bytes, weight_bytes;
    enum completion completion;
};

typedef VEC(struct tensor) tensor_list;

struct schedule {
    tensor_list tensors, added;
    VEC(struct round) rounds;
    VEC(struct call) calls; /* in order */
    VEC(struct lane) lanes;
    struct map lane_numbers; /* a copy starts without, and so can only add lanes that are new */
    VEC(double) empties;     /* when the job called empty_cache() */
    struct job_facts facts;
    struct conf conf;
    bool oldest_first; /* see struct caching_setup */
    /* Which way a change decides a type that it must guess: -1 narrow, 1 wide, 0 the likelier. */
    int lean;
};

/* The job's first steps and its fullest; if `is_brief`, only the latter. Needs the history. */
void schedule_of_trace(const struct trace *trace, bool is_brief, struct schedule *out);
void schedule_copy(const struct schedule *schedule, struct schedule *out);
void schedule_release(struct schedule *schedule);

/* A tensor like `model`, but for these three. The pointer lasts until the next is added. */
struct tensor *schedule_add(struct schedule *schedule, const struct tensor *model, int64_t bytes,
                            double born, double dies);
void schedule_settle(struct schedule *schedule);
/* The number of a lane, which is added if it is new. */
uint32_t schedule_lane(struct schedule *schedule, struct lane lane);

/* The first tensor that is not born before `time`; perhaps the end of the list. */
struct tensor *schedule_from(const struct schedule *schedule, double time);
/* NULL if none is born just then. */
struct tensor *schedule_born_at(const struct schedule *schedule, double time);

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

struct schedule_peak {
    int64_t requested_bytes;
    enum phase phase;
};

/* Also gives the requests in order, unless `workload` is NULL. The caller releases that. */
struct schedule_peak schedule_play(const struct schedule *schedule, struct workload *workload);

/* Multiplies the size of a tensor that grows with the batch, and leaves any other alone. */
void tensor_scale_batch(struct tensor *tensor, double factor);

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

static inline int64_t weight_width(const struct job_facts *facts)
{
    return facts->precision == PRECISION_16 ? 2 : 4;
}

#endif
