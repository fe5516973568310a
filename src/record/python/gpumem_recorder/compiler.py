"""Keeps the recorder out of torch.compile's sight.

Dynamo would trace a hook, guard on it, and compile again when it changes. So every patch that
compiled code could meet is taken back from the moment a compiled function is entered until it
returns, and while Dynamo traces for export or ahead of time. Dynamo then sees PyTorch as it is
without the recorder.
"""

from __future__ import annotations

import sys
import threading
from typing import Any, Callable

from . import ImportWatcher
from .patches import Attribute, Patch, Patches


class CompiledCode:
    def __init__(self, patches: Patches) -> None:
        self.patches = patches
        self.hidden: list[Patch] = []
        self.on_enter: list[Callable[[], None]] = []
        self.on_leave: list[Callable[[], None]] = []
        self.running: dict[int, int] = {}  # by thread, the id of what entered
        self.has_run = False
        patches.on_removal(ImportWatcher("torch._dynamo.eval_frame", self.follow).cancel)

    def add(self, patch: Patch) -> None:
        """Applies the patch wherever no compiled code runs."""
        self.hidden.append(patch)
        self.patches.add(patch)

    def follow(self, dynamo: Any) -> None:
        with self.patches.manifest.warning_on_failure("cannot follow torch.compile"):
            # Each wrapper of a compiled function turns Dynamo on and off with this.
            set_eval_frame = self.patches.set_eval_frame = dynamo.set_eval_frame

            def switch(callback: object) -> object:
                if callback is None and not self.running:
                    return set_eval_frame(None)
                prior = set_eval_frame(None)  # or what follows would be compiled
                try:
                    self.on_switch(callback is not None, sys._getframe(1))
                finally:
                    set_eval_frame(callback)
                return prior

            for function in (switch, *self.patches.untraced):
                dynamo.skip_code(function.__code__)
            for name in ("set_eval_frame", "_maybe_set_eval_frame"):
                if getattr(dynamo, name, None) is set_eval_frame:
                    self.patches.add(Attribute(dynamo, name, switch))
            # Every compilation runs within one of these, also where nothing turns Dynamo on.
            metrics = sys.modules.get("torch._dynamo.metrics_context")
            context = getattr(metrics, "MetricsContext", None)
            self.patches.precede(context, "__enter__", self.enter)
            self.patches.precede(context, "__exit__", self.leave_context)

    def on_switch(self, is_on: bool, frame: Any) -> None:
        """Inside compiled code Dynamo goes off and on again too, but for other frames."""
        if frame.f_code.co_name == "_maybe_set_eval_frame":
            frame = frame.f_back
        (self.enter if is_on else self.leave)(frame)

    def enter(self, entrant: object) -> None:
        thread = threading.get_ident()
        if thread not in self.running:
            self.running[thread] = id(entrant)
            self.has_run = True
            for patch in self.hidden:
                patch.revert()
            self.tell(self.on_enter)

    def leave(self, entrant: object) -> None:
        thread = threading.get_ident()
        if self.running.get(thread) == id(entrant):
            del self.running[thread]
            if not self.running and not self.patches.is_removed:
                for patch in self.hidden:
                    patch.apply()
            self.tell(self.on_leave)

    def leave_context(self, context: object, *_: object) -> None:
        if getattr(context, "_level", 1) == 1:  # it is entered again within itself
            self.leave(context)

    def tell(self, listeners: list[Callable[[], None]]) -> None:
        with self.patches.manifest.warning_on_failure("cannot follow torch.compile"):
            for listener in listeners:
                listener()
