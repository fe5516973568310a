"""The jobs that check.py records: jobs.py NAME. None of them knows of the recorder.

Each prints what check.py compares as a line of JSON.
"""

from __future__ import annotations

import json
import multiprocessing
import signal
import statistics
import sys
import time
from typing import Any, Callable

import torch

Step = Callable[[], float]


def report(**facts: object) -> None:
    sys.stdout.write(json.dumps(facts) + "\n")
    sys.stdout.flush()


def report_peaks() -> None:
    report(allocated=torch.cuda.max_memory_allocated(), reserved=torch.cuda.max_memory_reserved())


def trainer(model: Any, loss_of: Callable[[], Any]) -> Step:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> float:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def mlp(wrap: Callable[[Any], Any] = lambda model: model) -> Step:
    layers = [torch.nn.Linear(1024, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1024)]
    model = wrap(torch.nn.Sequential(*layers).cuda())
    return trainer(model, lambda: model(torch.randn(512, 1024).cuda()).square().mean())


def small_layers(batch_size: int = 8) -> Step:
    """The GPU waits for Python here, so the cost of each allocation shows in full."""
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(32))).cuda()
    batch = torch.randn(batch_size, 64, device="cuda")
    return trainer(model, lambda: model(batch).square().mean())


def gpt2(batch_size: int = 8, checkpointed: bool = False) -> Step:
    import transformers

    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).train()
    if checkpointed:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    tokens = torch.randint(50000, (batch_size, 1024), device="cuda")

    def loss_of() -> Any:
        with torch.autocast("cuda", torch.bfloat16):
            return model(tokens, labels=tokens).loss

    return trainer(model, loss_of)


def resnet50(batch_size: int) -> Step:
    import torchvision

    model = torchvision.models.resnet50().cuda()
    images = torch.randn(batch_size, 3, 224, 224, device="cuda")
    return trainer(model, lambda: model(images).square().mean())


def train(step: Step, steps: int = 5) -> None:
    for _ in range(steps):
        step()
    report_peaks()


def two_ranks() -> None:
    torch.distributed.init_process_group("gloo")  # NCCL refuses two ranks on one GPU
    train(mlp(torch.nn.parallel.DistributedDataParallel))
    torch.distributed.destroy_process_group()


def oom() -> None:
    torch.cuda.set_per_process_memory_fraction(0.1)
    try:
        train(resnet50(512))
    finally:
        report_peaks()


def blocked() -> None:
    train(mlp())
    torch.cuda._sleep(10**11)  # about a minute
    report(ready=True)
    torch.cuda.synchronize()
    report(woke=True)


def killed() -> None:
    train(mlp())
    time.sleep(0.3)
    signal.raise_signal(signal.SIGKILL)  # as the kernel would; os.kill has a process dump first


def serve(requests: Any, answers: Any) -> None:
    model = torch.nn.Linear(1024, 1024).cuda()
    with torch.inference_mode():
        while batch_size := requests.get():
            model(torch.ones(batch_size, 1024, device="cuda"))
            answers.put(torch.cuda.max_memory_allocated())


def server() -> None:
    """It kills its worker as it shuts down."""
    context = multiprocessing.get_context("spawn")
    requests, answers = context.Queue(), context.Queue()
    worker = context.Process(target=serve, args=(requests, answers))
    worker.start()
    for batch_size in range(1, 21):
        requests.put(batch_size)
        allocated = answers.get()
    report(allocated=allocated)
    worker.kill()
    worker.join()


def spiked() -> None:
    """One early step is the highest, and then 1 MiB leaks at each."""
    model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU()).cuda()
    sizes = iter([64] * 40 + [1 << 17] + [64] * 1000)
    step = trainer(model, lambda: model(torch.ones(next(sizes), 256, device="cuda")).mean())
    kept = []
    for _ in range(600):
        step()
        kept.append(torch.ones(1 << 18, device="cuda"))
    report_peaks()


def profiled() -> None:
    step = mlp()
    step()
    with torch.profiler.profile(profile_memory=True) as profile:
        train(step)
    kernels = [event for event in profile.events() if event.device_type.name == "CUDA"]
    report(
        kernels=len(kernels),
        in_time=all(0 <= kernel.time_range.start < 60e6 for kernel in kernels),
    )


def loader() -> None:
    model = torch.nn.Linear(64, 64).cuda()
    data = torch.utils.data.DataLoader(torch.randn(512, 64), 8, num_workers=2, pin_memory=True)
    batches = iter(data)
    train(trainer(model, lambda: model(next(batches).cuda()).sum()), 50)


def no_context() -> None:
    torch.cuda.init()
    report(has_context=torch._C._cuda_hasPrimaryContext(0))


def own_history() -> None:
    step = mlp()
    torch.cuda.memory._record_memory_history(stacks="python", context="alloc")
    train(step)
    report(events=len(torch.cuda.memory._snapshot()["device_traces"][0]))
    torch.cuda.memory._record_memory_history(None)


def endless() -> None:
    step = small_layers()
    train(step, 2000)  # fills the ring
    report(ready=True)
    while True:
        step()


def timed() -> None:
    facts = {}
    cases: list[tuple[Callable[[int], Step], int, int]] = [
        (gpt2, 24, 10), (gpt2, 8, 20), (resnet50, 256, 12), (resnet50, 64, 30),
        (small_layers, 8, 200),
    ]
    for build, batch_size, steps in cases:
        step, times = build(batch_size), []
        for _ in range(3 + steps):
            began = time.perf_counter()
            step()
            times.append(time.perf_counter() - began)
        facts[f"{build.__name__}, batch {batch_size}, ms"] = statistics.mean(times[3:]) * 1000
    free, total = torch.cuda.mem_get_info()
    facts["outside the allocator, MiB"] = (total - free - torch.cuda.memory_reserved()) / 2**20
    report(figures=facts)


JOBS: dict[str, Callable[[], None]] = {
    "plain": lambda: train(mlp()),
    "checkpointed": lambda: train(gpt2(checkpointed=True), 3),
    "compiled": lambda: train(mlp(lambda model: torch.compile(model, mode="reduce-overhead"))),
    **{job.__name__: job for job in (two_ranks, oom, blocked, killed, profiled, loader)},
    **{job.__name__: job for job in (no_context, own_history, endless, timed, server, spiked)},
}

if __name__ == "__main__":
    torch.manual_seed(0)
    JOBS[sys.argv[1]]()
