# needs: jsonschema
"""Real outputs for every fixture against the JSON Schemas, in both directions.

The schemas admit further columns, so that they stay true of later releases. Here none is admitted,
and everything that they describe must turn up in some output.
"""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import jsonschema

SOURCE = Path(os.environ.get("GPUMEM_TEST_SOURCE", "..")).resolve()
PROGRAM = Path(os.environ.get("GPUMEM_TEST_PROGRAM", "gpumem-analyze")).resolve()
FIXTURES = SOURCE / "fixtures"
SCHEMAS = {path.name: json.loads(path.read_text())
           for path in (SOURCE / "schemas").glob("*.schema.json")}

PASTED = ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a "
          "total capacity of 23.64 GiB of which 1.10 GiB is free. Of the allocated memory 20.50 "
          "GiB is allocated by PyTorch, and 1.20 GiB is reserved by PyTorch but unallocated.\n")
SERVER = "Available KV cache memory: 5.00 GiB\nGPU KV cache size: 40,960 tokens\n"
XLA = ("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1024 bytes.\n"
       "Peak buffers:\nBuffer 1:\nSize: 1.0KiB\nShape: f32[256]\n")


def resolved(schema):
    if "$ref" not in schema:
        return schema
    file, _, pointer = schema["$ref"].partition("#/")
    schema = SCHEMAS[file]
    for key in pointer.split("/"):
        schema = schema[key]
    return schema


def inlined(schema):
    """Without references, and admitting no property that it does not name."""
    schema = dict(resolved(schema))
    if "items" in schema:
        schema["items"] = inlined(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: inlined(part) for name, part in schema["properties"].items()}
        schema["additionalProperties"] = False
        schema.pop("patternProperties", None)
    return schema


def described(schema, path=()):
    """Every named property, by its path."""
    for name, part in schema.get("items", schema).get("properties", {}).items():
        yield path + (name,), part
        yield from described(part, path + (name,))


def shape(row):
    return tuple((name, type(cell), isinstance(cell, int) and cell < 0)
                 for name, cell in row.items())


def thinned(value):
    """The validator is slow, so of a long table it gets one row of each shape and the first few."""
    if isinstance(value, dict):
        return {name: thinned(part) for name, part in value.items()}
    if isinstance(value, list):
        rows = value[:20] + list({shape(row): row for row in value[20:]}.values())
        return list(map(thinned, rows))
    return value


def present(value, path=()):
    for row in value if isinstance(value, list) else [value] if isinstance(value, dict) else []:
        for name, part in row.items():
            yield path + (name,)
            yield from present(part, path + (name,))


class Schemas(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.seen = set()

    def tool(self, *words):
        done = subprocess.run([PROGRAM, *words], cwd=self.scratch, capture_output=True, text=True,
                              env={**os.environ, "GPUMEM_DB": "gpumem.db"})
        self.assertEqual(done.returncode, 0, (words, done.stderr))
        return done.stdout

    def check(self, command, *words):
        output = json.loads(self.tool(command, *words, "--format=json"))
        validator = jsonschema.Draft7Validator(inlined(SCHEMAS[f"{command}.schema.json"]))
        faults = {f"{list(fault.path)[:1]}: {fault.message[:200]}, at {list(fault.schema_path)[-2]}"
                  for fault in validator.iter_errors(thinned(output))}
        with self.subTest(command=command, words=words):
            self.assertEqual(faults, set())
        self.seen |= set(present(thinned(output), (command,)))
        return output

    def test_every_command_has_a_valid_schema_with_descriptions(self):
        commands = set(re.findall(r"^  ([a-z]+)  ", self.tool("--help"), re.M)) - {"record"}
        self.assertEqual({f"{command}.schema.json" for command in commands}, set(SCHEMAS))
        for schema in SCHEMAS.values():
            jsonschema.Draft7Validator.check_schema(schema)
            for path, part in described(inlined(schema)):
                self.assertRegex(part.get("description", ""), r"\A.+\.\Z", path)

    def test_categories_of_the_users_own_are_admitted(self):
        (self.scratch / "rules").write_text("mine = *.py\n")
        for command in ("table", "timeline"):
            text = self.tool(command, FIXTURES / "runs/mlp", "--rules=rules", "--format=json")
            self.assertIn('"mine_bytes"', text)
            jsonschema.validate(thinned(json.loads(text)), SCHEMAS[f"{command}.schema.json"])

    def test_outputs_and_schemas_agree(self):
        (self.scratch / "pasted.txt").write_text(PASTED)
        self.check("ingest", "pasted.txt", *FIXTURES.glob("runs/*"), *FIXTURES.glob("lomo/*"))
        runs = self.check("runs")["runs"]
        for run, other in zip(runs, runs[1:] + runs):
            summary = self.check("summary", run["run"])
            self.check("diff", run["run"], other["run"])
            if run["events"] or run["peak_gpu_used_bytes"]:
                self.check("timeline", run["run"], "--points=100")
            if any(source["kind"] == "snapshot" for source in summary["sources"]) and run["events"]:
                self.check("top", run["run"], "--by=category,line")
                self.check("modules", run["run"])
                self.check("allocations", run["run"], "--at=peak")
                self.check("whatif", run["run"], "--conf=")
                self.check("plan", run["run"], "--with=checkpoint,precision=bf16")
        for command, text in (("summary", SERVER), ("plan", SERVER), ("summary", XLA)):
            (self.scratch / "job.log").write_text(text)
            self.check(command, "./job.log")
        self.check("table", "--per-rank")
        self.check("modules", "ddp-two-ranks", "--at=end")
        self.check("trend")
        self.check("check", "resnet50", "--max=1TiB", "--fail-on=leak")
        self.check("diff", "gpt2", "gpt2-checkpointed", "--fail-above=0")
        self.check("table", "--columns=parameters", f"--against={FIXTURES}/lomo-table1.csv")
        self.check("diff", "gpt2-named", "llama-flat-named")
        self.check("allocations", "resnet50-late-start")
        self.check("whatif", "resnet50-oom")
        self.check("plan", "gpt2", "--limit=4GiB")
        self.check("plan", "gpt2", "--limit=20GiB", "--largest=batch")
        self.check("fit", "unet3d-batch2", "unet3d-batch4", "--sizes=2,4", "--predict=8,64",
                   "--limit=11GiB")
        self.check("report", "resnet50-oom", "ddp-two-ranks")
        self.check("query", "select 1 as one, 0.5 as half, 'a' as letter, null as absent")
        self.check("remove", "mlp")
        for file, schema in SCHEMAS.items():
            own = {path for path, _ in described(schema, (file.partition(".")[0],))}
            self.assertEqual(own - self.seen, set(), "described, but in no output")


if __name__ == "__main__":
    unittest.main()
