"""Lays the journal over a snapshot's history, and writes the names into the snapshot.

docs/record.md gives the keys that are added. A label counts only for a block that was live at its
address, with the size of its storage, so that a lost event costs a name and gives no wrong one.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, Dict, Iterator

from .journal import DROPPING_WORKSPACES, OUTSIDE, Journal, Label, Scope
from .patches import FOLDER
from .sources import source_lines
from .tree import Tree

VERSION = 1
MOST_CHARACTERS = 100  # of a text; the reader takes 400 bytes
# Of a block's labels, one with the first of these roles counts. Weights and state belong to their
# owner, and the rest to their maker.
OWNED = ("parameter", "frozen", "buffer", "gradient", "new_gradient", "state", "master")
ROLES = (*OWNED, "cache", "input", "saved", "operand", "output")
RANKS = {role: rank for rank, role in enumerate(ROLES)}
Record = Dict[str, Any]  # an event or a block of the snapshot


class Block:
    __slots__ = ("record", "size", "scope", "labels")

    def __init__(self, record: Record, size: int, scope: Scope, labels: list[Label]) -> None:
        self.record, self.size, self.scope, self.labels = record, size, scope, labels


def fills(label: Label) -> bool:
    return bool(math.prod(label.shape) * label.dtype.itemsize == label.size)


def blocks_of(
    device: int, snapshot: Any, journal: Journal, backward_ends: list[int]
) -> Iterator[Block]:
    """Each block that has a scope or a label, once it has all its labels."""
    trace = snapshot["device_traces"][device]
    scopes = {mark[0]: mark[1] for mark in list(journal.marks)}
    labels = deque(Label(*label) for label in list(journal.labels) if label[1] == device)
    ends = deque(backward_ends)
    live: dict[int, Block | Record | None] = {}  # by address; a bare record until it needs more
    older: dict[int, list[Label]] = {}  # at addresses that the trace has not touched yet
    latest = stale = 0

    def drop_labels(until: int) -> None:
        while labels and labels[0].serial <= until:
            labels.popleft()

    def apply_labels(until: float) -> None:
        while labels and labels[0].serial <= until:
            label = labels.popleft()
            block = live.get(label.address)
            if isinstance(block, dict):
                block = live[label.address] = Block(block, block["size"], OUTSIDE, [])
            if block:
                block.labels.append(label)
            elif label.address not in live:
                older.setdefault(label.address, []).append(label)

    for entry, serial in zip(trace, journal.serials(device, trace)):
        if serial > latest:
            if not latest:
                drop_labels(serial)  # they may be about blocks that were gone before the trace
            apply_labels(serial)
            while ends and ends[0] <= serial:
                stale = ends.popleft()  # a failed pass leaves its stamp on autograd's thread
            latest = serial
        if entry["action"] == "alloc":
            scope = scopes.get(serial, OUTSIDE) if serial > stale else OUTSIDE
            live[entry["addr"]] = Block(entry, entry["size"], scope, []) if scope.phase else entry
            older.pop(entry["addr"], None)
        elif entry["action"] == "free_requested":
            block, live[entry["addr"]] = live.get(entry["addr"]), None
            if scopes.get(serial) is DROPPING_WORKSPACES:
                record = block.record if isinstance(block, Block) else block or entry
                yield Block(record, entry["size"], DROPPING_WORKSPACES, [])
            elif isinstance(block, Block):
                yield block
            elif entry["addr"] in older:
                yield Block(entry, entry["size"], OUTSIDE, older.pop(entry["addr"]))
    if not latest:
        drop_labels(journal.dump_serial)
    apply_labels(math.inf)
    yield from (block for block in live.values() if isinstance(block, Block))
    for segment in snapshot["segments"]:
        for record in segment["blocks"] if segment["device"] == device else ():
            if record["state"] == "active_allocated" and record["address"] in older:
                yield Block(record, record["requested_size"], OUTSIDE, older[record["address"]])


def common_module(tree: Tree, modules: set[int]) -> int:
    if len(modules) == 1 or -1 in modules:
        return min(modules)
    lineages = [list(tree.entries[module].lineage()) for module in modules]
    shared = set(lineages[0]).intersection(*lineages)
    return next((entry.number for entry in lineages[0] if entry in shared), -1)


def name_of(block: Block, tree: Tree) -> tuple[object, ...] | None:
    """A row of the list `names`."""
    if block.scope is DROPPING_WORKSPACES:
        return -1, "workspace", "", "", "", "", ""
    module, phase, op = block.scope
    is_computed = phase in ("forward", "recompute")
    labels = [
        label
        for label in block.labels
        if label.size == block.size
        and not (label.role == "input" and is_computed)
        and not (label.role == "new_gradient" and not fills(label))  # a part of one is copied
    ]
    if not labels:
        return (module, "", phase, "", op, "", "") if phase else None
    rank = min(RANKS[label.role] for label in labels)
    best = [label for label in labels if RANKS[label.role] == rank]
    first = next((label for label in best if fills(label)), best[0])
    whole = next((label for label in labels if fills(label)), None)
    role, tensor = first.role, first.tensor
    if role in OWNED:
        role, module, op = role.replace("new_", ""), first.module, ""
        whole = first if fills(first) else None
        parts = {(label.module, label.tensor) for label in best}
        if not whole and len(parts) > 1:
            module = common_module(tree, {part[0] for part in parts})
            tensor = f"({len(parts)} tensors)"
    elif role == "operand":  # which may as well be a target or a constant
        role, op = "saved" if is_computed else "", first.op
    elif role == "saved":
        op = first.op
    elif role == "output" and first.module != module:
        role = ""
    shape = list(whole.shape) if whole else [block.size // first.dtype.itemsize]
    dtype = str((whole or first).dtype).rpartition(".")[2]
    return module, role, phase, tensor, op, str(shape), dtype


def stacks_in(snapshot: Any) -> list[list[Record]]:
    """Each list of frames once; events share them."""
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    groups = (snapshot["segments"], blocks, *snapshot.get("device_traces", ()))
    stacks = (record.get("frames") for records in groups for record in records)
    return list({id(frames): frames for frames in stacks if frames}.values())


def remove_own_frames(snapshot: Any) -> list[Record]:
    """So that a step with names has the stacks of one without. Returns the frames that stay."""
    stacks = stacks_in(snapshot)
    frames: dict[int, Record] = {}
    for stack in stacks:
        frames.update(zip(map(id, stack), stack))
    own = {key for key, frame in frames.items() if frame["filename"].startswith(FOLDER)}
    for stack in stacks:
        stack[:] = [frame for frame in stack if id(frame) not in own]
    return [frame for key, frame in frames.items() if key not in own]


def remove_traces(snapshot: Any, journal: Journal) -> None:
    """Makes a snapshot that the job takes what it would be without names."""
    for trace in snapshot.get("device_traces", ()):
        journal.remove_stamps(trace)
    remove_own_frames(snapshot)


def cut(row: Any) -> list[object]:
    return [item[:MOST_CHARACTERS] if isinstance(item, str) else item for item in row]


def add_names(
    snapshot: Any, journal: Journal, tree: Tree, backward_ends: list[int], sees_all_calls: bool
) -> None:
    numbers: dict[tuple[object, ...], int] = {}
    named = []
    for device in range(len(snapshot["device_traces"])):
        for block in blocks_of(device, snapshot, journal, backward_ends):
            name = name_of(block, tree)
            if name:
                named.append((block.record, numbers.setdefault(name, len(numbers) + 1)))
    snapshot["gpumem_names"] = {
        "version": VERSION,
        "modules": [cut(row) for row in tree.rows(sees_all_calls)],
        "names": [cut(name) for name in numbers],
        "lines": source_lines(remove_own_frames(snapshot), MOST_CHARACTERS),
    }
    for record, number in named:  # last, so that a failure leaves no number without its name
        record["gpumem_name"] = number
