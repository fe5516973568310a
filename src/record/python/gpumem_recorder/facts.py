"""The table of facts about a job. Users see its keys in `diff` and in the view `settings`.

Only these numbers and names are taken, never a whole configuration, as those hold tokens.
"""

from __future__ import annotations

import enum
import re
import sys
from contextlib import suppress
from typing import Any, Iterator

TRAINING_ARGUMENTS = """
    per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps
    gradient_checkpointing eval_strategy eval_accumulation_steps optim bf16 fp16 use_liger_kernel
    torch_compile max_length packing loss_type max_grad_norm
""".split()
LIGHTNING_ARGUMENTS = ("precision", "accumulate_grad_batches", "gradient_clip_val")
LIBRARIES = """
    torch transformers peft trl accelerate bitsandbytes deepspeed lightning pytorch_lightning
    diffusers liger_kernel flash_attn xformers torchao torchvision timm unsloth megatron.core vllm
    sglang
""".split()

# A fact's key, and the places where it may stand, of which the first counts. A place is a
# subject of job.py, and then attributes, keys or, with "()", calls. In "a|b", the function b of
# READERS is applied to a.
FACTS = {
    "optimizer": "optimizer|class",
    "optimizer.library": "optimizer|library",
    "optimizer.fused": "group.fused|flag",
    "optimizer.foreach": "group.foreach",
    "optimizer.amsgrad": "group.amsgrad",
    "optimizer.momentum": "group.momentum",
    "optimizer.capturable": "group.capturable",
    "optimizer.bits": "optimizer.args.optim_bits",
    "optimizer.paged": "optimizer.is_paged",
    "batch": "call.batch",
    "length": "call.length",
    "model.class": "model|class",
    "model.type": "model.config.model_type",
    "model.text_type": "text.model_type",
    "model.layers": "text.num_hidden_layers",
    "model.vocabulary": "text.vocab_size",
    "model.width": "text.hidden_size",
    "model.heads": "text.num_attention_heads",
    "model.kv_heads": "text.num_key_value_heads",
    "model.intermediate": "text.intermediate_size text.n_inner text.d_ff text.ffn_dim "
    "text.decoder_ffn_dim",
    "model.experts": "text.num_experts text.num_local_experts text.n_routed_experts",
    "model.attention": "text._attn_implementation",
    "model.tied": "model|tied",
    "model.use_cache": "call.use_cache text.use_cache",
    "model.checkpointing": "model.is_gradient_checkpointing",
    "model.quantized": "model|quantized",
    "model.max_positions": "text.max_position_embeddings",
    "lora.rank": "lora.r",
    "lora.dropout": "lora.lora_dropout",
    "trainer": "trainer|class lightning|lightning",
    **{f"trainer.{name}": f"trainer.args.{name} arguments.{name}" for name in TRAINING_ARGUMENTS},
    **{f"trainer.{name}": f"lightning.{name}" for name in LIGHTNING_ARGUMENTS},
    "trainer.eval_dataset": "trainer.eval_dataset|given",
    "trainer.strategy": "lightning.strategy|class",
    "deepspeed.stage": "deepspeed.zero_optimization_stage()",
    "deepspeed.offload_optimizer": "deepspeed.zero_offload_optimizer()|offloads",
    "deepspeed.offload_param": "deepspeed.zero_offload_param()|offloads",
    "deepspeed.reduce_bucket_size": "deepspeed.zero_reduce_bucket_size()",
    "deepspeed.overlap_comm": "deepspeed.zero_overlap_comm()",
    "deepspeed.micro_batch": "deepspeed.train_micro_batch_size_per_gpu()",
    "deepspeed.accumulation": "deepspeed.gradient_accumulation_steps()",
    "fsdp.version": "fsdp_version",
    "fsdp.shards": "fsdp2.mesh_info.shard_mesh_size fsdp1.world_size",
    "fsdp.param_dtype": "fsdp2.mp_policy.param_dtype fsdp1.mixed_precision.param_dtype",
    "fsdp.reduce_dtype": "fsdp2.mp_policy.reduce_dtype fsdp1.mixed_precision.reduce_dtype",
    "fsdp.reshard_after_forward": "fsdp2._reshard_after_forward fsdp1.sharding_strategy|reshards",
    "fsdp.offload": "fsdp2.offload_policy|offloads fsdp1.cpu_offload.offload_params",
    "world_size": "world_size",
    "gpu.multiprocessors": "gpu.multi_processor_count",
}
QUANTIZED_LAYERS = {"Linear4bit": "4bit", "Linear8bitLt": "8bit"}
SHORT_NAME = re.compile(r"[\w.+|/, -]{1,60}")


def is_a(value: object, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(value).__mro__)


def class_name(value: object) -> str:
    """FSDP gives a module a class of its own making."""
    names = [base.__name__ for base in type(value).__mro__]
    return names[0][len("FSDP"):] if "FSDPModule" in names else names[0]


def is_tied(model: Any) -> bool:
    head = model.get_output_embeddings()
    return head is not None and head.weight is model.get_input_embeddings().weight


def quantization(model: Any) -> str | None:
    kinds = {type(module) for module in model.modules()}
    names = {base.__name__ for kind in kinds for base in kind.__mro__}
    for layer, width in QUANTIZED_LAYERS.items():
        if layer in names:
            return width
    return {4: "4bit", 8: "8bit"}.get(follow(model, "config.quantization_config.bits"))


def offloads(setting: object) -> bool:
    """Of DeepSpeed's setting, or FSDP's policy."""
    return is_a(setting, "CPUOffloadPolicy") or getattr(setting, "device", "none") != "none"


READERS: dict[str, Any] = {
    "": lambda value: value,
    "class": class_name,
    "library": lambda value: type(value).__module__.partition(".")[0],
    "flag": bool,
    "given": lambda value: value is not None,
    "lightning": lambda _: "Lightning",
    "tied": is_tied,
    "quantized": quantization,
    "offloads": offloads,
    "reshards": lambda strategy: strategy.name in ("FULL_SHARD", "HYBRID_SHARD"),
}


def follow(value: Any, path: str) -> Any:
    for name in path.split("."):
        if name.endswith("()"):
            value = getattr(value, name[:-2])()
        else:
            value = value[name] if type(value) is dict else getattr(value, name)
    return value


def plain(value: object) -> object:
    """A number, a boolean or a short name; else None."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    if type(value).__name__ == "dtype":
        value = str(value).rpartition(".")[2]
    if isinstance(value, str):
        return "".join(value) if SHORT_NAME.fullmatch(value) else None
    return value if type(value) in (bool, int, float) else None


def read_facts(subjects: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, places in FACTS.items():
        for place in places.split():
            path, _, reader = place.partition("|")
            value = None
            with suppress(Exception):  # it is not there, in this job or this release
                value = plain(READERS[reader](follow(subjects, path)))
            if value is not None:
                yield key, value
                break


def versions() -> Iterator[tuple[str, object]]:
    for library in filter(sys.modules.__contains__, LIBRARIES):
        version = None
        with suppress(Exception):
            version = getattr(sys.modules[library], "__version__", None)
            if not version:
                from importlib import metadata

                version = metadata.version(library)
        if plain(version):
            yield f"version.{library}", plain(version)
