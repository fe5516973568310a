"""Every place where the recorder reaches into PyTorch or Python."""

from __future__ import annotations

import atexit
import functools
import os
import signal
import sys
from typing import Any, Callable

from .manifest import Manifest
from .recorder import Recorder

FATAL_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def attach(torch: Any, settings: dict[str, str]) -> None:
    """Runs just after `import torch`, and leaves CUDA alone."""
    manifest = Manifest(settings["manifest"])

    def precede(owner: Any, name: str, hook: Callable[..., None]) -> None:
        """Calls `hook` before a function, with its arguments, if this release has the function."""
        if not hasattr(owner, name):
            return
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            with manifest.warning_on_failure(f"cannot follow '{name}'"):
                hook(*arguments, **keywords)
            return original(*arguments, **keywords)

        setattr(owner, name, hooked)

    def on_kill(pid: int, number: int) -> None:
        if pid != os.getpid() or number == int(settings["dump_signal"]):
            return
        if number in FATAL_SIGNALS and signal.getsignal(number) == signal.SIG_DFL:
            recorder.finish("signal")

    def on_cuda_start() -> None:
        data = sys.modules.get("torch.utils.data")
        with manifest.warning_on_failure("no snapshot, as PyTorch's history cannot be started"):
            if data is not None and data.get_worker_info() is not None:
                return
            recorder.start()
            atexit.register(recorder.finish, "exit")
            # Forked `multiprocessing` workers leave this way, past the `atexit` functions.
            precede(os, "_exit", lambda *_, **__: recorder.finish("exit"))
            # A job's own handler often cleans up, puts back the default and signals itself.
            precede(os, "kill", on_kill)
            precede(signal, "raise_signal", lambda number: on_kill(os.getpid(), number))
            # The exception is made only when an OOM reaches Python, and before any frame unwinds.
            # Those that cuDNN catches never get that far.
            precede(torch.cuda.OutOfMemoryError, "__init__", recorder.on_oom)
            if recorder.step_limit:
                optimizer = sys.modules["torch.optim.optimizer"]
                optimizer.register_optimizer_step_post_hook(recorder.on_step)

    with manifest.warning_on_failure("no snapshot, as this PyTorch is not supported"):
        recorder = Recorder(torch, settings, manifest)
        precede(torch._C, "_cuda_record_memory_history", recorder.on_history_call)
        precede(torch._C, "_cuda_record_memory_history_legacy", recorder.on_history_call)
        precede(torch._C, "_cuda_setMemoryFraction", recorder.on_memory_fraction)
        profiler = sys.modules.get("torch.autograd.profiler")
        precede(profiler, "_prepare_profiler", recorder.on_profiler)
        distributed = sys.modules.get("torch.distributed.distributed_c10d")
        precede(distributed, "_update_default_pg", recorder.on_process_group)
        torch.cuda._lazy_call(on_cuda_start)
