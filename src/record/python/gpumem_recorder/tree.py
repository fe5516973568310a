"""The job's modules, as a list that only grows, so that a number means the same in every dump."""

from __future__ import annotations

import weakref
from operator import attrgetter
from typing import Any, Callable, Iterator, Sequence

from .journal import Journal, gpu_of

# The reader's limits are above these.
MOST_MODULES = 200_000
MOST_DEPTH = 90
# Where bitsandbytes keeps the scales of a quantized weight: on the weight, or on its module.
SCALES = """
    quant_state.absmax quant_state.code quant_state.offset quant_state.state2.absmax
    quant_state.state2.code SCB state.SCB
""".split()


class Entry:
    def __init__(self, number: int, kind: str) -> None:
        self.number, self.kind = number, kind
        self.parent: Entry | None = None
        self.name = ""
        self.parameter_count = 0
        self.is_called = False
        self.largest_call = -1  # the elements of its first input and output
        self.inputs: Sequence[Sequence[int]] = ()
        self.outputs: Sequence[Sequence[int]] = ()

    def lineage(self) -> Iterator[Entry]:
        entry: Entry | None = self
        for _ in range(MOST_DEPTH):
            if entry is not None:
                yield entry
                entry = entry.parent


def own_tensors(module: Any, table: str) -> list[tuple[str, Any]]:
    found = vars(module).get(table)
    return [item for item in found.items() if item[1] is not None] if found else []


def children(module: Any) -> list[tuple[str, Any]]:
    return own_tensors(module, "_modules")


def has_weights(module: Any) -> bool:
    return bool(own_tensors(module, "_parameters") or own_tensors(module, "_buffers"))


def role_of(weight: Any) -> str:
    return "parameter" if weight.requires_grad else "frozen"


def scales_of(weight: Any, module: Any) -> Iterator[tuple[str, Any]]:
    for path in SCALES:
        value = module if path.startswith("state.") else weight
        for name in path.split("."):
            value = getattr(value, "__dict__", {}).get(name)
        if value is not None:
            yield path.replace("quant_state.", "").replace("state.", ""), value


def shapes_text(shapes: Sequence[Sequence[int]]) -> str:
    return ", ".join(str(list(shape)) for shape in shapes)


