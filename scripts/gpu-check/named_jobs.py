"""The jobs on which check.py tries names: named_jobs.py NAME. Only `cost` knows of the recorder."""

from __future__ import annotations

import copy
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from types import SimpleNamespace
from typing import Any, Callable

import torch

import jobs
import truth

STEPS = 6  # the first two or three get names, and the rest have them carried over
VOCABULARY = 16384
losses: list[float] = []


def gpt2(**options: object) -> Any:
    import transformers

    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=256, n_layer=4, n_head=8, use_cache=False, bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, **options)
    model.loss_type = "ForCausalLM"
    return model.cuda().train()


def llama(**options: object) -> Any:
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, hidden_size=512, intermediate_size=1408, num_hidden_layers=4,
        num_attention_heads=8, use_cache=False, eos_token_id=None,
    )
    return transformers.AutoModelForCausalLM.from_config(config, **options).cuda().train()


def batch(length: int = 256) -> Any:
    tokens = torch.randint(VOCABULARY, (8, length)).cuda()
    truth.holds("inputs", [(None, tokens)])
    return tokens


def train(model: Any, step: Callable[[], object] | None = None, steps: int = STEPS) -> None:
    optimizer = None if step else torch.optim.AdamW(model.parameters())
    for number in range(steps):
        tokens = batch(256 if steps == STEPS else 128 + 32 * (number % 11))
        truth.note("loss")
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        losses.append(loss.item())
        if step:
            step()
        elif optimizer:
            optimizer.step()
            optimizer.zero_grad()


def loop() -> None:
    """With attention matrices, and a model that is never called."""
    model = gpt2(attn_implementation="eager")
    spare = truth.watch(copy.deepcopy(model), "GPT2LMHeadModel#2.")
    train(truth.watch(model))
    del spare


def checkpointed(is_reentrant: bool) -> None:
    model = llama()
    model.gradient_checkpointing_enable({"use_reentrant": is_reentrant})
    train(truth.watch(model))


def flat() -> None:
    """Weights and gradients are views of two buffers, and the optimizer has a 32-bit copy."""
    model = truth.watch(llama(dtype=torch.bfloat16))
    truth.note_weights()
    weights = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    gradients, start = torch.zeros_like(weights), 0
    for weight in model.parameters():
        part = slice(start, start := start + weight.numel())
        weight.data, weight.grad = weights[part].view_as(weight), gradients[part].view_as(weight)
    master = weights.float()
    master.grad = torch.empty_like(master)
    truth.holds("optimizer_state", [(None, master)])
    truth.holds("gradients", [(None, master.grad)])
    optimizer = torch.optim.Adam([master], foreach=False)

    def step() -> None:
        assert master.grad is not None
        master.grad.copy_(gradients)
        optimizer.step()
        weights.copy_(master)
        gradients.zero_()

    train(model, step)


def trainer() -> None:
    import transformers

    class Trainer(transformers.Trainer):  # type: ignore[misc]
        def compute_loss(self, model: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
            truth.holds("inputs", [(None, inputs)])
            loss = super().compute_loss(model, inputs, *arguments, **keywords)
            losses.append(loss.item())
            return loss

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(VOCABULARY, (128, 256))]
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder, max_steps=4, gradient_accumulation_steps=3, bf16=True, save_strategy="no",
            disable_tqdm=True, report_to=[], dataloader_num_workers=1,
        )
        job = Trainer(truth.watch(llama()), options, train_dataset=rows)
        job.remove_callback(transformers.PrinterCallback)
        job.train()


def lightning() -> None:
    import lightning as pl
    import torchvision

    class Classifier(pl.LightningModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.net = torchvision.models.resnet18()

        def training_step(self, pair: Any, _: int) -> Any:
            truth.holds("inputs", [(None, pair)])
            loss = torch.nn.functional.cross_entropy(self.net(pair[0]), pair[1])
            losses.append(loss.item())
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)

    data = torch.utils.data.TensorDataset(torch.randn(192, 3, 160, 160), torch.randint(9, (192,)))
    job = pl.Trainer(max_steps=STEPS, barebones=True)
    job.fit(truth.watch(Classifier()), torch.utils.data.DataLoader(data, 32))


def ddp() -> None:
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    train(truth.watch(torch.nn.parallel.DistributedDataParallel(llama())))


def fsdp(version: int) -> None:
    """Rank 0 of four; the others are faked."""
    from torch.distributed import fsdp
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=4)
    model = llama()
    truth.holds("parameters", [(None, list(model.parameters()))])
    if version == 1:
        policy = fsdp.wrap.ModuleWrapPolicy({type(model.model.layers[0])})
        model = fsdp.FullyShardedDataParallel(model, auto_wrap_policy=policy)
    else:
        for module in (*model.model.layers, model):
            fsdp.fully_shard(module)
    train(truth.watch(model))


def generation() -> None:
    def note_cache(_: object, __: object, result: Any) -> None:
        layers = result.past_key_values.layers
        truth.holds("kv_cache", [(None, [(layer.keys, layer.values) for layer in layers])])

    model = truth.watch(llama(dtype=torch.bfloat16).eval())
    if truth.PATH:
        model.register_forward_hook(note_cache)
    prompt = torch.randint(VOCABULARY, (128, 16)).cuda()
    truth.holds("inputs", [(None, prompt)])
    tokens = model.generate(prompt, max_new_tokens=48, do_sample=False, use_cache=True)
    losses.append(float(tokens.sum()))


