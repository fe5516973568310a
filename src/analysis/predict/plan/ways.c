/* scripts/advice-check runs each of these lines on a small job, and compares the loss. */
#include "analysis/predict/plan/ways.h"

#include <string.h>

#define TORCH "PyTorch 2.11"
#define TRANSFORMERS "Transformers 5.17"
#define TRL "TRL 1.10"
#define PEFT "PEFT 0.18"
#define LIGER "Liger 0.8.2"
#define BITSANDBYTES "bitsandbytes 0.50"
#define DEEPSPEED "DeepSpeed 0.19"
#define MEGATRON "Megatron-Core 0.20"
#define LIGHTNING "Lightning 2.6"

/* Liger replaces the layers and the loss of these, and leaves any other model as it is. */
#define LIGER_TYPES                                                                                \
    " deepseek_v4 exaone4 falcon_h1 gemma gemma2 gemma3 gemma3_text gemma4 gemma4_text glm4 "      \
    "glm4v glm4v_moe gpt_oss granite hunyuan_v1_dense hunyuan_v1_moe internvl llama llama4 "       \
    "llama4_text llava ministral mistral mixtral mllama nemotron olmo2 olmo3 paligemma phi3 "      \
    "qwen2 qwen2_5_vl qwen2_vl qwen3 qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text "           \
    "qwen3_moe qwen3_next qwen3_vl qwen3_vl_moe smollm3 smolvlm "
/* These cap or scale their logits, which a bare fused loss would leave out. */
#define SCALING_TYPES                                                                              \
    " cohere cohere2 falcon_h1 gemma2 gemma3 gemma3_text gemma3n gemma4 gemma4_text granite "      \
    "granitemoe granitemoehybrid granitemoeshared recurrent_gemma vaultgemma "

#define AUTO_LIGER                                                                                 \
    "model = liger_kernel.transformers.AutoLigerKernelForCausalLM.from_pretrained(...)"
#define LORA "peft.LoraConfig(r={}, target_modules=\"all-linear\")"
#define ADD_LORA "model = peft.get_peft_model(model, " LORA ", autocast_adapter_dtype=False)"
#define NO_WAY(change, variant, uses)                                                              \
    {                                                                                              \
        CHANGE_##change, variant, uses, .how = NULL                                                \
    }

