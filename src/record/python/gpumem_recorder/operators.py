"""Runs PyTorch's profiler during the turns that are studied, to learn which operator makes a block.

The profiler only watches: unlike a dispatch mode, it changes no code path and holds no tensor. It
runs in windows of at most one turn. Its state belongs to the thread that started it and is passed
to autograd's threads, which sets the rules here:

- Only the main thread opens and closes a window, and never within a backward pass.
- None is opened within an operator. One that began in an earlier window would, as it ends, write to
  that window's memory.
- The job's own profiler wins, for good.
"""

from __future__ import annotations

import _thread
import ctypes
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, Callable

from . import native
from .counters import Counters
from .journal import KEPT, Journal, Scope
from .patches import OnMainThread, Patches
from .profiles import Window
from .sampling import SHARE

# Until it is read, a window takes about 6 KB of host memory for each allocation.
MOST_ALLOCATIONS = 100_000  # in one window
MOST_UNREAD = 30_000  # in all that have closed
ALLOCATION_COST_S = 300e-6  # to record and read the operators around one
TEND_PERIOD_S = 0.25
IDLE_S = 2.0  # without a pass, after which a window closes
PATIENCE_S = 0.5  # of another thread, for the main thread to close one
# The job starts a profiler with these, by module.
STARTERS = {
    "torch.autograd.profiler": ("_prepare_profiler", "_enable_profiler"),
    "torch.autograd.profiler_legacy": ("_enable_profiler_legacy",),
}
LOG_LEVEL, SILENT = "KINETO_LOG_LEVEL", "6"  # which the profiler reads once, as it first starts
ERRORS_ONLY = 2  # a level of c10's own log


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class Operators:
    def __init__(
        self,
        torch: Any,
        patches: Patches,
        journal: Journal,
        counters: Counters,
        scope: Callable[[], Scope],
    ) -> None:
        self.torch, self.manifest = torch, patches.manifest
        self.journal, self.counters = journal, counters
        self.scope = scope  # of the calling thread
        self.windows: deque[Window] = deque()  # that have closed
        self.current: Window | None = None
        self.allocations_before = 0  # the current window
        self.is_allowed = True
        self.has_run = self.is_asked_to_close = self.has_refused_thread = False
        self.rest_until = 0.0
        self.latest_mark, self.latest_mark_s = 0, 0.0
        self.tend_soon = OnMainThread(patches, "the operators", self.tend)
        for module, names in STARTERS.items():
            for name in names:
                patches.precede(sys.modules.get(module), name, self.make_way)
        patches.on_removal(self.stop)

    def refuse(self, reason: str) -> None:
        if self.is_allowed:
            self.stop()
            self.manifest.warn(f"no operators{' from here on' * self.has_run}, as {reason}")

    def stop(self) -> None:
        self.is_allowed = False
        self.close()

    def make_way(self, *_: object, **__: object) -> None:
        self.refuse("the job uses PyTorch's profiler itself")

    def allocations(self) -> int:
        return sum(reading.allocations for reading in self.counters.read_all())

    def is_in_backward(self) -> bool:
        return bool(self.torch._C._current_graph_task_id() >= 0)

    def is_in_operator(self) -> bool:
        """A Python autograd Function is one, and shows by turning forward gradients off."""
        has_forward_gradients = self.torch._C._is_fwd_grad_enabled()
        return not has_forward_gradients and not self.torch.is_inference_mode_enabled()

    def open(self, is_news: bool) -> None:
        """Unless it `is_news`, only if earlier windows have taken no more than their share of the
        time. A mark must follow."""
        if self.current or not self.is_allowed or self.is_in_backward():
            return
        began = time.monotonic()
        if not is_news and began < self.rest_until:
            return
        try:
            if not is_main_thread():
                if not self.has_refused_thread:
                    self.has_refused_thread = True
                    self.manifest.warn("no operators for passes outside the main thread")
            elif self.torch._C._autograd._profiler_enabled():
                self.make_way()
            elif native.has_other_cuda_tool() or "KINETO_USE_DAEMON" in os.environ:
                self.refuse("another tool profiles the job")
            elif not self.is_in_operator():
                self.start_profiler()
                self.rest(time.monotonic() - began if self.has_run else 0)
                self.has_run = True
        except Exception as error:
            self.fail(error)

    def start_profiler(self) -> None:
        autograd, kinds = self.torch._C._autograd, self.torch._C._profiler
        with_shapes = with_memory = True
        config = kinds.ProfilerConfig(
            kinds.ProfilerState.KINETO, with_shapes, with_memory, False, False, False,
            kinds._ExperimentalConfig(),
        )
        activities = {kinds.ProfilerActivity.CPU}
        is_silenced = LOG_LEVEL not in os.environ and not self.has_run
        try:
            if is_silenced:
                os.putenv(LOG_LEVEL, SILENT)
            with native.cupti_lent():
                autograd._prepare_profiler(config, activities)
        finally:
            if is_silenced:
                os.unsetenv(LOG_LEVEL)
        # Not the job's own ranges, which may outlast a window.
        scopes = {kinds.RecordScope.FUNCTION, kinds.RecordScope.BACKWARD_FUNCTION}
        self.allocations_before, self.is_asked_to_close = self.allocations(), False
        bait = [] if self.has_run else [self.torch.UntypedStorage(1, device="cpu")]
        autograd._enable_profiler(config, activities, scopes)
        self.current = Window(self.journal.next_serial())
        if bait:
            self.free_in_silence(bait)
        _thread.start_new_thread(self.watch, (self.current,))

    def free_in_silence(self, bait: list[object]) -> None:
        """PyTorch logs a notice at the first and at every thousandth free of host memory that is
        older than the window. This spends the first, with the log turned down."""
        with suppress(OSError, ValueError):
            library = ctypes.CDLL(self.torch._C.__file__)
            level = ctypes.c_int.in_dll(library, "FLAGS_caffe2_log_level")
            usual, level.value = level.value, max(level.value, ERRORS_ONLY)
            bait.clear()
            level.value = usual

    def fail(self, error: Exception) -> None:
        first_line = str(error).partition("\n")[0]
        self.refuse(f"this PyTorch's profiler is not supported ({first_line})")

    def rest(self, cost_s: float) -> None:
        self.rest_until = max(self.rest_until, time.monotonic()) + cost_s / SHARE

    def close(self) -> None:
        """If it cannot be done here, the main thread does it as soon as it can."""
        window = self.current
        if not window:
            return
        self.is_asked_to_close = True
        if self.is_in_backward():
            return
        if not is_main_thread():
            self.tend_soon()
            return
        # `tend` may come between any two instructions here, and close the window itself.
        if not window.closing.acquire(blocking=False):
            return
        try:
            try:
                window.last_serial = self.journal.next_serial()
                window.result = self.torch._C._autograd._disable_profiler()
                window.allocations = self.allocations() - self.allocations_before
                self.windows.append(window)
            finally:
                self.current = None
            self.journal.mark(self.scope())
            self.rest(window.allocations * ALLOCATION_COST_S)
            while sum(kept.allocations + 1 for kept in self.windows) > KEPT:
                self.windows.popleft()
            if sum(kept.allocations + 1 for kept in self.windows if kept.result) > MOST_UNREAD:
                self.read_windows()
        except Exception as error:
            self.fail(error)

    def close_for_dump(self) -> None:
        """The main thread may be stuck in native code, and the dump then lacks this window."""
        self.close()
        deadline = time.monotonic() + PATIENCE_S
        while self.current and not is_main_thread() and time.monotonic() < deadline:
            time.sleep(0.01)

    def read_windows(self) -> list[Window]:
        windows = list(self.windows)
        try:
            for window in windows:
                window.read(self.torch)
        except Exception as error:
            self.windows.clear()
            self.fail(error)
            return []
        return windows

    def watch(self, window: Window) -> None:
        """Between passes the job's own code runs for any time, and meets no hook of ours."""
        while self.current is window:
            time.sleep(TEND_PERIOD_S)
            self.tend_soon()

    def tend(self) -> None:
        if not self.current or self.scope().phase in ("backward", "recompute"):
            return
        now, mark = time.monotonic(), self.journal.marks[-1][0]
        if mark != self.latest_mark or self.scope().phase:
            self.latest_mark, self.latest_mark_s = mark, now
        if (
            self.is_asked_to_close
            or now - self.latest_mark_s > IDLE_S
            or mark - self.current.first_serial > KEPT
            or self.allocations() - self.allocations_before > MOST_ALLOCATIONS
        ):
            self.close()

    def set_recording(self, is_on: bool) -> None:
        """Off for compiled code, whose tracing would fill the window with made-up operators."""
        if is_main_thread() and (self.has_run if is_on else self.current):
            self.torch._C._autograd._enable_record_function(is_on)
