/* What a change to a job's training is, and what the files of changes/ share. */
#ifndef ANALYSIS_PREDICT_PLAN_CHANGE_H
#define ANALYSIS_PREDICT_PLAN_CHANGE_H

#include "model/step.h"

enum change_kind {
#define CHANGE(kind, ...) CHANGE_##kind,
#include "analysis/predict/plan/changes.def"
    CHANGE_COUNT
};

/* Why a change is not made. Those up to OBSTACLE_IN_USE leave the rest of a recipe with figures. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_SAME_WIDTH, /* sizes cannot tell bf16 from fp16 */
    OBSTACLE_IN_USE,
    OBSTACLE_NO_PASSES,
    OBSTACLE_NO_TRAINING,
    OBSTACLE_NO_LAYERS,
    OBSTACLE_NO_OPERATORS,
    OBSTACLE_NO_LOGITS,
    OBSTACLE_NO_LINEAR_LAYERS,
    OBSTACLE_NO_GRADIENTS,
    OBSTACLE_LESS_STATE,
    OBSTACLE_NARROWER,
    OBSTACLE_PARTITIONED,
    OBSTACLE_SMALL_BATCH,
    OBSTACLE_NO_LENGTH,
    OBSTACLE_NO_SCORES,
    OBSTACLE_NO_EVALUATION,
    OBSTACLE_NOT_FROZEN,
    OBSTACLE_NO_SHARDS,
    OBSTACLE_NO_SETTING,
    OBSTACLE_UNLISTED_MODEL,
    OBSTACLE_NO_SERVER,
    OBSTACLE_COUNT
};

/* What following a line of advice does, beyond what the change means everywhere. */
enum effect {
    EFFECT_WIDE_TABLES = 1 << 0,  /* the state of embeddings keeps 32 bits */
    EFFECT_FUSED_LAYERS = 1 << 1, /* norms, rotary embeddings and MLPs are replaced too */
    EFFECT_WIDE_WEIGHTS = 1 << 2, /* 16-bit weights that are not quantized get 32 bits */
    EFFECT_CHECKPOINTS = 1 << 3,
    EFFECT_NO_REFERENCE = 1 << 4, /* the reference model is the trained one without its adapters */
    EFFECT_MOVES_SHARDS = 1 << 5, /* an offload takes the shards of weights and gradients too */
    EFFECT_WIDE_UPDATE = 1 << 6,  /* the optimizer widens each weight and gradient to 32 bits */
};

/* One way to make a change. A search prefers the lower burden, which only ranks them: by what they
 * cost in speed and effort, or where they change the training, by how much. */
struct variant {
    const char *name; /* NULL if the change has only this one */
    bool changes_training;
    int burden;
    int doubt_percent; /* how far its model of the peak may be off, beyond the doubted tensors */
};

enum { MOST_VARIANTS = 5, MOST_OBSTACLES = 6 };

/* A change has a value: 1 if it takes none, a number, or the place of a variant from 1. */
typedef void change_apply(struct schedule *schedule, double value, unsigned effects);
typedef enum obstacle change_obstacle(const struct schedule *schedule, double value);

struct change {
    const char *name;
    struct variant variants[MOST_VARIANTS];
    change_apply *apply; /* NULL if it leaves the tensors as they are */
    /* What stops it, in the order that obstacles.c looks for them; and then any test of its own. */
    enum obstacle obstacles[MOST_OBSTACLES];
    change_obstacle *own_obstacle;
    uint32_t use; /* by which a job shows that it has the change already */
    struct {
        double least, most; /* both 0 unless it takes a number */
        bool is_whole;
        double usual;       /* for the listing, and where none is given; 0 if it is not listed */
        double first, rate; /* a search tries first, first * rate, and so on; 0 for none */
    } number;
    bool leans; /* it has doubts of its own, which it decides by the schedule's `lean` */
};

/* The files of changes/. */
change_apply apply_precision, apply_attention, apply_lora, apply_quantize, apply_optimizer,
    apply_fused_loss, apply_length, apply_tokens, apply_batch, apply_eval_batch, apply_checkpoint,
    apply_shard, apply_offload, apply_accumulate;
change_obstacle obstacle_to_precision, obstacle_to_attention, obstacle_to_optimizer,
    obstacle_to_shard;

/* The variants of `optimizer` and of `precision`. */
enum { TO_ADAM_FUSED = 1, TO_ADAM_8BIT, TO_ADAFACTOR, TO_MOMENTUM, TO_SGD };
enum { TO_AUTOCAST = 1, TO_BF16 };

/* The first tensor born from `first` to `last` that has the category, unless that is
 * CATEGORY_UNKNOWN, and one of the roles, unless those are 0; else NULL. */
const struct tensor *schedule_find(const struct schedule *schedule, double first, double last,
                                   enum category category, uint32_t roles);

static inline bool schedule_has(const struct schedule *schedule, enum category category,
                                uint32_t roles)
{
    return schedule_find(schedule, -NEVER, NEVER, category, roles);
}

/* Whether it is a rank's lasting share of the weights or gradients, under a trainer that shards. */
bool tensor_is_shard(const struct schedule *schedule, const struct tensor *tensor);

/* Multiplies its size, as far as PyTorch would let it grow. */
void tensor_scale(const struct schedule *schedule, struct tensor *tensor, double factor);
/* The same, if it grows with the batch of the training. */
void tensor_scale_batch(const struct schedule *schedule, struct tensor *tensor, double factor);
/* Takes it from 32 bits to 16. */
void tensor_halve(struct tensor *tensor);
/* By layer and then by birth. Those outside the layers come first. */
void tensors_sort_by_layer(tensor_list *weights);
/* A tensor to model new ones on: of the job's main stream, and with no role. */
struct tensor tensor_like(const struct schedule *schedule, enum category category,
                          enum phase phase);

#endif
