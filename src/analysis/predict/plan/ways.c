/* tests/report/test_advice.py runs each of these lines on a small job, and compares the loss. */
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

/* These have no attention but their own, which holds the scores whole. */
#define UNFUSED_TYPES                                                                              \
    " big_bird bigbird_pegasus blip bloom canine clap codegen convbert deberta deberta_v2 "        \
    "deepseek_v4 donut flaubert funnel git got_ocr2 gpt_neo gpt_neox_japanese gpt_oss gptj "       \
    "grounding_dino layoutlm layoutlmv2 layoutlmv3 led longformer longt5 luke mask2former "        \
    "megatron_bert mobilevit mpnet mpt nllb_moe oneformer perceiver rembert roformer speecht5 "    \
    "swin2sr swinv2 switch_transformers tapas timesformer trocr vilt wavlm xglm xlm xlnet "

#define IN_4_BITS                                                                                  \
    "nf4 = dict(load_in_4bit=True, bnb_4bit_quant_type=\"nf4\", "                                  \
    "bnb_4bit_compute_dtype=torch.bfloat16)\n"                                                     \
    "model = from_pretrained(..., quantization_config=transformers.BitsAndBytesConfig(**nf4))"
#define AUTO_LIGER                                                                                 \
    "model = liger_kernel.transformers.AutoLigerKernelForCausalLM.from_pretrained(...)"
#define FUSED_LOSS "fused_loss = liger_kernel.transformers.LigerFusedLinearCrossEntropyLoss()\n"
#define ADD_LORA                                                                                   \
    "lora = peft.LoraConfig(r={}, target_modules=\"all-linear\")\n"                                \
    "model = peft.get_peft_model(model, lora, autocast_adapter_dtype=False)"

