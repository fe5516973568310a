# needs: torch, transformers, peft
"""Runs the lines that `plan` prints on a small job of their framework, and compares the losses.

A change that leaves the training as it is must give the unchanged job's losses. Any other must run,
start near them, and learn. A line whose library or GPU is missing here is listed and passed over,
so the whole set is run on a GPU machine, beside scripts/gpu-check. Megatron's flags are not run.
"""

import functools
import importlib
import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import peft
import torch
import torch.nn.functional as F
import transformers
from torch import nn

SOURCE = Path(os.environ.get("GPUMEM_TEST_SOURCE", Path(__file__).resolve().parents[2]))
PROGRAM = os.environ.get("GPUMEM_TEST_PROGRAM", "gpumem-analyze")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCRATCH = tempfile.TemporaryDirectory()
BATCH, LENGTH, WORDS, STEPS, RATE = 4, 24, 256, 4, 0.003
# One batch again and again, so that a few steps show whether the model learns.
IDS = torch.randint(4, WORDS, (BATCH, LENGTH), generator=torch.Generator().manual_seed(1))
PLAIN = [
    "checkpoint",
    "accumulate=2",
    "batch=0.5",
    "optimizer=adam-fused",
    "optimizer=adam-8bit",
    "optimizer=adafactor",
    "optimizer=sgd",
    "lora=16",
    "fused-loss",
]
# What a line needs beyond PyTorch, Transformers and PEFT, by a word in it.
NEEDS = {
    "liger": "liger_kernel",
    "8bit": "bitsandbytes",
    "4bit": "bitsandbytes",
    "shard": "cuda",
    "fsdp": "cuda",
    "ALLOC_CONF": "cuda",
    '"cuda"': "cuda",
}


class Line:
    """One change's line, which a job runs at the place where its reader would put it."""

    def __init__(self, change="", text=""):
        self.kind, self.text = change.partition("=")[0], text

    def run(self, kinds, names, dots="", word=""):
        if self.kind in kinds.split() and word in self.text:
            exec(self.text.replace("...", dots), names)
            return True
        return False


def namespace(**more):
    optional = {
        name: importlib.import_module(name)
        for name in ("bitsandbytes", "liger_kernel")
        if importlib.util.find_spec(name) and DEVICE == "cuda"
    }
    if "liger_kernel" in optional:
        importlib.import_module("liger_kernel.transformers")
    torch.manual_seed(0)
    return dict(
        torch=torch,
        peft=peft,
        transformers=transformers,
        functools=functools,
        RATE=RATE,
        batch_size=BATCH,
        accumulation=1,
        **optional,
        **more,
    )


def join_group():
    os.environ.update(
        RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="0"
    )
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(
            "cuda:nccl,cpu:gloo" if DEVICE == "cuda" else "gloo",
            store=torch.distributed.HashStore(),
            rank=0,
            world_size=1,
        )


class Attention(nn.Module):
    def __init__(self, line):
        super().__init__()
        self.line, self.qkv, self.out = line, nn.Linear(64, 192), nn.Linear(64, 64)

    def forward(self, x):
        q, k, v = self.qkv(x).unsqueeze(1).chunk(3, -1)
        names = dict(torch=torch, q=q, k=k, v=v, mask=None)
        if not self.line.run("attention", names):
            names["attended"] = (q @ k.mT / 8).softmax(-1) @ v
        return x + self.out(names["attended"].squeeze(1))


class Own(nn.Module):
    def __init__(self, line):
        super().__init__()
        self.first, self.head = nn.Linear(8, 64), nn.Linear(64, WORDS)
        # The class has the name of the layers in the recording that its lines come from.
        self.layers = nn.Sequential(*(type("Stage", (Attention,), {})(line) for _ in range(2)))

    def forward(self, batch):
        return self.layers(self.first(batch))


def own_data():
    return torch.randn(BATCH, LENGTH, 8, generator=torch.Generator().manual_seed(2))


def own_loss(line, names, model, batch):
    local = dict(names, head=model.head, hidden=model(batch), targets=(batch[..., 0] > 0).long())
    if line.run("fused-loss", local):
        return local["loss"]
    return F.cross_entropy(
        model.head(local["hidden"]).flatten(0, 1).float(), local["targets"].flatten()
    )


