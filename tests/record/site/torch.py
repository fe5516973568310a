"""Stands in for the parts of PyTorch that the recorder touches, with a one-device allocator.

`allocate`, `free_all` and `run_out` are for the tests' jobs; `history` is what was last asked for.
"""

import sys
import time
import types

__version__ = "2.11.0+standin"
SEGMENT = 2 << 20
history = None
events = []
live = []
counts = {"allocation.all.allocated": 0, "num_ooms": 0}
queued = []
step_hooks = []
initialized = False
worker_info = None


def module(name, **members):
    made = sys.modules[f"torch.{name}"] = types.ModuleType(f"torch.{name}")
    vars(made).update(members)
    return made


def note(action, **facts):
    if history:
        frames = [{"filename": "job.py", "line": 1, "name": "main"}]
        events.append(
            dict(action=action, stream=0, time_us=time.time_ns() // 1000, frames=frames, **facts)
        )
        del events[: -history["max_entries"]]


def init():
    global initialized
    if not initialized:
        initialized = True
        for call in queued:
            call()


def allocate():
    init()
    counts["allocation.all.allocated"] += 1
    live.append((1 << 40) + counts["allocation.all.allocated"] * SEGMENT)
    note("segment_alloc", addr=live[-1], size=SEGMENT)
    note("alloc", addr=live[-1], size=SEGMENT)


def free_all():
    while live:
        address = live.pop()
        for action in ("free_requested", "free_completed", "segment_free"):
            note(action, addr=address, size=SEGMENT)


def run_out(caught_by_cudnn=False):
    counts["num_ooms"] += 1
    note("oom", size=1 << 40, device_free=0)
    if not caught_by_cudnn:
        raise cuda.OutOfMemoryError("CUDA out of memory.")


def step(optimizer):
    for hook in step_hooks:
        hook(optimizer, (), {})


def set_history(enabled, context, stacks, max_entries):
    global history
    history = enabled and dict(context=context, stacks=stacks, max_entries=max_entries)
    if not enabled:
        events.clear()


def record_memory_history(enabled="all", context="all", stacks="all", max_entries=sys.maxsize):
    _C._cuda_record_memory_history(enabled, context, stacks, max_entries)


def segment(address):
    block = dict(address=address, size=SEGMENT, requested_size=SEGMENT, state="active_allocated")
    sizes = dict.fromkeys(("total_size", "allocated_size", "active_size"), SEGMENT)
    return dict(device=0, address=address, stream=0, segment_type="large", blocks=[block], **sizes)


def snapshot():
    return {"segments": [segment(address) for address in live], "device_traces": [list(events)]}


_C = module(
    "_C", _cuda_record_memory_history=set_history, _cuda_setMemoryFraction=lambda *_: None
)
version = module("version", cuda="13.0")
cuda = module(
    "cuda",
    _lazy_call=lambda call: call() if initialized else queued.append(call),
    OutOfMemoryError=type("OutOfMemoryError", (RuntimeError,), {}),
    device_count=lambda: 1,
    memory_stats=lambda device: dict(counts),
    get_device_properties=lambda device: types.SimpleNamespace(
        name="Stand-in GPU", total_memory=8 << 30, uuid="00112233-4455-6677-8899-aabbccddeeff"
    ),
    memory=module(
        "cuda.memory", _record_memory_history=record_memory_history, _snapshot=snapshot
    ),
)
module("utils.data", get_worker_info=lambda: worker_info)
module("optim.optimizer", register_optimizer_step_post_hook=step_hooks.append)
profiler = module("autograd.profiler", _prepare_profiler=lambda *_: None)
distributed = module("distributed.distributed_c10d", _update_default_pg=lambda group: None)
