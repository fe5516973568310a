"""What the job says about itself: its optimizer, model, trainer and libraries.

This finds the job's own objects, from which facts.py reads. It does so as the first call begins,
again as the first training call does, and, for what was not there yet, at the first step and at
each dump.
"""

from __future__ import annotations

import sys
from typing import Any, Dict, Iterable

from .facts import is_a, plain, read_facts, versions
from .manifest import launcher_rank
from .optimizers import Optimizers, instances
from .tree import Tree

# The subjects that no model holds, each with a module and a class in it.
HOLDERS = (
    ("trainer", "transformers.trainer", "Trainer"),
    ("arguments", "transformers.training_args", "TrainingArguments"),
    ("lightning", "lightning.pytorch.trainer.trainer", "Trainer"),
    ("lightning", "pytorch_lightning.trainer.trainer", "Trainer"),
    ("deepspeed", "deepspeed.runtime.engine", "DeepSpeedEngine"),
)
# Where a wrapper, such as DistributedDataParallel, keeps the model.
WRAPPED = ("module", "_orig_mod", "_fsdp_wrapped_module")
TOKEN_INPUTS = ("input_ids", "inputs_embeds")
Facts = Dict[str, object]


def find_holders() -> dict[str, Any]:
    """A search of Python's objects spares the job a patch of each library's constructor."""
    kinds = [
        (subject, getattr(sys.modules[module], name))
        for subject, module, name in HOLDERS
        if hasattr(sys.modules.get(module), name)
    ]
    found = list(instances(tuple(kind for _, kind in kinds))) if kinds else []
    holders = {}
    for subject, kind in kinds:
        own = [holder for holder in found if issubclass(type(holder), kind)]
        if len(own) > 1:  # the others may be of earlier experiments
            own = [holder for holder in own if is_at_work(holder)]
        if len(own) == 1:
            holders[subject] = own[0]
    return holders


def is_at_work(holder: Any) -> bool:
    state = vars(holder).get("state")
    return bool(vars(holder).get("is_in_train") or getattr(state, "status", None) == "running")


def weight_count(weights: Iterable[Any]) -> int:
    return sum(weight.numel() for weight in weights)


def describe_model(root: Any) -> dict[str, Any]:
    """The model itself is that of Transformers, if one has most of the weights."""
    modules = list(root.modules())
    model = root
    while inner := [model._modules[name] for name in WRAPPED if name in model._modules]:
        model = inner[0]
    hubs = [module for module in modules if is_a(module, "PreTrainedModel")]
    if hubs and 2 * weight_count(hubs[0].parameters()) >= weight_count(root.parameters()):
        model = hubs[0]
    subjects = {"model": model}
    if is_a(model, "PreTrainedModel"):
        subjects["text"] = getattr(model.config, "text_config", None) or model.config
    for module in modules:  # the last counts, as the outermost is sharded in its own way
        own = vars(module)
        if own.get("peft_config"):
            subjects["lora"] = next(iter(own["peft_config"].values()))
        if is_a(module, "FullyShardedDataParallel"):
            subjects.update(fsdp1=module, fsdp_version=1)
        elif is_a(module, "FSDPModule") and module._get_fsdp_state() is not None:
            state = vars(module._get_fsdp_state())
            groups = state.get("_fsdp_param_groups") or [state.get("_fsdp_param_group")]
            subjects.update(fsdp2=groups[0] or subjects.get("fsdp2"), fsdp_version=2)
    return subjects