def loop(line, names, data, loss_of):
    """Returns the whole batch's loss after each step."""
    names.update(
        data=data,
        batch=data,
        loss_of=loss_of,
        DataLoader=lambda data, batch_size: names.update(batch=data[:batch_size]),
    )
    line.run("batch", names, "data")
    line.run("checkpoint lora", names)
    line.run("precision", names, word="model.to")
    if line.kind == "shard":
        join_group()
        importlib.import_module("torch.distributed.fsdp")
        line.run("shard", names)
    if line.kind == "allocator":
        torch.cuda.memory._set_allocator_settings(line.text.partition("=")[2])
    names["optimizer"] = torch.optim.AdamW(names["model"].parameters(), lr=RATE)
    line.run("optimizer", names, "lr=RATE")
    losses = []
    for _ in range(STEPS):
        if not line.run("accumulate", names):
            if not line.run("precision", names, word="autocast"):
                names["loss"] = loss_of(names["batch"])
            names["loss"].backward()
        names["optimizer"].step()
        names["optimizer"].zero_grad()
        with torch.no_grad():
            losses.append(float(loss_of(data.to(names["batch"].dtype))))
    return losses


def plain(line):
    names = namespace()
    model = names["model"] = Own(line).to(DEVICE)
    names["layers"] = list(model.layers)
    return loop(line, names, own_data().to(DEVICE), functools.partial(own_loss, line, names, model))


@functools.cache
def saved_model():
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            hidden_size=128,
            intermediate_size=256,
            num_hidden_layers=2,
            num_attention_heads=4,
            vocab_size=WORDS,
            pad_token_id=0,
            use_cache=False,
        )
    ).save_pretrained(f"{SCRATCH.name}/model")
    return f"{SCRATCH.name}/model"


def load(line, adapters=False):
    def from_pretrained(folder, **options):
        options = {"attn_implementation": "eager", "dtype": torch.float32, **options}
        return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)

    names = namespace(folder=saved_model(), from_pretrained=from_pretrained)
    names["model"] = from_pretrained(saved_model())
    if (
        not line.run("attention precision quantize fused-loss", names, "folder", "from_pretrained")
        or line.kind != "quantize"
    ):
        names["model"].to(DEVICE)
    if adapters:
        names["model"] = peft.get_peft_model(
            names["model"], peft.LoraConfig(target_modules="all-linear")
        )
    names["model"].train()
    return names


def language_loss(line, names, ids):
    local = dict(names, inputs={"input_ids": ids}, labels=ids)
    return (
        local["loss"]
        if line.run("fused-loss", local, word="hidden")
        else names["model"](input_ids=ids, labels=ids).loss
    )


def hub_loop(line):
    names = load(line)
    names["layers"] = list(names["model"].model.layers)
    return loop(line, names, IDS.to(DEVICE), functools.partial(language_loss, line, names))


def fsdp(line):
    from torch.distributed.fsdp import fully_shard

    join_group()
    names = load(line)
    model = names["model"]
    for part in (*model.model.layers, model):
        if not line.run("offload", dict(names, part=part, fully_shard=fully_shard), "part"):
            fully_shard(part)
    return loop(
        Line() if line.kind == "offload" else line,
        names,
        IDS.to(DEVICE),
        functools.partial(language_loss, line, names),
    )


def tokenizer():
    import tokenizers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({str(n): n for n in range(WORDS)}, "2")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="0", eos_token="1"
    )


