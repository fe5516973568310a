/* What the job itself said, turned into the description's numbers: the facts about the job, which
 * the recorder's facts.py lists, the kinds of tensor, and what each kind settles about roles. */
#include <string.h>

#include "analysis/describe/stages.h"
#include "base/hash.h"

static const struct {
    const char *key;
    size_t offset;
} numbers[] = {
    /* Of several keys for one fact, the first that the job has counts. */
    {"trainer.per_device_train_batch_size", offsetof(struct job, batch)},
    {"trainer.per_device_eval_batch_size", offsetof(struct job, eval_batch)},
    {"trainer.gradient_accumulation_steps", offsetof(struct job, parts)},
    {"trainer.accumulate_grad_batches", offsetof(struct job, parts)},
    {"deepspeed.accumulation", offsetof(struct job, parts)},
    {"deepspeed.reduce_bucket_size", offsetof(struct job, bucket_elements)},
    {"model.width", offsetof(struct job, width)},
    {"model.vocabulary", offsetof(struct job, vocabulary)},
    {"fsdp.shards", offsetof(struct job, shards)},
    {"world_size", offsetof(struct job, shards)},
    {"gpu.multiprocessors", offsetof(struct job, multiprocessors)},
};

static const struct {
    const char *key;
    const char *value; /* a part of it; NULL for any but those that switch it off */
    uint32_t uses;
} settings[] = {
    {"model.type", NULL, USES_TRANSFORMERS},
    {"model.class", "ForCausalLM", USES_CAUSAL_LOSS},
    {"model.class", "LMHeadModel", USES_CAUSAL_LOSS},
    {"model.checkpointing", NULL, USES_CHECKPOINTS},
    {"model.quantized", NULL, USES_QUANTIZING},
    {"lora.rank", NULL, USES_ADAPTERS},
    {"trainer.per_device_train_batch_size", NULL, USES_TRAINER},
    {"trainer", "SFTTrainer", USES_SFT},
    {"trainer", "DPOTrainer", USES_DPO},
    {"trainer", "Lightning", USES_LIGHTNING},
    {"trainer.eval_strategy", NULL, USES_EVALUATION},
    {"trainer.gradient_checkpointing", NULL, USES_CHECKPOINTS},
    {"trainer.loss_type", "chunked", USES_CHUNKED_LOSS},
    {"trainer.use_liger_kernel", NULL, USES_FUSED_LOSS},
    {"trainer.torch_compile", NULL, USES_COMPILER},
    {"optimizer", "Adam", USES_ADAM},
    {"optimizer", "SGD", USES_SGD},
    {"optimizer", "Adafactor", USES_ADAFACTOR},
    {"optimizer", "Fused", USES_FUSED_UPDATE},
    {"optimizer.fused", NULL, USES_FUSED_UPDATE},
    {"optimizer.bits", "8", USES_8BIT_STATE},
    {"deepspeed.stage", "", USES_DEEPSPEED},
    {"deepspeed.stage", NULL, USES_PARTITIONS},
    {"deepspeed.stage", "3", USES_SHARDING},
    {"deepspeed.offload_optimizer", NULL, USES_OFFLOAD},
    {"fsdp.version", NULL, USES_FSDP | USES_SHARDING | USES_PARTITIONS},
    {"fsdp.offload", NULL, USES_OFFLOAD},
};

static bool is_on(const char *value)
{
    static const char *const off[] = {"False", "no", "none", "off", "0"};

    for (size_t i = 0; value && i < COUNT_OF(off); i++)
        if (same_string(value, off[i]))
            return false;
    return value;
}

static void record_fact(struct fact *fact, int64_t value)
{
    if (!fact->known && value >= 0 && value <= INT32_MAX)
        *fact = (struct fact){value, KNOWN_RECORDED};
}

