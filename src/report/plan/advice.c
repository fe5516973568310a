/* How to make each change, and what it costs. In these sentences, "{}" is the change's number. */
#include <string.h>

#include "analysis/predict/allocator/conf.h"
#include "analysis/predict/remedy.h"
#include "report/plan/plan.h"

/* The first that the job uses, and that has a sentence, gives the advice. */
enum framework { TRAINER, LIGHTNING, DEEPSPEED, TRANSFORMERS, PLAIN, FRAMEWORK_COUNT };

static const uint32_t shown_by[PLAIN] = {USES_TRAINER, USES_LIGHTNING, USES_DEEPSPEED,
                                         USES_TRANSFORMERS};

static const struct advice {
    enum change_kind kind;
    const char *variant;
    const char *cost;
    const char *how[FRAMEWORK_COUNT];
} advice[] = {
    {CHANGE_checkpoint,
     NULL,
     "Each layer's forward pass runs twice.",
     {[TRAINER] = "TrainingArguments(gradient_checkpointing=True)",
      [TRANSFORMERS] = "model.gradient_checkpointing_enable()",
      [PLAIN] = ("For each layer: x = torch.utils.checkpoint.checkpoint(layer, x, "
                 "use_reentrant=False)")}},
    {CHANGE_accumulate,
     NULL,
     "Smaller parts may keep the GPU less busy. The batch must have {} samples or more.",
     {[TRAINER] = ("Divide per_device_train_batch_size by {}, and multiply "
                   "gradient_accumulation_steps by it."),
      [LIGHTNING] = ("Divide the loader's batch_size by {}, and multiply "
                     "Trainer(accumulate_grad_batches=) by it."),
      [DEEPSPEED] = ("Divide \"train_micro_batch_size_per_gpu\" by {}, and multiply "
                     "\"gradient_accumulation_steps\" by it."),
      [PLAIN] = ("Load the batch in {} parts; call (loss / {}).backward() on each, and then step "
                 "once.")}},
    {CHANGE_fused_loss,
     NULL,
     "It needs the liger-kernel package, and the model no longer returns logits.",
     {[TRAINER] = "TrainingArguments(use_liger_kernel=True), if Liger supports the model",
      [PLAIN] = ("loss = LigerFusedLinearCrossEntropyLoss()(head.weight, hidden.flatten(0, -2), "
                 "labels.flatten(), head.bias), in place of the head and cross_entropy")}},
    {CHANGE_shard,
     NULL,
     "It takes {} GPUs, each with this batch, which exchange the weights in every pass. NCCL's "
     "buffers come on top.",
     {[TRAINER] = ("TrainingArguments(fsdp=True), under torchrun --nproc-per-node={}; in "
                   "older Transformers, fsdp=\"full_shard auto_wrap\""),
      [LIGHTNING] = "Trainer(devices={}, strategy=FSDPStrategy(auto_wrap_policy={YourLayer}))",
      [DEEPSPEED] = "\"zero_optimization\": {\"stage\": 3}, on {} GPUs",
      [PLAIN] = ("torch.distributed.fsdp.fully_shard() on each layer and then the model, under "
                 "torchrun --nproc-per-node={}")}},
    {CHANGE_optimizer,
     "adam-fused",
     "None: it is the same update in one kernel.",
     {[TRAINER] = "TrainingArguments(optim=\"adamw_torch_fused\")",
      [LIGHTNING] = "In configure_optimizers(): torch.optim.AdamW(self.parameters(), fused=True)",
      [DEEPSPEED] = "\"optimizer\": {\"type\": \"AdamW\"}, which is DeepSpeed's fused one",
      [PLAIN] = "torch.optim.AdamW(model.parameters(), fused=True)"}},
    {CHANGE_optimizer,
     "adam-8bit",
     "The moments are rounded to 8 bits. It needs the bitsandbytes package.",
     {[TRAINER] = "TrainingArguments(optim=\"adamw_bnb_8bit\")",
      [PLAIN] = "bitsandbytes.optim.AdamW8bit(model.parameters())"}},
    {CHANGE_optimizer,
     "momentum",
     "Another algorithm: tune the learning rate anew. Transformers often train worse with it.",
     {[PLAIN] = "torch.optim.SGD(model.parameters(), lr=..., momentum=0.9)"}},
    {CHANGE_optimizer,
     "sgd",
     "Another algorithm: tune the learning rate anew. Most models train worse with it.",
     {[TRAINER] = "TrainingArguments(optim=\"sgd\")",
      [PLAIN] = "torch.optim.SGD(model.parameters(), lr=...)"}},
    {CHANGE_precision,
     "autocast",
     "Products are rounded to 16 bits; the weights keep 32. bfloat16 needs an A100 or later.",
     {[TRAINER] = "TrainingArguments(bf16=True)",
      [LIGHTNING] = "Trainer(precision=\"bf16-mixed\")",
      [DEEPSPEED] = "\"torch_autocast\": {\"enabled\": true, \"dtype\": \"bfloat16\"}",
      [PLAIN] =
          "Run the forward pass and the loss under torch.autocast(\"cuda\", torch.bfloat16)"}},
    {CHANGE_precision,
     "bf16",
     "The weights and their state are rounded too, so small updates are lost.",
     {[LIGHTNING] = "Trainer(precision=\"bf16-true\")",
      [TRANSFORMERS] = ("from_pretrained(..., dtype=torch.bfloat16), without mixed precision; "
                        "in older Transformers, torch_dtype="),
      [PLAIN] = "model.to(torch.bfloat16), the same for its inputs, and no autocast"}},
    {CHANGE_lora,
     NULL,
     "Only the adapters learn, so it suits fine-tuning and not training from scratch.",
     {[PLAIN] = ("peft.get_peft_model(model, peft.LoraConfig(r={}, target_modules=\"all-linear\"), "
                 "autocast_adapter_dtype=False)")}},
    {CHANGE_batch,
     NULL,
     "The GPU may be less busy.",
     {[TRAINER] = "Multiply per_device_train_batch_size by {}.",
      [DEEPSPEED] = "Multiply \"train_micro_batch_size_per_gpu\" by {}.",
      [PLAIN] = "Multiply the batch size by {}."}},
    {CHANGE_allocator,
     "expandable",
     "It needs PyTorch 2.1 or later, on Linux.",
     {[PLAIN] = EXPANDABLE_CONF}},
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
    [OBSTACLE_SMALL_BATCH] = "the batch is too small to divide",
};

