"""Names in a backward pass: what the graph has saved, and the node that makes each block."""

from __future__ import annotations

import functools
import re
from bisect import bisect_right
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Iterator

from .journal import Scope
from .tree import role_of

if TYPE_CHECKING:
    from .names import Namer

SAVED = "_raw_saved_"
# These only change a gradient's strides, so they need no hook.
VIEWS = {"T", "Transpose", "Permute", "Alias", "Squeeze", "Unsqueeze"}


def nodes_of(outputs: Any) -> Iterator[Any]:
    roots = outputs if isinstance(outputs, (tuple, list)) else [outputs]
    waiting: list[Any]
    waiting = [getattr(root, "grad_fn", None) or getattr(root, "node", None) for root in roots]
    seen: set[Any] = {None}
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            yield node
            waiting += [edge[0] for edge in node.next_functions]


@functools.lru_cache(maxsize=None)
def operator_of(node_name: str) -> str:
    return re.sub(r"Backward\d*$|>$", "", node_name.rpartition("::")[2])


class BackwardPass:
    """Made just before the pass, and closed after it. Keeps no node, and no tensor but weights."""

    slots: dict[str, list[str]] = {}  # by node name

    def __init__(
        self, namer: Namer, outputs: Any, calls: list[tuple[int, Any, int]], builds_graph: bool
    ) -> None:
        """`calls` says, from each of autograd's sequence numbers on, which module was running."""
        self.namer, self.journal, self.tree = namer, namer.journal, namer.tree
        self.handles: list[Any] = []
        self.weights: list[tuple[Any, int, str]] = []  # with their owners
        self.has_begun = False
        starts = [call[0] for call in calls]
        nodes = sorted(nodes_of(outputs), key=methodcaller("_sequence_nr"))
        for node in nodes:
            node_name = node.name()
            op = operator_of(node_name)
            if op == "AccumulateGrad":
                self.follow_weight(node)
                continue
            at = bisect_right(starts, node._sequence_nr()) - 1
            _, reference, number = calls[at] if at >= 0 else (0, None, -1)
            self.label_saved(node, node_name, op)
            if op not in VIEWS and namer.follows_nodes:
                scope = Scope(number, "backward", f"{op}Backward", builds_graph)
                hook = functools.partial(self.before_node, scope, reference)
                self.handles.append(node.register_prehook(hook))

    def label_saved(self, node: Any, node_name: str, op: str) -> None:
        """`_saved_*` would unpack, and so recompute a checkpoint or fetch what was offloaded."""
        if node_name not in self.slots:
            self.slots[node_name] = [name for name in dir(node) if name.startswith(SAVED)]
        for slot in self.slots[node_name]:
            try:
                found = getattr(node, slot)
                if type(found) is tuple:
                    tensors = [getattr(saved, "data", None) for saved in found]
                else:
                    tensors = [getattr(found, "data", None)]  # older PyTorch has none
            except RuntimeError:
                continue  # an earlier pass has freed it
            for tensor in tensors:
                if isinstance(tensor, self.journal.tensor_type):
                    self.label_tensor(tensor, slot[len(SAVED):], op)

    def label_tensor(self, tensor: Any, slot: str, op: str) -> None:
        whole = tensor if tensor._base is None else tensor._base
        if isinstance(whole, self.namer.torch.nn.Parameter):
            # FSDP swaps a weight's memory, or the weight itself.
            if id(whole) not in self.tree.owners or hasattr(whole, "_is_flat_param"):
                module, name = self.tree.owners.get(id(whole), (-1, ""))
                self.journal.label(tensor, role_of(whole), module, name)
        else:
            is_computed = tensor.grad_fn is not None or slot.startswith(("result", "output"))
            self.journal.label(tensor, "saved" if is_computed else "operand", -1, slot, op)

    def follow_weight(self, node: Any) -> None:
        weight = node.variable
        owner = self.namer.owner_of_leaf(weight)
        if not owner:
            return
        self.weights.append((weight, *owner))
        # A trainer that takes gradients away during the pass leaves hooks or notes on the weights.
        is_managed = (
            id(weight) not in self.tree.owners
            or getattr(weight, "_post_accumulate_grad_hooks", None)
            or len(vars(weight)) > 1
        )
        if is_managed and weight.grad is None and self.namer.follows_nodes:
            hook = functools.partial(self.before_accumulating, *owner, weight.stride())
            self.handles.append(node.register_prehook(hook))

    def before_node(self, scope: Scope, reference: Any, _gradients: object) -> None:
        try:
            if not self.has_begun:
                self.has_begun = True
                self.namer.leave_autograd_thread_later()
            if reference is not None and scope.module != self.namer.thread.scope.module:
                self.namer.label_borrowed(reference(), scope.module)
            self.namer.move_to(scope)
        except Exception as error:
            self.namer.give_up(error)

    def before_accumulating(
        self, module: int, name: str, strides: tuple[int, ...], gradients: Any
    ) -> None:
        """Such a gradient becomes `.grad`, even if a hook drops it again before the pass ends."""
        try:
            gradient = gradients[0]
            if type(gradient) is self.journal.tensor_type and not gradient.is_sparse:
                if gradient.stride() == strides:
                    self.journal.label(gradient, "new_gradient", module, f"{name}.grad")
            self.namer.move_to(Scope(module, "backward", "AccumulateGrad"))
        except Exception as error:
            self.namer.give_up(error)

    def close(self) -> None:
        for handle in self.handles:
            handle.remove()
        for weight, module, name in self.weights:
            self.tree.label_gradients(weight, module, name)
            self.namer.graded.add(id(weight))
        self.weights = []
