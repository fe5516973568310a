"""The text of the user's own lines in a snapshot's stacks."""

from __future__ import annotations

import linecache
import os
import re
import time
from typing import Any

from .manifest import start_ticks
from .native import mask_secrets

LIBRARY = re.compile(r"/(site|dist)-packages/|/lib/python[\d.]+t?/|/torchinductor_")
MOST_LINES = 20_000


def process_start_s() -> float:
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + start_ticks() / os.sysconf("SC_CLK_TCK")


def is_as_it_ran(file: str, started_s: float) -> bool:
    """People edit a script while it runs. A notebook's cell is no file, and lives in linecache."""
    try:
        # A process's start is known to a tick of the clock, and Python takes longer to start.
        return os.stat(file).st_mtime <= started_s + 1 / os.sysconf("SC_CLK_TCK")
    except (OSError, ValueError):
        return True


def source_lines(frames: list[dict[str, Any]], most_characters: int) -> list[list[object]]:
    """As docs/formats.md gives the list `lines`."""
    places = sorted({(frame["filename"], frame["line"]) for frame in frames})
    started_s = process_start_s()
    files = {
        file
        for file in {place[0] for place in places}
        if (file.endswith(".py") or file in linecache.cache)
        and not LIBRARY.search(file)
        and is_as_it_ran(file, started_s)
    }
    places = [place for place in places if place[0] in files][:MOST_LINES]
    texts = mask_secrets(linecache.getline(*place).strip() for place in places)
    return [[*place, text[:most_characters]] for place, text in zip(places, texts) if text]