static const struct way ways[] = {
    {CHANGE_checkpoint, 0, USES_MEGATRON,
     "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1",
     .read_from = MEGATRON},
    {CHANGE_checkpoint, 0, USES_TRAINER, "{Arguments}(gradient_checkpointing=True)",
     .read_from = TRANSFORMERS},
    {CHANGE_checkpoint, 0, USES_DIFFUSERS, "model.enable_gradient_checkpointing()",
     .read_from = "diffusers 0.40"},
    {CHANGE_checkpoint, 0, USES_TRANSFORMERS,
     "model.gradient_checkpointing_enable({\"use_reentrant\": False})", .read_from = TRANSFORMERS},
    {CHANGE_checkpoint, 0, 0,
     "{layers}from torch.utils.checkpoint import checkpoint\n"
     "for m in layers: m.forward = functools.partial(checkpoint, m.forward, use_reentrant=False)",
     .read_from = TORCH},

    /* Megatron adds up as many parts as --global-batch-size takes. */
    {CHANGE_accumulate, 0, USES_MEGATRON, "--micro-batch-size {batch}", .read_from = MEGATRON},
    {CHANGE_accumulate, 0, USES_TRAINER,
     "{Arguments}(per_device_train_batch_size={batch}, gradient_accumulation_steps={parts})",
     .read_from = TRANSFORMERS},
    {CHANGE_accumulate, 0, USES_LIGHTNING,
     "DataLoader(..., batch_size={batch})\nTrainer(accumulate_grad_batches={parts})",
     .read_from = LIGHTNING},
    {CHANGE_accumulate, 0, USES_DEEPSPEED,
     "\"train_micro_batch_size_per_gpu\": {batch}, \"gradient_accumulation_steps\": {parts}",
     .read_from = DEEPSPEED},
    {CHANGE_accumulate, 0, 0, "for part in batch.chunk({}): (loss_of(part) / {}).backward()",
     .read_from = TORCH},

    {CHANGE_batch, 0, USES_MEGATRON, "--micro-batch-size {batch}", .read_from = MEGATRON},
    {CHANGE_batch, 0, USES_TRAINER, "{Arguments}(per_device_train_batch_size={batch})",
     .read_from = TRANSFORMERS},
    {CHANGE_batch, 0, USES_DEEPSPEED, "\"train_micro_batch_size_per_gpu\": {batch}",
     .read_from = DEEPSPEED},
    {CHANGE_batch, 0, 0, "DataLoader(..., batch_size={batch})", .read_from = TORCH},

    {CHANGE_eval_batch, 0, USES_TRAINER, "{Arguments}(per_device_eval_batch_size={eval_batch})",
     .read_from = TRANSFORMERS},
    {CHANGE_eval_batch, 0, 0, "DataLoader(eval_data, batch_size={eval_batch})", .read_from = TORCH},

    /* `tokens` is made in the same way. */
    {CHANGE_length, 0, USES_MEGATRON, "--seq-length {length}", .read_from = MEGATRON},
    {CHANGE_length, 0, USES_SFT, "SFTConfig(max_length={length})", .read_from = TRL},
    {CHANGE_length, 0, USES_DPO, "DPOConfig(max_length={length})", .read_from = TRL},
    {CHANGE_length, 0, USES_TRANSFORMERS | USES_EMBEDDING,
     "tokenizer(..., truncation=True, max_length={length})", .read_from = TRANSFORMERS},
    {CHANGE_length, 0, 0, "# Give each sample {factor} times as many tokens, pixels or voxels.",
     .read_from = TORCH},

    {CHANGE_attention, 0, USES_MEGATRON, "--attention-backend flash", .read_from = MEGATRON},
    {CHANGE_attention, 0, USES_TRANSFORMERS, .only_types = UNFUSED_TYPES,
     .obstacle = OBSTACLE_UNLISTED_MODEL},
    {CHANGE_attention, 0, USES_TRANSFORMERS,
     "model = from_pretrained(..., attn_implementation=\"sdpa\")", .read_from = TRANSFORMERS},
    {CHANGE_attention, 0, 0,
     "attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)",
     .read_from = TORCH},

    /* Megatron's loss is fused and divided already. Liger has another loss for DPO. */
    {CHANGE_fused_loss, 0, USES_MEGATRON, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_fused_loss, 0, USES_DPO, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_fused_loss, 0, USES_SFT, "SFTConfig(use_liger_kernel=True, loss_type=\"nll\")",
     TRL ", " LIGER, EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, 0, USES_TRAINER, "{Arguments}(use_liger_kernel=True)", LIGER,
     EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, 0, USES_TRAINER, .obstacle = OBSTACLE_UNLISTED_MODEL},
    /* A trainer that wraps the model must see it called whole. */
    {CHANGE_fused_loss, 0, USES_TRANSFORMERS | USES_PARTITIONS, AUTO_LIGER, LIGER,
     EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, 0, USES_PARTITIONS, .obstacle = OBSTACLE_UNLISTED_MODEL},
    {CHANGE_fused_loss, 0, USES_TRANSFORMERS, .only_types = SCALING_TYPES,
     .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_fused_loss, 0, USES_CAUSAL_LOSS,
     "head, hidden = model.get_output_embeddings(), model.get_decoder()(**inputs)[0]\n"
     "shifted = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-100)\n" FUSED_LOSS
     "loss = fused_loss(head.weight, hidden.flatten(0, 1), shifted.flatten(), head.bias)",
     .read_from = LIGER},
    {CHANGE_fused_loss, 0, 0,
     FUSED_LOSS
     "loss = fused_loss(head.weight, hidden.flatten(0, -2), targets.flatten(), head.bias)",
     .read_from = LIGER},

    {CHANGE_shard, 0, USES_MEGATRON, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_shard, 0, USES_DEEPSPEED, "\"zero_optimization\": {\"stage\": 3}",
     .read_from = DEEPSPEED},
    {CHANGE_shard, 0, USES_FSDP, "# Launch it on {} GPUs.", .read_from = TORCH},
    {CHANGE_shard, 0, USES_TRAINER, "{Arguments}(fsdp=True)", TRANSFORMERS,
     .effects = EFFECT_WIDE_WEIGHTS},
    {CHANGE_shard, 0, USES_LIGHTNING,
     "{layers}Trainer(devices={}, strategy=FSDPStrategy(auto_wrap_policy=set(map(type, layers))))",
     .read_from = LIGHTNING},
    {CHANGE_shard, 0, 0,
     "{layers}for part in [*layers, model]: torch.distributed.fsdp.fully_shard(part)",
     .read_from = TORCH},

    {CHANGE_offload, 0, USES_DEEPSPEED | USES_PARTITIONS,
     "\"zero_optimization\": {\"offload_optimizer\": {\"device\": \"cpu\"}}, "
     "\"zero_force_ds_cpu_optimizer\": false",
     .read_from = DEEPSPEED},
    {CHANGE_offload, 0, USES_FSDP | USES_TRAINER, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_offload, 0, USES_FSDP | USES_LIGHTNING, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_offload, 0, USES_FSDP,
     "fully_shard(..., offload_policy=torch.distributed.fsdp.CPUOffloadPolicy())", TORCH,
     .effects = EFFECT_MOVES_SHARDS},
    {CHANGE_offload, 0, 0, .obstacle = OBSTACLE_NO_SHARDS},

    /* Megatron and DeepSpeed update flat buffers, in place, with optimizers of their own. */
    {CHANGE_optimizer, TO_ADAM_FUSED, USES_MEGATRON, .obstacle = OBSTACLE_IN_USE},
    {CHANGE_optimizer, TO_MOMENTUM, USES_MEGATRON, "--optimizer sgd --sgd-momentum 0.9",
     .read_from = MEGATRON},
    {CHANGE_optimizer, 0, USES_MEGATRON, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_optimizer, TO_ADAM_FUSED, USES_DEEPSPEED, "\"optimizer\": {\"type\": \"AdamW\"}",
     .read_from = DEEPSPEED},
    {CHANGE_optimizer, 0, USES_DEEPSPEED, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_optimizer, TO_ADAM_FUSED, USES_TRAINER, "{Arguments}(optim=\"adamw_torch_fused\")",
     .read_from = TRANSFORMERS},
    /* Lightning refuses to clip gradients with fused Adam under mixed precision. */
    {CHANGE_optimizer, TO_ADAM_FUSED, USES_LIGHTNING, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_optimizer, TO_ADAM_FUSED, 0,
     "optimizer = torch.optim.AdamW(model.parameters(), ..., fused=True)", .read_from = TORCH},
    {CHANGE_optimizer, TO_ADAM_8BIT, USES_FSDP, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_optimizer, TO_ADAM_8BIT, USES_TRAINER, "{Arguments}(optim=\"adamw_bnb_8bit\")",
     TRANSFORMERS, .effects = EFFECT_WIDE_TABLES},
    {CHANGE_optimizer, TO_ADAM_8BIT, 0,
     "optimizer = bitsandbytes.optim.AdamW8bit(model.parameters(), ...)",
     .read_from = BITSANDBYTES},
    {CHANGE_optimizer, TO_ADAFACTOR, USES_FSDP, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_optimizer, TO_ADAFACTOR, USES_TRAINER, "{Arguments}(optim=\"adafactor\")", TRANSFORMERS,
     .effects = EFFECT_WIDE_UPDATE},
    {CHANGE_optimizer, TO_ADAFACTOR, 0,
     "optimizer = torch.optim.Adafactor(model.parameters(), ...)", .read_from = TORCH},
    {CHANGE_optimizer, TO_MOMENTUM, USES_TRAINER, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_optimizer, TO_MOMENTUM, 0,
     "optimizer = torch.optim.SGD(model.parameters(), ..., momentum=0.9)", .read_from = TORCH},
    {CHANGE_optimizer, TO_SGD, USES_TRAINER, "{Arguments}(optim=\"sgd\")",
     .read_from = TRANSFORMERS},
    {CHANGE_optimizer, TO_SGD, 0, "optimizer = torch.optim.SGD(model.parameters(), ...)",
     .read_from = TORCH},

    /* Their own 16 bits come with 32-bit master weights. */
    {CHANGE_precision, 0, USES_MEGATRON, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_precision, 0, USES_DEEPSPEED, .obstacle = OBSTACLE_NO_SETTING},
    /* PEFT's preparation widens the weights again, whatever they were loaded in. */
    {CHANGE_precision, TO_BF16, USES_QUANTIZING | USES_ADAPTERS, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_precision, TO_AUTOCAST, USES_TRAINER, "{Arguments}(bf16=True)",
     .read_from = TRANSFORMERS},
    {CHANGE_precision, TO_AUTOCAST, USES_LIGHTNING, "Trainer(precision=\"bf16-mixed\")",
     .read_from = LIGHTNING},
    {CHANGE_precision, TO_AUTOCAST, 0,
     "with torch.autocast(\"cuda\", torch.bfloat16): loss = loss_of(batch)", .read_from = TORCH},
    {CHANGE_precision, TO_BF16, USES_LIGHTNING, "Trainer(precision=\"bf16-true\")",
     .read_from = LIGHTNING},
    {CHANGE_precision, TO_BF16, USES_TRANSFORMERS,
     "model = from_pretrained(..., dtype=torch.bfloat16)", .read_from = TRANSFORMERS},
    {CHANGE_precision, TO_BF16, 0, "model.to(torch.bfloat16)\nbatch = batch.to(torch.bfloat16)",
     .read_from = TORCH},

    {CHANGE_lora, 0, USES_MEGATRON, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_lora, 0, USES_DPO, ADD_LORA, TRL, .effects = EFFECT_NO_REFERENCE},
    {CHANGE_lora, 0, 0, ADD_LORA, .read_from = PEFT},

    /* PEFT's preparation is for a job whose adapters have its default of 32 bits. */
    {CHANGE_quantize, 0, USES_TRANSFORMERS | USES_ADAPTERS,
     IN_4_BITS "\nmodel = peft.prepare_model_for_kbit_training(model)", PEFT ", " BITSANDBYTES,
     .effects = EFFECT_WIDE_WEIGHTS | EFFECT_CHECKPOINTS},
    {CHANGE_quantize, 0, USES_TRANSFORMERS, IN_4_BITS, .read_from = BITSANDBYTES},

    {CHANGE_allocator, 0, USES_WINDOWS, .obstacle = OBSTACLE_NO_SETTING},
    {CHANGE_allocator, 0, 0, "export {CONF}=expandable_segments:True", .read_from = TORCH},
};

static bool lists(const char *types, const char *type)
{
    for (const char *at = types; type && *type && (at = strstr(at, type)); at++)
        if (at > types && at[-1] == ' ' && at[strlen(type)] == ' ')
            return true;
    return false;
}

const struct way *way_for(const struct job *job, enum change_kind kind, double value)
{
    static const struct way none = {.obstacle = OBSTACLE_NO_SETTING};

    kind = kind == CHANGE_tokens ? CHANGE_length : kind;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++)
        if (way->kind == kind && (!way->variant || way->variant == value) &&
            (job->uses & way->needs) == way->needs &&
            (!way->only_types || lists(way->only_types, job->model_type)))
            return way;
    return &none;
}
