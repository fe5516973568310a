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
from typing import Any, Callable

from .calls import MOST_ITEMS, Calls, ModelCall, elements_of, leaves, tensors_in
from .compiler import CompiledCode
from .counters import Counters
from .graph import BackwardPass
from .job import Job
from .journal import DROPPING_WORKSPACES, OUTSIDE, UPDATING, Scope, StampingJournal, open_journal
from .operators import Operators
from .optimizers import Optimizers, instances
from .patches import Attribute, Hook, Patches, hide_own_frames
from .resolve import Evidence, add_names, remove_traces
from .sampling import Sampling
from .tree import Entry, Tree, role_of

# Until two steps have been studied, the code after so many backward passes without names is
# followed, as the next thing may be the clipping before a step.
MOST_ACCUMULATED = 256
CREATE_GRAPH = 3  # the place of that argument of a backward pass


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.scope = OUTSIDE
        self.reference: Any = None  # to the module that is running
        self.calls: list[tuple[int, Any, int]] = []  # as BackwardPass takes them
        self.stepping: int | None = None  # the id of the optimizer whose step has begun


class Namer:
    def __init__(
        self,
        torch: Any,
        patches: Patches,
        compiled: CompiledCode,
        optimizers: Optimizers,
        counters: Counters,
    ) -> None:
        self.torch, self.patches, self.compiled = torch, patches, compiled
        self.optimizers = optimizers
        self.journal = open_journal(torch, counters, patches)
        self.tree = Tree(self.journal, self.after_survey)
        self.has_just_surveyed = False
        self.sampling = Sampling()
        self.thread = thread = ThreadState()
        self.operators = Operators(torch, patches, self.journal, counters, lambda: thread.scope)
        self.job = Job(torch, self.tree, optimizers)
        self.studied_steps = self.accumulated = 0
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
        self.on_oom: Callable[[], None] = lambda: None
        self.on_model_call: Callable[[ModelCall], None] = lambda _: None  # once it has returned
        self.has_failed = self.is_own_snapshot = self.has_put_off_oom = False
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
        steps = sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks
        compiled.add(Hook(steps, self.before_step))
        compiled.on_enter.append(lambda: self.operators.set_recording(False))
        compiled.on_leave.append(lambda: self.operators.set_recording(True))
        self.follow_backward()
        self.follow_workspaces()
        self.follow_snapshots()
        # Python has no way to take these back.
        before_fork = weakref.WeakMethod(self.operators.close)
        after_fork = weakref.WeakMethod(self.after_fork)
        os.register_at_fork(
            before=lambda: (before_fork() or bool)(),
            after_in_child=lambda: (after_fork() or bool)(),
        )
        self.journal.mark(OUTSIDE)

    def stop(self) -> None:
        """Leaves the hooks in place, with nothing to do."""
        self.has_failed = True
        self.calls.pause()
        self.operators.stop()

    def give_up(self, error: Exception) -> None:
        if not self.has_failed:
            self.stop()
            with self.patches.manifest.warning_on_failure("no names from here on"):
                self.journal.mark(OUTSIDE)
                raise error

    def pass_on(self, error: BaseException) -> None:
        """An exception of the job's goes by."""
        if self.has_put_off_oom and not self.operators.is_in_backward():
            self.has_put_off_oom = False
            self.on_oom()
        self.on_error(error)
        hide_own_frames(error)

    def puts_off_oom(self) -> bool:
        """A dump has the operators of a backward pass only once the error has left that pass."""
        self.has_put_off_oom = bool(self.operators.current) and self.operators.is_in_backward()
        return self.has_put_off_oom

    def after_fork(self) -> None:
        """A data loader's worker may call modules, and must not touch CUDA."""
        self.operators.current = None
        self.stop()

    def after_survey(self) -> None:
        self.move_to(self.thread.scope)
        self.has_just_surveyed = True

    def move_to(self, scope: Scope) -> None:
        self.has_just_surveyed = False
        self.thread.scope = scope
        self.journal.mark(scope)

    def begin_pass(self, kind: object, awaits_backward: bool, elements: int = 0) -> bool:
        """Whether it gets names. If so, a mark must follow."""
        sampling = self.sampling
        if sampling.ends_turn(kind, awaits_backward):
            self.operators.close()
            serial = self.journal.next_serial()
            self.follows_thorough_turn = sampling.is_naming and self.is_thorough
            sampling.next_turn((serial - self.turn_serial) * self.journal.cost_s)
            self.turn_serial, self.needs_survey = serial, True
        sampling.count(kind, elements)
        if not sampling.is_naming:
            self.operators.close()
            return False
        if self.needs_survey:
            self.needs_survey = False
            self.thread.calls, self.forward_threads, self.borrowed = [], set(), {}
            self.graded = set()
            self.is_thorough = not self.follows_thorough_turn
            if self.is_thorough and not self.has_just_surveyed:
                with self.no_overrides():
                    self.tree.survey()
        self.operators.open(sampling.is_news)
        return True

    def skips(self, kind: object, awaits_backward: bool, elements: int = 0) -> bool:
        """The quick way through a pass without names."""
        if not self.sampling.skips(kind, awaits_backward, elements):
            return False
        self.follows_thorough_turn = False  # `skips` ends turns without `begin_pass`
        if self.operators.current:
            self.operators.close()
        return True

    def outer_scope(self) -> Scope:
        """A pass within an optimizer's step is one of its closure."""
        return OUTSIDE if self.thread.scope is UPDATING else self.thread.scope

    def shapes(self, arguments: Any, keywords: Any) -> list[tuple[int, ...]]:
        inputs = tensors_in((*arguments, *keywords.values()), self.journal.plain_types)
        return [tensor.shape for tensor in inputs]

    def model_call(self, entry: Entry, arguments: Any, keywords: Any) -> ModelCall:
        has_grad = self.torch.is_grad_enabled()
        return ModelCall(entry.number, has_grad, self.shapes(arguments, keywords))

    def enter(self, module: Any, arguments: Any, keywords: Any) -> object:
        """Returns what `leave` needs, if anything: the ModelCall if it is one, and where to return
        to, which is None if the calls were paused."""
        try:
            model_call = None
            entry = None if self.sampling.is_naming else self.tree.placed.get(id(module))
            if entry and not self.torch._C._get_tracing_state():
                with self.no_overrides():
                    model_call = self.model_call(entry, arguments, keywords)
                kind = entry.number, model_call.has_grad, module.training
                if self.skips(kind, model_call.has_grad, elements_of(model_call)):
                    self.calls.pause()
                    return model_call, None
            model_call, outer = None, self.outer_scope()
            with self.no_overrides():
                if outer.phase or self.torch._C._current_graph_task_id() >= 0:
                    entry = self.tree.placed.get(id(module)) or self.tree.find(module, outer.module)
                    phase = "forward" if outer.phase == "forward" else "recompute"
                    has_grad = outer.has_grad or phase == "recompute"
                    if self.job.awaits_autocast:
                        self.job.note_autocast(is_final=True)
                elif self.torch._C._get_tracing_state() or "_is_replica" in vars(module):
                    return None  # torch.jit would record our questions; DataParallel's copies pass
                else:
                    entry, phase = self.tree.find(module, -1), "forward"
                    entry.is_called, has_grad = True, self.torch.is_grad_enabled()
                    if entry.parameter_count or entry.parent:
                        model_call = self.model_call(entry, arguments, keywords)
                        is_named = self.begin_forward(module, model_call, arguments, keywords)
                    else:  # a loss, or a transform of the data
                        is_named = self.sampling.is_naming and not self.sampling.has_gone_backward
                    if not is_named:
                        self.calls.pause()
                        return model_call, None
                entry.is_called = True
                self.label_borrowed(module, entry.number)
            call = model_call, (entry, outer, self.thread.reference)
            scope = Scope(entry.number, phase, "", has_grad)
            self.move_into(scope, self.tree.known.get(id(module)))
            return call
        except Exception as error:
            self.give_up(error)
            return None

    def move_into(self, scope: Scope, reference: Any) -> None:
        thread = self.thread
        thread.reference, thread.scope, self.has_just_surveyed = reference, scope, False
        thread.calls.append((self.sequence_number(), reference, scope.module))
        self.journal.mark(scope)

    def begin_forward(self, module: Any, call: ModelCall, arguments: Any, keywords: Any) -> bool:
        kind = call.module, call.has_grad, module.training
        if not self.begin_pass(kind, call.has_grad, elements_of(call)):
            return False
        with self.patches.manifest.warning_on_failure("no facts about the job"):
            self.job.before_call(module, call.has_grad, arguments, keywords)
        if call.has_grad:
            self.forward_threads.add(threading.get_ident())
        else:
            self.label_caches((arguments, keywords))
        # Later calls may be fed by earlier ones. A step with a closure begins before its call.
        calls = self.sampling.calls
        if sum(calls.values()) - calls.get(("step", self.thread.stepping), 0) == 1:
            for name, value in (*leaves(arguments, "input", 3), *leaves(keywords, "", 3)):
                if isinstance(value, self.journal.tensor_type) and value.grad_fn is None:
                    self.journal.label(value, "input", -1, name)
        return True

    def leave(self, call: Any, arguments: Any, keywords: Any, result: Any) -> None:
        model_call, named = call
        if not named:
            self.calls.resume()
        if self.patches.is_removed:
            return
        try:
            if named:
                entry, outer, reference = named
                with self.no_overrides():
                    self.describe_call(entry, arguments, keywords, result)
                    if not outer.phase and not self.torch.is_grad_enabled():
                        self.label_caches((arguments, keywords, result))
                self.move_into(outer, reference)
            if model_call and result is not None:
                self.job.after_call()
                self.on_model_call(model_call)
        except Exception as error:
            self.give_up(error)

    def describe_call(self, entry: Entry, arguments: Any, keywords: Any, result: Any) -> None:
        outputs = tensors_in(result, self.journal.plain_types)
        elements = 0
        for output in outputs:
            elements += output.numel()
            self.journal.label(output, "output", entry.number)
        if elements > entry.largest_call:
            entry.largest_call = elements
            entry.outputs = [output.shape for output in outputs]
            entry.inputs = self.shapes(arguments, keywords)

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
                    self.end_unnamed_backward()
                elif state:
                    self.end_backward(state)

        self.compiled.add(Attribute(autograd, name, run_backward))

    def begin_backward(self, arguments: Any, keywords: Any) -> object:
        """Returns what `end_backward` needs, or the calls if it paused them."""
        if self.has_failed or self.calls.pauses or self.patches.is_removed or not arguments:
            return None
        if self.skips("backward", False):
            self.sampling.has_gone_backward = True
            self.calls.pause()
            return self.calls
        try:
            outer = self.outer_scope()
            builds_graph = keywords.get("create_graph") or any(arguments[CREATE_GRAPH:][:1])
            is_nested = self.torch._C._current_graph_task_id() >= 0  # a reentrant checkpoint's
            if not outer.phase and not is_nested:
                is_named = self.begin_pass("backward", False)
                self.sampling.has_gone_backward = True
                if not is_named:
                    self.calls.pause()
                    return self.calls
            with self.no_overrides():
                compiler = sys.modules.get("torch._dynamo.compiled_autograd")
                is_traced = getattr(compiler, "compiled_autograd_enabled", False)
                self.follows_nodes = self.can_hook_nodes and not is_traced
                # Each thread numbers its own nodes, so those of two cannot be told apart.
                is_clear = is_nested or self.forward_threads <= {threading.get_ident()}
                calls = self.thread.calls if is_clear else []
                named = BackwardPass(self, arguments[0], calls, builds_graph)
            if builds_graph:
                self.forward_threads.add(0)  # autograd's own
            self.move_to(Scope(-1, "backward", "", builds_graph))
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
                self.move_to(UPDATING if self.thread.stepping and not is_nested else outer)
        except Exception as error:
            self.give_up(error)

    def end_unnamed_backward(self) -> None:
        self.calls.resume()
        if self.studied_steps < 2 and self.accumulated < MOST_ACCUMULATED and not self.has_failed:
            self.accumulated += 1
            self.operators.open(is_news=True)
            self.move_to(self.thread.scope)

    def begin_step(self, optimizer: Any) -> bool:
        kind = "step", id(optimizer)
        return not self.skips(kind, False) and self.begin_pass(kind, False)

    def before_step(self, optimizer: Any, arguments: Any, keywords: Any) -> None:
        """With a closure, the update begins only after the backward pass in that."""
        try:
            thread = self.thread
            if self.has_failed or thread.scope.phase or self.operators.is_in_backward():
                return
            thread.stepping = id(optimizer)
            if self.begin_step(optimizer):
                has_closure = keywords.get("closure") or any(arguments[1:2])
                self.job.note_optimizer()
                self.move_to(OUTSIDE if has_closure else UPDATING)
        except Exception as error:
            self.give_up(error)

    def after_step(self, optimizer: Any) -> None:
        """A compiled step, or one within a backward pass, has had no `before_step`."""
        thread = self.thread
        has_begun, thread.stepping = thread.stepping == id(optimizer), None
        self.sampling.has_gone_backward = True
        if self.has_failed:
            return
        try:
            if self.sampling.is_naming if has_begun else self.begin_step(optimizer):
                self.studied_steps += 1
                with self.no_overrides():
                    has_grown = self.state_counts.get(id(optimizer)) != len(optimizer.state)
                    self.state_counts[id(optimizer)] = len(optimizer.state)
                    self.label_optimizer(optimizer, self.is_thorough or has_grown)
                    self.job.note_optimizer()
                self.move_to(self.outer_scope())
            elif thread.scope is UPDATING:
                self.move_to(OUTSIDE)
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
        self.operators.close_for_dump()
        warning_on_failure = self.patches.manifest.warning_on_failure
        with warning_on_failure("what is live at the dump has no names"), self.no_overrides():
            self.journal.dump_serial = self.journal.next_serial()
            self.tree.survey()
            for optimizer in self.optimizers.all():
                self.label_optimizer(optimizer)
            self.journal.mark(self.thread.scope)
        self.is_own_snapshot = True
        try:
            return self.torch.cuda.memory._snapshot()
        finally:
            self.is_own_snapshot = False

    def add_names(self, snapshot: Any) -> None:
        warning_on_failure = self.patches.manifest.warning_on_failure
        with warning_on_failure("the snapshot has no names"):
            has_seen_calls = any(entry.is_called for entry in self.tree.entries)
            sees_all_calls = has_seen_calls and not self.compiled.has_run and not self.has_failed
            evidence = Evidence(self.journal, self.operators.read_windows(), self.backward_ends)
            add_names(snapshot, evidence, self.tree, sees_all_calls)
            with warning_on_failure("no facts about the job"), self.no_overrides():
                snapshot["gpumem_names"]["job"] = self.job.for_dump()
