/* Each change's line of advice, filled in for the job, and what it costs. */
#include <string.h>

#include "report/plan/plan.h"

#define IDENTIFIER_LETTERS "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const struct cost {
    enum change_kind kind;
    int variant;    /* 0 for any */
    uint32_t needs; /* the job must use all of these */
    const char *sentence;
} costs[] = {
    /* Every row that fits adds its sentence. "{}" is the change's number. */
    {CHANGE_checkpoint, 0, 0, "Each layer's forward pass runs twice."},
    {CHANGE_checkpoint, 0, USES_BATCH_NORM, "Batch norm updates its running statistics twice."},
    {CHANGE_accumulate, 0, 0,
     "Each of the {} parts needs a sample; the optimizer steps once for all."},
    {CHANGE_accumulate, 0, USES_BATCH_NORM, "Batch norm sees each part alone."},
    {CHANGE_fused_loss, 0, 0, "It needs the liger-kernel package, and returns no logits."},
    {CHANGE_shard, 0, 0,
     "It takes {} GPUs, each with this batch, which exchange the weights in every pass. NCCL's "
     "buffers come on top."},
    {CHANGE_optimizer, TO_ADAM_FUSED, 0, "None: it is the same update in one kernel."},
    {CHANGE_optimizer, TO_ADAM_8BIT, 0,
     "The moments are rounded to 8 bits. It needs the bitsandbytes package."},
    {CHANGE_optimizer, TO_MOMENTUM, 0,
     "Another algorithm: tune the learning rate anew. Transformers often train worse with it."},
    {CHANGE_optimizer, TO_SGD, 0,
     "Another algorithm: tune the learning rate anew. Most models train worse with it."},
    {CHANGE_precision, TO_AUTOCAST, 0,
     "Products are rounded to 16 bits; the weights keep 32. bfloat16 needs an A100 or later."},
    {CHANGE_precision, TO_BF16, 0,
     "The weights and their state are rounded, so small updates are lost. Turn autocast off."},
    {CHANGE_lora, 0, 0, "Only the adapters learn, so it suits fine-tuning alone."},
    {CHANGE_lora, 0, USES_DPO, "Pass no ref_model: the frozen weights serve as one."},
    {CHANGE_batch, 0, 0, "In training, the best learning rate changes with the batch."},
    {CHANGE_eval_batch, 0, 0, "Evaluations may take longer."},
    {CHANGE_length, 0, 0, "The model sees other data, and must allow that many positions."},
    {CHANGE_tokens, 0, 0, "The model sees other data, and must allow that many positions."},
    {CHANGE_attention, 0, 0, "The model no longer returns the attention weights."},
    {CHANGE_optimizer, TO_ADAFACTOR, 0,
     "Another algorithm, without momentum: tune the learning rate anew."},
    {CHANGE_quantize, 0, 0,
     "The frozen weights are rounded to 4 bits, and products are slower. It needs the bitsandbytes "
     "package."},
    {CHANGE_quantize, 0, USES_ADAPTERS, "The preparation also turns checkpointing on."},
    {CHANGE_offload, 0, 0,
     "It takes about {host} of host memory for each GPU, and the CPU's update is slower."},
    {CHANGE_allocator, 0, 0, "It needs PyTorch 2.1 or later, on Linux."},
};

static const char *const obstacles[OBSTACLE_COUNT] = {
    [OBSTACLE_SAME_WIDTH] = "bf16 or fp16 is in use already",
    [OBSTACLE_IN_USE] = "it is in use already",
    [OBSTACLE_NO_PASSES] = "the recording has no forward pass",
    [OBSTACLE_NO_TRAINING] = "the recording has no backward pass",
    [OBSTACLE_NO_LAYERS] = "no repeated layers, with their weights, were found",
    [OBSTACLE_NO_OPERATORS] = "without stacks, or in compiled code, the operators cannot be told",
    [OBSTACLE_NO_LOGITS] = "no cross entropy follows a linear layer",
    [OBSTACLE_NO_LINEAR_LAYERS] = "the repeated layers have no linear layer",
    [OBSTACLE_NO_GRADIENTS] = "the job keeps no gradients to add to",
    [OBSTACLE_LESS_STATE] = "the GPU holds no more optimizer state than that already",
    [OBSTACLE_NARROWER] = "the weights have 16 bits already",
    [OBSTACLE_PARTITIONED] = "the trainer's flat buffers hide what would change",
    [OBSTACLE_SMALL_BATCH] = "the batch is too small to divide that far",
    [OBSTACLE_NO_LENGTH] = "the recording does not show the job's length; length=FACTOR needs none",
    [OBSTACLE_NO_SCORES] = "no attention holds its scores whole",
    [OBSTACLE_NO_EVALUATION] = "the recording has no evaluation beside its training",
    [OBSTACLE_NOT_FROZEN] = "weights in 4 bits cannot learn; add lora=16",
    [OBSTACLE_NO_SHARDS] =
        "it is predicted only for jobs under ZeRO, or FSDP in a loop of one's own",
    [OBSTACLE_NO_SETTING] = "no setting that is known to work does that for this job",
    [OBSTACLE_UNLISTED_MODEL] = "the library does not support this type of model",
    [OBSTACLE_NO_SERVER] = "it is predicted only from a server's start-up log",
};

