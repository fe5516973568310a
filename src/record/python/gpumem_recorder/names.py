"""Follows the job's modules and backward passes, and writes in the journal what each block is.

Nothing here may allocate on the GPU, keep a tensor alive, print, or raise into the job: after a
failure there is a warning in the manifest, and no further names.

A pass without names runs its hooks once, from cold caches, where each call into PyTorch costs
microseconds. So they decide first, and ask PyTorch as little as they can until then.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import weakref
from itertools import islice
from typing import Any, Callable, Iterable, Iterator

from .compiler import CompiledCode
from .graph import BackwardPass
from .journal import DROPPING_WORKSPACES, OUTSIDE, Scope, StampingJournal, open_journal
from .optimizers import Optimizers, instances
from .patches import Attribute, Diversion, Hook, Patches, hide_own_frames
from .resolve import add_names, remove_traces
from .sampling import Sampling
from .tree import Entry, Tree, role_of

MOST_SHAPES = 4  # of a module's inputs, and of its outputs
MOST_ITEMS = 512  # of one list or dict; enough for a cache with an item for each layer
CREATE_GRAPH = 3  # the place of that argument of a backward pass


def call_module(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Stands in for Module.__call__. Global forward hooks would change the job's stacks, show no
    keyword arguments, and make PyTorch warn about torch.compile."""
    namer: Any = "the diversion's target"
    call = result = None
    try:
        call = namer.enter(module, arguments, keywords)
        result = namer.undiverted(module, *arguments, **keywords)
        return result
    except BaseException as error:
        namer.pass_on(error)
        raise
    finally:
        if call is namer.calls:
            call.resume()
        elif call:
            namer.leave(call, arguments, keywords, result)


def leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """What lies in lists, tuples and dicts, with the keys that lead there."""
    if depth and isinstance(value, (dict, list, tuple)):
        items = dict.items(value) if isinstance(value, dict) else enumerate(value[:MOST_ITEMS])
        for _, (key, item) in zip(range(MOST_ITEMS), items):
            yield from leaves(item, f"{name}.{key}" if name else str(key), depth - 1)
    else:
        yield name, value


def items_of(value: Any) -> Iterable[Any]:
    if isinstance(value, (list, tuple)):
        return value[:MOST_ITEMS]
    return islice(dict.values(value), MOST_ITEMS) if isinstance(value, dict) else ()


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.scope = OUTSIDE
        self.reference: Any = None  # to the module that is running
        self.calls: list[tuple[int, Any, int]] = []  # as BackwardPass takes them


class Calls(Diversion):
    """The diversion of modules' calls, which is also off during a pass without names."""

    def __init__(self, method: Any, target: object) -> None:
        super().__init__(method, call_module, target)
        self.is_applied = False
        self.pauses: list[None] = []  # a counter that threads can share

    def apply(self) -> None:
        self.is_applied = True
        if not self.pauses:
            super().apply()

    def revert(self) -> None:
        self.is_applied = False
        super().revert()

    def pause(self) -> Calls:
        self.pauses.append(None)
        self.method.__code__ = self.original
        return self

    def resume(self) -> None:
        self.pauses.pop()
        if self.is_applied and not self.pauses:
            self.method.__code__ = self.code


