#include "analysis/describe/frames/known_frames.h"

#include <ctype.h>
#include <string.h>

#include "base/source_path.h"

#define BUFFER(what, which) .fit = (which), .category = CATEGORY_##what

#define FUNCTIONAL "torch/nn/functional.py"
#define DEEPSPEED "deepspeed/runtime/"
#define BF16 DEEPSPEED "bf16_optimizer.py"
#define ZERO_2 DEEPSPEED "zero/stage_1_and_2.py"
#define ZERO_3 DEEPSPEED "zero/stage3.py"
#define PARTITION DEEPSPEED "zero/partition_parameters.py"
#define MEGATRON "megatron/core/"

static const struct known_frame python_frames[] = {
    {"", "<module>", .traits = TRAIT_MAIN_ROOT},
    {"", "_run_module_as_main", .traits = TRAIT_MAIN_ROOT},
    {"", "_bootstrap", .traits = TRAIT_THREAD_ROOT},
    {"torch/autograd/function.py", "apply", TRAIT_AUTOGRAD_ROOT, .sort = SORT_FUNCTION},
    {"torch/utils/checkpoint.py", "unpack_hook", .traits = TRAIT_AUTOGRAD_ROOT},

    {"torch/nn/modules/module.py", "_call_impl", .traits = TRAIT_MODULE_CALL},
    {"torch/nn/modules/module.py", "_wrapped_call_impl", .traits = TRAIT_MODULE_CALL},
    {"torch/_dynamo/eval_frame.py", "compile_wrapper", TRAIT_MODULE_CALL, .sort = SORT_COMPILED},
    {"", "forward", .traits = TRAIT_MODULE_CALL},
    {"torch/_dynamo/eval_frame.py", NULL, .sort = SORT_DYNAMO},
    {"torch/_inductor/", NULL, .uses = USES_COMPILER, .sort = SORT_COMPILED},
    {"torch/_functorch/_aot_autograd/", NULL, .sort = SORT_COMPILED},
    {"torch/nn/modules/container.py", "forward", .sort = SORT_SEQUENTIAL},
    {"torch/nn/modules/transformer.py", "forward", .sort = SORT_OWN},
    {"torch/nn/modules/", "forward", TRAIT_LAYER, .sort = SORT_BUILTIN},
    {FUNCTIONAL, NULL, .traits = TRAIT_LAYER},
    {FUNCTIONAL, "cross_entropy", TRAIT_LOSS, .op = OP_LOSS},
    {FUNCTIONAL, "mse_loss", .traits = TRAIT_LOSS},
    {"torch/nn/modules/loss.py", "forward", .traits = TRAIT_LOSS},
    {"torch/nn/parallel/parallel_apply.py", "_worker", TRAIT_REPLICA_THREAD | TRAIT_MODULE_CALL,
     .uses = USES_REPLICAS},

    /* Operators. */
    {"torch/nn/modules/linear.py", "forward", .op = OP_LINEAR},
    {"torch/nn/modules/conv.py", NULL, .uses = USES_CONVOLUTION, .op = OP_CONVOLUTION},
    {FUNCTIONAL, "_in_projection*", .op = OP_LINEAR},
    {FUNCTIONAL, "layer_norm", .op = OP_NORM},
    {FUNCTIONAL, "group_norm", .op = OP_NORM},
    {FUNCTIONAL, "rms_norm", .op = OP_NORM},
    {FUNCTIONAL, "batch_norm", .uses = USES_BATCH_NORM, .op = OP_BATCH_NORM},
    {FUNCTIONAL, "instance_norm", .op = OP_BATCH_NORM},
    {FUNCTIONAL, "dropout*", .op = OP_DROPOUT},
    {FUNCTIONAL, "_max_pool*", .op = OP_MAX_POOL},
    {FUNCTIONAL, "max_pool*", .op = OP_MAX_POOL},
    {FUNCTIONAL, "embedding*", .uses = USES_EMBEDDING, .op = OP_EMBEDDING},
    {FUNCTIONAL, "relu*", .op = OP_RELU},
    {FUNCTIONAL, "silu", .op = OP_SILU},
    {FUNCTIONAL, "softmax", .op = OP_SOFTMAX},
    {FUNCTIONAL, "log_softmax", .op = OP_LOSS},
    {"flash_attn/", NULL, .op = OP_ATTENTION},
    {"flash_attn/flash_attn_interface.py", NULL, .op = OP_ATTENTION},

    {"torch/autograd/__init__.py", "backward", .traits = TRAIT_BACKWARD_CALL},
    {"torch/autograd/__init__.py", "grad", .traits = TRAIT_BACKWARD_CALL | TRAIT_GRAD_CALL},
    {"torch/autograd/__init__.py", "_make_grads", .traits = TRAIT_ROOT_GRADIENT},
    {"torch/_functorch/", "backward", .traits = TRAIT_COMPILED_BACKWARD},
    {"torch/utils/checkpoint.py", "checkpoint", .uses = USES_CHECKPOINTS},
    {"torch/utils/checkpoint.py", "recompute_fn", .traits = TRAIT_RECOMPUTE},
    {"torch/utils/checkpoint.py", "backward", .traits = TRAIT_RECOMPUTE},

    {"torch/optim/", NULL, .traits = TRAIT_OPTIMIZER},
    {"torch/optim/", "step", .traits = TRAIT_STEP},
    {"torch/optim/optimizer.py", "wrapper", .traits = TRAIT_STEP},
    {"torch/optim/adam.py", NULL, .uses = USES_ADAM},
    {"torch/optim/adamw.py", NULL, .uses = USES_ADAM},
    {"torch/optim/sgd.py", NULL, .uses = USES_SGD},
    {"torch/optim/_adafactor.py", NULL, .uses = USES_ADAFACTOR},
    {"apex/optimizers/fused_adam.py", NULL, .uses = USES_ADAM},
    {"deepspeed/ops/adam/", NULL, .uses = USES_ADAM},
    {"bitsandbytes/optim/", NULL, .uses = USES_8BIT_STATE},
    {"torchao/optim/", NULL, .uses = USES_8BIT_STATE},
    {"torch/optim/adam", "adam", .traits = TRAIT_UPDATE_FORMULA},
    {"torch/optim/adam", "adamw", .traits = TRAIT_UPDATE_FORMULA},

    {"torch/nn/modules/module.py", "_apply", TRAIT_MOVES_WEIGHTS, BUFFER(GRADIENTS, KEPT_AGAIN)},
    {"torch/nn/modules/rnn.py", "flatten_parameters", .traits = TRAIT_MOVES_WEIGHTS},
    {"torch/nn/parameter.py", "materialize", .traits = TRAIT_MOVES_WEIGHTS},
    {"torch/nn/parameter.py", "__deepcopy__", .traits = TRAIT_MOVES_WEIGHTS},
    {"accelerate/utils/modeling.py", "set_module_tensor_to_device", .traits = TRAIT_MOVES_WEIGHTS},
    {"torch/nn/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {"torch/nn/modules/module.py", "load_state_dict", .traits = TRAIT_BUILDS_MODEL},
    {"torch/_tensor.py", "__deepcopy__", .traits = TRAIT_BUILDS_MODEL},
    {"torch/serialization.py", "load", .traits = TRAIT_BUILDS_MODEL},
    {"torch/jit/_serialization.py", "load", .traits = TRAIT_BUILDS_MODEL},
    {"torch/distributed/fsdp/", NULL, TRAIT_BUILDS_MODEL,
     .uses = USES_FSDP | USES_SHARDING | USES_PARTITIONS},
    {"torch/distributed/_composable/fsdp/", NULL, TRAIT_BUILDS_MODEL,
     .uses = USES_FSDP | USES_SHARDING | USES_PARTITIONS},
    {"torch/distributed/tensor/parallel/api.py", "parallelize_module",
     .traits = TRAIT_BUILDS_MODEL},
    {"torchvision/models/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {"timm/models/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {"transformers/models/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {"transformers/core_model_loading.py", NULL, .traits = TRAIT_BUILDS_MODEL},
    {"peft/", "inject_adapter", .traits = TRAIT_BUILDS_MODEL},
    {"peft/", "cast_adapter_dtype", .traits = TRAIT_BUILDS_MODEL},
    {"peft/", "prepare_model_for_kbit_training", .traits = TRAIT_BUILDS_MODEL},
    {"safetensors/", "load_file", .traits = TRAIT_BUILDS_MODEL},
    {"", "from_pretrained", .traits = TRAIT_BUILDS_MODEL},

    {"torch/nn/parallel/replicate.py", "replicate", .traits = TRAIT_GATHERS_WEIGHTS},
    {"torch/distributed/", "alloc_storage", .traits = TRAIT_GATHERS_WEIGHTS},
    {"torch/distributed/", "init_all_gather_outputs", .traits = TRAIT_GATHERS_WEIGHTS},
    {"torch/distributed/", "_alloc_padded_unsharded_flat_param", .traits = TRAIT_GATHERS_WEIGHTS},
    {"torch/nn/parallel/distributed.py", NULL, TRAIT_DDP, .keeps = KEEPS_BUCKETS},
    {"torch/nn/parallel/distributed.py", "_ddp_init_helper", .traits = TRAIT_BUCKETS},
    {"torch/nn/parallel/distributed.py", "_pre_forward", .traits = TRAIT_BUCKETS},
    {"torch/distributed/", "foreach_all_gather", .traits = TRAIT_COLLECTIVE},
    {"torch/distributed/", "foreach_reduce", .traits = TRAIT_COLLECTIVE},
    {"torch/distributed/", "_reduce_grad", .traits = TRAIT_COLLECTIVE},

    /* Transformers, and the libraries around it. */
    {"transformers/models/", "forward", .uses = USES_TRANSFORMERS},
    {"transformers/models/", "apply_rotary_pos_emb", .op = OP_ROTARY},
    {"transformers/models/", "rotate_half", .op = OP_ROTARY},
    {"transformers/activations.py", "forward", .sort = SORT_BUILTIN, .op = OP_FORMULA},
    {"transformers/pytorch_utils.py", "forward", .sort = SORT_BUILTIN, .op = OP_LINEAR},
    {"transformers/integrations/sdpa_attention.py", "sdpa_attention*", .op = OP_ATTENTION},
    {"transformers/loss/", "ForCausalLMLoss", .uses = USES_CAUSAL_LOSS},
    {"transformers/trainer.py", NULL, .uses = USES_TRAINER},
    {"transformers/trainer.py", "evaluation_loop", .traits = TRAIT_EVALUATES},
    {"transformers/optimization.py", "step", .uses = USES_ADAFACTOR},
    {"transformers/cache_utils.py", NULL, .traits = TRAIT_KV_CACHE},
    {"transformers/generation/", "generate", TRAIT_GENERATES, .uses = USES_GENERATE},
    {"trl/trainer/sft_trainer.py", NULL, .uses = USES_SFT},
    {"trl/trainer/sft_trainer.py", "_chunked_cross_entropy_loss", .uses = USES_CHUNKED_LOSS},
    {"trl/trainer/sft_trainer.py", "_chunk", .op = OP_LOSS},
    {"trl/trainer/dpo_trainer.py", NULL, .uses = USES_DPO},
    {"peft/tuners/", NULL, .uses = USES_ADAPTERS},
    {"bitsandbytes/nn/", NULL, .uses = USES_QUANTIZING},
    {"liger_kernel/ops/fused_linear_", NULL, .uses = USES_FUSED_LOSS},
    {"cut_cross_entropy/", NULL, .uses = USES_FUSED_LOSS},
    {"diffusers/models/", NULL, .uses = USES_DIFFUSERS},
    {"lightning/pytorch/", NULL, TRAIT_PLUMBING, .uses = USES_LIGHTNING, .sort = SORT_WRAPPER},
    {"lightning/fabric/", NULL, TRAIT_PLUMBING, .uses = USES_LIGHTNING, .sort = SORT_WRAPPER},
    {"pytorch_lightning/", NULL, TRAIT_PLUMBING, .uses = USES_LIGHTNING},
    {"pytorch_lightning/loops/", NULL, .uses = USES_LIGHTNING},
    {"lightning/pytorch/loops/evaluation_loop.py", NULL, .traits = TRAIT_EVALUATES},
    {"pytorch_lightning/loops/evaluation_loop.py", NULL, .traits = TRAIT_EVALUATES},
    {"torch/_inductor/", "clear_cublass_cache", .traits = TRAIT_DROPS_WORKSPACES},

    /* DeepSpeed. Without ZeRO, or at stage 1 with 32-bit gradients, its own optimizers for 16 bits
     * keep the flat buffers. */
    {DEEPSPEED, NULL, .uses = USES_DEEPSPEED, .sort = SORT_WRAPPER},
    {DEEPSPEED "zero/", NULL, .uses = USES_PARTITIONS},
    {DEEPSPEED "zero/linear.py", "forward", .op = OP_LINEAR}, /* stage 3's own F.linear */
    {DEEPSPEED "engine.py", "_configure_optimizer", .traits = TRAIT_OPTIMIZER},
    {DEEPSPEED "engine.py", "_take_model_step", .traits = TRAIT_OPTIMIZER | TRAIT_STEP},
    {DEEPSPEED "fp16/fused_optimizer.py", NULL, .keeps = KEEPS_FLAT_WEIGHTS},
    {DEEPSPEED "fp16/fused_optimizer.py", "__init__", BUFFER(PARAMETERS, KEPT_FIRST)},
    {BF16, NULL, .keeps = KEEPS_FLAT_BOTH},
    {BF16, "_setup_for_real_optimizer", BUFFER(PARAMETERS, KEPT_FIRST)},
    {BF16, "_setup_for_real_optimizer", BUFFER(GRADIENTS, KEPT_LAST)},

    /* ZeRO 1 and 2: flat weights, then a master shard or, with offloading, a transfer buffer. */
    {ZERO_2, NULL, .keeps = KEEPS_FLAT_WEIGHTS},
    {ZERO_2, "__init__", BUFFER(OPTIMIZER_STATE, KEPT_AS_SHARD)},
    {ZERO_2, "__init__", BUFFER(COMMUNICATION, KEPT_LAST)},
    {ZERO_2, "__init__", BUFFER(PARAMETERS, KEPT)},
    {ZERO_2, "setup_buckets", BUFFER(COMMUNICATION, MADE_DIRECTLY)},
    {ZERO_2, "backward", BUFFER(COMMUNICATION, MADE_DIRECTLY)},
    {ZERO_2, "reduce_gradients", BUFFER(COMMUNICATION, MADE_DIRECTLY)},
    {ZERO_2, "copy_grads_in_partition", BUFFER(GRADIENTS, MADE_DIRECTLY)},
    {ZERO_2, "get_flat_partition", BUFFER(GRADIENTS, MADE_DIRECTLY)},
    {ZERO_2, "get_all_grad_tensors", BUFFER(GRADIENTS, MADE_DIRECTLY)},
    {ZERO_2, "fill_grad_accum_attribute", BUFFER(GRADIENTS, MADE_DIRECTLY)},
    {ZERO_2, "_fill_param_grad_accum_attribute", BUFFER(GRADIENTS, MADE_DIRECTLY)},

    /* ZeRO 3: shards of the weights, then a bucket and the gradients' shards. Offloading may take
     * either kind of shard away. */
    {ZERO_3, NULL, .keeps = KEEPS_FLAT_SHARDS, .uses = USES_SHARDING},
    {ZERO_3, "_create_fp16_partitions_with_defragmentation", BUFFER(PARAMETERS, KEPT)},
    {ZERO_3, "_create_fp32_partitions", BUFFER(OPTIMIZER_STATE, KEPT)},
    {ZERO_3, "initialize_optimizer_states", BUFFER(OPTIMIZER_STATE, KEPT)},
    {ZERO_3, "_setup_for_real_optimizer", BUFFER(GRADIENTS, KEPT_LAST)},
    {ZERO_3, "_setup_for_real_optimizer", BUFFER(GRADIENTS, KEPT_LIKE_WEIGHTS)},
    {ZERO_3, "_setup_for_real_optimizer", BUFFER(COMMUNICATION, KEPT)},
    {PARTITION, "_partition_param", BUFFER(PARAMETERS, KEPT)},
    {PARTITION, "_partition_param_sec", .traits = TRAIT_GATHERS_WEIGHTS},
    {PARTITION, "_post_init_method", .traits = TRAIT_BUILDS_MODEL},
    {PARTITION, "all_gather", .traits = TRAIT_GATHERS_WEIGHTS},
    {PARTITION, "all_gather_coalesced", .traits = TRAIT_GATHERS_WEIGHTS},
    {PARTITION, "wait", .traits = TRAIT_GATHERS_WEIGHTS},
    {PARTITION, "_all_gather_dtype", BUFFER(COMMUNICATION, MADE_DIRECTLY)},
    {DEEPSPEED "comm/coalesced_collectives.py", "reduce_scatter_coalesced",
     BUFFER(COMMUNICATION, MADE_DIRECTLY)},

    /* Megatron-Core. The weights are flat only under its distributed optimizer. */
    {MEGATRON, NULL, .keeps = KEEPS_FLAT_GRADIENTS, .uses = USES_MEGATRON | USES_PARTITIONS},
    {MEGATRON "models/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {MEGATRON "transformer/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {MEGATRON "tensor_parallel/layers.py", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {MEGATRON "distributed/param_and_grad_buffer.py", "__init__",
     BUFFER(PARAMETERS, KEPT_BEFORE_LARGER)},
    {MEGATRON "distributed/param_and_grad_buffer.py", "__init__", BUFFER(GRADIENTS, KEPT)},
    {MEGATRON "optimizer/", NULL, .traits = TRAIT_OPTIMIZER},
    {MEGATRON "optimizer/", "step", .traits = TRAIT_STEP},
    {MEGATRON "optimizer/", "_copy_model_grads_to_main_grads", BUFFER(GRADIENTS, MADE_DIRECTLY)},
    {MEGATRON "pipeline_parallel/schedules.py", "custom_backward",
     .traits = TRAIT_BACKWARD_CALL | TRAIT_ROOT_GRADIENT},
    {MEGATRON "tensor_parallel/random.py", "backward", .traits = TRAIT_RECOMPUTE},
    {"transformer_engine/pytorch/module/", "__init__", .traits = TRAIT_BUILDS_MODEL},
    {"transformer_engine/", "get_workspace", .traits = TRAIT_WORKSPACE},

    /* vLLM. Beside the cache, what `initialize_kv_cache` calls makes attention's scratch space. */
    {"vllm/model_executor/", NULL, .keeps = KEEPS_PAGED_CACHE, .uses = USES_GENERATE},
    {"vllm/v1/worker/", NULL, .keeps = KEEPS_PAGED_CACHE},
    {"vllm/model_executor/model_loader/", NULL, .traits = TRAIT_BUILDS_MODEL},
    {"vllm/model_executor/layers/", "create_weights", .traits = TRAIT_BUILDS_MODEL},
    {"vllm/", "allocate_kv_cache", .traits = TRAIT_KV_CACHE},
    {"vllm/", "_allocate_kv_cache*", .traits = TRAIT_KV_CACHE},
    {"vllm/", "init_kv_cache", .traits = TRAIT_KV_CACHE},
    {"vllm/", "initialize_kv_cache_tensors", .traits = TRAIT_KV_CACHE},
    {"vllm/", "initialize_kv_cache", BUFFER(KV_CACHE, MADE_DIRECTLY)},

    /* SGLang. Its table from requests to the cache's pages counts with the cache. */
    {"sglang/srt/model_executor/", NULL, .keeps = KEEPS_PAGED_CACHE, .uses = USES_GENERATE},
    {"sglang/srt/model_loader/", NULL, .traits = TRAIT_BUILDS_MODEL},
    {"sglang/srt/mem_cache/", "_create_buffers", .traits = TRAIT_KV_CACHE},
    {"sglang/srt/mem_cache/", "__init__", .traits = TRAIT_KV_CACHE},

    /* What stands between a model's line and the allocator, or between users and their model. */
    {"triton/", NULL, .traits = TRAIT_PLUMBING},
    {"einops/", NULL, .traits = TRAIT_PLUMBING},
    {"opt_einsum/", NULL, .traits = TRAIT_PLUMBING},
    {"lightning_fabric/", NULL, .traits = TRAIT_PLUMBING},
    {"lightning_utilities/", NULL, .traits = TRAIT_PLUMBING},
    {"safetensors/", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/activations.py", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/integrations/", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/modeling_layers.py", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/modeling_utils.py", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/models/auto/", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/pytorch_utils.py", NULL, .traits = TRAIT_PLUMBING},
    {"transformers/utils/", NULL, .traits = TRAIT_PLUMBING},
    {"<frozen ", NULL, .traits = TRAIT_PLUMBING},
    {"<eval_with_key>", NULL, .traits = TRAIT_PLUMBING},
    {"accelerate/", NULL, TRAIT_PLUMBING, .sort = SORT_WRAPPER},
    {"accelerate/accelerator.py", NULL, .traits = TRAIT_PLUMBING},
    {"accelerate/hooks.py", NULL, .traits = TRAIT_PLUMBING},

    /* Any other `forward` of PyTorch's wraps a model, and any other at all is a module's. */
    {"torch/", NULL, .sort = SORT_WRAPPER},
    {"", "forward", .sort = SORT_OWN},
};

/* Here `function` is any part of the name, which comes with its signature. */
static const struct known_frame native_frames[] = {
    {"", "autograd::Engine::thread_", .traits = TRAIT_ENGINE},
    {"", "setWorkspaceForHandle", .traits = TRAIT_WORKSPACE},
    {"", "getCurrentCUDABlasHandle", .traits = TRAIT_WORKSPACE},
    {"", "getCUDABlasLtWorkspace", .traits = TRAIT_WORKSPACE},
    {"", "Reducer::initialize_buckets", .traits = TRAIT_BUCKETS},
};

static bool frame_is_python(const struct frame *frame)
{
    return ends_with(frame->file, ".py") ||
           (frame->file[0] == '<' && frame->line > 0 && !strstr(frame->function, "::"));
}

static bool is_named(const struct known_frame *row, const char *function)
{
    const char *name = row->function;

    for (; name && *name && *name == *function; name++)
        function++;
    return !name || *name == '*' || *name == *function;
}

size_t known_frames_find_package(const char *path, const char *function)
{
    for (size_t i = 0; i < COUNT_OF(python_frames); i++) {
        const struct known_frame *row = &python_frames[i];
        const char *slash = is_named(row, function) ? strchr(row->file, '/') : NULL;
        /* Users call their own folders "lightning" or "triton", so a name alone proves nothing. */
        if (!slash || (!row->function && !slash[1]) || starts_with(row->file, "torch/"))
            continue;
        for (const char *at = path; (at = strstr(at, row->file)); at++)
            if (at == path || at[-1] == '/')
                return (size_t)((at - path) + (slash + 1 - row->file));
    }
    return 0;
}

struct frame_facts known_frames_match(const struct frame *frame, const char *file)
{
    struct frame_facts facts = {frame, .traits = TRAIT_PYTHON};

    if (!frame_is_python(frame)) {
        facts.traits = TRAIT_NATIVE | TRAIT_PLUMBING;
        for (size_t i = 0; i < COUNT_OF(native_frames); i++)
            if (strstr(frame->function, native_frames[i].function))
                facts.traits |= native_frames[i].traits;
        return facts;
    }
    facts.traits |= source_path_is_runtime(file) ? TRAIT_PLUMBING : 0;
    facts.uses = isalpha((unsigned char)*frame->file) && starts_with(frame->file + 1, ":\\")
                     ? USES_WINDOWS
                     : 0;
    if (starts_with(file, "torch/optim/swa_utils.py")) /* an averaged model is no optimizer */
        return facts;
    for (size_t i = 0; i < COUNT_OF(python_frames); i++) {
        const struct known_frame *row = &python_frames[i];
        if (!is_named(row, frame->function) || !starts_with(file, row->file))
            continue;
        facts.traits |= row->traits;
        facts.uses |= row->uses;
        facts.keeps = row->keeps ? row->keeps : facts.keeps;
        facts.sort = facts.sort ? facts.sort : row->sort;
        facts.op = facts.op ? facts.op : row->op;
        if (row->fit && !facts.buffer_rows++)
            facts.buffers = row;
    }
    return facts;
}
