"""What the profiler saw in one window: each allocation, with the operators around it.

The profiler shows operators' inputs and not their results. So a block's shape is that of the first
tensor that an operator reads and that fills it, or else the one that `empty` was asked for.
"""

from __future__ import annotations

import math
import threading
from typing import Any, NamedTuple

from .journal import gpu_of

ATEN = "aten::"
NODE = "autograd::engine::evaluate_function"
# These only allocate, so the operator that calls them is the maker.
BARE = {
    ATEN + name
    for name in "empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize_ "
    "resize_as_".split()
}
DTYPE_PLACES = {ATEN + "empty": 1, ATEN + "empty_strided": 2}  # among the arguments
# By the numbers of c10's ScalarType.
DTYPES = (
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16"
).split()
MOST_OPERANDS = 3


class View(NamedTuple):
    size: int = 0  # in bytes
    shape: tuple[int, ...] = ()
    dtype: Any = None


class Seen:
    """A block that was allocated or read in the window."""

    __slots__ = (
        "device", "address", "size", "view", "maker", "call", "function", "operands",
        "has_graph", "is_read", "is_freed", "is_scratch",
    )

    def __init__(self, device: int | None, address: int, size: float) -> None:
        self.device, self.address = device, address  # the device is None for the host
        self.size = size  # with the allocator's rounding; infinite if it is older than the window
        self.view = View()  # the largest
        self.maker = self.call = ""
        self.function = ""  # the Python autograd Function whose backward was running
        self.operands: tuple[int, ...] = ()  # addresses
        self.has_graph = False  # whether autograd was recording
        self.is_read = self.is_freed = self.is_scratch = False


class Maker:
    __slots__ = ("name", "tensors", "made")

    def __init__(self, name: str, tensors: list[Seen]) -> None:
        self.name, self.tensors = name, tensors
        self.made: list[Seen] = []


class Caller(NamedTuple):
    call: str = ""
    function: str = ""
    has_graph: bool = False


def short(name: str) -> str:
    return name[len(ATEN):] if name.startswith(ATEN) else name


class Window:
    def __init__(self, first_serial: int) -> None:
        self.first_serial = self.last_serial = first_serial
        self.closing = threading.Lock()  # taken once, by whoever closes it
        self.allocations = 0  # as PyTorch counted them
        self.result: Any = None  # the profiler's, until it is read
        self.made: list[Seen] = []  # in order
        self.older: list[Seen] = []

    def read(self, torch: Any) -> None:
        result, self.result = self.result, None
        if result:
            reader = Reader(torch)
            for event in result.experimental_event_tree():
                reader.visit(event, Caller(), None, None)
            reader.add_asked_shapes(result)
            reader.add_indices()
            self.made, self.older = reader.made, reader.older