class Namer:
    def __init__(
        self, torch: Any, patches: Patches, compiled: CompiledCode, optimizers: Optimizers
    ) -> None:
        self.torch, self.patches, self.compiled = torch, patches, compiled
        self.optimizers = optimizers
        self.journal = open_journal(torch, patches)
        self.tree = Tree(self.journal, self.after_survey)
        self.has_just_surveyed = False
        self.sampling = Sampling()
        self.thread = ThreadState()
        self.sequence_number = torch._C._autograd._get_sequence_nr
        self.no_overrides = torch._C.DisableTorchFunction  # the job's subclasses see nothing
        self.turn_serial = self.journal.next_serial()
        self.needs_survey = True
        # What lasts is labelled again in a thorough turn, and the turn after one need not be.
        self.is_thorough = self.follows_thorough_turn = False
        self.state_counts: dict[int, int] = {}  # by optimizer, when it was last labelled
        self.graded: set[int] = set()  # ids of the weights whose gradients this turn has labelled
        self.forward_threads: set[int] = set()  # that have added nodes to a graph in this turn
        self.borrowed: dict[int, tuple[int, str]] = {}  # as tree.owners, for FSDP's whole weights
        self.leaves: set[int] = set()  # ids of the tensors that backward passes have led to
        self.backward_ends: list[int] = []  # serials
        self.on_error: Callable[[BaseException], None] = lambda _: None
        self.has_failed = self.is_own_snapshot = False
        self.can_hook_nodes = isinstance(self.journal, StampingJournal)  # counters are too slow
        self.follows_nodes = self.can_hook_nodes

        base, home = torch.nn.Module, sys.modules["torch.nn.modules.module"]
        for module in instances(base):
            self.tree.notice(module)
        patches.precede(base, "__setstate__", self.tree.notice)  # a copy registers nothing
        for what in ("module", "parameter", "buffer"):
            table = getattr(home, f"_global_{what}_registration_hooks")
            compiled.add(Hook(table, self.tree.notice))
        self.calls = Calls(base._wrapped_call_impl, self)
        self.undiverted = self.calls.undiverted
        compiled.add(self.calls)
        self.follow_backward()
        self.follow_workspaces()
        self.follow_snapshots()
        after_fork = weakref.WeakMethod(self.after_fork)  # Python has no way to take this back
        os.register_at_fork(after_in_child=lambda: (after_fork() or bool)())
        self.journal.mark(OUTSIDE)

    def give_up(self, error: Exception) -> None:
        if not self.has_failed:
            self.has_failed = True
            self.calls.pause()
            with self.patches.manifest.warning_on_failure("no names from here on"):
                self.journal.mark(OUTSIDE)
                raise error

    def pass_on(self, error: BaseException) -> None:
        """An exception of the job's goes by."""
        self.on_error(error)
        hide_own_frames(error)

    def after_fork(self) -> None:
        """A data loader's worker may call modules, and must not touch CUDA."""
        self.has_failed = True
        self.calls.pause()

    def after_survey(self) -> None:
        self.move_to(self.thread.scope)
        self.has_just_surveyed = True

    def move_to(self, scope: Scope) -> None:
        self.has_just_surveyed = False
        self.thread.scope = scope
        self.journal.mark(scope)

    def begin_pass(self, kind: object, awaits_backward: bool) -> bool:
        """Whether it gets names."""
        sampling = self.sampling
        if sampling.ends_turn(kind, awaits_backward):
            serial = self.journal.next_serial()
            self.follows_thorough_turn = sampling.is_naming and self.is_thorough
            sampling.next_turn((serial - self.turn_serial) * self.journal.cost_s)
            self.turn_serial, self.needs_survey = serial, True
        sampling.count(kind)
        if sampling.is_naming and self.needs_survey:
            self.needs_survey = False
            self.thread.calls, self.forward_threads, self.borrowed = [], set(), {}
            self.graded = set()
            self.is_thorough = not self.follows_thorough_turn
            if self.is_thorough and not self.has_just_surveyed:
                with self.no_overrides():
                    self.tree.survey()
        return sampling.is_naming

    def enter(self, module: Any, arguments: Any, keywords: Any) -> object:
        """Returns what `leave` needs: None if nothing, and the calls if it paused them."""
        try:
            sampling = self.sampling
            entry = None if sampling.is_naming else self.tree.placed.get(id(module))
            if entry:
                has_grad = self.torch.is_grad_enabled()
                if sampling.skips((entry.number, has_grad, module.training), has_grad):
                    self.follows_thorough_turn = False  # `skips` ends turns without `begin_pass`
                    return self.calls.pause()
            thread = self.thread
            outer = thread.scope
            with self.no_overrides():
                if outer.phase or self.torch._C._current_graph_task_id() >= 0:
                    entry = self.tree.placed.get(id(module)) or self.tree.find(module, outer.module)
                    phase = "forward" if outer.phase == "forward" else "recompute"
                elif self.torch._C._get_tracing_state() or "_is_replica" in vars(module):
                    return None  # torch.jit would record our questions; DataParallel's copies pass
                else:
                    entry, phase = self.tree.find(module, -1), "forward"
                    entry.is_called = True
                    if not self.begin_forward(module, entry, arguments, keywords):
                        return self.calls.pause()
                entry.is_called = True
                self.label_borrowed(module, entry.number)
            call = entry, outer, thread.reference
            self.move_into(Scope(entry.number, phase), self.tree.known.get(id(module)))
            return call
        except Exception as error:
            self.give_up(error)
            return None

    def move_into(self, scope: Scope, reference: Any) -> None:
        thread = self.thread
        thread.reference, thread.scope, self.has_just_surveyed = reference, scope, False
        thread.calls.append((self.sequence_number(), reference, scope.module))
        self.journal.mark(scope)

    def begin_forward(self, module: Any, entry: Entry, arguments: Any, keywords: Any) -> bool:
        if not entry.parameter_count and not entry.parent:  # a loss, or a transform of the data
            return self.sampling.is_naming and not self.sampling.has_gone_backward
        has_grad = self.torch.is_grad_enabled()
        kind = entry.number, has_grad, module.training
        if not self.begin_pass(kind, has_grad):
            return False
        if has_grad:
            self.forward_threads.add(threading.get_ident())
        else:
            self.label_caches((arguments, keywords))
        if self.sampling.calls == {kind: 1}:  # later ones may be fed by earlier ones
            for name, value in (*leaves(arguments, "input", 3), *leaves(keywords, "", 3)):
                if isinstance(value, self.journal.tensor_type) and value.grad_fn is None:
                    self.journal.label(value, "input", -1, name)
        return True

    def leave(self, call: Any, arguments: Any, keywords: Any, result: Any) -> None:
        if not self.patches.is_removed:
            entry, outer, reference = call
            try:
                with self.no_overrides():
                    self.describe_call(entry, arguments, keywords, result)
                    if not outer.phase and not self.torch.is_grad_enabled():
                        self.label_caches((arguments, keywords, result))
                self.move_into(outer, reference)
            except Exception as error:
                self.give_up(error)

    def tensors_in(self, value: Any) -> list[Any]:
        """Only plain ones: the shape of a fake tensor may be a symbol."""
        plain = self.journal.plain_types
        if type(value) in plain:
            return [] if value.is_nested else [value]
        found = []
        for outer in items_of(value):
            if type(outer) in plain:
                found.append(outer)
            elif outer is not None:
                found += [item for item in items_of(outer) if type(item) in plain]
        return [tensor for tensor in found[:MOST_SHAPES] if not tensor.is_nested]

    def describe_call(self, entry: Entry, arguments: Any, keywords: Any, result: Any) -> None:
        outputs = self.tensors_in(result)
        elements = 0
        for output in outputs:
            elements += output.numel()
            self.journal.label(output, "output", entry.number)
        if elements > entry.largest_call:
            entry.largest_call = elements
            entry.outputs = [output.shape for output in outputs]
            inputs = self.tensors_in((*arguments, *keywords.values()))
            entry.inputs = [tensor.shape for tensor in inputs]

    def label_borrowed(self, module: Any, number: int) -> None:
        """FSDP and offloading lend a module its weights only while it runs."""
        weights = vars(module).get("_parameters") if module is not None else None
        for name, weight in tuple(weights.items()) if weights else ():
            if id(weight) not in self.tree.owners and weight is not None:
                self.borrowed[id(weight)] = number, name
                self.journal.label(weight, role_of(weight), number, name)

    def label_caches(self, values: Any) -> None:
        for name, value in leaves(values, "", 4):
            if "past_key_value" in name or type(value).__name__.endswith("Cache"):
                self.label_cache(value, "", 4)

    def label_cache(self, value: Any, name: str, depth: int) -> None:
        if isinstance(value, self.journal.tensor_type):
            self.journal.label(value, "cache", -1, name)
            self.sampling.has_cache = True
        elif depth and isinstance(value, (list, tuple)):
            for item in value[:MOST_ITEMS]:
                self.label_cache(item, name, depth - 1)
        elif depth and ("Cache" in type(value).__name__ or "Layer" in type(value).__name__):
            if not isinstance(value, self.torch.nn.Module):
                for key, item in getattr(value, "__dict__", {}).items():
                    self.label_cache(item, key, depth - 1)

    def follow_backward(self) -> None:
        autograd = self.torch.autograd
        name = "_engine_run_backward" if hasattr(autograd, "_engine_run_backward") else "backward"
        original = getattr(autograd, name)

        @functools.wraps(original)
        def run_backward(*arguments: Any, **keywords: Any) -> Any:
            state = self.begin_backward(arguments, keywords)
            try:
                return original(*arguments, **keywords)
            except BaseException as error:
                self.pass_on(error)
                raise
            finally:
                if state is self.calls:
                    self.calls.resume()
                elif state:
                    self.end_backward(state)

        self.compiled.add(Attribute(autograd, name, run_backward))

    def begin_backward(self, arguments: Any, keywords: Any) -> object:
        """Returns what `end_backward` needs, as `enter` does."""
        if self.has_failed or self.calls.pauses or self.patches.is_removed or not arguments:
            return None
        if self.sampling.skips("backward", False):
            self.sampling.has_gone_backward = True
            return self.calls.pause()
        try:
            outer = self.thread.scope
            is_nested = self.torch._C._current_graph_task_id() >= 0  # a reentrant checkpoint's
            if not outer.phase and not is_nested:
                is_named = self.begin_pass("backward", False)
                self.sampling.has_gone_backward = True
                if not is_named:
                    return self.calls.pause()
            with self.no_overrides():
                compiler = sys.modules.get("torch._dynamo.compiled_autograd")
                is_traced = getattr(compiler, "compiled_autograd_enabled", False)
                self.follows_nodes = self.can_hook_nodes and not is_traced
                # Each thread numbers its own nodes, so those of two cannot be told apart.
                is_clear = is_nested or self.forward_threads <= {threading.get_ident()}
                named = BackwardPass(self, arguments[0], self.thread.calls if is_clear else [])
            if keywords.get("create_graph") or any(arguments[CREATE_GRAPH:CREATE_GRAPH + 1]):
                self.forward_threads.add(0)  # autograd's own
            self.move_to(Scope(-1, "backward"))
            return named, outer, is_nested
        except Exception as error:
            self.give_up(error)
            return None

    def owner_of_leaf(self, leaf: Any) -> tuple[int, str] | None:
        """None unless it is a weight: a checkpoint's input is a leaf too."""
        owner = self.tree.owners.get(id(leaf)) or self.borrowed.get(id(leaf))
        if owner:
            self.tree.entries[owner[0]].is_called = True
        else:
            self.leaves.add(id(leaf))
        return owner

    def leave_autograd_thread_later(self) -> None:
        def leave() -> None:
            self.thread.scope, self.thread.calls = OUTSIDE, []
            self.journal.unmark()

        if not self.thread.scope.phase:  # else an outer pass goes on here
            self.torch.autograd.Variable._execution_engine.queue_callback(leave)

    def end_backward(self, state: Any) -> None:
        named, outer, is_nested = state
        try:
            with self.no_overrides():
                named.close()
            if not is_nested:
                self.backward_ends.append(self.journal.next_serial())
            if not self.patches.is_removed:
                self.move_to(outer)
        except Exception as error:
            self.give_up(error)

    def after_step(self, optimizer: Any) -> None:
        kind = "step", id(optimizer)
        self.sampling.has_gone_backward = True
        if self.has_failed or self.sampling.skips(kind, False):
            return
        try:
            if self.begin_pass(kind, False):
                with self.no_overrides():
                    has_grown = self.state_counts.get(id(optimizer)) != len(optimizer.state)
                    self.state_counts[id(optimizer)] = len(optimizer.state)
                    self.label_optimizer(optimizer, self.is_thorough or has_grown)
                    self.journal.mark(self.thread.scope)
            self.sampling.note_step()
        except Exception as error:
            self.give_up(error)

    def label_optimizer(self, optimizer: Any, with_state: bool = True) -> None:
        label = self.journal.label
        for group in optimizer.param_groups:
            for weight in group["params"]:
                module, name = self.tree.owners.get(id(weight), (-1, ""))
                if module < 0:
                    # It is a copy unless backward leads to it, which only a pass can have shown.
                    if id(weight) in self.leaves:
                        label(weight, "parameter")
                    elif self.backward_ends:
                        label(weight, "master", -1, "master")
                    if weight.is_leaf and weight.grad is not None:
                        label(weight.grad, "gradient", -1, "grad")
                elif id(weight) not in self.graded:  # as a shard, which backward does not lead to
                    self.tree.label_gradients(weight, module, name)
                for key, value in optimizer.state.get(weight, {}).items() if with_state else ():
                    for part in value if isinstance(value, (list, tuple)) else (value,):
                        label(part, "state", module, f"{name}.{key}" if name else str(key))

    def follow_workspaces(self) -> None:
        """Lightning and Inductor have cuBLAS drop its workspaces, which hides them from rules."""
        original = getattr(self.torch._C, "_cuda_clearCublasWorkspaces", None)

        def clear() -> None:
            if not self.has_failed:
                self.journal.mark(DROPPING_WORKSPACES)
            try:
                original()  # type: ignore[misc]
            finally:
                if not self.has_failed:
                    self.journal.mark(self.thread.scope)

        if original:
            self.patches.add(Attribute(self.torch._C, "_cuda_clearCublasWorkspaces", clear))

    def follow_snapshots(self) -> None:
        original = self.torch._C._cuda_memorySnapshot

        def snapshot(*arguments: Any, **keywords: Any) -> Any:
            taken = original(*arguments, **keywords)
            if not self.is_own_snapshot:
                with self.patches.manifest.warning_on_failure("the job's snapshot has our marks"):
                    remove_traces(taken, self.journal)
            return taken

        self.patches.add(Attribute(self.torch._C, "_cuda_memorySnapshot", snapshot))

    def take_snapshot(self) -> Any:
        warning_on_failure = self.patches.manifest.warning_on_failure
        with warning_on_failure("what is live at the dump has no names"), self.no_overrides():
            self.journal.dump_serial = self.journal.next_serial()
            self.tree.survey()
            for optimizer in self.optimizers.all():
                self.label_optimizer(optimizer)
            self.journal.mark(self.thread.scope)
        self.is_own_snapshot = True
        try:
            snapshot = self.torch.cuda.memory._snapshot()
        finally:
            self.is_own_snapshot = False
        with warning_on_failure("the snapshot has no names"):
            has_seen_calls = any(entry.is_called for entry in self.tree.entries)
            sees_all_calls = has_seen_calls and not self.compiled.has_run and not self.has_failed
            add_names(snapshot, self.journal, self.tree, self.backward_ends, sees_all_calls)
        return snapshot