def trainer(line, method="", adapters=False):
    names = load(line, adapters)
    texts = [" ".join(map(str, row)) for row in IDS.tolist()]
    options = dict(
        output_dir=SCRATCH.name,
        max_steps=STEPS,
        learning_rate=RATE,
        logging_steps=1,
        report_to=[],
        bf16=False,
        per_device_train_batch_size=BATCH,
        optim="adamw_torch",
        gradient_checkpointing=False,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=DEVICE == "cpu",
        lr_scheduler_type="constant",
    )
    rows = [{"input_ids": row, "labels": row} for row in IDS.tolist()]
    names.update(
        {name: options.update for name in ("TrainingArguments", "SFTConfig", "DPOConfig")},
        texts=texts,
        tokenizer=lambda *given, **more: [
            row.update(input_ids=ids, labels=ids)
            for row, ids in zip(rows, tokenizer()(*given, **more)["input_ids"])
        ],
    )
    line.run(line.kind if "from_pretrained" not in line.text else "", names, "texts")
    if options.get("fsdp"):
        join_group()
    if not method:
        coach = transformers.Trainer(
            names["model"],
            transformers.TrainingArguments(**options),
            train_dataset=rows,
            eval_dataset=rows,
        )
    else:
        import datasets
        import trl

        rows = [{"prompt": " ".join(text.split()[:8])} for text in texts]
        for row, text in zip(rows, texts):
            row["completion" if method == "SFT" else "chosen"] = text.removeprefix(row["prompt"])
            row.update({"rejected": " 7 7 7 7 7 7"} if method == "DPO" else {})
        coach = getattr(trl, f"{method}Trainer")(
            model=names["model"],
            args=getattr(trl, f"{method}Config")(**options),
            processing_class=tokenizer(),
            train_dataset=datasets.Dataset.from_list(rows),
        )
    coach.remove_callback(transformers.PrinterCallback)
    coach.train()
    losses = [entry["loss"] for entry in coach.state.log_history if "loss" in entry]
    return losses + (
        [coach.evaluate()["eval_loss"]] if not method and not options.get("fsdp") else []
    )


def deepspeed(line):
    import deepspeed as library

    join_group()
    names = load(line)
    line.run("checkpoint", names)
    config = {
        "train_micro_batch_size_per_gpu": BATCH,
        "gradient_accumulation_steps": 1,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1 << 20},
    }
    for key, value in json.loads(f"{{{line.text}}}").items() if line.text.startswith('"') else ():
        config[key] = {**config.get(key, {}), **value} if isinstance(value, dict) else value
    engine, *_ = library.initialize(
        model=names["model"],
        config=config,
        optimizer=torch.optim.AdamW(names["model"].parameters(), lr=RATE),
    )
    losses = []
    for _ in range(STEPS):
        losses.append(0.0)
        for ids in IDS.to(DEVICE).split(config["train_micro_batch_size_per_gpu"])[
            : config["gradient_accumulation_steps"]
        ]:
            loss = engine(input_ids=ids, labels=ids).loss
            losses[-1] += loss.item() / config["gradient_accumulation_steps"]
            engine.backward(loss)
            engine.step()
    return losses


def lightning(line):
    import lightning as library

    class Module(library.LightningModule):
        def training_step(self, batch):
            return own_loss(line, names, self.model, batch)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=RATE)

        def on_train_epoch_end(self):
            losses.append(
                float(
                    own_loss(
                        line,
                        names,
                        self.model,
                        own_data().to(self.device, self.model.head.weight.dtype),
                    )
                )
            )

    losses, options, loading = [], {}, {"batch_size": BATCH}
    names = namespace(Trainer=options.update, DataLoader=loading.update)
    module = Module()
    module.model = Own(line)
    line.run("accumulate precision", names, "{}")
    library.Trainer(
        max_epochs=STEPS,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        devices=1,
        **options,
    ).fit(module, torch.utils.data.DataLoader(own_data(), **loading))
    return losses


def diffusers(line):
    import diffusers as library

    names = namespace()
    model = names["model"] = library.UNet2DConditionModel(
        8, block_out_channels=(32, 32, 32, 32), cross_attention_dim=16
    ).to(DEVICE)
    words = torch.randn(BATCH, 3, 16, device=DEVICE)
    return loop(
        line,
        names,
        torch.randn(BATCH, 4, 8, 8, device=DEVICE),
        lambda batch: F.mse_loss(model(batch, 10, words).sample, batch),
    )