static const struct way ways[] = {
    {CHANGE_checkpoint, NULL, USES_MEGATRON,
     "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1",
     .read_from = MEGATRON},
    {CHANGE_checkpoint, NULL, USES_TRAINER, "{Arguments}(gradient_checkpointing=True)",
     .read_from = TRANSFORMERS},
    {CHANGE_checkpoint, NULL, USES_DIFFUSERS, "model.enable_gradient_checkpointing()",
     .read_from = "diffusers 0.40"},
    {CHANGE_checkpoint, NULL, USES_TRANSFORMERS,
     "model.gradient_checkpointing_enable({\"use_reentrant\": False})", .read_from = TRANSFORMERS},
    {CHANGE_checkpoint, NULL, 0,
     "for layer in {layers}: layer.forward = functools.partial("
     "torch.utils.checkpoint.checkpoint, layer.forward, use_reentrant=False)",
     .read_from = TORCH},

    /* Megatron adds up as many parts as --global-batch-size takes. */
    {CHANGE_accumulate, NULL, USES_MEGATRON, "--micro-batch-size {batch}", .read_from = MEGATRON},
    {CHANGE_accumulate, NULL, USES_TRAINER,
     "{Arguments}(per_device_train_batch_size={batch}, gradient_accumulation_steps={parts})",
     .read_from = TRANSFORMERS},
    {CHANGE_accumulate, NULL, USES_LIGHTNING,
     "DataLoader(..., batch_size={batch}); Trainer(accumulate_grad_batches={parts})",
     .read_from = LIGHTNING},
    {CHANGE_accumulate, NULL, USES_DEEPSPEED,
     "\"train_micro_batch_size_per_gpu\": {batch}, \"gradient_accumulation_steps\": {parts}",
     .read_from = DEEPSPEED},
    {CHANGE_accumulate, NULL, 0, "for part in batch.chunk({}): (loss_of(part) / {}).backward()",
     .read_from = TORCH},

    {CHANGE_batch, NULL, USES_MEGATRON, "--micro-batch-size {batch}", .read_from = MEGATRON},
    {CHANGE_batch, NULL, USES_TRAINER, "{Arguments}(per_device_train_batch_size={batch})",
     .read_from = TRANSFORMERS},
    {CHANGE_batch, NULL, USES_DEEPSPEED, "\"train_micro_batch_size_per_gpu\": {batch}",
     .read_from = DEEPSPEED},
    {CHANGE_batch, NULL, 0, "DataLoader(..., batch_size={batch})", .read_from = TORCH},

    /* Megatron's loss is fused and divided already. Liger has another loss for DPO. */
    NO_WAY(fused_loss, NULL, USES_MEGATRON),
    NO_WAY(fused_loss, NULL, USES_DPO),
    {CHANGE_fused_loss, NULL, USES_TRAINER, "{Arguments}(use_liger_kernel=True)", LIGER,
     EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, NULL, USES_TRAINER, .obstacle = OBSTACLE_UNLISTED_MODEL},
    /* A trainer that wraps the model must see it called whole. */
    {CHANGE_fused_loss, NULL, USES_TRANSFORMERS | USES_PARTITIONS, AUTO_LIGER, LIGER,
     EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, NULL, USES_PARTITIONS, .obstacle = OBSTACLE_UNLISTED_MODEL},
    {CHANGE_fused_loss, NULL, USES_TRANSFORMERS, .only_types = SCALING_TYPES},
    {CHANGE_fused_loss, NULL, USES_CAUSAL_LOSS,
     "hidden = model.get_decoder()(**inputs).last_hidden_state; "
     "shifted = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-100); "
     "loss = liger_kernel.transformers.LigerFusedLinearCrossEntropyLoss()("
     "model.get_output_embeddings().weight, hidden.flatten(0, 1), shifted.flatten(), "
     "model.get_output_embeddings().bias)",
     .read_from = LIGER},
    {CHANGE_fused_loss, NULL, 0,
     "loss = liger_kernel.transformers.LigerFusedLinearCrossEntropyLoss()(head.weight, "
     "hidden.flatten(0, -2), targets.flatten(), head.bias)",
     .read_from = LIGER},

    NO_WAY(shard, NULL, USES_MEGATRON),
    {CHANGE_shard, NULL, USES_DEEPSPEED, "\"zero_optimization\": {\"stage\": 3}",
     .read_from = DEEPSPEED},
    {CHANGE_shard, NULL, USES_TRAINER, "{Arguments}(fsdp=True)", TRANSFORMERS,
     .effects = EFFECT_WIDE_WEIGHTS},
    {CHANGE_shard, NULL, USES_LIGHTNING,
     "Trainer(devices={}, strategy=FSDPStrategy(auto_wrap_policy=set(map(type, {layers}))))",
     .read_from = LIGHTNING},
    {CHANGE_shard, NULL, 0,
     "for part in [*{layers}, model]: torch.distributed.fsdp.fully_shard(part)",
     .read_from = TORCH},

    /* Megatron and DeepSpeed update flat buffers, in place, with optimizers of their own. */
    {CHANGE_optimizer, "adam-fused", USES_MEGATRON, .obstacle = OBSTACLE_IN_USE},
    {CHANGE_optimizer, "momentum", USES_MEGATRON, "--optimizer sgd --sgd-momentum 0.9",
     .read_from = MEGATRON},
    NO_WAY(optimizer, NULL, USES_MEGATRON),
    {CHANGE_optimizer, "adam-fused", USES_DEEPSPEED, "\"optimizer\": {\"type\": \"AdamW\"}",
     .read_from = DEEPSPEED},
    NO_WAY(optimizer, NULL, USES_DEEPSPEED),
    {CHANGE_optimizer, "adam-fused", USES_TRAINER, "{Arguments}(optim=\"adamw_torch_fused\")",
     .read_from = TRANSFORMERS},
    /* Lightning refuses to clip gradients with fused Adam under mixed precision. */
    NO_WAY(optimizer, "adam-fused", USES_LIGHTNING),
    {CHANGE_optimizer, "adam-fused", 0,
     "optimizer = torch.optim.AdamW(model.parameters(), ..., fused=True)", .read_from = TORCH},
    NO_WAY(optimizer, "adam-8bit", USES_FSDP),
    {CHANGE_optimizer, "adam-8bit", USES_TRAINER, "{Arguments}(optim=\"adamw_bnb_8bit\")",
     TRANSFORMERS, .effects = EFFECT_WIDE_TABLES},
    {CHANGE_optimizer, "adam-8bit", 0,
     "optimizer = bitsandbytes.optim.AdamW8bit(model.parameters(), ...)",
     .read_from = BITSANDBYTES},
    NO_WAY(optimizer, "momentum", USES_TRAINER),
    {CHANGE_optimizer, "momentum", 0,
     "optimizer = torch.optim.SGD(model.parameters(), ..., momentum=0.9)", .read_from = TORCH},
    {CHANGE_optimizer, "sgd", USES_TRAINER, "{Arguments}(optim=\"sgd\")",
     .read_from = TRANSFORMERS},
    {CHANGE_optimizer, "sgd", 0, "optimizer = torch.optim.SGD(model.parameters(), ...)",
     .read_from = TORCH},

    /* Their own 16 bits come with 32-bit master weights. */
    NO_WAY(precision, NULL, USES_MEGATRON),
    NO_WAY(precision, NULL, USES_DEEPSPEED),
    {CHANGE_precision, "autocast", USES_TRAINER, "{Arguments}(bf16=True)",
     .read_from = TRANSFORMERS},
    {CHANGE_precision, "autocast", USES_LIGHTNING, "Trainer(precision=\"bf16-mixed\")",
     .read_from = LIGHTNING},
    {CHANGE_precision, "autocast", 0,
     "with torch.autocast(\"cuda\", torch.bfloat16): loss = loss_of(batch)", .read_from = TORCH},
    {CHANGE_precision, "bf16", USES_LIGHTNING, "Trainer(precision=\"bf16-true\")",
     .read_from = LIGHTNING},
    {CHANGE_precision, "bf16", USES_TRANSFORMERS,
     "model = from_pretrained(..., dtype=torch.bfloat16)", .read_from = TRANSFORMERS},
    {CHANGE_precision, "bf16", 0, "model.to(torch.bfloat16); batch = batch.to(torch.bfloat16)",
     .read_from = TORCH},

    NO_WAY(lora, NULL, USES_MEGATRON),
    {CHANGE_lora, NULL, USES_DPO, ADD_LORA, TRL, .effects = EFFECT_NO_REFERENCE},
    {CHANGE_lora, NULL, 0, ADD_LORA, .read_from = PEFT},

    {CHANGE_allocator, NULL, USES_WINDOWS, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_allocator, NULL, 0, "export {CONF}=expandable_segments:True", .read_from = TORCH},
};

static bool lists(const char *types, const char *type)
{
    for (const char *at = types; type && *type && (at = strstr(at, type)); at++)
        if (at > types && at[-1] == ' ' && at[strlen(type)] == ' ')
            return true;
    return false;
}

const struct way *way_for(const struct job *job, enum change_kind kind, const char *variant)
{
    static const struct way none = {0};

    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++)
        if (way->kind == kind && (!way->variant || same_string(way->variant, variant)) &&
            (job->uses & way->needs) == way->needs &&
            (!way->only_types || lists(way->only_types, job->model_type)))
            return way;
    return &none;
}