void job_take_recorded(struct job *job, const struct snapshot *snapshot)
{
    const char *type = snapshot_setting(snapshot, "model.type"), *value;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if ((value = snapshot_setting(snapshot, numbers[i].key)) && strtoll(value, NULL, 10) > 0)
            record_fact((struct fact *)((char *)job + numbers[i].offset), strtoll(value, NULL, 10));
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if ((value = snapshot_setting(snapshot, settings[i].key)) &&
            (settings[i].value ? strstr(value, settings[i].value) != NULL : is_on(value)))
            job->uses |= settings[i].uses;
    if ((value = snapshot_setting(snapshot, "model.tied")))
        record_fact(&job->has_tied_head, is_on(value));
    if ((value = snapshot_setting(snapshot, "trainer.eval_dataset")))
        record_fact(&job->has_eval_data, is_on(value));
    if ((value = snapshot_setting(snapshot, "autocast")))
        record_fact(&job->has_autocast, is_on(value));
    if (snapshot_setting(snapshot, "optimizer") && job_uses(job, USES_ADAM))
        record_fact(&job->optimizer, OPTIMIZER_TWO_MOMENTS);
    else if (snapshot_setting(snapshot, "optimizer") && job_uses(job, USES_SGD))
        record_fact(&job->optimizer, is_on(snapshot_setting(snapshot, "optimizer.momentum")));
    job->model_type = job->model_type ? job->model_type : type;
}

static const struct {
    const char *start; /* of PyTorch's name for it */
    int width;
    bool is_float;
} types[] = {
    {"float32", 4, true}, {"bfloat16", 2, true},   {"float16", 2, true},      {"float64", 8, true},
    {"float8", 1, true},  {"int64", 8, false},     {"int32", 4, false},       {"int16", 2, false},
    {"int8", 1, false},   {"uint8", 1, false},     {"uint64", 8, false},      {"uint32", 4, false},
    {"bool", 1, false},   {"complex64", 8, false}, {"complex128", 16, false},
};

struct tensor_kind kind_of_name(struct name name, enum known known)
{
    struct tensor_kind kind = {.name = name, .known = known};

    shape_parse(name.shape, &kind.shape);
    for (size_t i = 0; name.dtype && !kind.width && i < COUNT_OF(types); i++)
        if (starts_with(name.dtype, types[i].start))
            kind.width = types[i].width, kind.is_float = types[i].is_float;
    return kind;
}

/* By how the name of an operator, or of autograd's node for it, begins. */
static const struct {
    const char *call, *node;
    enum operator_kind op;
} operators[] = {
    {"linear", NULL, OP_LINEAR},
    {"conv", "Convolution", OP_CONVOLUTION},
    {"layer_norm", "NativeLayerNorm", OP_NORM},
    {"group_norm", "NativeGroupNorm", OP_NORM},
    {"rms_norm", "FusedRmsNorm", OP_NORM},
    {"batch_norm", NULL, OP_BATCH_NORM},
    {"instance_norm", NULL, OP_BATCH_NORM},
    {"dropout", NULL, OP_DROPOUT},
    {"max_pool", NULL, OP_MAX_POOL},
    {"embedding", NULL, OP_EMBEDDING},
    {"softmax", "Softmax", OP_SOFTMAX},
    {"relu", NULL, OP_RELU},
    {"silu", "Silu", OP_SILU},
    {"scaled_dot_product_attention", "ScaledDotProduct", OP_ATTENTION},
    {"cross_entropy", NULL, OP_LOSS},
    {"log_softmax", NULL, OP_LOSS},
};

static enum operator_kind operator_of(const struct name *name)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        bool is_node = operators[i].node && name->op && starts_with(name->op, operators[i].node);
        /* Softmax saves its result, and the others their inputs, which something else made. */
        if (name->phase == PHASE_BACKWARD
                ? is_node
                : (name->call && starts_with(name->call, operators[i].call)) ||
                      (is_node && operators[i].op == OP_SOFTMAX))
            return operators[i].op;
    }
    return OP_OTHER;
}

static void settle(struct tensor *tensor, uint32_t roles, bool holds)
{
    tensor->recorded |= roles;
    tensor->roles |= holds ? roles : 0;
}

/* The same for a shape and its transpose. */
static uint64_t shape_key(const struct shape *shape)
{
    uint64_t key = 0;

    for (int i = 0; i < shape->rank; i++)
        key += shape->sizes[i] > 1 ? hash_mix((uint64_t)shape->sizes[i], 0) : 0;
    return key;
}

static void take_weight(struct tensor *tensor, const struct tensor_kind *kind, const char *type)
{
    bool is_matrix = kind->shape.rank == 2 && kind->name.role != ROLE_BUFFER;

    if (tensor->category == CATEGORY_PARAMETERS && kind->name.role != ROLE_PARAMETER)
        settle(tensor, IS_FROZEN, true);
    if (kind->shape.rank >= 2 && kind->shape.sizes[0] <= INT32_MAX) {
        tensor->rows = (int32_t)kind->shape.sizes[0];
        tensor->columns = (int32_t)smaller(tensor_elements(tensor) / tensor->rows, INT32_MAX);
    }
    if (!type || kind->shape.rank < 2)
        return;
    settle(tensor, IS_TABLE, is_matrix && strstr(type, "Embedding"));
    settle(tensor, IS_LINEAR, is_matrix && (strstr(type, "Linear") || same_string(type, "Conv1D")));
}

