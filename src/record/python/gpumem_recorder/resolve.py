"""Lays the journal and the profiler's windows over a snapshot's history, and writes in the names.

docs/formats.md gives the keys that are added. A label counts only for a block that was live at its
address, with the size of its storage, so that a lost event costs a name and gives no wrong one.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import deque
from itertools import accumulate
from operator import itemgetter
from typing import Any, Dict, NamedTuple, Sequence

from .journal import DROPPING_WORKSPACES, OUTSIDE, UPDATING, Journal, Label, Scope
from .patches import FOLDER
from .profiles import MOST_OPERANDS, Seen, View, Window
from .sources import source_lines
from .tree import Tree

VERSION = 1
MOST_CHARACTERS = 100  # of a text; the reader takes 400 bytes
# Of a block's labels, one with the first of these roles counts. Weights and state belong to their
# owner, and the rest to their maker.
OWNED = ("parameter", "frozen", "buffer", "gradient", "new_gradient", "state", "master")
ROLES = (*OWNED, "cache", "input", "saved", "operand", "output", "read")
RANKS = {role: rank for rank, role in enumerate(ROLES)}
# FSDP gives a weight its memory back by resizing the storage, which is no operator.
RESIZERS = {"alloc_storage", "_alloc_storage", "_resize_"}
Record = Dict[str, Any]  # an event or a block of the snapshot


class Evidence(NamedTuple):
    journal: Journal
    windows: list[Window]
    backward_ends: list[int]  # serials


class Block:
    __slots__ = ("record", "size", "scope", "labels", "made", "operands", "number")

    def __init__(self, record: Record | None, scope: Scope = OUTSIDE) -> None:
        self.record = record  # None for one older than the trace, until that is found
        self.size = record["size"] if record else 0
        self.scope = scope
        self.labels: list[Label] = []
        self.made: Seen | None = None
        self.operands: Sequence[Block | None] = ()
        self.number = 0  # of its name


def fills(label: Label) -> bool:
    return bool(math.prod(label.shape) * label.dtype.itemsize == label.size)


def match_windows(
    device: int, trace: list[Record], serials: list[int], windows: list[Window]
) -> dict[int, Seen]:
    """By position in the trace. A window's allocations stand there in the same order, among those
    of other threads. If they do not all, the ring has lost its start, and it gives nothing."""
    latest = list(accumulate(serials, max))
    matches = {}
    for window in windows:
        waiting = deque(block for block in window.made if block.device == device)
        found = {}
        first = bisect_left(latest, window.first_serial)
        for position in range(first, bisect_left(latest, window.last_serial)):
            entry = trace[position]
            if waiting and entry["action"] == "alloc" and entry["addr"] == waiting[0].address:
                if entry["size"] <= waiting[0].size:
                    found[position] = waiting.popleft()
        if not waiting:
            matches.update(found)
    return matches


def labels_of(device: int, evidence: Evidence) -> deque[Label]:
    """With those that tell how an operator read a block that is older than its window."""
    labels = [Label(*label) for label in list(evidence.journal.labels) if label[1] == device]
    for window in evidence.windows:
        for block in window.older:
            size, shape, dtype = block.view
            if block.device == device and size:
                place = window.first_serial, device, block.address, size
                labels.append(Label(*place, "read", -1, "", "", shape, dtype))
    return deque(sorted(labels, key=itemgetter(0)))


def blocks_of(device: int, snapshot: Any, evidence: Evidence) -> list[Block]:
    """Each block that has a scope, a maker or a label; an operand comes before what it made."""
    journal, trace = evidence.journal, snapshot["device_traces"][device]
    scopes = {mark[0]: mark[1] for mark in list(journal.marks)}
    serials = list(journal.serials(device, trace))
    matches = match_windows(device, trace, serials, evidence.windows)
    labels, ends = labels_of(device, evidence), deque(evidence.backward_ends)
    live: dict[int, Block | Record | None] = {}  # by address; a bare record until it needs more
    older: dict[int, Block] = {}  # at addresses that the trace has not touched yet
    blocks: list[Block] = []
    latest = stale = 0

    def block_at(address: int) -> Block | None:
        if address not in live and address not in older:
            blocks.append(older.setdefault(address, Block(None)))
        found = live.get(address, older.get(address))
        if isinstance(found, dict):
            found = live[address] = Block(found)
            blocks.append(found)
        return found

    def drop_labels(until: int) -> None:
        while labels and labels[0].serial <= until:
            labels.popleft()

    def apply_labels(until: float) -> None:
        while labels and labels[0].serial <= until:
            label = labels.popleft()
            if block := block_at(label.address):
                block.labels.append(label)

    for position, (entry, serial) in enumerate(zip(trace, serials)):
        if serial > latest:
            if not latest:
                drop_labels(serial)  # they may be about blocks that were gone before the trace
            apply_labels(serial)
            while ends and ends[0] <= serial:
                stale = ends.popleft()  # a failed pass leaves its stamp on autograd's thread
            latest = serial
        if entry["action"] == "alloc":
            scope = scopes.get(serial, OUTSIDE) if serial > stale else OUTSIDE
            made, born = matches.get(position), None
            if scope.phase or made:
                born = Block(entry, scope)
                born.made, born.operands = made, [*map(block_at, made.operands)] if made else ()
                blocks.append(born)
            live[entry["addr"]] = born or entry
            older.pop(entry["addr"], None)
        elif entry["action"] == "free_requested":
            if scopes.get(serial) is DROPPING_WORKSPACES and (block := block_at(entry["addr"])):
                block.scope = DROPPING_WORKSPACES
            if block := older.pop(entry["addr"], None):
                block.record, block.size = entry, entry["size"]
            live[entry["addr"]] = None
    if not latest:
        drop_labels(journal.dump_serial)
    apply_labels(math.inf)
    for segment in snapshot["segments"]:
        for record in segment["blocks"] if segment["device"] == device else ():
            if record["state"] == "active_allocated" and record["address"] in older:
                block = older[record["address"]]
                block.record, block.size = record, record["requested_size"]
    return blocks


def common_module(tree: Tree, modules: set[int]) -> int:
    if len(modules) == 1 or -1 in modules:
        return min(modules)
    lineages = [list(tree.entries[module].lineage()) for module in modules]
    shared = set(lineages[0]).intersection(*lineages)
    return next((entry.number for entry in lineages[0] if entry in shared), -1)


def functions_of(block: Block, most: int | None = None) -> list[str]:
    """Those in its stack, innermost first."""
    return [frame["name"] for frame in (block.record or {}).get("frames", ())[:most]]


def scope_of(block: Block) -> Scope:
    scope, made = block.scope, block.made
    if made and scope.phase == "backward" and made.has_graph and not scope.has_grad:
        return Scope(scope.module, "recompute", "", True)  # between a checkpoint's modules
    if made and not scope.phase and any("clip_grad" in name for name in functions_of(block)):
        return UPDATING
    return scope


def describe(block: Block, scope: Scope, tree: Tree) -> tuple[Any, ...]:
    """Its module, role, tensor and operator, and a tensor in it."""
    module, phase, op, _ = scope
    is_computed = phase in ("forward", "recompute")
    labels = [
        label
        for label in block.labels
        if label.size == block.size
        and not (label.role == "input" and is_computed)
        and not (label.role == "new_gradient" and not fills(label))  # a part of one is copied
    ]
    if not labels:
        return module, "scratch" if block.made and block.made.is_scratch else "", "", op, None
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
    elif role == "read" or (role == "output" and first.module != module):
        role = ""
    return module, role, tensor, op, whole or first


def form_of(block: Block, label: Label | None) -> tuple[str, str]:
    """Its shape and type. One that no tensor fills is flat."""
    views = [View(math.prod(label.shape) * label.dtype.itemsize, *label[-2:])] if label else []
    if block.made and block.made.view.size:
        views.append(block.made.view)
    if not views:
        return "", ""
    view = next((view for view in views if view.size == block.size), None)
    dtype = (view or views[0]).dtype
    shape = list(view.shape) if view else [block.size // dtype.itemsize]
    return str(shape), str(dtype).rpartition(".")[2]


def name_of(block: Block, tree: Tree) -> tuple[object, ...] | None:
    """A row of the list `names`. Its operands have their numbers already."""
    scope, made = scope_of(block), block.made
    if scope is DROPPING_WORKSPACES:
        module, role, tensor, op, label = -1, "workspace", "", "", None
    else:
        module, role, tensor, op, label = describe(block, scope, tree)
    if not (role or label or made or scope.phase):
        return None
    maker = call = ""
    if scope.phase and RESIZERS.intersection(functions_of(block, 1)):
        maker = call = "resize_"
    elif made:
        maker = made.maker
        call = (made.function if scope.phase == "backward" else "") or made.call or maker
    operands = [operand.number if operand else 0 for operand in block.operands]
    operands += [0] * (MOST_OPERANDS - len(operands))
    grad = int(scope.has_grad) if scope.phase in ("forward", "recompute") else -1
    shape, dtype = form_of(block, label)
    return module, role, scope.phase, tensor, op, shape, dtype, maker, call, *operands, grad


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


def add_names(snapshot: Any, evidence: Evidence, tree: Tree, sees_all_calls: bool) -> None:
    numbers: dict[tuple[object, ...], int] = {}
    named = []
    for device in range(len(snapshot["device_traces"])):
        for block in blocks_of(device, snapshot, evidence):
            if block.record and (name := name_of(block, tree)):
                block.number = numbers.setdefault(name, len(numbers) + 1)
                named.append((block.record, block.number))
    snapshot["gpumem_names"] = {
        "version": VERSION,
        "modules": [cut(row) for row in tree.rows(sees_all_calls)],
        "names": [cut(name) for name in numbers],
        "lines": source_lines(remove_own_frames(snapshot), MOST_CHARACTERS),
    }
    for record, number in named:  # last, so that a failure leaves no number without its name
        record["gpumem_name"] = number