class Job:
    def __init__(self, torch: Any, tree: Tree, optimizers: Optimizers) -> None:
        self.torch, self.tree, self.optimizers = torch, tree, optimizers
        self.facts: Facts = {}
        self.has_been_called = self.has_trained = False
        self.awaits_autocast = False  # during the call that the facts are about

    def describe_call(self, model: Any, arguments: Any, keywords: Any) -> Facts:
        """The batch and the length, where the call leaves no doubt about them."""
        is_tensor = self.torch.Tensor.__instancecheck__
        if arguments and isinstance(arguments[0], dict):
            arguments, keywords = (), {**arguments[0], **keywords}
        call: Facts = {"use_cache": keywords.get("use_cache")}
        tokens = next(filter(is_tensor, map(keywords.get, TOKEN_INPUTS)), None)
        first = arguments[0] if arguments else next(filter(is_tensor, keywords.values()), None)
        if tokens is None and isinstance(first, list) and first and is_tensor(first[0]):
            if first[0].dim() == 3 and first[0].is_floating_point():  # a detector's images
                call["batch"] = len(first)
        elif tokens is None and first is not None and is_tensor(first) and first.dim() >= 2:
            is_time_first = any(vars(part).get("batch_first") is False for part in model.modules())
            if first.dim() > 3 or not is_time_first:
                call["batch"] = first.shape[0]
                tokens = first if first.dim() == 2 and first.dtype == self.torch.int64 else None
        if tokens is not None and tokens.dim() >= 2:
            call.update(batch=tokens.shape[0], length=tokens.shape[1])
        return call

    def subjects(self, model: Any) -> dict[str, Any]:
        torch, distributed = self.torch, self.torch.distributed
        subjects = {} if model is None else describe_model(model)
        subjects["gpu"] = torch.cuda.get_device_properties(torch._C._cuda_getDevice())
        if distributed.is_available() and distributed.is_initialized():
            subjects["world_size"] = distributed.get_world_size()
        elif launcher_rank() is None:
            subjects["world_size"] = 1
        return {**subjects, **self.optimizer_subjects()}

    def optimizer_subjects(self) -> dict[str, Any]:
        """Of several, the one with the most weights; one that holds another is a wrapper."""
        base = self.torch.optim.Optimizer
        real = [
            optimizer
            for optimizer in reversed(self.optimizers.all())
            if optimizer.param_groups
            and not any(issubclass(type(part), base) for part in vars(optimizer).values())
        ]
        if not real:
            return {}
        sizes = [sum(weight_count(group["params"]) for group in one.param_groups) for one in real]
        optimizer = real[sizes.index(max(sizes))]
        return {"optimizer": optimizer, "group": dict(optimizer.param_groups[0])}

    def before_call(self, module: Any, is_training: bool, arguments: Any, keywords: Any) -> None:
        if self.has_trained or (self.has_been_called and not is_training):
            return
        self.has_been_called, self.has_trained, self.awaits_autocast = True, is_training, True
        model = self.tree.model_of(module)
        call = self.describe_call(module, arguments, keywords)
        self.facts = dict(read_facts({**self.subjects(model), **find_holders(), "call": call}))
        self.note_autocast(is_final=False)

    def note_autocast(self, is_final: bool) -> None:
        """A trainer may turn it on only within the model's call."""
        torch = self.torch
        if torch.is_autocast_enabled():
            is_new = hasattr(torch, "get_autocast_dtype")  # where the older function warns
            dtype = torch.get_autocast_dtype("cuda") if is_new else torch.get_autocast_gpu_dtype()
            self.facts["autocast"], self.awaits_autocast = plain(dtype), False
        elif is_final:
            self.facts["autocast"] = "off"

    def after_call(self) -> None:
        if self.awaits_autocast:
            self.note_autocast(is_final=True)
            self.awaits_autocast = False

    def note_optimizer(self) -> None:
        if "optimizer" not in self.facts:
            self.facts.update(read_facts(self.optimizer_subjects()))

    def is_training(self) -> bool:
        return bool(self.optimizers.known) or "trainer.optim" in self.facts

    def for_dump(self) -> Facts:
        if not self.has_been_called:  # it may have died as it loaded the model
            subjects = {**self.subjects(self.tree.largest_model()), **find_holders()}
            self.facts.update(read_facts(subjects))
        self.note_optimizer()
        return {**self.facts, **dict(versions())}
