"""The stand-in's tensors, modules, autograd, optimizers and Dynamo; torch.py puts them in place."""

import math
import types

torch = None  # set by torch.py
state = types.SimpleNamespace(next_node=0, task=-1, callbacks=[], dynamo=None)
STEP_HOOKS = {}
REGISTRATION = {
    f"_global_{what}_registration_hooks": {} for what in ("module", "parameter", "buffer")
}


class Float32:
    itemsize = 4

    def __str__(self):
        return "torch.float32"


class Tensor:
    """Owns a block of its own size until it is dropped."""

    device = types.SimpleNamespace(type="cuda", index=0)
    is_nested = is_sparse = False
    grad = grad_fn = _base = None
    requires_grad, _version, dtype = False, 0, Float32()
    is_leaf = property(lambda self: self.grad_fn is None)

    def __init__(self, *shape):
        self.shape = shape
        self.address = torch.allocate(self.nbytes())

    def __del__(self):
        if torch and torch.release:
            torch.release(self.address)

    def numel(self):
        return math.prod(self.shape)

    def nbytes(self):
        return 4 * self.numel()

    def untyped_storage(self):
        return self

    def data_ptr(self):
        return self.address

    def dim(self):
        return len(self.shape)

    def stride(self):
        return ()

    def backward(self):
        torch.autograd._engine_run_backward((self,), (), False, False)


class Parameter(Tensor):
    requires_grad = True


class Node:
    """Of `input @ weight`."""

    def __init__(self, input, weight):
        self.number, self.weight, self.hooks = state.next_node, weight, []
        state.next_node += 1
        self.next_functions = [(input.grad_fn, 0)]
        self._raw_saved_self = types.SimpleNamespace(data=input)

    def name(self):
        return "MmBackward0"

    def _sequence_nr(self):
        return self.number

    def register_prehook(self, hook):
        self.hooks.append(hook)
        return types.SimpleNamespace(remove=lambda: self.hooks.remove(hook))


def run_backward(outputs, *_):
    node, state.task = outputs[0].grad_fn, 0
    while node:
        for hook in node.hooks:
            hook(())
        Tensor(7)  # scratch
        node.weight.grad = Tensor(*node.weight.shape)
        node._raw_saved_self.data = None
        node = node.next_functions[0][0]
    while state.callbacks:
        state.callbacks.pop()()
    state.task = -1


class Module:
    training = True

    def __init__(self, **children):
        self._modules, self._parameters, self._buffers = children, {}, {}
        for hook in REGISTRATION["_global_module_registration_hooks"].values():
            hook(self, "", None)

    def modules(self):
        return [self, *(part for child in self._modules.values() for part in child.modules())]

    def parameters(self):
        return [weight for part in self.modules() for weight in part._parameters.values()]

    def forward(self, input):
        for child in self._modules.values():
            input = child(input)
        return input

    def _wrapped_call_impl(self, *arguments, **keywords):
        return self.forward(*arguments, **keywords)

    __call__ = _wrapped_call_impl


class Linear(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = self._parameters["weight"] = Parameter(outputs, inputs)

    def forward(self, input):
        output = Tensor(input.shape[0], self.weight.shape[0])
        output.grad_fn = Node(input, self.weight)
        return output


class Optimizer:
    def __init__(self, weights=()):
        self.param_groups, self.state = [], {}
        self.add_param_group({"params": list(weights)})

    def add_param_group(self, group):
        self.param_groups.append(group)

    def _optimizer_step_code(self):
        pass

    def step(self):
        for hook in STEP_HOOKS.values():
            hook(self, (self,), {})
        for weight in self.param_groups[0]["params"]:
            if weight not in self.state:
                self.state[weight] = {"momentum": Tensor(*weight.shape)}
            weight._version += 1
        self._optimizer_step_code()


def set_eval_frame(callback):
    prior, state.dynamo = state.dynamo, callback
    return prior


def compile(function):
    def compiled(*arguments):
        prior = torch._dynamo.eval_frame.set_eval_frame(compile)
        try:
            return function(*arguments)
        finally:
            torch._dynamo.eval_frame.set_eval_frame(prior)

    return compiled
