"""How the calls of modules reach the recorder, and the tensors among their arguments."""

from __future__ import annotations

import math
from itertools import islice
from typing import Any, Iterable, Iterator, NamedTuple

from .patches import Diversion

MOST_SHAPES = 4  # of a module's inputs, and of its outputs
MOST_ITEMS = 512  # of one list or dict; enough for a cache with an item for each layer


def call_module(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Stands in for Module.__call__. Global forward hooks would change the job's stacks, show no
    keyword arguments, and make PyTorch warn about torch.compile."""
    namer: Any = "the diversion's target"
    call = result = None
    try:
        call = namer.enter(module, arguments, keywords)
        result = namer.undiverted(module, *arguments, **keywords)
        return result
    except BaseException as error:
        namer.pass_on(error)
        raise
    finally:
        if call:
            namer.leave(call, arguments, keywords, result)


def leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """What lies in lists, tuples and dicts, with the keys that lead there."""
    if depth and isinstance(value, (dict, list, tuple)):
        items = dict.items(value) if isinstance(value, dict) else enumerate(value[:MOST_ITEMS])
        for _, (key, item) in zip(range(MOST_ITEMS), items):
            yield from leaves(item, f"{name}.{key}" if name else str(key), depth - 1)
    else:
        yield name, value


def items_of(value: Any) -> Iterable[Any]:
    if isinstance(value, (list, tuple)):
        return value[:MOST_ITEMS]
    return islice(dict.values(value), MOST_ITEMS) if isinstance(value, dict) else ()


class ModelCall(NamedTuple):
    """A call of a module with weights, from outside any other."""

    module: int
    has_grad: bool
    shapes: list[tuple[int, ...]]  # of its first inputs


def elements_of(call: ModelCall) -> int:
    return math.prod(call.shapes[0]) if call.shapes else 0


def tensors_in(value: Any, plain: tuple[type, ...]) -> list[Any]:
    """Only those of the plain types: the shape of a fake tensor may be a symbol."""
    if type(value) in plain:
        return [] if value.is_nested else [value]
    found = []
    for outer in items_of(value):
        if type(outer) in plain:
            found.append(outer)
        elif outer is not None:
            found += [item for item in items_of(outer) if type(item) in plain]
    return [tensor for tensor in found[:MOST_SHAPES] if not tensor.is_nested]


class Calls(Diversion):
    """The diversion of modules' calls, which is also off during a pass without names."""

    def __init__(self, method: Any, target: object) -> None:
        super().__init__(method, call_module, target)
        self.is_applied = False
        self.pauses: list[None] = []  # a counter that threads can share

    def apply(self) -> None:
        self.is_applied = True
        if not self.pauses:
            super().apply()

    def revert(self) -> None:
        self.is_applied = False
        super().revert()

    def pause(self) -> None:
        self.pauses.append(None)
        self.method.__code__ = self.original

    def resume(self) -> None:
        self.pauses.pop()
        if self.is_applied and not self.pauses:
            self.method.__code__ = self.code
