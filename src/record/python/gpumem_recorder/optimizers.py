"""The job's optimizers, and the ends of their steps."""

from __future__ import annotations

import gc
import weakref
from typing import Any, Callable, Iterator

from .compiler import CompiledCode
from .patches import Diversion, Patches


def instances(kind: type | tuple[type, ...]) -> Iterator[Any]:
    """Among all of Python's objects. isinstance() would run the code of proxies."""
    objects = gc.get_objects()
    kinds = {found for found in set(map(type, objects)) if issubclass(found, kind)}
    return (found for found in objects if type(found) in kinds) if kinds else iter(())


def after_step(optimizer: object) -> None:
    target: Any = "the diversion's target"
    target(optimizer)


class Optimizers:
    def __init__(
        self, torch: Any, patches: Patches, compiled: CompiledCode, on_step: Callable[[Any], None]
    ) -> None:
        self.manifest = patches.manifest
        self.on_step = on_step
        self.known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.versions: dict[int, int] = {}  # by optimizer, as compiled code was entered
        base = torch.optim.Optimizer
        for optimizer in instances(base):
            self.notice(optimizer)
        patches.precede(base, "add_param_group", self.notice)
        # Every step ends by calling this empty method. A global step hook could not be taken back
        # while PyTorch goes through the hooks, which is when --steps ends a recording.
        compiled.add(Diversion(base._optimizer_step_code, after_step, self.after_step))
        compiled.on_enter.append(self.before_compiled_code)
        compiled.on_leave.append(self.after_compiled_code)

    def notice(self, optimizer: Any, *_: object, **__: object) -> None:
        self.known[id(optimizer)] = optimizer

    def all(self) -> list[Any]:
        """A wrapper, such as Accelerate's, has no groups of its own."""
        return [found for found in self.known.values() if "param_groups" in vars(found)]

    def after_step(self, optimizer: Any) -> None:
        try:  # cheaper than `with`, which every step would pay for
            if id(optimizer) not in self.known:
                self.notice(optimizer)
            self.on_step(optimizer)
        except Exception:
            with self.manifest.warning_on_failure("cannot follow an optimizer's step"):
                raise

    @staticmethod
    def version(optimizer: Any) -> int:
        """Rises when the weights change. A few of them tell as much as all."""
        version = 0
        for group in optimizer.param_groups[:2] + optimizer.param_groups[-2:]:
            for weights in (group["params"], reversed(group["params"])):
                version += next((weight._version for weight in weights if weight.requires_grad), 0)
        return version

    def before_compiled_code(self) -> None:
        self.versions = {id(optimizer): self.version(optimizer) for optimizer in self.all()}

    def after_compiled_code(self) -> None:
        """A compiled step runs no hook, and shows only in the weights."""
        for optimizer in self.all():
            if self.version(optimizer) > self.versions.get(id(optimizer), 1 << 62):
                self.on_step(optimizer)