const char *advice_obstacle(enum obstacle obstacle)
{
    return obstacles[obstacle];
}

/* A setting multiplied by a factor: the number if the job's own is known, else the formula. */
static void put_scaled(struct text *out, struct fact now, const char *name, double factor)
{
    if (now.known)
        text_printf(out, "%.0f", fmax(ceil((double)now.value * factor - 1e-6), 1));
    else if (factor < 1 && 1 / factor == floor(1 / factor))
        text_printf(out, "%s // %g", name, 1 / factor);
    else
        text_printf(out, factor == floor(factor) ? "%s * %g" : "int(%s * %g)", name, factor);
}

/* Recorded names give the layers' classes, and so a line that lists them. Otherwise the reader must
 * list them. */
static void put_layers(struct text *out, const struct planner *planner)
{
    const struct modules *modules = &planner->trace->modules;
    struct intern types = {0};
    struct map called = {0};

    VEC_EACH (const struct call, call, &planner->schedule.calls)
        map_at(&called, (uint64_t)call->layer, 0);
    VEC_EACH (const struct module, module, &modules->list)
        if (modules->are_recorded && map_find(&called, (uint64_t)module->layer) &&
            !module->type[strspn(module->type, IDENTIFIER_LETTERS)])
            intern_string(&types, module->type);
    text_puts(out, types.entries.count
                       ? "layers = [m for m in model.modules() if type(m).__name__ in {"
                       : "");
    VEC_EACH (const struct interned, type, &types.entries)
        text_printf(out, "\"%s\"%s", type->bytes, type == VEC_LAST(&types.entries) ? "}]\n" : ", ");
    intern_release(&types);
    map_release(&called);
}

/* The state, and beside Adam's three numbers a fourth for the gradient. */
static int64_t host_bytes(const struct schedule *schedule)
{
    return schedule_bytes(schedule, VEC_LAST(&schedule->tensors)->born, CATEGORY_OPTIMIZER_STATE,
                          0) /
           3 * 4;
}

/* False if `hole` is none of the known ones, as the braces of JSON are not. */
static bool fill_hole(struct text *out, const char *hole, const struct planner *planner,
                      const struct recipe *recipe, enum change_kind kind)
{
    const struct job *job = &planner->trace->description.schedule.job;
    const double *values = recipe->values;
    double parts = fmax(values[CHANGE_accumulate], 1);
    double length_factor =
        values[CHANGE_length] + values[CHANGE_tokens] / fmax((double)job->length.value, 1);

    if (starts_with(hole, "{}"))
        text_printf(out, "%g", values[kind]);
    else if (starts_with(hole, "{batch}"))
        put_scaled(out, job->batch, "batch_size",
                   (values[CHANGE_batch] ? values[CHANGE_batch] : 1) / parts);
    else if (starts_with(hole, "{parts}"))
        put_scaled(out, job->parts, "accumulation", parts);
    else if (starts_with(hole, "{eval_batch}"))
        put_scaled(out, job->eval_batch, "eval_batch_size", values[kind]);
    else if (starts_with(hole, "{length}"))
        put_scaled(out, job->length, "max_length", length_factor);
    else if (starts_with(hole, "{factor}"))
        text_printf(out, "%g", length_factor);
    else if (starts_with(hole, "{host}"))
        text_puts(out, SIZE_TEXT(host_bytes(&planner->schedule)));
    else if (starts_with(hole, "{layers}"))
        put_layers(out, planner);
    else if (starts_with(hole, "{Arguments}"))
        text_puts(out, job_uses(job, USES_SFT)   ? "SFTConfig"
                       : job_uses(job, USES_DPO) ? "DPOConfig"
                                                 : "TrainingArguments");
    else if (starts_with(hole, "{CONF}"))
        text_puts(out, conf_variable(planner->trace->snapshot));
    else
        return false;
    return true;
}

static void fill(struct text *out, const char *text, const struct planner *planner,
                 const struct recipe *recipe, enum change_kind kind)
{
    for (; *text; text++)
        if (*text == '{' && fill_hole(out, text, planner, recipe, kind))
            text = strchr(text, '}');
        else
            text_printf(out, "%c", *text);
}

const char *advice_how(const struct planner *planner, const struct recipe *recipe,
                       enum change_kind kind, struct result *result)
{
    struct text text = {0};

    fill(&text, way_for(&planner->schedule.job, kind, recipe->values[kind])->how, planner, recipe,
         kind);
    return result_take(result, &text);
}

const char *advice_cost(const struct planner *planner, const struct recipe *recipe,
                        enum change_kind kind, struct result *result)
{
    struct text text = {0};

    for (const struct cost *cost = costs; cost < costs + COUNT_OF(costs); cost++) {
        if (cost->kind != kind || (cost->variant && cost->variant != recipe->values[kind]) ||
            (planner->schedule.job.uses & cost->needs) != cost->needs)
            continue;
        text_puts(&text, text.length ? " " : "");
        fill(&text, cost->sentence, planner, recipe, kind);
    }
    return result_take(result, &text);
}