class Reader:
    def __init__(self, torch: Any) -> None:
        self.torch, kinds = torch, torch._C._profiler
        self.operator_type, self.allocation_type = (
            kinds._ExtraFields_TorchOp, kinds._ExtraFields_Allocation,
        )
        self.tensor_type = kinds._TensorMetadata
        self.backward_scope = kinds.RecordScope.BACKWARD_FUNCTION
        self.live: dict[int, Seen] = {}  # by address
        self.made: list[Seen] = []
        self.older: list[Seen] = []
        self.poolings: list[list[Seen]] = []  # what each made
        self.asked: dict[int, Seen] = {}  # by the id of the `empty` that allocated it

    def visit(self, event: Any, caller: Caller, maker: Maker | None, parent: Any) -> None:
        fields = event.extra_fields
        if type(fields) is self.allocation_type:
            self.add_allocation(fields, caller, maker, parent)
            return
        if type(fields) is not self.operator_type:
            return
        name, tensors = event.name, self.read_inputs(fields.inputs)
        is_aten, is_maker = name.startswith(ATEN), False
        if is_aten:
            is_maker = name not in BARE
            if not caller.call:
                caller = Caller(short(name), caller.function, fields.sequence_number >= 0)
        elif name.startswith(NODE):
            caller, maker = Caller(), None
        elif "checkpoint" in name.lower():
            pass  # it runs the model's own code
        elif fields.scope == self.backward_scope:
            # The nodes of PyTorch's own operators end in a number, or have a namespace.
            if name.endswith("Backward") and "::" not in name:
                caller = Caller(function=name[: -len("Backward")])
        elif not caller.call:
            caller = Caller(name, caller.function)
        children = event.children
        if not children:
            return
        if is_maker:
            maker = Maker(short(name), tensors)
        for child in children:
            self.visit(child, caller, maker, event)
        for block in maker.made if maker and is_maker else ():
            block.is_scratch = block.is_freed and not block.is_read
        if maker and is_maker and name.endswith("_with_indices"):
            self.poolings.append(maker.made)

    def read_inputs(self, inputs: list[Any]) -> list[Seen]:
        """Returns the blocks on a GPU."""
        blocks = []
        for item in inputs:
            if type(item) is list:
                blocks += self.read_inputs(item)
            elif type(item) is self.tensor_type and (address := item.storage_data_ptr):
                block = self.live.get(address)
                if not block:
                    block = self.live[address] = Seen(gpu_of(item.device), address, math.inf)
                    self.older.append(block)
                if block.device is not None:
                    block.is_read = True
                    blocks.append(block)
                    if block.view.size < block.size:
                        self.widen_view(block, item)
        return blocks

    @staticmethod
    def widen_view(block: Seen, tensor: Any) -> None:
        shape, dtype = tensor.sizes, tensor.dtype
        size = math.prod(shape) * dtype.itemsize
        if block.view.size < size <= block.size:
            is_expanded = any(n > 1 and not stride for n, stride in zip(shape, tensor.strides))
            if not is_expanded:
                block.view = View(size, tuple(shape), dtype)

    def add_allocation(self, fields: Any, caller: Caller, maker: Maker | None, parent: Any) -> None:
        address, size = fields.ptr, fields.alloc_size
        if size < 0:
            if address in self.live:
                self.live.pop(address).is_freed = True
            return
        block = self.live[address] = Seen(gpu_of(fields.device), address, size)
        if block.device is None:
            return
        self.made.append(block)
        block.call, block.function, block.has_graph = caller
        if maker:
            block.maker = maker.name
            block.operands = tuple(tensor.address for tensor in maker.tensors[:MOST_OPERANDS])
            maker.made.append(block)
        elif parent and not parent.name.startswith(NODE):
            block.maker = short(parent.name)
        if parent and parent.name in DTYPE_PLACES:
            self.asked[parent.correlation_id] = block

    def add_indices(self) -> None:
        """Only a backward pass reads them, but they have the shape of the values."""
        int64 = self.torch.int64
        for values, indices in (made for made in self.poolings if len(made) == 2):
            if values.view.size and not indices.view.size:
                shape = values.view.shape
                indices.view = View(math.prod(shape) * int64.itemsize, shape, int64)

    def add_asked_shapes(self, result: Any) -> None:
        """Only the flat list of events has the arguments that are lists of numbers."""
        wanted = {key: block for key, block in self.asked.items() if block.view.size < block.size}
        for event in result.events() if wanted else ():
            block = wanted.get(event.correlation_id())
            place = DTYPE_PLACES.get(event.name()) if block else None
            arguments = event.concrete_inputs() if place else ()
            if block and place and arguments and isinstance(arguments[0], list):
                number = arguments[place]
                if number is not None and number < len(DTYPES):
                    dtype = getattr(self.torch, DTYPES[number])
                    size = math.prod(arguments[0]) * dtype.itemsize
                    if block.view.size < size <= block.size:
                        block.view = View(size, tuple(arguments[0]), dtype)
