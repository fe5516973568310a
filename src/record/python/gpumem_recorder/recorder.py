"""One process's history and its snapshots.

Nothing here may make a CUDA context, change the current device, print or raise into the job.
"""

from __future__ import annotations

import gc
import os
import pickle
import re
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from . import native
from .counters import Counters, Reading
from .manifest import Manifest, host_name, launcher_rank, start_ticks

if TYPE_CHECKING:
    from .names import Namer

ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
# A job that survives OOM after OOM works this many times as long as it waits for their dumps.
OOM_REST_FACTOR = 20
BLOCK_ACTIONS = ("alloc", "free_requested", "free_completed")


def allocator_conf() -> str | None:
    return next((os.environ[name] for name in ALLOCATOR_VARIABLES if name in os.environ), None)


def block_events(trace: list[Any]) -> list[int]:
    """The positions of those that PyTorch's counters count."""
    return [position for position, entry in enumerate(trace) if entry["action"] in BLOCK_ACTIONS]


class Recorder:
    def __init__(
        self, torch: Any, settings: dict[str, str], manifest: Manifest, counters: Counters
    ) -> None:
        self.torch = torch
        self.settings = settings
        self.manifest = manifest
        self.counters = counters
        self.folder = os.path.dirname(manifest.path)
        self.signals = native.Signals()
        self.lock = threading.RLock()  # held while dumping
        self.pid: int | None = None  # while recording; a forked child has another
        self.rank: int | None = None  # of torch.distributed
        self.fractions: dict[int, float] = {}  # by device
        self.history_is_ours = False
        self.job_history: bool | None = None  # what the job last asked for
        self.is_own_call = self.has_met_profiler = False
        self.requests = 0
        self.last_files: dict[str, str] = {}  # by kind: "-peak" for the highest step's, else ""
        self.progress_at_death: list[tuple[int, int]] | None = None  # at an OOM or a signal
        self.next_oom_dump = 0.0
        self.namer: Namer | None = None
        self.before_dump: list[Callable[[], None]] = []
        self.covers_highest_step: Callable[[int, int], bool] = lambda device, events: False

    def is_recording(self) -> bool:
        return self.pid == os.getpid()

    def ring_size(self) -> int:
        """0 if the history is not ours."""
        return int(self.settings["max_entries"]) if self.history_is_ours else 0

    def set_history(self, **options: object) -> None:
        self.is_own_call = True
        try:
            self.torch.cuda.memory._record_memory_history(**options)
        finally:
            self.is_own_call = False
        self.history_is_ours = options["enabled"] is not None

    def start(self, with_signals: bool) -> None:
        if not self.job_history:
            context = self.settings["context"]
            self.set_history(
                enabled="all",
                context=None if context == "none" else context,
                stacks=self.settings["stacks"],
                max_entries=int(self.settings["max_entries"]),
            )
            self.job_history = None
        self.pid = os.getpid()
        dump_signal = int(self.settings["dump_signal"])
        takes_requests = False
        with self.manifest.warning_on_failure("no snapshot on signals"):
            takes_requests = with_signals and self.signals.start(
                dump_signal, self.on_request, self.on_urgent_request, lambda: self.finish("signal")
            )
            if with_signals and dump_signal and not takes_requests:
                self.manifest.warn("the job has its own use for the dump signal; choose another")
        self.manifest.add(
            "process",
            start_ticks=start_ticks(),
            takes_requests=takes_requests,
            urgent_signal=self.signals.urgent_signal,
            rank=self.current_rank(),
            allocator_conf=allocator_conf(),
            python_version=sys.version.split()[0],
            torch_version=str(self.torch.__version__),
            cuda_version=self.torch.version.cuda,
        )

    def catch_up(self) -> None:
        """Learns what the hooks would have seen, had they been there before CUDA started."""
        cuda, distributed = self.torch.cuda, self.torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            self.rank = distributed.get_rank()
        if not cuda.is_initialized():
            return
        if getattr(self.torch._C, "_cuda_isHistoryEnabled", bool)():
            self.on_history_call(True)
        self.counters.note_earlier_work()
        for device, reading in self.counters.before_recording.items():
            if reading.allocations:  # asking may make a context
                fraction = getattr(cuda, "get_per_process_memory_fraction", lambda _: 1)(device)
                if fraction < 1:
                    self.on_memory_fraction(fraction, device)

    def finish(self, reason: str) -> None:
        if not self.is_recording():
            return
        with self.lock, self.manifest.warning_on_failure("cannot end the recording"):
            if not self.is_recording():
                return
            try:
                self.dump(reason)
                self.pid = None
                if self.namer:
                    self.namer.stop()
                # CUPTI sees an exit itself, and what is freed there.
                if reason in ("signal", "steps", "seconds"):
                    native.stop_cupti(reason)
                self.manifest.add("stopped", reason=reason)
            finally:
                self.signals.stop()

    def end_history(self) -> None:
        if self.history_is_ours:
            self.set_history(enabled=None)

    def current_rank(self) -> int | None:
        return launcher_rank() if self.rank is None else self.rank

    def on_process_group(self, group: Any) -> None:
        if group is not None:
            self.rank = group.rank()

    def on_memory_fraction(self, fraction: float, device: int) -> None:
        if 0 <= fraction <= 1:
            self.fractions[device] = fraction

    def on_profiler(self, *_: object, **__: object) -> None:
        self.has_met_profiler = True
        if native.stop_cupti("profiler"):
            self.manifest.warn(
                "torch.profiler needs CUPTI to itself, so CUDA allocations outside PyTorch "
                "are not recorded from its start on"
            )

    def on_history_call(self, enabled: object, *_: object, **__: object) -> None:
        """The job's own settings win, and its snapshots hold none of our events."""
        if self.is_own_call:
            return
        if not enabled and self.is_recording():
            self.dump("history_off")  # which erases it
        if enabled:
            self.end_history()
        if enabled and self.job_history is None:
            self.manifest.warn(
                "the job records its own history, so the snapshot has the job's settings "
                "and starts where that history does"
            )
        self.history_is_ours = False
        self.job_history = bool(enabled)

    def on_oom(self, *_: object, **__: object) -> None:
        if self.namer and self.namer.puts_off_oom():
            return
        began = time.monotonic()
        if self.is_recording() and began >= self.next_oom_dump:
            self.dump("oom")
            ended = time.monotonic()
            self.next_oom_dump = ended + OOM_REST_FACTOR * (ended - began)

    def on_request(self) -> None:
        if self.is_recording():
            self.dump("request")

    def on_urgent_request(self) -> None:
        """The process may be killed next, or may go on."""
        if self.is_recording():
            self.dump("signal")
        self.manifest.add("answered")

    def dump(self, reason: str, wanted_events: dict[int, int] | None = None) -> None:
        """Of a trace that has wrapped, only the last `wanted_events` of a device are written."""
        with self.lock, self.manifest.warning_on_failure("cannot write a snapshot"):
            collecting = gc.isenabled()
            self.signals.set_dumping(True)
            gc.disable()  # it would walk the growing snapshot again and again
            try:
                self.dump_if_useful(reason, wanted_events or {})
            finally:
                if collecting:
                    gc.enable()
                self.signals.set_dumping(False)

    def dump_if_useful(self, reason: str, wanted_events: dict[int, int]) -> None:
        for prepare in self.before_dump:
            prepare()
        if self.job_history is False:
            return  # the dump made before the job erased its history says more
        readings = self.counters.read_all()
        progress = [(reading.allocations, reading.ooms) for reading in readings]
        used = [device for device, counts in enumerate(progress) if any(counts)]
        if not used or (progress == self.progress_at_death and reason != "request"):
            return  # since that dump, tensors were only unwound
        snapshot = self.namer.take_snapshot() if self.namer else self.torch.cuda.memory._snapshot()
        traces = snapshot.get("device_traces", ())
        lengths = {device: len(traces[device]) for device in used if device < len(traces)}
        ring = self.ring_size()
        for device, count in wanted_events.items():
            if lengths.get(device) == ring:
                del traces[device][: min(block_events(traces[device])[-count:], default=0)]
        if self.namer:
            self.namer.add_names(snapshot)
        self.write_snapshot(snapshot, reason)
        if reason in ("oom", "signal"):
            self.progress_at_death = progress
        if reason not in ("peak", "request") and "-peak" in self.last_files and all(
            count < ring or self.covers_highest_step(device, len(block_events(traces[device])))
            for device, count in lengths.items()
        ):
            self.remove_file(self.last_files.pop("-peak"))
        for device in used:
            is_complete = reason != "peak" and lengths.get(device, ring) < ring
            self.describe_device(device, readings[device], is_complete)

    def write_snapshot(self, snapshot: Any, reason: str) -> None:
        """A dump on request gets a file of its own. Any other replaces the last of its kind."""
        stem = f"snapshot-{host_name()}-{os.getpid()}"
        draft = os.path.join(self.folder, f".{stem}.draft")
        rank = self.current_rank()
        if rank is not None:
            stem += f"-rank{rank}"
        if reason == "request":
            self.requests += 1
            stem += f"-dump{self.requests}"
        kind = "-peak" if reason == "peak" else ""
        name = f"{stem}{kind}.pickle"
        try:
            with open(draft, "wb") as file:
                pickle.dump(snapshot, file, protocol=4)
            os.replace(draft, os.path.join(self.folder, name))
        finally:
            self.remove_file(draft)
        self.manifest.add("snapshot", file=name, rank=rank, snapshot_reason=reason)
        if reason != "request":
            if self.last_files.get(kind) != name:  # the rank has changed
                self.remove_file(self.last_files.get(kind))
            self.last_files[kind] = name

    def remove_file(self, name: str | None) -> None:
        if name:
            with suppress(FileNotFoundError):
                os.remove(os.path.join(self.folder, name))

    def describe_device(self, device: int, reading: Reading, is_complete: bool) -> None:
        properties = self.torch.cuda.get_device_properties(device)
        fraction = self.fractions.get(device)
        setting = re.search(r"per_process_memory_fraction\s*:\s*([\d.]+)", allocator_conf() or "")
        if fraction is None and setting:
            fraction = float(setting.group(1))
        self.manifest.add(
            "device",
            device=device,
            uuid=str(properties.uuid) if hasattr(properties, "uuid") else None,
            name=properties.name,
            total_bytes=properties.total_memory,
            cap_bytes=None if fraction is None else int(fraction * properties.total_memory),
            trace_is_complete=int(is_complete),
            **self.counters.own_peaks(device, reading),
        )