class Tree:
    def __init__(self, journal: Journal, after_survey: Callable[[], None]) -> None:
        self.journal, self.after_survey = journal, after_survey
        self.entries: list[Entry] = []
        self.known: dict[int, weakref.ref[Any]] = {}  # every live module, oldest first, by id
        self.placed: dict[int, Entry] = {}  # by id, those in a model
        self.strays: dict[tuple[int, str], Entry] = {}  # the rest, by caller and class
        self.owners: dict[int, tuple[int, str]] = {}  # a parameter's module and name, by id

    def notice(self, module: Any, *_: object) -> None:
        key = id(module)
        if key not in self.known:
            self.known[key] = weakref.ref(module, lambda _: self.forget(key))

    def forget(self, key: int) -> None:
        self.known.pop(key, None)
        self.placed.pop(key, None)

    def new_entry(self, module: Any) -> Entry:
        if len(self.entries) >= MOST_MODULES:
            raise OverflowError(f"the job has made more than {MOST_MODULES} modules")
        self.entries.append(Entry(len(self.entries), type(module).__name__))
        return self.entries[-1]

    def find(self, module: Any, caller: int) -> Entry:
        """Modules that no model holds, such as a loss made anew at each step, share an entry."""
        entry = self.placed.get(id(module))
        if entry:
            return entry
        key = caller, type(module).__name__
        if children(module) or has_weights(module):
            if key not in self.strays or (caller < 0 and any(self.unplaced_weights(module))):
                self.notice(module)
                self.survey(wanted=module)
        entry = self.placed.get(id(module)) or self.strays.get(key)
        if not entry:
            entry = self.strays[key] = self.new_entry(module)
            if caller >= 0:
                entry.parent, entry.name = self.entries[caller], f"({entry.kind})"
        return entry

    def unplaced_weights(self, module: Any) -> Iterator[bool]:
        return (id(part) not in self.placed and has_weights(part) for part in module.modules())

    def survey(self, wanted: object = None) -> None:
        """Places the modules of each model that is on a GPU or `wanted`, and labels their tensors.

        A module that is held twice goes where it is met first.
        """
        modules = (reference() for reference in list(self.known.values()))
        live = [module for module in modules if module is not None]
        held = {id(child) for module in live for _, child in children(module)}
        seen: set[int] = set()
        self.owners = {}
        for model in live:
            if id(model) not in held:
                if id(model) in self.placed or self.is_model(model, seen, model is wanted):
                    self.place(model, seen, 0)
        self.after_survey()

    @staticmethod
    def is_model(module: Any, seen: set[int], is_wanted: bool) -> bool:
        """A slice of another model's layers is none."""
        return hasattr(module, "_modules") and any(
            is_wanted or gpu_of(tensor.device) is not None
            for part in module.modules()
            if id(part) not in seen
            for table in ("_parameters", "_buffers")
            for _, tensor in own_tensors(part, table)
        )

    def place(self, module: Any, seen: set[int], depth: int) -> dict[int, int]:
        """Returns the elements of each parameter in it, by id."""
        seen.add(id(module))
        entry = self.placed.get(id(module))
        if not entry:
            self.notice(module)
            entry = self.placed[id(module)] = self.new_entry(module)
        counts = {}
        for name, weight in own_tensors(module, "_parameters"):
            counts[id(weight)] = weight.numel()
            if id(weight) not in self.owners:
                self.label_weight(weight, entry.number, name)
                for part, scale in scales_of(weight, module) if vars(weight) else ():
                    self.journal.label(scale, "frozen", entry.number, f"{name}.{part}")
        is_cache = "KV" in entry.kind.upper() and "Cache" in entry.kind
        for name, buffer in own_tensors(module, "_buffers"):
            self.journal.label(buffer, "cache" if is_cache else "buffer", entry.number, name)
        for name, child in children(module):
            if id(child) not in seen and depth < MOST_DEPTH // 2:
                counts.update(self.place(child, seen, depth + 1))
                placed = self.placed[id(child)]
                if placed.parent is not entry and placed not in entry.lineage():
                    placed.parent = entry
                placed.name = str(name)
        entry.parameter_count = sum(counts.values())
        return counts

    def label_weight(self, weight: Any, module: int, name: str) -> None:
        self.owners[id(weight)] = module, name
        self.journal.label(weight, role_of(weight), module, name)
        self.label_gradients(weight, module, name)

    def label_gradients(self, weight: Any, module: int, name: str) -> None:
        # Megatron keeps the gradient in `main_grad`.
        for gradient in (weight.grad if weight.is_leaf else None, vars(weight).get("main_grad")):
            if gradient is not None:
                self.journal.label(gradient, "gradient", module, f"{name}.grad")

    def module_of(self, entry: Entry) -> Any:
        keys = (key for key, placed in list(self.placed.items()) if placed is entry)
        return next((self.known[key]() for key in keys), None)

    def model_of(self, module: Any) -> Any:
        """The outermost module that holds it."""
        entry = self.placed.get(id(module))
        model = self.module_of([*entry.lineage()][-1]) if entry else None
        return module if model is None else model

    def largest_model(self) -> Any:
        models = [entry for entry in self.placed.values() if not entry.parent]
        return self.module_of(max(models, key=attrgetter("parameter_count"))) if models else None

    def rows(self, calls_are_all_seen: bool) -> list[list[object]]:
        """As docs/formats.md gives the list `modules`."""
        called = {up.number for entry in self.entries if entry.is_called for up in entry.lineage()}
        idle = 0 if calls_are_all_seen else -1
        return [
            [
                entry.parent.number if entry.parent else -1,
                entry.name if entry.parent else "",
                entry.kind,
                entry.parameter_count,
                1 if entry.number in called else -1 if entry.parent else idle,
                shapes_text(entry.inputs),
                shapes_text(entry.outputs),
            ]
            for entry in self.entries
        ]
