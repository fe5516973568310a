"""Has a recorded process dump before another of the job's processes kills it."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from typing import Any, Callable, Iterator, TextIO

from .manifest import host_name, start_ticks

PATIENCE_S = 15  # a full ring takes about a third of that


def entries_of(manifest: TextIO) -> Iterator[Any]:
    """The new ones of this host."""
    for line in iter(manifest.readline, ""):
        with suppress(ValueError):
            entry = json.loads(line)
            if entry.get("host") == host_name():
                yield entry


def is_running(process: Any) -> bool:
    with suppress(OSError):
        return bool(start_ticks(process["pid"]) == process["start_ticks"])
    return False


def is_hit(pid: int, target: int) -> bool:
    """`target` is as kill(2) takes it."""
    return pid == target if target > 0 else os.getpgid(pid) == (-target or os.getpgrp())


def dump_before_kill(path: str, target: int, kill: Callable[[int, int], None]) -> None:
    with open(path, encoding="utf-8", errors="replace") as manifest:
        asked = {}
        for entry in entries_of(manifest):
            if entry["event"] == "process" and "urgent_signal" in entry:
                asked[entry["pid"]] = entry
            elif entry["event"] == "stopped":
                asked.pop(entry["pid"], None)
        asked = {pid: asked[pid] for pid in asked if is_running(asked[pid]) and is_hit(pid, target)}
        for pid, process in asked.items():
            kill(pid, process["urgent_signal"])
        deadline = time.monotonic() + PATIENCE_S
        while any(map(is_running, asked.values())) and time.monotonic() < deadline:
            time.sleep(0.01)
            for entry in entries_of(manifest):
                if entry["event"] in ("answered", "stopped"):
                    asked.pop(entry["pid"], None)
