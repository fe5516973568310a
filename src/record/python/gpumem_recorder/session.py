"""A recording of this process, from its start to its stop, and the hooks that drive it.

Under `record` a WholeProcess begins just after `import torch`. In a process that is already
running, `start` begins one that can be stopped, and another after that.
"""

from __future__ import annotations

import _thread
import atexit
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from .calls import ModelCall, elements_of
from .compiler import CompiledCode
from .counters import Counters
from .manifest import Manifest
from .names import Namer
from .optimizers import Optimizers
from .patches import Patches
from .recorder import Recorder
from .steps import Steps

FATAL_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
MONITORING_TOOL = 4  # of sys.monitoring's six, one that Python reserves for nobody


def is_hidden_oom(error: object) -> bool:
    """On a MIG slice, NVML refuses the question that the allocator asks to word its OOM."""
    if type(error) is not RuntimeError or not error.args or not isinstance(error.args[0], str):
        return False
    return "NVML_SUCCESS == r" in error.args[0] and "CachingAllocator" in error.args[0]


class Session:
    """Leaves CUDA alone: the history starts when the job starts it, or at once if it has."""

    is_whole_process = False

    def __init__(self, torch: Any, settings: dict[str, str]) -> None:
        self.torch = torch
        self.step_limit = int(settings["steps"])
        self.seconds = int(settings["seconds"])
        self.wants_names = settings.get("names") != "off"
        self.manifest = Manifest(settings["manifest"])
        self.patches = Patches(self.manifest)
        self.counters = Counters(torch, self.patches)
        self.recorder = recorder = Recorder(torch, settings, self.manifest, self.counters)
        self.namer: Namer | None = None
        self.log = Steps(recorder, self.counters)
        self.steps: Counter[int] = Counter()  # by optimizer
        self.stepped: set[int] = set()  # the optimizers since the log's last step
        self.calls: Counter[int] = Counter()  # by model
        self.largest_call: ModelCall | None = None  # for training, since the last step
        self.last_hidden_oom: int | None = None
        self.has_stopped = False
        precede = self.patches.precede
        with self.manifest.warning_on_failure("no snapshot, as this PyTorch is not supported"):
            precede(torch._C, "_cuda_record_memory_history", recorder.on_history_call)
            precede(torch._C, "_cuda_record_memory_history_legacy", recorder.on_history_call)
            precede(torch._C, "_cuda_setMemoryFraction", recorder.on_memory_fraction)
            profiler = sys.modules.get("torch.autograd.profiler")
            precede(profiler, "_prepare_profiler", recorder.on_profiler)
            distributed = sys.modules.get("torch.distributed.distributed_c10d")
            precede(distributed, "_update_default_pg", recorder.on_process_group)
            if not self.is_whole_process:
                recorder.catch_up()
            torch.cuda._lazy_call(self.on_cuda_start)

    def on_cuda_start(self) -> None:
        data = sys.modules.get("torch.utils.data")
        with self.manifest.warning_on_failure("no snapshot, as PyTorch's history cannot start"):
            if self.has_stopped or (data is not None and data.get_worker_info() is not None):
                return
            self.recorder.start(with_signals=self.is_whole_process)
            self.follow_the_end()
            self.follow_ooms()
            self.follow_training(CompiledCode(self.patches))
            if self.seconds:
                _thread.start_new_thread(self.await_deadline, ())

    def follow_the_end(self) -> None:
        """Whoever started the session stops it."""

    def follow_ooms(self) -> None:
        # The exception is made only when an OOM reaches Python; those that cuDNN catches never get
        # that far. From Python 3.12 that is before any frame unwinds, and until then when a handler
        # or `finally` first meets it.
        self.patches.precede(self.torch.cuda.OutOfMemoryError, "__init__", self.recorder.on_oom)
        # A plain RuntimeError cannot be hooked like that. Without sys.monitoring it is seen as it
        # leaves a module or a backward pass, or else at exit.
        self.patches.untraced += [Session.on_raise, is_hidden_oom]
        monitoring: Any = getattr(sys, "monitoring", None)
        if monitoring and monitoring.get_tool(MONITORING_TOOL) is None:
            monitoring.use_tool_id(MONITORING_TOOL, "gpumem-analyze")
            self.patches.on_removal(lambda: monitoring.free_tool_id(MONITORING_TOOL))
            monitoring.register_callback(MONITORING_TOOL, monitoring.events.RAISE, self.on_raise)
            monitoring.set_events(MONITORING_TOOL, monitoring.events.RAISE)
            self.patches.on_removal(lambda: monitoring.set_events(MONITORING_TOOL, 0))

    def on_raise(self, _code: object, _offset: int, error: object) -> None:
        """Python calls this in each frame that an exception passes."""
        if is_hidden_oom(error) and id(error) != self.last_hidden_oom:
            self.last_hidden_oom = id(error)
            self.patches.call("an OOM", self.recorder.on_oom, (), {})

    def follow_training(self, compiled: CompiledCode) -> None:
        with self.manifest.warning_on_failure("no names and no steps"):
            optimizers = Optimizers(self.torch, self.patches, compiled, self.on_step)
            with self.manifest.warning_on_failure("no names"):
                if self.wants_names:
                    namer = Namer(self.torch, self.patches, compiled, optimizers, self.counters)
                    namer.on_error = lambda error: self.on_raise(None, 0, error)
                    namer.on_oom, namer.on_model_call = self.recorder.on_oom, self.on_model_call
                    self.namer = self.recorder.namer = namer
                    if self.recorder.has_met_profiler:
                        namer.operators.make_way()

    def on_step(self, optimizer: object) -> None:
        """A step is over when every optimizer has had its turn, or one has its next."""
        if not self.recorder.is_recording():
            return
        if self.namer:
            self.namer.after_step(optimizer)
        self.steps[id(optimizer)] += 1
        count, limit = self.steps[id(optimizer)], self.step_limit
        if not self.stepped or id(optimizer) in self.stepped:  # the first stands for the step
            call, self.largest_call, self.stepped = self.largest_call, None, set()
            self.log.add("step", call.shapes if call else ())
        self.stepped.add(id(optimizer))
        if limit and (count > limit or min(self.steps.values()) >= limit):
            self.end("steps")

    def on_model_call(self, call: ModelCall) -> None:
        """In a job that does not train, each is a step."""
        if not self.recorder.is_recording() or not self.namer:
            return
        is_training = bool(self.steps) or self.namer.job.is_training()
        if not (is_training and call.has_grad):
            self.log.add_call(call.shapes, elements_of(call))
        elif not self.largest_call or elements_of(call) > elements_of(self.largest_call):
            self.largest_call = call
        if not is_training and self.step_limit:
            self.calls[call.module] += 1
            if self.calls[call.module] >= self.step_limit:
                self.end("steps")

    def await_deadline(self) -> None:
        """The hooks stay, idle: the main thread may be going through a table of them."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        time.sleep(self.seconds)
        if not self.has_stopped:
            self.recorder.finish("seconds")
            with self.manifest.warning_on_failure("cannot end the recording"):
                self.recorder.end_history()

    def stop(self, error: BaseException | None = None) -> None:
        """Dumps, and removes every hook. `error` is what ended the work, if anything did."""
        self.end(self.reason_for(error))

    def reason_for(self, error: object) -> str:
        is_oom = isinstance(error, self.torch.cuda.OutOfMemoryError) or is_hidden_oom(error)
        return "oom" if is_oom else "exit"

    def end(self, reason: str) -> None:
        if self.has_stopped:
            return
        self.has_stopped = True
        self.recorder.finish(reason)
        with self.manifest.warning_on_failure("cannot end the recording"):
            self.patches.remove()
            self.recorder.end_history()


class WholeProcess(Session):
    is_whole_process = True

    def follow_the_end(self) -> None:
        finish = self.recorder.finish
        atexit.register(lambda: finish(self.reason_for(getattr(sys, "last_value", None))))
        # Forked `multiprocessing` workers leave this way, past the `atexit` functions.
        self.patches.precede(os, "_exit", lambda *_, **__: finish("exit"))
        # A job's own handler often cleans up, puts back the default and signals itself.
        self.patches.precede(os, "kill", self.on_kill)
        self.patches.precede(signal, "raise_signal", lambda kind: self.on_kill(os.getpid(), kind))

    def on_kill(self, pid: int, number: int) -> None:
        if pid != os.getpid() or number == int(self.recorder.settings["dump_signal"]):
            return
        if number in FATAL_SIGNALS and signal.getsignal(number) == signal.SIG_DFL:
            self.recorder.finish("signal")


def start(torch: Any, settings: dict[str, str]) -> Session:
    """`settings` are as `settings_in` gives them. Raises RuntimeError if this process is being
    recorded already."""
    with suppress(AttributeError):
        if Patches.is_ours(torch._C._cuda_record_memory_history):
            raise RuntimeError("this process is being recorded already; stop that recording first")
    return Session(torch, settings)
