"""What the recorder has seen, and where in the allocator's history it saw it.

A mark says where the job is from now on, on this thread; a label says what the block at an address
is right now. Both take the next serial number. Since PyTorch 2.10 the allocator stamps each event
with the serial of its thread's mark. Before that, a mark notes how many events there have been.

Nothing here keeps a tensor alive.
"""

from __future__ import annotations

import itertools
from collections import deque
from typing import Any, Iterator, NamedTuple

from .counters import Counters
from .patches import Attribute, Patches

GPU = "cuda"  # the type of device that has a history
SEPARATOR = "\x1f"  # after the job's own metadata
KEPT = 200_000  # marks, and as many labels: those of the last few dozen named steps, in 60 MB
# What a mark or label costs the job, with the hook around it, as measured on a slow host.
STAMP_COST_S = 25e-6
COUNTER_COST_S = 50e-6
# Shared by the recordings of a process, as an idle thread may keep the stamp of an earlier one.
SERIALS = itertools.count(1)


class Scope(NamedTuple):
    module: int = -1
    phase: str = ""
    op: str = ""
    # In forward, whether the model was called with gradients enabled. In backward, whether that
    # builds a graph of its own.
    has_grad: bool = False


OUTSIDE = Scope()
UPDATING = Scope(phase="optimizer")
DROPPING_WORKSPACES = Scope(op="drop workspaces")


class Label(NamedTuple):
    serial: int
    device: int
    address: int
    size: int  # of the whole storage, in bytes
    role: str
    module: int
    tensor: str
    op: str
    shape: tuple[int, ...]
    dtype: Any


def gpu_of(device: Any) -> int | None:
    return (device.index or 0) if device.type == GPU else None


class Journal:
    def __init__(self, torch: Any, counters: Counters) -> None:
        self.torch, self.counters = torch, counters
        self.next_serial = SERIALS.__next__
        self.tensor_type = torch.Tensor
        self.plain_types = (torch.Tensor, torch.nn.Parameter)
        self.marks: deque[tuple[Any, ...]] = deque(maxlen=KEPT)  # serial and scope first
        self.labels: deque[tuple[Any, ...]] = deque(maxlen=KEPT)  # as Label, which is slow to make
        self.cost_s = COUNTER_COST_S
        self.dump_serial = 0  # labels from this on were made for the dump

    def mark(self, scope: Scope) -> None:
        device = self.torch._C._cuda_getDevice()
        self.marks.append((self.next_serial(), scope, device, self.events_so_far(device)))

    def events_so_far(self, device: int) -> int:
        reading = self.counters.read(device)
        return reading.allocations + reading.frees

    def unmark(self) -> None:
        """Leaves this thread as the job had it."""

    def remove_stamps(self, trace: list[dict[str, Any]]) -> None:
        pass

    def parts(self, tensor: Any) -> Iterator[Any]:
        """The tensors with memory inside a subclass, such as a DTensor's shard."""
        if hasattr(type(tensor), "__tensor_flatten__"):
            for name in tensor.__tensor_flatten__()[0]:
                yield from self.parts(getattr(tensor, name))
        elif isinstance(tensor, self.tensor_type):
            if not self.torch._C._dispatch_keys(tensor).has(self.torch._C.DispatchKey.Python):
                yield tensor

    def label(self, tensor: Any, role: str, module: int = -1, name: str = "", op: str = "") -> None:
        """Takes anything, and passes over what holds no GPU memory. A mark must follow."""
        for part in (tensor,) if type(tensor) in self.plain_types else self.parts(tensor):
            if (device := gpu_of(part.device)) is not None:
                try:
                    storage = part.untyped_storage()
                    self.labels.append((
                        self.next_serial(), device, storage.data_ptr(), storage.nbytes(),
                        role, module, name, op, part.shape, part.dtype,
                    ))
                except (RuntimeError, NotImplementedError):
                    pass  # sparse, nested and batched tensors have no storage or no shape

    def serials(self, device: int, trace: list[dict[str, Any]]) -> Iterator[int]:
        """For each event of a snapshot just taken, the serial of its mark; 0 if it has none."""
        marks = deque(mark for mark in list(self.marks) if mark[2] == device)
        counted = [entry["action"] in ("alloc", "free_requested") for entry in trace]
        count, serial = self.events_so_far(device) - sum(counted), 0
        for is_counted in counted:
            while marks and marks[0][3] <= count:
                serial = marks.popleft()[0]
            yield serial
            count += is_counted


class StampingJournal(Journal):
    """The job finds no stamp in its metadata, nor in a snapshot of its own."""

    def __init__(self, torch: Any, counters: Counters, patches: Patches) -> None:
        super().__init__(torch, counters)
        self.cost_s = STAMP_COST_S
        self.get, self.set = torch._C._cuda_getMemoryMetadata, torch._C._cuda_setMemoryMetadata
        patches.add(Attribute(torch._C, "_cuda_getMemoryMetadata", self.own_metadata))
        patches.on_removal(self.unmark)

    def own_metadata(self) -> str:
        return str(self.get().partition(SEPARATOR)[0])

    def mark(self, scope: Scope) -> None:
        serial = self.next_serial()
        self.marks.append((serial, scope))
        self.set(f"{self.get().partition(SEPARATOR)[0]}{SEPARATOR}{serial}")

    def unmark(self) -> None:
        self.set(self.own_metadata())

    def remove_stamps(self, trace: list[dict[str, Any]]) -> None:
        deque(self.serials(0, trace), maxlen=0)

    def serials(self, device: int, trace: list[dict[str, Any]]) -> Iterator[int]:
        """Also takes the stamps out."""
        for entry in trace:
            own, _, stamp = entry.get("user_metadata", "").partition(SEPARATOR)
            if stamp:
                entry["user_metadata"] = own
            yield int(stamp) if stamp.isdecimal() else 0


def open_journal(torch: Any, counters: Counters, patches: Patches) -> Journal:
    if hasattr(torch._C, "_cuda_setMemoryMetadata"):
        return StampingJournal(torch, counters, patches)
    return Journal(torch, counters)