# A job, what it needs, and for each recording the changes whose lines it is given.
JOBS = [
    (
        plain,
        "torch",
        {
            "plan/handmade": [
                *PLAIN,
                "optimizer=momentum",
                "attention=fused",
                "precision=autocast",
                "precision=bf16",
                "shard=2",
                "allocator=expandable",
            ],
            "tuning/volumes": ["checkpoint"],
        },
    ),
    (
        hub_loop,
        "torch",
        {"plan/llama": ["checkpoint", "fused-loss", "lora=16"], "plan/neox": ["precision=bf16"]},
    ),
    (
        trainer,
        "accelerate",
        {
            "tuning/llama": [*PLAIN, "tokens=16"],
            "tuning/evaluated": ["eval-batch=0.25"],
            "tuning/eager": ["attention=fused", "precision=autocast", "precision=bf16"],
        },
    ),
    (
        functools.partial(trainer, adapters=True),
        "accelerate",
        {"tuning/lora": ["checkpoint", "quantize=4bit"]},
    ),
    (
        functools.partial(trainer, method="SFT"),
        "trl",
        {"tuning/sft": ["accumulate=2", "fused-loss", "tokens=20", "lora=16"]},
    ),
    (
        functools.partial(trainer, method="DPO"),
        "trl",
        {"tuning/dpo": ["accumulate=2", "tokens=20", "lora=16"]},
    ),
    (
        lightning,
        "lightning",
        {"runs/resnet18-lightning": ["accumulate=2", "precision=autocast", "precision=bf16"]},
    ),
    (diffusers, "diffusers", {"tuning/denoiser": ["checkpoint"]}),
    (fsdp, "cuda", {"tuning/fsdp": ["checkpoint", "offload=optimizer", "fused-loss"]}),
    (
        deepspeed,
        "deepspeed",
        {
            "tuning/zero": [
                "checkpoint",
                "accumulate=2",
                "batch=0.5",
                "shard=8",
                "offload=optimizer",
                "fused-loss",
            ]
        },
    ),
    # Last, since Accelerate keeps to FSDP for the rest of the process.
    (trainer, "accelerate", {"tuning/llama": ["shard=2"]}),
]


def has(need):
    if need in ("cuda", "liger_kernel", "bitsandbytes", "deepspeed") and DEVICE != "cuda":
        return False
    return need == "cuda" or importlib.util.find_spec(need)


def advice(recording, change):
    path = SOURCE / "fixtures" / recording
    said = json.loads(
        subprocess.run(
            [
                PROGRAM,
                "plan",
                path if path.is_dir() else f"{path}.pickle.zst",
                f"--with={change}",
                "--format=json",
            ],
            capture_output=True,
            check=True,
        ).stdout
    )
    return (
        said["advice"][0]["how"] if said["advice"] else None,
        said["plans"][-1]["changes_training"],
    )


def judge(losses, unchanged, changes_training):
    if changes_training:
        return (
            math.isclose(losses[0], unchanged[0], rel_tol=0.25)
            and losses[STEPS - 1] < losses[0] * 1.03
        )
    return all(math.isclose(a, b, rel_tol=0.002, abs_tol=0.0005) for a, b in zip(losses, unchanged))


def main(only):
    failed = 0
    for number, (job, need, recordings) in enumerate(JOBS):
        if only and str(number) not in only:
            continue
        unchanged = job(Line()) if has(need) else None
        for recording, change in ((r, c) for r, changes in recordings.items() for c in changes):
            text, changes_training = advice(recording, change)
            missing = [
                n
                for n in (
                    need,
                    *(
                        n
                        for word, n in NEEDS.items()
                        if word in (text or "").lower() or word in (text or "")
                    ),
                )
                if not has(n)
            ]
            if not text:
                verdict = "not offered"
            elif missing:
                verdict = f"not run: needs {missing[0]}"
            else:
                try:
                    losses = job(Line(change, text))
                    verdict = (
                        "ok"
                        if judge(losses, unchanged, changes_training)
                        else f"FAILED: {losses} against {unchanged}"
                    )
                except Exception:
                    verdict = f"FAILED: {traceback.format_exc(-3)}"
            failed += verdict.startswith("FAILED")
            print(f"{recording} {change}: {verdict}", flush=True)
    return failed


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    sys.exit(1 if main(sys.argv[1:]) else 0)
