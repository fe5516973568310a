"""Changes to PyTorch and Python that can be taken back, for a while or for good.

Taking one back never undoes what the job has put on top of it since.
"""

from __future__ import annotations

import ctypes
import functools
import os
from types import FunctionType, TracebackType
from typing import Any, Callable, MutableMapping

from .manifest import Manifest

FOLDER = os.path.dirname(__file__) + os.sep
ABSENT = object()
# In a function for Diversion, this constant stands for its target.
TARGET = "the diversion's target"
PENDING: dict[int, object] = {}  # keeps alive what Python holds only by its address


class Patch:
    def apply(self) -> None:
        raise NotImplementedError

    def revert(self) -> None:
        raise NotImplementedError


class Attribute(Patch):
    def __init__(self, owner: Any, name: str, value: object) -> None:
        self.owner, self.name, self.value = owner, name, value
        self.original = vars(owner).get(name, ABSENT)  # absent if a class inherits it

    def apply(self) -> None:
        if vars(self.owner).get(self.name, ABSENT) is self.original:
            setattr(self.owner, self.name, self.value)

    def revert(self) -> None:
        if vars(self.owner).get(self.name) is not self.value:
            return
        if self.original is ABSENT:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, self.original)


class Hook(Patch):
    """An entry in one of PyTorch's tables of global hooks."""

    def __init__(self, table: MutableMapping[object, object], hook: object) -> None:
        self.table, self.hook = table, hook

    def apply(self) -> None:
        self.table[id(self)] = self.hook

    def revert(self) -> None:
        self.table.pop(id(self), None)


class Diversion(Patch):
    """Gives a method another function's code, which runs with the method's globals.

    This can be switched at every step. Setting an attribute of a base class cannot: Python then
    forgets what it knows of each subclass, and nn.Module has hundreds.
    """

    def __init__(self, method: Any, replacement: Callable[..., Any], target: object) -> None:
        self.method, self.original = method, method.__code__
        self.undiverted = FunctionType(method.__code__, method.__globals__)
        code = replacement.__code__
        constants = tuple(target if value == TARGET else value for value in code.co_consts)
        self.code = code.replace(co_consts=constants)

    def apply(self) -> None:
        self.method.__code__ = self.code

    def revert(self) -> None:
        self.method.__code__ = self.original


def hide_own_frames(error: BaseException) -> None:
    """The job's tracebacks should read as they do without the recorder."""
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith(FOLDER):
            kept.append(entry)
        entry = entry.tb_next
    for entry, inner in zip(kept, [*kept[1:], None]):
        if entry.tb_next is not inner:
            entry.tb_next = inner
    error.__traceback__ = kept[0] if kept else None


class OnMainThread:
    """Any thread may call this, to have the main thread run a hook between two instructions.

    Python takes a C function for that. PyObject_IsTrue is one that calls __bool__ and, unlike a
    callback of ctypes, lets a KeyboardInterrupt through.
    """

    def __init__(self, patches: Patches, what: str, hook: Callable[[], None]) -> None:
        self.patches, self.what, self.hook = patches, what, hook
        self.python = ctypes.PyDLL(None)

    def __call__(self) -> None:
        if id(self) not in PENDING:
            PENDING[id(self)] = self
            if self.python.Py_AddPendingCall(self.python.PyObject_IsTrue, ctypes.py_object(self)):
                del PENDING[id(self)]

    def __bool__(self) -> bool:
        PENDING.pop(id(self), None)
        self.patches.call(self.what, self.hook, (), {})
        return False


class Patches:
    """Everything that one recording has changed."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.undoings: list[Callable[[], object]] = []
        self.is_removed = False
        self.set_eval_frame: Callable[[object], object] = lambda _: None  # Dynamo's, once loaded
        # Functions that Dynamo is to pass over.
        self.untraced: list[Any] = [Patches.call, OnMainThread.__bool__]

    def add(self, patch: Patch) -> None:
        patch.apply()
        self.on_removal(patch.revert)

    def on_removal(self, undo: Callable[[], object]) -> None:
        self.undoings.append(undo)

    def call(self, what: str, hook: Callable[..., None], arguments: Any, keywords: Any) -> None:
        """Runs a hook where Dynamo does not see it, and where it cannot raise into the job."""
        prior = self.set_eval_frame(None)
        try:
            with self.manifest.warning_on_failure(f"cannot follow {what}"):
                if not self.is_removed:
                    hook(*arguments, **keywords)
        finally:
            self.set_eval_frame(prior)

    def precede(self, owner: Any, name: str, hook: Callable[..., None]) -> None:
        """Calls `hook` before a function, with its arguments, if this release has the function."""
        if not hasattr(owner, name):
            return
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            self.call(f"'{name}'", hook, arguments, keywords)
            return original(*arguments, **keywords)

        setattr(hooked, "gpumem_patches", self)
        self.untraced.append(hooked)
        self.add(Attribute(owner, name, hooked))

    @staticmethod
    def is_ours(function: object) -> bool:
        """Whether a recording that still runs precedes the function, from any copy of this file."""
        return not getattr(getattr(function, "gpumem_patches", None), "is_removed", True)

    def remove(self) -> None:
        self.is_removed = True
        while self.undoings:
            self.undoings.pop()()
