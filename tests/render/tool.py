"""Runs the program in a scratch folder."""

import json
import os
import pickle
import resource
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(os.environ.get("GPUMEM_TEST_PROGRAM", "gpumem-analyze"))
# What a reader without a command line cannot act on.
OUR_WORDS = r"(?<![\w-])(?<!torchrun )--[a-z]|[`'](?:gpumem-analyze|summary|top|allocations)\b"
RUNS = SOURCE / "fixtures" / "runs"
AWKWARD = "=1+1</script><!--<b id=injected>\"'&amp;<r>"


def build_has_html():
    done = subprocess.run([PROGRAM, "table", RUNS / "linear", "--format=html", "-o", "-"],
                          capture_output=True, text=True)
    return "this build has no HTML" not in done.stderr


class ToolTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def attempt(self, *words, file_bytes=None):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

        return subprocess.run([PROGRAM, *map(str, words), "--db=store.db"], cwd=self.folder,
                              capture_output=True, text=True, preexec_fn=file_bytes and limit_files)

    def tool(self, *words):
        done = self.attempt(*words)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("[WARNING]", done.stderr)  # libxlsxwriter prints its own.
        return done.stdout

    def json(self, *words):
        return json.loads(self.tool(*words, "--format=json"))

    def store_awkward_run(self):
        """Three blocks, of which the first two are freed, under names that look like markup."""
        def entry(action, number, size):
            frames = [{"filename": "train.py", "line": 10 + number, "name": AWKWARD}]
            return {"action": action, "addr": (1 + number) << 24, "size": size, "stream": 0,
                    "time_us": 10**15 + 1000 * len(trace), "frames": frames}

        trace, segments = [], []
        for number in range(3):
            trace.append(entry("segment_alloc", number, 12 << 20))
            trace.append(entry("alloc", number, 12 << 20))
            block = {"address": (1 + number) << 24, "size": 12 << 20, "requested_size": 12 << 20,
                     "state": "active_allocated" if number == 2 else "inactive", "frames": []}
            segments.append({"device": 0, "address": block["address"], "total_size": 12 << 20,
                             "stream": 0, "segment_type": "large", "blocks": [block]})
        for number in range(2):
            trace.append(entry("free_requested", number, 12 << 20))
            trace.append(entry("free_completed", number, 12 << 20))
        snapshot = {"segments": segments, "device_traces": [trace]}
        (self.folder / "odd.pickle").write_bytes(pickle.dumps(snapshot))
        name = AWKWARD.replace("/", "")
        self.tool("ingest", "odd.pickle", f"--name={name}")
        return name