class Perceptron(torch.nn.Module):  # type: ignore[misc]
    """Quick to compile."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(VOCABULARY, 256)
        self.layers = torch.nn.Sequential(*(
            torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU()) for _ in range(2)
        ))
        self.head = torch.nn.Linear(256, VOCABULARY)

    def forward(self, input_ids: Any, labels: Any) -> Any:
        logits = self.head(self.layers(self.embed(input_ids)))
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return Result(loss)


class Result(dict[str, Any]):
    def __init__(self, loss: Any) -> None:
        super().__init__(loss=loss)
        self.loss = loss


def compiled() -> None:
    model = truth.watch(Perceptron().cuda(), is_compiled=True)
    train(torch.compile(model, fullgraph=True))


def compiled_step() -> None:
    """Only the optimizer is compiled; check.py gives --steps."""
    model = Perceptron().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    step = torch.compile(optimizer.step)
    train(model, lambda: (step(), optimizer.zero_grad()))


def older() -> None:
    """As before PyTorch 2.10, whose allocator takes no metadata."""
    train(truth.watch(llama()))


def tokens_of_a_llama(_: int) -> Callable[[], object]:
    """Each step is one token, and all its time goes into calling modules."""
    import transformers

    model, tokens = llama(dtype=torch.bfloat16).eval(), batch(1)
    caches = [transformers.DynamicCache()]

    def step() -> object:
        if caches[0].get_seq_length() == 100:
            caches[0] = transformers.DynamicCache()
        with torch.no_grad():
            logits = model(tokens, past_key_values=caches[0], use_cache=True).logits
        return logits.argmax(-1).tolist()

    return step


def small_gpt2(_: int) -> Callable[[], object]:
    """The plain loop's model, for which the GPU waits on Python."""
    model, tokens = gpt2(), batch()
    return jobs.trainer(model, lambda: model(input_ids=tokens, labels=tokens).loss)


# What builds a step, its batch size, and the pairs of rounds.
COST_CASES: list[tuple[Callable[[int], Callable[[], object]], int, int]] = [
    (jobs.small_layers, 8, 3), (tokens_of_a_llama, 8, 3), (small_gpt2, 8, 2),
    (jobs.resnet50, 64, 1),
]


def cost(recorder_folder: str, *chosen: str) -> None:
    """Times the first hundred steps of recordings with names and without.

    A host's speed drifts by a tenth within seconds, which would drown the difference. So two
    processes take their steps in turn, one with names, and change roles for the next round.
    """
    sys.path.insert(0, recorder_folder)
    from gpumem_recorder import operators, sampling, session

    ends = multiprocessing.Pipe()
    is_first = os.fork() != 0
    other = ends[is_first]
    ends[not is_first].close()
    worked_s = 1.0
    began = time.perf_counter()

    def in_turn(work: Callable[[], object]) -> float:
        nonlocal worked_s, began
        if not is_first:
            other.recv()
        began = time.perf_counter()
        work()
        seconds = time.perf_counter() - began
        worked_s += seconds
        other.send(None)
        if is_first:
            other.recv()
        return seconds

    # The recorder rations names by time, and must not count the other process's as its own.
    sampling.time = operators.time = SimpleNamespace(
        monotonic=lambda: worked_s + time.perf_counter() - began, sleep=time.sleep
    )

    def time_round(step: Callable[[], object], has_names: bool) -> list[float]:
        recording = session.start(torch, {
            "manifest": os.path.join(tempfile.mkdtemp(), "manifest"),
            "names": "on" if has_names else "off", "steps": "0", "seconds": "0",
            "context": "alloc", "stacks": "python", "max_entries": "1000000", "dump_signal": "0",
        })
        in_turn(int)
        times = [in_turn(step) for _ in range(100)]
        recording.recorder.job_history = False  # so that no snapshot is written
        recording.stop()
        return times

    for build, batch_size, pairs in COST_CASES:
        if chosen and build.__name__ not in chosen:
            continue
        step = build(batch_size)
        for _ in range(5):
            step()
        own = [time_round(step, number % 2 == is_first) for number in range(2 * pairs)]
        if not is_first:
            other.send(own)
            continue
        others = other.recv()
        on, off = ([pair[(number + side) % 2] for number, pair in enumerate(zip(own, others))]
                   for side in (1, 0))
        report_cost(f"{build.__name__}, batch {batch_size}", on, off)
    if not is_first:
        os._exit(0)


def report_cost(what: str, on: list[list[float]], off: list[list[float]]) -> None:
    """Each step's time with names over its time without, as the median of the rounds."""
    by_step = [statistics.median(a[i] / b[i] - 1 for a, b in zip(on, off)) for i in range(100)]
    jobs.report(cost={
        "job": what, "step_ms": statistics.median(sum(times) for times in off) * 10,
        "first_steps": by_step[:4], "later_steps": statistics.median(by_step[4:]),
    })


JOBS: dict[str, Callable[[], None]] = {
    "varied": lambda: train(truth.watch(gpt2()), steps=24),
    "recomputed": partial(checkpointed, False),
    "reentrant": partial(checkpointed, True),
    "fsdp1": partial(fsdp, 1),
    "fsdp2": partial(fsdp, 2),
    **{job.__name__: job for job in (loop, flat, trainer, lightning, ddp, generation)},
    **{job.__name__: job for job in (compiled, compiled_step, older)},
}

if __name__ == "__main__":
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    if sys.argv[1] == "cost":
        cost(*sys.argv[2:])
    else:
        if sys.argv[1] == "older":
            del torch._C._cuda_setMemoryMetadata, torch._C._cuda_getMemoryMetadata
        if truth.PATH:
            truth.install()
        JOBS[sys.argv[1]]()
        counters = sys.modules.get("torch._dynamo.utils")
        compilations = [counters.counters[key] for key in ("frames", "stats") if counters]
        jobs.report(losses=losses, compilations=compilations)
        jobs.report(requested=torch.cuda.memory_stats()["requested_bytes.all.peak"])
        jobs.report_peaks()
        truth.finish()
