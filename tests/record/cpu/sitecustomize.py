"""Makes the CPU of a real PyTorch look like a GPU to the recorder, with allocator.c's history.

With CPU_STACKS set, allocations have their Python stacks; Dynamo would try to compile that.
"""

import atexit
import ctypes
import os
import sys
import threading
import types

import gpumem_recorder

library = ctypes.PyDLL(None)
history = (ctypes.c_int64 * 4 * (1 << 22)).in_dll(library, "history")
length = ctypes.c_int64.in_dll(library, "history_length")
stamps, stacks, own = [""], [[]], threading.local()
totals = types.SimpleNamespace(read=0, allocated=0, freed=0, current=0, peak=0, live={}, ring=0)


@ctypes.CFUNCTYPE(ctypes.c_int64)
def take_stack():
    frames, frame = [], sys._getframe().f_back
    while frame:
        code = frame.f_code
        frames.append({"filename": code.co_filename, "line": frame.f_lineno, "name": code.co_name})
        frame = frame.f_back
    stacks.append(frames)
    return len(stacks) - 1


def set_metadata(text):
    own.text = text
    stamps.append(text)
    library.set_stamp(ctypes.c_int64(len(stamps) - 1))


def stats(device):
    first, totals.read = totals.read, length.value
    for address, size, _, _ in history[first:totals.read]:
        totals.current += size
        totals.peak = max(totals.peak, totals.current)
        if size > 0:
            totals.allocated, totals.live[address] = totals.allocated + 1, size
        else:
            totals.freed += 1
            del totals.live[address]
    size = {"all": {"current": totals.current, "peak": totals.peak}}
    counts = {"all": {"allocated": totals.allocated, "freed": totals.freed}}
    return {"allocated_bytes": size, "reserved_bytes": size, "allocation": counts, "num_ooms": 0}


def snapshot():
    stats(0)
    trace = [
        dict(action=action, addr=address, size=abs(size), stream=0, frames=list(stacks[stack]),
             user_metadata=stamps[stamp])
        for address, size, stamp, stack in history[:totals.read]
        for action in (("alloc",) if size > 0 else ("free_requested", "free_completed"))
    ]
    segments = [
        dict(device=0, address=address, total_size=size, stream=0, segment_type="large", blocks=[
            dict(address=address, size=size, requested_size=size, state="active_allocated")])
        for address, size in totals.live.items()
    ]
    return {"segments": segments, "device_traces": [trace[-totals.ring:]]}


def pose_as_gpu(cuda):
    from gpumem_recorder import journal, session

    journal.GPU = "cpu"
    core = sys.modules["torch._C"]
    core._cuda_memoryStats, core._cuda_memorySnapshot = stats, snapshot
    core._cuda_getDevice = lambda: 0
    core._cuda_setMemoryMetadata = set_metadata
    core._cuda_getMemoryMetadata = lambda: getattr(own, "text", "")
    # Only the recorder sees this `torch.cuda`, so the job runs as on any CPU.
    posing = types.SimpleNamespace(
        _lazy_call=lambda call: call(),
        is_initialized=lambda: True,
        device_count=lambda: 1,
        OutOfMemoryError=cuda.OutOfMemoryError,
        get_device_properties=lambda device: types.SimpleNamespace(
            name="CPU", total_memory=8 << 30, multi_processor_count=7),
        memory=types.SimpleNamespace(
            _snapshot=lambda: core._cuda_memorySnapshot(),
            _record_memory_history=lambda max_entries=0, **_: vars(totals).update(ring=max_entries),
        ),
    )

    class Torch:
        def __getattr__(self, name):
            return posing if name == "cuda" else getattr(sys.modules["torch"], name)

    begin = session.Session.__init__
    session.Session.__init__ = lambda self, _, settings: begin(self, Torch(), settings)
    if "CPU_STACKS" in os.environ:
        hook = ctypes.c_void_p.in_dll(library, "take_stack")
        hook.value = ctypes.cast(take_stack, ctypes.c_void_p).value
        atexit.register(setattr, hook, "value", None)


gpumem_recorder.ImportWatcher("torch.cuda", pose_as_gpu)
