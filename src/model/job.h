/* The facts about a job as a whole: its platform, libraries, model and settings. */
#ifndef MODEL_JOB_H
#define MODEL_JOB_H

#include <stdbool.h>

#include "model/known.h"

/* Libraries and techniques. A bit that is clear means "not seen", which is no proof of absence. */
enum use {
    USES_TRANSFORMERS = 1 << 0, /* a model of it */
    USES_TRAINER = 1 << 1,      /* its training loop, or one that TRL derives from it */
    USES_SFT = 1 << 2,
    USES_DPO = 1 << 3,
    USES_LIGHTNING = 1 << 4,
    USES_DEEPSPEED = 1 << 5,
    USES_MEGATRON = 1 << 6,
    USES_FSDP = 1 << 7,
    USES_GENERATE = 1 << 8,
    USES_SHARDING = 1 << 9,    /* each rank keeps a part of the weights */
    USES_PARTITIONS = 1 << 10, /* a trainer's flat buffers, of which each rank may hold a part */
    USES_OFFLOAD = 1 << 11,    /* the optimizer's state is in host memory */
    USES_REPLICAS = 1 << 12,   /* DataParallel, whose loss is of all replicas' outputs together */
    USES_ADAPTERS = 1 << 13,
    USES_QUANTIZING = 1 << 14,
    USES_CHECKPOINTS = 1 << 15,
    USES_COMPILER = 1 << 16,
    USES_CAUSAL_LOSS = 1 << 17,  /* of Transformers: it shifts the labels and widens the logits */
    USES_FUSED_LOSS = 1 << 18,   /* a kernel that never makes the logits whole */
    USES_CHUNKED_LOSS = 1 << 19, /* a loop over a fixed number of tokens at a time */
    USES_ADAM = 1 << 20,
    USES_SGD = 1 << 21,
    USES_ADAFACTOR = 1 << 22,
    USES_8BIT_STATE = 1 << 23,
    USES_FUSED_UPDATE = 1 << 24, /* the optimizer's step makes no temporaries to speak of */
    USES_BATCH_NORM = 1 << 25,
    USES_EMBEDDING = 1 << 26,
    USES_CONVOLUTION = 1 << 27,
    USES_DIFFUSERS = 1 << 28,
    USES_EVALUATION = 1 << 29, /* the trainer is set to evaluate between steps */
    USES_WINDOWS = 1 << 30,
};

enum precision { PRECISION_32, PRECISION_AUTOCAST, PRECISION_16 };
enum optimizer { OPTIMIZER_STATELESS, OPTIMIZER_ONE_MOMENT, OPTIMIZER_TWO_MOMENTS };

struct job {
    uint32_t uses;          /* enum use */
    const char *model_type; /* as Transformers names its folder, such as "llama"; else NULL */
    struct fact precision, optimizer;
    struct fact batch;      /* the samples of one pass, as the user counts them: pairs, under DPO */
    struct fact rows;       /* the first size of the model's input */
    struct fact length;     /* the tokens of one sequence */
    struct fact parts;      /* the passes whose gradients one step adds up */
    struct fact eval_batch; /* as `batch`, in an evaluation */
    struct fact layers, width, vocabulary;
    struct fact shards;          /* the ranks that the state is divided among */
    struct fact bucket_elements; /* of DeepSpeed's buffer for reducing gradients */
    struct fact multiprocessors; /* of the GPU */
    struct fact has_autocast;    /* which a 16-bit model may run under too */
    struct fact has_eval_data;   /* the trainer was given some, so the script may evaluate */
    struct fact has_tied_head;   /* the head's weight is the embedding's */
};

static inline bool job_uses(const struct job *job, uint32_t any)
{
    return job->uses & any;
}

#endif