const char *advice_obstacle(enum obstacle obstacle)
{
    return obstacles[obstacle];
}

static const struct advice *advice_for(enum change_kind kind, double value)
{
    const struct advice *row = advice;

    while (row->kind != kind || !same_string(row->variant, change_variant(kind, value)->name))
        row++;
    return row;
}

static const char *fill(const char *sentence, double value, const char *more, struct result *result)
{
    struct text text = {0};

    for (const char *hole; (hole = strstr(sentence, "{}")); sentence = hole + 2)
        text_printf(&text, "%.*s%g", (int)(hole - sentence), sentence, value);
    text_printf(&text, "%s%s", sentence, more);
    return result_take(result, &text);
}

const char *advice_how(const struct planner *planner, enum change_kind kind, double value,
                       struct result *result)
{
    const struct job_facts *facts = &planner->schedule.facts;
    const struct advice *row = advice_for(kind, value);
    enum framework framework = 0;

    while (framework < PLAIN && !((facts->uses & shown_by[framework]) && row->how[framework]))
        framework++;
    if (kind == CHANGE_allocator)
        return result_printf(result, "export %s=%s", conf_variable(planner->trace->snapshot),
                             row->how[framework]);
    return fill(row->how[framework], value, "", result);
}

const char *advice_cost(const struct job_facts *facts, enum change_kind kind, double value,
                        struct result *result)
{
    const char *more = "";

    if (kind == CHANGE_batch && facts->gradient_bytes)
        more = " The gradients' noise changes, and with it the best learning rate.";
    else if (kind == CHANGE_accumulate && (facts->uses & USES_BATCH_NORM))
        more = " Batch norm then sees each part alone, so its statistics differ.";
    else if (kind == CHANGE_checkpoint && (facts->uses & USES_BATCH_NORM))
        more = " Batch norm then updates its running statistics twice.";
    return fill(advice_for(kind, value)->cost, value, more, result);
}
