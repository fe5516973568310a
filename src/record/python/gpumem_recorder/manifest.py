"""Appends this process's lines to the manifest, which is also how it talks to `record`."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import contextmanager, suppress
from typing import Iterator

# Each launcher's variable for the rank, and the one that tells whether there are several.
RANK_VARIABLES = (
    ("RANK", None),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def host_name() -> str:
    """Spelled as in host.h."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", os.uname().nodename)


def start_ticks(pid: int | str = "self") -> int:
    """With the pid, this names one process for good. 0 for one that has ended and is not reaped."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return 0 if fields[0] == b"Z" else int(fields[19])


def launcher_rank() -> int | None:
    for rank_variable, size_variable in RANK_VARIABLES:
        rank = os.environ.get(rank_variable, "")
        if rank.isdecimal() and (not size_variable or os.environ.get(size_variable, "1") != "1"):
            return int(rank)
    return None


class Manifest:
    def __init__(self, path: str) -> None:
        self.path = path

    def add(self, event: str, **facts: object) -> None:
        entry = {"event": event, "host": host_name(), "pid": os.getpid()}
        entry["time_us"] = time.time_ns() // 1000
        entry.update((key, value) for key, value in facts.items() if value is not None)
        # One write, so that the lines of several processes do not mix. If it fails, there is
        # nowhere to say so but the job's own output.
        with suppress(OSError):
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, json.dumps(entry, separators=(",", ":")).encode() + b"\n")
            finally:
                os.close(descriptor)

    def warn(self, message: str) -> None:
        self.add("warning", message=message)

    @contextmanager
    def warning_on_failure(self, consequence: str) -> Iterator[None]:
        """Keeps the recorder's exceptions away from the job."""
        try:
            yield
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            self.warn(f"{consequence}: {type(error).__name__}: {first_line}")
