#include "analysis/predict/plan/operators.h"

#include "analysis/stacks/frames.h"
#include "base/hash.h"
#include "base/map.h"

static const struct known_frame {
    const char *file, *function; /* how each starts */
    enum operator_kind op;       /* if it is the innermost frame */
    uint32_t uses;
} known_frames[] = {
    {"torch/nn/modules/linear.py", "forward", OP_LINEAR, 0},
    {"torch/nn/functional.py", "_in_projection", OP_LINEAR, 0},
    {"transformers/pytorch_utils.py", "forward", OP_LINEAR, 0}, /* GPT-2's Conv1D */
    {"torch/nn/modules/conv.py", "", OP_CONVOLUTION, USES_CONVOLUTION},
    {"torch/nn/functional.py", "layer_norm", OP_NORM, 0},
    {"torch/nn/functional.py", "group_norm", OP_NORM, 0},
    {"torch/nn/functional.py", "rms_norm", OP_NORM, 0},
    {"torch/nn/functional.py", "batch_norm", OP_BATCH_NORM, USES_BATCH_NORM},
    {"torch/nn/functional.py", "instance_norm", OP_BATCH_NORM, 0},
    {"torch/nn/functional.py", "dropout", OP_DROPOUT, 0},
    {"torch/nn/functional.py", "_max_pool", OP_MAX_POOL, 0},
    {"torch/nn/functional.py", "max_pool", OP_MAX_POOL, 0},
    {"torch/nn/functional.py", "embedding", OP_EMBEDDING, USES_EMBEDDING},
    {"torch/nn/functional.py", "relu", OP_RELU, 0},
    {"torch/nn/functional.py", "softmax", OP_SOFTMAX, 0},
    {"torch/nn/functional.py", "log_softmax", OP_LOSS, 0},
    {"torch/nn/functional.py", "cross_entropy", OP_LOSS, 0},
    {"transformers/integrations/sdpa_attention.py", "sdpa_attention", OP_ATTENTION, 0},
    {"flash_attn/", "", OP_ATTENTION, 0},
    {"transformers/activations.py", "forward", OP_FORMULA, 0},

    {"transformers/models/", "forward", OP_OTHER, USES_TRANSFORMERS},
    {"transformers/trainer.py", "", OP_OTHER, USES_TRAINER},
    {"transformers/loss/", "ForCausalLMLoss", OP_OTHER, USES_CAUSAL_LOSS},
    {"transformers/loss/", "ForMaskedLMLoss", OP_OTHER, USES_CAUSAL_LOSS},
    {"transformers/generation/", "", OP_OTHER, USES_GENERATE},
    {"vllm/", "", OP_OTHER, USES_GENERATE},
    {"lightning/", "", OP_OTHER, USES_LIGHTNING},
    {"pytorch_lightning/", "", OP_OTHER, USES_LIGHTNING},
    {"deepspeed/runtime/", "", OP_OTHER, USES_DEEPSPEED},
    {"deepspeed/runtime/zero/", "", OP_OTHER, USES_PARTITIONS},
    {"deepspeed/runtime/zero/stage3.py", "", OP_OTHER, USES_SHARDING},
    {"megatron/", "", OP_OTHER, USES_PARTITIONS},
    {"torch/distributed/fsdp/", "", OP_OTHER, USES_SHARDING | USES_PARTITIONS},
    {"torch/distributed/_composable/fsdp/", "", OP_OTHER, USES_SHARDING | USES_PARTITIONS},
    {"torch/nn/parallel/parallel_apply.py", "", OP_OTHER, USES_REPLICAS},
    {"peft/tuners/", "", OP_OTHER, USES_ADAPTERS},
    {"liger_kernel/ops/fused_linear_", "", OP_OTHER, USES_FUSED_LOSS},
    {"cut_cross_entropy/", "", OP_OTHER, USES_FUSED_LOSS},
    {"bitsandbytes/optim/", "", OP_OTHER, USES_8BIT_STATE},
    {"torchao/optim/", "", OP_OTHER, USES_8BIT_STATE},
    {"torch/optim/adam.py", "", OP_OTHER, USES_ADAM},
    {"torch/optim/adamw.py", "", OP_OTHER, USES_ADAM},
    {"deepspeed/ops/adam/", "", OP_OTHER, USES_ADAM},
    {"apex/optimizers/fused_adam.py", "", OP_OTHER, USES_ADAM},
    {"torch/optim/sgd.py", "", OP_OTHER, USES_SGD},
    {"torch/_inductor/", "", OP_OTHER, USES_COMPILER},
};

static uint32_t *find_python_stacks(const struct stacks *stacks, const bool *is_python)
{
    uint32_t *found = xcalloc(stacks_count(stacks) + 1, sizeof *found);
    struct map first = {0};

    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        struct stack stack = stacks_get(stacks, number);
        uint64_t hash = 0;
        for (size_t i = 0; i < stack.depth; i++)
            hash = is_python[stack.frames[i]] ? hash_mix(hash, stack.frames[i]) : hash;
        found[number] = (uint32_t)*map_at(&first, hash, number);
    }
    map_release(&first);
    return found;
}

void operators_init(struct operators *operators, const struct stacks *stacks)
{
    bool *is_python = xcalloc(stacks_frame_count(stacks) + 1, sizeof *is_python);
    struct text scratch = {0};

    *operators = (struct operators){stacks, .of_frame = xcalloc(stacks_frame_count(stacks) + 1, 1)};
    for (uint32_t number = 0; number < stacks_frame_count(stacks); number++) {
        const struct frame *frame = stacks_frame(stacks, number);
        is_python[number] = frame_is_python(frame);
        if (!is_python[number])
            continue;
        const char *file = source_path_short(source_path_clean(frame->file, &scratch));
        for (const struct known_frame *row = known_frames;
             row < known_frames + COUNT_OF(known_frames); row++) {
            if (!starts_with(file, row->file) || !starts_with(frame->function, row->function))
                continue;
            operators->uses |= row->uses;
            if (row->op != OP_OTHER)
                operators->of_frame[number] = (uint8_t)row->op;
        }
    }
    operators->python_stack = find_python_stacks(stacks, is_python);
    free(is_python);
    text_release(&scratch);
}

void operators_release(struct operators *operators)
{
    free(operators->of_frame);
    free(operators->python_stack);
    *operators = (struct operators){0};
}

enum operator_kind operator_of(const struct operators *operators, uint32_t stack)
{
    struct stack frames = stacks_get(operators->stacks, stack);

    for (size_t i = 0; i < frames.depth; i++)
        if (frame_is_python(stacks_frame(operators->stacks, frames.frames[i])))
            return operators->of_frame[frames.frames[i]];
    return OP_OTHER;
}

/* The frames outside the innermost `forward`. */
static struct stack callers_of(const struct stacks *stacks, uint32_t number)
{
    struct stack stack = stacks_get(stacks, number);

    while (stack.depth) {
        stack.depth--;
        if (same_string(stacks_frame(stacks, *stack.frames++)->function, "forward"))
            break;
    }
    return stack;
}

bool operators_share_module(const struct operators *operators, uint32_t a, uint32_t b)
{
    struct stack first = callers_of(operators->stacks, a),
                 second = callers_of(operators->stacks, b);

    if (first.depth != second.depth)
        return false;
    for (size_t i = 0; i < first.depth; i++)
        if (first.frames[i] != second.frames[i])
            return false;
    return true;
}
