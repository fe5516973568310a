"""Compares what the analyzer says of each block with the notes of truth.py."""

from __future__ import annotations

import json
import pickle
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# What these make for themselves, and no module holds, serves the exchange between ranks.
EXCHANGES = ("torch/nn/parallel/distributed.py", "torch/distributed/fsdp/")
# With these FSDP makes room for a layer's whole weights, also ahead of the layer's hooks.
GATHERS = ("_alloc_storage", "alloc_storage")
OF_NO_MODULE = ("workspace", "inputs")


@dataclass
class Block:
    size: int
    born: int
    phase: str
    maker: str | None
    file: str
    died: float = float("inf")
    category: str | None = None
    owners: set[str | None] = field(default_factory=set)
    is_kept: bool = False

    def true_category(self) -> str:
        if self.category:
            return self.category
        if any(part in self.file for part in EXCHANGES):
            return "communication"
        return "activations" if self.is_kept else "temporaries"

    def true_module(self) -> str | None:
        """A flat buffer belongs to the module that holds all its parts."""
        paths = [owner.split(".") for owner in self.owners if owner is not None]
        if not paths:
            return self.maker
        shared = [len(set(level)) == 1 for level in zip(*paths)] + [False]
        return ".".join(paths[0][: shared.index(False)])


class Replay:
    def __init__(self) -> None:
        self.live: dict[int, Block] = {}
        self.running: list[str] = []
        self.node: str | None = None
        self.phase = "setup"

    def keep(self, *phases: str) -> None:
        for block in self.live.values():
            block.is_kept |= block.phase in phases

    def take(self, kind: str, *facts: Any) -> None:
        if kind == "holds":
            for path, address in facts[1]:
                block = self.live.get(address)
                if block and block.category in (None, facts[0]):
                    block.category = facts[0]
                    block.owners.add(path)
        elif kind == "enter":
            self.running.append(facts[0])
            self.phase = "recompute" if self.phase in ("backward", "recompute") else "forward"
        elif kind == "leave":
            self.running.pop()
            if not self.running:
                self.keep(self.phase)
                self.phase = "backward" if self.phase == "recompute" else "loss"
        elif kind == "node":
            self.node = facts[0]
        else:
            if kind == "backward":
                self.keep("forward", "loss")
            self.phase, self.node = kind, None

    def blocks(self, trace: list[dict[str, Any]], notes: deque[list[Any]]) -> list[Block]:
        blocks, clock = [], 0
        for event, entry in enumerate([*trace, {"action": "the end"}]):
            while notes and notes[0][0] <= clock:
                self.take(*notes.popleft()[1:])
            if entry["action"] == "alloc":
                maker = self.running[-1] if self.running else self.node
                frame = next(iter(entry["frames"]), {"filename": "", "name": ""})
                blocks.append(Block(entry["size"], event, self.phase, maker, frame["filename"]))
                if any(inner["name"] in GATHERS for inner in entry["frames"][:2]):
                    blocks[-1].category = "parameters"
                self.live[entry["addr"]] = blocks[-1]
            elif entry["action"] == "free_requested":
                block = self.live.pop(entry["addr"])
                block.died = event
                if self.phase == "workspaces":
                    block.category = "workspace"
            clock += entry["action"] in ("alloc", "free_requested")
        return blocks


def true_blocks(folder: Path) -> list[Block]:
    with open(next(folder.glob("snapshot-*")), "rb") as file:
        trace = pickle.load(file)["device_traces"][0]
    return Replay().blocks(trace, deque(json.loads(folder.with_suffix(".truth").read_text())))


def peak_of(blocks: list[Block], first_event: int) -> int:
    changes = [(block.born, block.size) for block in blocks]
    changes += [(int(block.died), -block.size) for block in blocks if block.died < float("inf")]
    total, most, peak = 0, 0, 0
    for event, change in sorted(changes):
        total += change
        if total > most and event >= first_event:
            most, peak = total, event
    return peak


def shares(blocks: list[Block], rows: list[Any], event: int) -> tuple[float, float, Counter[str]]:
    """Of the bytes live after the event: those with the right category, those with the right
    module, and the mistakes."""
    said = {row["alloc_event"]: row for row in rows}
    live = [block for block in blocks if block.born <= event < block.died]
    wrong: Counter[str] = Counter()
    for block in live:
        row = said[block.born]
        category, module = row["category"].partition("/")[0], row["module"]
        if category != block.true_category():
            wrong[f"category {category} for {block.true_category()} ({row['rule']})"] += block.size
        module = None if module is None or module.startswith("(") else module
        if module and module[0].isupper() and "." not in module and "#" not in module:
            module = ""  # the model itself goes by its class
        if module != block.true_module() and block.category not in OF_NO_MODULE:
            wrong[f"module {module} for {block.true_module()}"] += block.size
    totals = {
        "category": sum(block.size for block in live),
        "module": sum(block.size for block in live if block.category not in OF_NO_MODULE),
    }
    right = [
        1 - sum(size for mistake, size in wrong.items() if mistake.startswith(what)) / total
        for what, total in totals.items()
    ]
    return right[0], right[1], wrong
