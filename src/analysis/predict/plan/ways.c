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
     "{layers}from torch.utils.checkpoint import checkpoint\n"
     "for m in layers: m.forward = functools.partial(checkpoint, m.forward, use_reentrant=False)",
     .read_from = TORCH},

    /* Megatron adds up as many parts as --global-batch-size takes. */
    {CHANGE_accumulate, NULL, USES_MEGATRON, "--micro-batch-size {batch}", .read_from = MEGATRON},
    {CHANGE_accumulate, NULL, USES_TRAINER,
     "{Arguments}(per_device_train_batch_size={batch}, gradient_accumulation_steps={parts})",
     .read_from = TRANSFORMERS},
    {CHANGE_accumulate, NULL, USES_LIGHTNING,
     "DataLoader(..., batch_size={batch})\nTrainer(accumulate_grad_batches={parts})",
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

    {CHANGE_eval_batch, NULL, USES_TRAINER, "{Arguments}(per_device_eval_batch_size={eval_batch})",
     .read_from = TRANSFORMERS},
    {CHANGE_eval_batch, NULL, 0, "DataLoader(eval_data, batch_size={eval_batch})",
     .read_from = TORCH},

    /* `tokens` is made in the same way. */
    {CHANGE_length, NULL, USES_MEGATRON, "--seq-length {length}", .read_from = MEGATRON},
    {CHANGE_length, NULL, USES_SFT, "SFTConfig(max_length={length})", .read_from = TRL},
    {CHANGE_length, NULL, USES_DPO, "DPOConfig(max_length={length})", .read_from = TRL},
    {CHANGE_length, NULL, USES_TRANSFORMERS | USES_EMBEDDING,
     "tokenizer(..., truncation=True, max_length={length})", .read_from = TRANSFORMERS},
    {CHANGE_length, NULL, 0, "# Give each sample {factor} times as many tokens, pixels or voxels.",
     .read_from = TORCH},

    {CHANGE_attention, NULL, USES_MEGATRON, "--attention-backend flash", .read_from = MEGATRON},
    {CHANGE_attention, NULL, USES_TRANSFORMERS, .only_types = UNFUSED_TYPES,
     .obstacle = OBSTACLE_UNLISTED_MODEL},
    {CHANGE_attention, NULL, USES_TRANSFORMERS,
     "model = from_pretrained(..., attn_implementation=\"sdpa\")", .read_from = TRANSFORMERS},
    {CHANGE_attention, NULL, 0,
     "attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)",
     .read_from = TORCH},

    /* Megatron's loss is fused and divided already. Liger has another loss for DPO. */
    NO_WAY(fused_loss, NULL, USES_MEGATRON),
    NO_WAY(fused_loss, NULL, USES_DPO),
    {CHANGE_fused_loss, NULL, USES_SFT, "SFTConfig(use_liger_kernel=True, loss_type=\"nll\")",
     TRL ", " LIGER, EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, NULL, USES_TRAINER, "{Arguments}(use_liger_kernel=True)", LIGER,
     EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, NULL, USES_TRAINER, .obstacle = OBSTACLE_UNLISTED_MODEL},
    /* A trainer that wraps the model must see it called whole. */
    {CHANGE_fused_loss, NULL, USES_TRANSFORMERS | USES_PARTITIONS, AUTO_LIGER, LIGER,
     EFFECT_FUSED_LAYERS, .only_types = LIGER_TYPES},
    {CHANGE_fused_loss, NULL, USES_PARTITIONS, .obstacle = OBSTACLE_UNLISTED_MODEL},
    {CHANGE_fused_loss, NULL, USES_TRANSFORMERS, .only_types = SCALING_TYPES},
    {CHANGE_fused_loss, NULL, USES_CAUSAL_LOSS,
     "head, hidden = model.get_output_embeddings(), model.get_decoder()(**inputs)[0]\n"
     "shifted = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-100)\n" FUSED_LOSS
     "loss = fused_loss(head.weight, hidden.flatten(0, 1), shifted.flatten(), head.bias)",
     .read_from = LIGER},
    {CHANGE_fused_loss, NULL, 0,
     FUSED_LOSS
     "loss = fused_loss(head.weight, hidden.flatten(0, -2), targets.flatten(), head.bias)",
     .read_from = LIGER},

    NO_WAY(shard, NULL, USES_MEGATRON),
    {CHANGE_shard, NULL, USES_DEEPSPEED, "\"zero_optimization\": {\"stage\": 3}",
     .read_from = DEEPSPEED},
    {CHANGE_shard, NULL, USES_FSDP, "# Launch it on {} GPUs.", .read_from = TORCH},
    {CHANGE_shard, NULL, USES_TRAINER, "{Arguments}(fsdp=True)", TRANSFORMERS,
     .effects = EFFECT_WIDE_WEIGHTS},
    {CHANGE_shard, NULL, USES_LIGHTNING,
     "{layers}Trainer(devices={}, strategy=FSDPStrategy(auto_wrap_policy=set(map(type, layers))))",
     .read_from = LIGHTNING},
    {CHANGE_shard, NULL, 0,
     "{layers}for part in [*layers, model]: torch.distributed.fsdp.fully_shard(part)",
     .read_from = TORCH},

    {CHANGE_offload, NULL, USES_DEEPSPEED | USES_PARTITIONS,
     "\"zero_optimization\": {\"offload_optimizer\": {\"device\": \"cpu\"}}, "
     "\"zero_force_ds_cpu_optimizer\": false",
     .read_from = DEEPSPEED},
    NO_WAY(offload, NULL, USES_FSDP | USES_TRAINER),
    NO_WAY(offload, NULL, USES_FSDP | USES_LIGHTNING),
    {CHANGE_offload, NULL, USES_FSDP,
     "fully_shard(..., offload_policy=torch.distributed.fsdp.CPUOffloadPolicy())", TORCH,
     .effects = EFFECT_MOVES_SHARDS},
    {CHANGE_offload, NULL, 0, .obstacle = OBSTACLE_NO_SHARDS},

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
    NO_WAY(optimizer, "adafactor", USES_FSDP),
    {CHANGE_optimizer, "adafactor", USES_TRAINER, "{Arguments}(optim=\"adafactor\")", TRANSFORMERS,
     .effects = EFFECT_WIDE_UPDATE},
    {CHANGE_optimizer, "adafactor", 0, "optimizer = torch.optim.Adafactor(model.parameters(), ...)",
     .read_from = TORCH},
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
    /* PEFT's preparation widens the weights again, whatever they were loaded in. */
    NO_WAY(precision, "bf16", USES_QUANTIZING | USES_ADAPTERS),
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
    {CHANGE_precision, "bf16", 0, "model.to(torch.bfloat16)\nbatch = batch.to(torch.bfloat16)",
     .read_from = TORCH},

    NO_WAY(lora, NULL, USES_MEGATRON),
    {CHANGE_lora, NULL, USES_DPO, ADD_LORA, TRL, .effects = EFFECT_NO_REFERENCE},
    {CHANGE_lora, NULL, 0, ADD_LORA, .read_from = PEFT},

    /* PEFT's preparation is for a job whose adapters have its default of 32 bits. */
    {CHANGE_quantize, NULL, USES_TRANSFORMERS | USES_ADAPTERS,
     IN_4_BITS "\nmodel = peft.prepare_model_for_kbit_training(model)", PEFT ", " BITSANDBYTES,
     .effects = EFFECT_WIDE_WEIGHTS | EFFECT_CHECKPOINTS},
    {CHANGE_quantize, NULL, USES_TRANSFORMERS, IN_4_BITS, .read_from = BITSANDBYTES},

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

    kind = kind == CHANGE_tokens ? CHANGE_length : kind;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++)
        if (way->kind == kind && (!way->variant || same_string(way->variant, variant)) &&
            (job->uses & way->needs) == way->needs &&
            (!way->only_types || lists(way->only_types, job->model_type)))
            return way;
    return &none;
}
