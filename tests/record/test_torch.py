# needs: torch, transformers, peft, accelerate
"""The recorder inside a real PyTorch, whose CPU stands in for a GPU (see cpu/)."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
import unittest
from collections import namedtuple
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAM = Path(os.environ.get("GPUMEM_TEST_PROGRAM", "gpumem-analyze")).resolve()
Name = namedtuple("Name", "module role phase tensor op shape dtype maker call a b c grad")
PRELUDE = """\
import os, sys, time, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(10, 20), nn.GELU(), nn.LayerNorm(20), nn.Linear(20, 30))
def train(steps, forward=model, batch=5, parts=1):
    for _ in range(steps):
        for _ in range(parts):
            loss = nn.functional.cross_entropy(forward(torch.ones(batch, 10)), torch.arange(batch))
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()
"""
ADAM = "optimizer = torch.optim.AdamW(model.parameters(), foreach=True)\n"


class Recording:
    def __init__(self, folder, done):
        self.folder, self.done = folder, done
        self.warnings = [entry["message"] for entry in self.manifest()
                         if "CUPTI" not in entry.get("message", "CUPTI")]
        self.snapshot = pickle.loads(max(folder.glob("snapshot-*")).read_bytes())
        self.job = self.snapshot["gpumem_names"]["job"]
        self.names = [None, *(Name(*row) for row in self.snapshot["gpumem_names"]["names"])]
        self.blocks = [self.names[entry.get("gpumem_name", 0)]
                       for entry in self.snapshot["device_traces"][0] if entry["action"] == "alloc"]

    def manifest(self):
        return map(json.loads, next(self.folder.glob("manifest-*")).read_text().splitlines())

    def find(self, **cells):
        return [name for name in self.blocks
                if name and all(getattr(name, cell) == value for cell, value in cells.items())]

    def operands(self, name):
        return [self.names[number] for number in (name.a, name.b, name.c) if number]

    def steps(self):
        lines = next(self.folder.glob("steps-*")).read_text().splitlines()[2:]
        return [line.split(" ", 8) for line in lines]


class WithTorch(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def run_job(self, body, *before):
        (self.scratch / "job.py").write_text(PRELUDE + textwrap.dedent(body))
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1",
                       "PYTHONPATH": str(HERE / "cpu") if before else "",
                       "TORCHINDUCTOR_CACHE_DIR": str(self.scratch / "cache")}
        return subprocess.run([*before, sys.executable, "-B", "job.py"], cwd=self.scratch,
                              env=environment, capture_output=True, text=True, timeout=600)

    def record(self, body, *options, stacks=True, status=0, warnings=()):
        preload = f"LD_PRELOAD={PROGRAM.parent}/tests/libcpu-allocator.so"
        done = self.run_job(body, PROGRAM, "record", "-o", "run", *options, "--", "env", preload,
                            *["CPU_STACKS=1"] * stacks)
        self.assertEqual(done.returncode, status, done.stderr)
        recording = Recording(self.scratch / "run", done)
        self.assertEqual(recording.warnings, list(warnings))
        return recording

    def assert_unnoticed(self, body, **options):
        bare, recording = self.run_job(body), self.record(body, **options)
        lines = recording.done.stderr.splitlines()
        said = [line for line in lines if not line.startswith("gpumem-analyze: ")]
        self.assertEqual((bare.returncode, bare.stdout), (0, recording.done.stdout))
        self.assertEqual(len(said), len(bare.stderr.splitlines()), said)
        return recording


class EveryBlock(WithTorch):
    def test_both_passes_clipping_and_the_update_have_operators_shapes_and_operands(self):
        run = self.assert_unnoticed(ADAM + "print(train(3))")
        first, second = run.find(maker="addmm", shape="[5, 30]")[:2]
        self.assertEqual((first.call, first.phase, first.grad), ("linear", "forward", 1))
        self.assertEqual([(name.tensor, name.shape) for name in run.operands(first)],
                         [("bias", "[30]"), ("mat1", "[5, 20]"), ("weight", "[30, 20]")])
        self.assertEqual(run.operands(first)[1].maker, "native_layer_norm")
        self.assertEqual(run.find(maker="_log_softmax")[0].call, "cross_entropy_loss")
        gelu = run.find(maker="gelu_backward")[0]
        self.assertEqual((gelu.phase, gelu.op, gelu.shape, gelu.dtype, gelu.grad),
                         ("backward", "GeluBackward", "[5, 20]", "float32", -1))
        self.assertEqual(run.find(role="gradient", shape="[20, 10]")[0].maker, "mm")
        self.assertEqual(run.find(role="state", shape="[20, 10]")[0].maker, "zeros_like")
        self.assertTrue(run.find(call="_foreach_sqrt", phase="optimizer", shape="[30, 20]"))
        self.assertEqual({name.phase for name in run.find(call="_foreach_norm")}, {"optimizer"})
        self.assertEqual(second.shape, first.shape)

    def test_equal_steps_share_their_names(self):
        run = self.record(ADAM + "train(3, lambda x: (time.sleep(0.1), model(x))[1])")
        _, second, third = run.find(role="gradient", shape="[20, 10]")
        self.assertIs(second, third)

    def test_a_weights_cast_is_told_from_an_activation(self):
        run = self.record(ADAM + "train(1, torch.autocast('cpu')(model))")
        casts = run.find(maker="_to_copy", call="linear", dtype="bfloat16")
        self.assertEqual([run.operands(name)[0].role for name in casts if name.shape == "[20, 10]"],
                         ["parameter"])

    def test_recomputation_has_its_own_calls(self):
        run = self.record(ADAM + textwrap.dedent("""
            class Outer(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.inner = model
                def forward(self, x):
                    part = lambda x: self.inner(x).tanh().exp()
                    return checkpoint(part, x.requires_grad_(), use_reentrant=is_reentrant)
            for is_reentrant in (False, True):
                train(1, Outer())
            """))
        for maker, call in (("gelu", "gelu"), ("tanh", "tanh")):
            self.assertEqual([(name.phase, name.call, name.grad) for name in run.find(maker=maker)],
                             [("forward", call, 1), ("recompute", call, 1)] * 2)

    def test_a_python_function_is_the_call_and_what_it_asks_for_has_a_shape(self):
        run = self.record(ADAM + textwrap.dedent("""
            class Twice(torch.autograd.Function):
                @staticmethod
                def forward(context, x):
                    context.spare = torch.empty(3, 7, dtype=torch.int16)
                    return x + x
                @staticmethod
                def backward(context, gradient):
                    return gradient + gradient
            train(1, lambda x: Twice.apply(model(x)))
            """))
        self.assertEqual([(name.maker, name.shape, name.dtype) for name in run.find(call="Twice")],
                         [("empty", "[3, 7]", "int16"), *[("add", "[5, 30]", "float32")] * 2])

    def test_a_resized_storage_and_a_poolings_unread_indices_are_described(self):
        run = self.record("""
            def alloc_storage(module, _):
                module.weight.untyped_storage().resize_(0).resize_(120)
            model = nn.Sequential(nn.MaxPool2d(2), nn.Linear(3, 10))
            model[1].register_forward_pre_hook(alloc_storage)
            model(torch.ones(2, 1, 6, 6, requires_grad=True))
            """)
        self.assertEqual([name.shape for name in run.find(maker="resize_")], ["[10, 3]"])
        self.assertEqual([(name.shape, name.dtype) for name in run.find(call="max_pool2d")],
                         [("[2, 1, 3, 3]", "float32"), ("[2, 1, 3, 3]", "int64")])

    def test_an_operators_own_buffer_is_scratch(self):
        run = self.record("""
            model = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
            model(torch.ones(2, 9, 16))
            """)
        self.assertTrue(run.find(role="scratch", call="scaled_dot_product_attention"))
        self.assertFalse(run.find(role="scratch", maker="addmm"))

    def test_the_clipping_and_update_after_many_parts_are_followed(self):
        run = self.record(ADAM + "train(2, parts=6)")
        self.assertEqual(len(run.find(call="_foreach_sqrt", shape="[30, 20]")), 2)
        self.assertEqual(len(run.find(call="stack")), 2)

    def test_a_closure_is_no_update(self):
        run = self.record(ADAM + textwrap.dedent("""
            optimizer.step(lambda: model(torch.ones(5, 10)).exp().sum().backward())
            """))
        phases = [run.find(call=call)[0].phase for call in ("linear", "exp", "_foreach_sqrt")]
        self.assertEqual(phases, ["forward", "", "optimizer"])
        self.assertTrue(run.find(role="input"))

    def test_a_larger_input_and_an_evaluation_are_studied_however_late(self):
        run = self.record(ADAM + textwrap.dedent("""
            train(20), train(1, batch=25), train(3)
            with torch.no_grad():
                model(torch.ones(7, 10))
            """))
        self.assertLess(len(run.find(maker="gelu")), 8)
        self.assertTrue(run.find(maker="gelu_backward", shape="[25, 20]"))
        self.assertEqual(run.find(maker="gelu", shape="[7, 20]")[0].grad, 0)
        self.assertEqual([(row[0], row[1], row[8]) for row in run.steps()[20::2]],
                         [("step", "21", "[25, 10]"), ("step", "23", "[5, 10]"),
                          ("call", "1", "[7, 10]")])

    def test_the_first_pass_is_known_up_to_its_oom(self):
        for hook in ("model[3].register_forward_pre_hook", "model[0].weight.register_hook"):
            with self.subTest(hook):
                self.setUp()
                run = self.record(ADAM + textwrap.dedent(f"""
                    def run_out(*_):
                        raise torch.OutOfMemoryError("CUDA out of memory.")
                    model[0].bias.requires_grad = False
                    {hook}(run_out)
                    train(1)
                    """), status=1)
                self.assertEqual([entry["snapshot_reason"] for entry in run.manifest()
                                  if entry["event"] == "snapshot"], ["oom"])
                self.assertEqual(run.find(maker="gelu")[0].shape, "[5, 20]")
                self.assertEqual(bool(run.find(maker="gelu_backward")), "weight" in hook)
                self.assertEqual([name.tensor for name in run.find(role="frozen")], ["bias"])
                self.assertEqual((run.job["optimizer"], run.job["batch"]), ("AdamW", 5))


class TheJob(WithTorch):
    def test_a_trainer_with_adapters_says_what_it_is_and_no_more(self):
        run = self.record("""
            import peft, transformers as hf
            config = hf.LlamaConfig(vocab_size=99, hidden_size=16, intermediate_size=24,
                                    num_hidden_layers=2, num_attention_heads=4,
                                    num_key_value_heads=2)
            adapters = peft.LoraConfig(r=4, lora_dropout=0.25, target_modules="all-linear")
            net = peft.get_peft_model(hf.LlamaForCausalLM(config), adapters)
            arguments = hf.TrainingArguments(
                "out", max_steps=2, per_device_train_batch_size=3, gradient_checkpointing=True,
                gradient_accumulation_steps=2, hub_token="made-up", save_strategy="no")
            rows = [{"input_ids": torch.arange(11), "labels": torch.arange(11)}] * 12
            hf.Trainer(net, arguments, train_dataset=rows).train()
            """, stacks=False)
        wanted = {
            "optimizer": "AdamW", "optimizer.library": "torch", "optimizer.fused": True,
            "autocast": "off", "batch": 3, "length": 11, "model.class": "LlamaForCausalLM",
            "model.type": "llama", "model.layers": 2, "model.vocabulary": 99, "model.width": 16,
            "model.heads": 4, "model.kv_heads": 2, "model.intermediate": 24, "model.tied": False,
            "model.attention": "sdpa", "model.checkpointing": True, "lora.rank": 4,
            "lora.dropout": 0.25, "trainer": "Trainer", "trainer.per_device_eval_batch_size": 8,
            "trainer.gradient_accumulation_steps": 2, "trainer.eval_strategy": "no",
            "trainer.eval_dataset": False,
            "trainer.optim": "adamw_torch_fused", "world_size": 1, "gpu.multiprocessors": 7,
        }
        self.assertEqual({key: run.job.get(key) for key in wanted}, wanted)
        self.assertLessEqual({"version.transformers", "version.peft"}, set(run.job))
        self.assertNotIn("made-up", repr(run.snapshot))

    def test_a_batch_that_may_be_a_length_is_left_out(self):
        run = self.record("nn.LSTM(4, 4)(torch.ones(9, 2, 4))")
        self.assertEqual((run.job["model.class"], run.job.get("batch")), ("LSTM", None))

    def test_the_scales_of_a_quantized_weight_are_frozen_weights(self):
        run = self.record("""
            import types
            model[0].weight.quant_state = types.SimpleNamespace(absmax=torch.ones(13))
            model(torch.ones(5, 10))
            """)
        self.assertEqual([(name.tensor, name.shape) for name in run.find(role="frozen")],
                         [("weight.absmax", "[13]")])


class Unnoticed(WithTorch):
    def test_the_jobs_own_profiler_wins(self):
        run = self.assert_unnoticed(ADAM + textwrap.dedent("""
            os.environ["KINETO_LOG_LEVEL"] = "6"
            train(1)
            with torch.profiler.profile() as profile:
                train(3)
            print(sum(event.name == "aten::gelu" for event in profile.events()))
            """), warnings=["no operators from here on, as the job uses PyTorch's profiler itself"])
        self.assertEqual(len(run.find(maker="gelu")), 1)

    def test_the_profiler_stops_when_the_job_turns_to_other_work_or_forks(self):
        run = self.record(ADAM + textwrap.dedent("""
            train(1)
            print(torch.autograd._profiler_enabled(), flush=True)
            if not os.fork():
                print(torch.autograd._profiler_enabled(), flush=True)
                os._exit(0)
            os.wait()
            train(1)
            while torch.autograd._profiler_enabled():
                time.sleep(0.05)
            """))
        self.assertEqual(run.done.stdout, "True\nFalse\n")
        self.assertEqual(len(run.find(maker="gelu")), 2)

    def test_a_pass_in_another_thread_has_names_without_operators(self):
        run = self.record(ADAM + textwrap.dedent("""
            import threading
            thread = threading.Thread(target=train, args=[2])
            thread.start(), thread.join()
            """), warnings=["no operators for passes outside the main thread"])
        self.assertEqual(run.find(role="saved", op="Gelu")[0].maker, "")

    def test_every_entry_to_dynamo_sees_pytorch_as_it_is(self):
        run = self.assert_unnoticed(ADAM + textwrap.dedent("""
            graphs = []
            def backend(graph, inputs):
                graphs.append(graph.code)
                return graph
            print(train(1), train(3, torch.compile(model, backend=backend, fullgraph=True)), graphs)
            x = torch.ones(5, 10)
            for strict in (True, False):
                print(torch.export.export(model, (x,), strict=strict).graph_module.code)
            def twice(model, x):
                return model(x) * 2
            compiled = torch.compile(twice, backend="eager", fullgraph=True)
            ahead = compiled.aot_compile(((model, x), {}))
            print(ahead(model, x).sum().item(), torch.jit.trace(model, x).code)
            print(train(1, batch=9))
            """), stacks=False)
        self.assertTrue(run.find(maker="gelu", shape="[9, 20]"))


unittest.main()