static void take_kind(struct tensor *tensor, const struct trace *trace, const struct map *weights)
{
    const struct block *block = &trace->blocks.items[tensor->block];
    const struct tensor_kind *kind = block_kind(trace, block);
    const struct name *name = &kind->name;
    const char *type = trace->modules.list.items[block_module(trace, block)].type;
    enum operator_kind op = operator_of(name);

    if (!op && name->phase == PHASE_BACKWARD && type && ends_with(type, "RMSNorm"))
        op = OP_NORM;
    tensor->op = op && (!tensor->op || op == OP_SOFTMAX) ? (uint8_t)op : tensor->op;
    if (kind->width) {
        tensor->width = kind->is_float ? (uint8_t)kind->width : 0;
        settle(tensor, kind->is_float ? HAS_WIDTH : HAS_WIDTH | IS_FIXED_TYPE, true);
    }
    if (name->role >= ROLE_PARAMETER && name->role <= ROLE_MASTER) {
        settle(tensor, IS_MASTER, name->role == ROLE_MASTER);
        take_weight(tensor, kind, type);
    }
    if (name->maker)
        settle(tensor, IS_SCRATCH, name->role == ROLE_SCRATCH);
    if (!tensor_is_of_passes(tensor) || kind->shape.rank < 2)
        return;
    if (!map_find(weights, shape_key(&kind->shape)))
        tensor->recorded |=
            IS_WEIGHT_SHAPED |
            (job_uses(&trace->description.schedule.job, USES_QUANTIZING) ? 0 : IS_WEIGHT_CAST);
    if (same_string(name->maker, "_to_copy") && name->operands[0] && tensor_is_of_forward(tensor)) {
        int64_t role = trace->description.kinds.items[name->operands[0]].name.role;
        settle(tensor, IS_WEIGHT_CAST, role == ROLE_PARAMETER || role == ROLE_FROZEN);
    }
}

/* The first size of a model's first input is its batch, and the second of its ids their length. A
 * detector takes a list of images instead, and only its first convolution has them as one batch. */
static void take_input(struct job *job, const struct tensor *tensor, const struct tensor_kind *kind,
                       int *input_rank)
{
    const struct shape *shape = &kind->shape;

    if (tensor->op == OP_CONVOLUTION && kind->name.role != ROLE_NONE && *input_rank > 0 &&
        !(tensor->recorded & tensor->roles & IS_WEIGHT_CAST) &&
        (tensor->recorded & IS_WEIGHT_SHAPED)) {
        job->rows.value =
            shape->rank > *input_rank && !job->length.known ? shape->sizes[0] : job->rows.value;
        *input_rank = -1;
    }
    if (kind->name.role != ROLE_INPUT || shape->rank < 2)
        return;
    *input_rank = job->rows.known ? *input_rank : shape->rank;
    record_fact(&job->rows, shape->sizes[0]);
    if (shape->rank == 2 && kind->width == sizeof(int64_t) && !kind->is_float)
        record_fact(&job->length, shape->sizes[1]);
}

void tensors_take_recorded(struct schedule *schedule, const struct trace *trace)
{
    const struct span *peak = span_at_event(trace, (int64_t)schedule->peak);
    struct map weights = {0};
    int input_rank = 0;

    if (trace->description.kinds.count == 1) /* a bare snapshot */
        return;
    VEC_EACH (const struct tensor_kind, kind, &trace->description.kinds)
        if (role_category((enum role)kind->name.role) == CATEGORY_PARAMETERS ||
            kind->name.role == ROLE_GRADIENT)
            map_at(&weights, shape_key(&kind->shape), 0);
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        take_kind(tensor, trace, &weights);
    /* Batches may differ, and that of the fullest step is the one to plan for. */
    for (int any = 0; any <= 1; any++)
        VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
            const struct block *block = &trace->blocks.items[tensor->block];
            if (!(tensor->roles & IS_EVALUATED) && (any || (peak && block->step == peak->step)))
                take_input(&schedule->job, tensor, block_kind(trace, block), &input_rank);
        }
    map_release(&weights);
}
