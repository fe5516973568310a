"""Stands in for the parts of PyTorch that the recorder touches, with a one-device allocator.

`allocate`, `free_all` and `run_out` are for the tests' jobs; `history` is what was last asked for.
"""

import contextlib
import sys
import time
import types

import standin_training as training

__version__ = "2.11.0+standin"
SEGMENT = 2 << 20
history = None
events = []
live = []
counts = dict.fromkeys(("made", "allocated", "freed", "num_ooms", "peak"), 0)
queued = []
sizes = {}
optimizers = {}
metadata = [""]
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
        events[-1]["user_metadata"] = metadata[0]
        del events[: -history["max_entries"]]


def init():
    global initialized
    if not initialized:
        initialized = True
        for call in queued:
            call()


def allocate(size=SEGMENT):
    init()
    counts["made"] += 1
    counts["allocated"] += 1
    address = (1 << 40) + counts["made"] * SEGMENT
    live.append(address)
    counts["peak"] = max(counts["peak"], len(live))
    sizes[address] = size
    note("segment_alloc", addr=address, size=SEGMENT)
    note("alloc", addr=address, size=size)
    return address


def release(address):
    live.remove(address)
    counts["freed"] += 1
    note("free_requested", addr=address, size=sizes[address])
    note("free_completed", addr=address, size=sizes[address])
    note("segment_free", addr=address, size=SEGMENT)


def free_all():
    while live:
        release(live[-1])


def memory_counts(device):
    size = {"all": {"current": len(live) * SEGMENT, "peak": counts["peak"] * SEGMENT}}
    sizes = {"allocated_bytes": size, "reserved_bytes": size}
    return {"allocation": {"all": dict(counts)}, "num_ooms": counts["num_ooms"], **sizes}


def run_out(caught_by_cudnn=False):
    counts["num_ooms"] += 1
    note("oom", size=1 << 40, device_free=0)
    if not caught_by_cudnn:
        raise cuda.OutOfMemoryError("CUDA out of memory.")


def step(optimizer):
    optimizers.setdefault(optimizer, training.Optimizer()).step()


def set_history(enabled, context, stacks, max_entries):
    global history
    history = enabled and dict(context=context, stacks=stacks, max_entries=max_entries)
    if not enabled:
        events.clear()


def record_memory_history(enabled="all", context="all", stacks="all", max_entries=sys.maxsize):
    _C._cuda_record_memory_history(enabled, context, stacks, max_entries)


def segment(address):
    block = dict(address=address, size=SEGMENT, state="active_allocated")
    block["requested_size"] = sizes[address]
    totals = dict.fromkeys(("total_size", "allocated_size", "active_size"), SEGMENT)
    return dict(device=0, address=address, stream=0, segment_type="large", blocks=[block], **totals)


def snapshot():
    trace = [dict(event) for event in events]
    return {"segments": [segment(address) for address in live], "device_traces": [trace]}


_C = module(
    "_C",
    _cuda_record_memory_history=set_history,
    _cuda_isHistoryEnabled=lambda: bool(history),
    _cuda_setMemoryFraction=lambda *_: None,
    _cuda_memorySnapshot=snapshot,
    _cuda_memoryStats=memory_counts,
    _cuda_resetPeakMemoryStats=lambda device: counts.update(peak=len(live)),
    _cuda_resetAccumulatedMemoryStats=lambda device: counts.update(allocated=0, freed=0),
    _cuda_getDevice=lambda: 0,
    _cuda_getMemoryMetadata=lambda: metadata[0],
    _cuda_setMemoryMetadata=lambda text: metadata.__setitem__(0, text),
    _autograd=types.SimpleNamespace(_get_sequence_nr=lambda: training.state.next_node),
    _current_graph_task_id=lambda: training.state.task,
    _get_tracing_state=lambda: None,
    DisableTorchFunction=contextlib.nullcontext,
)
version = module("version", cuda="13.0")
cuda = module(
    "cuda",
    _lazy_call=lambda call: call() if initialized else queued.append(call),
    OutOfMemoryError=type("OutOfMemoryError", (RuntimeError,), {}),
    is_initialized=lambda: initialized,
    device_count=lambda: 1,
    get_device_properties=lambda device: types.SimpleNamespace(
        name="Stand-in GPU", total_memory=8 << 30, uuid="00112233-4455-6677-8899-aabbccddeeff"
    ),
    memory=module(
        "cuda.memory",
        _record_memory_history=record_memory_history,
        _snapshot=lambda: _C._cuda_memorySnapshot(),
    ),
)
module("utils.data", get_worker_info=lambda: worker_info)
training.torch = sys.modules[__name__]
Tensor, compile, is_grad_enabled = training.Tensor, training.compile, lambda: True
nn = module("nn", Module=training.Module, Linear=training.Linear, Parameter=training.Parameter)
module("nn.modules.module", **training.REGISTRATION)
optim = module("optim", Optimizer=training.Optimizer)
module("optim.optimizer", _global_optimizer_pre_hooks=training.STEP_HOOKS)
int64, is_autocast_enabled = "int64", lambda: False
engine = types.SimpleNamespace(queue_callback=training.state.callbacks.append)
autograd = module(
    "autograd",
    _engine_run_backward=training.run_backward,
    Variable=types.SimpleNamespace(_execution_engine=engine),
)
_dynamo = module("_dynamo")
_dynamo.eval_frame = module(
    "_dynamo.eval_frame", set_eval_frame=training.set_eval_frame, skip_code=lambda code: None
)
profiler = module("autograd.profiler", _prepare_profiler=lambda *_: None)
distributed = module(
    "distributed.distributed_c10d",
    _update_default_pg=lambda group: None,
    is_available=lambda: False,
)
