"""The part of `gpumem-analyze record` that runs inside the job's Python processes.

This file only waits for the job to import PyTorch or to kill a process. It is loaded by every
interpreter, so it imports nothing that is not loaded already.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Mapping, Sequence


class ImportWatcher:
    """Finds one module as the other finders would, and calls `then` once it has loaded."""

    def __init__(self, name: str, then: Callable[[ModuleType], object]) -> None:
        self.name = name
        self.then = then
        self.searching = False
        if name in sys.modules:
            then(sys.modules[name])
        else:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            self.follow(spec.loader)
        return spec

    def follow(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_tell(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self.name and self in sys.meta_path:
                self.cancel()
                self.then(module)

        loader.exec_module = execute_and_tell

    def cancel(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


def offer_own_cupti() -> None:
    """Names the CUPTI that came with this interpreter's packages to the injection library.

    A job that starts CUDA before it imports PyTorch would otherwise get the toolkit's copy, which
    the linker then hands to PyTorch in place of the release that it was built for.
    """
    for entry in sys.path:
        vendor = os.path.join(entry, "nvidia")
        try:
            folders = [os.path.join(vendor, part, "lib") for part in sorted(os.listdir(vendor))]
            for folder in filter(os.path.isdir, folders):
                for name in sorted(os.listdir(folder)):
                    if name.startswith("libcupti.so"):
                        os.putenv("GPUMEM_RECORD_CUPTI", os.path.join(folder, name))
                        return
        except OSError:
            continue


def settings_in(environment: Mapping[str, str]) -> dict[str, str]:
    """The GPUMEM_RECORD_ variables that `record` sets, by the rest of their names in lower case."""
    prefix = "GPUMEM_RECORD_"
    return {
        name[len(prefix):].lower(): value
        for name, value in environment.items()
        if name.startswith(prefix)
    }


def watch_kills(manifest: str) -> None:
    """A server ends its workers with SIGKILL, often from a process without PyTorch. subprocess,
    multiprocessing and psutil all do it through these two functions."""
    plain_kill, plain_killpg, sigkill = os.kill, os.killpg, 9

    def before(target: int, number: int) -> None:
        if number == sigkill:
            try:
                from .workers import dump_before_kill

                dump_before_kill(manifest, target, plain_kill)
            except Exception:
                pass  # the kill goes ahead, and `record` says that the snapshot is missing

    def kill(pid: int, number: int) -> None:
        before(pid, number)
        plain_kill(pid, number)

    def killpg(group: int, number: int) -> None:
        before(-group, number)
        plain_killpg(group, number)

    for function in (kill, killpg):
        function.__module__, function.__qualname__ = "os", function.__name__  # for pickle
        setattr(os, function.__name__, function)


def install() -> None:
    offer_own_cupti()
    settings = settings_in(os.environ)  # now, as the job may clear its environment
    watch_kills(settings["manifest"])

    def attach(torch: ModuleType) -> None:
        from .session import WholeProcess

        WholeProcess(torch, settings)

    ImportWatcher("torch", attach)
