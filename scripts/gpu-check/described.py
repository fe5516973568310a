#!/usr/bin/env python3
"""How much of a recording's peak has an operator, a shape and a type: described.py FOLDER...

It reads the snapshots themselves, so no name is carried over from another step. Libraries' scratch
and workspaces are left out. Weights that were made before the first call have no operator, so the
first figure is of the bytes made since, and the second, of shapes and types, is of all.
"""

from __future__ import annotations

import pickle
import sys
from pathlib import Path
from typing import Any

ROLE, SHAPE, MAKER, CALL = 1, 5, 7, 8
# cuBLAS takes its workspace within the first product, and keeps it.
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot")


def blocks_at_peak(snapshot: Any) -> list[tuple[int, int, int]]:
    """The position, size and name of each. Of equal peaks, the first."""
    trace = snapshot["device_traces"][0]
    changes = {"alloc": 1, "free_requested": -1}
    level = peak = position_of_peak = 0
    for position, entry in enumerate(trace):
        level += changes.get(entry["action"], 0) * entry.get("size", 0)
        if level > peak:
            peak, position_of_peak = level, position
    live = {
        block["address"]: (-1, block["requested_size"], block.get("gpumem_name", 0))
        for segment in snapshot["segments"]
        for block in segment["blocks"]
        if block["state"] == "active_allocated"
    }
    for entry in reversed(trace[position_of_peak + 1:]):
        if entry["action"] == "alloc":
            live.pop(entry["addr"], None)
        elif entry["action"] == "free_requested":
            live[entry["addr"]] = -1, entry["size"], entry.get("gpumem_name", 0)
    for position, entry in enumerate(trace[: position_of_peak + 1]):
        if entry["action"] == "alloc" and entry["addr"] in live:
            live[entry["addr"]] = position, entry["size"], entry.get("gpumem_name", 0)
    return list(live.values())


def shares(snapshot: Any) -> tuple[float, float]:
    names = [[""] * (CALL + 1), *snapshot["gpumem_names"]["names"]]
    makers = (names[entry.get("gpumem_name", 0)][MAKER] for entry in snapshot["device_traces"][0])
    first_call = next((position for position, maker in enumerate(makers) if maker), 0)
    total = typed = made = described = 0
    for position, size, number in blocks_at_peak(snapshot):
        name = names[number]
        if name[ROLE] in ("scratch", "workspace") or (name[MAKER] in PRODUCTS and not name[SHAPE]):
            continue
        total += size
        typed += size * bool(name[SHAPE])
        if position >= first_call:
            made += size
            described += size * bool(name[SHAPE] and name[MAKER])
    return described / max(made, 1), typed / max(total, 1)


if __name__ == "__main__":
    for folder in sys.argv[1:] or sys.exit(__doc__):
        # The highest step's snapshot, where there is one, has the longer name.
        path = max(Path(folder).glob("snapshot-*.pickle"), key=lambda path: len(path.name))
        print("{}: {:.2%} {:.2%}".format(folder, *shares(pickle.loads(path.read_bytes()))))
