# needs: ipykernel, nbclient, pandas
"""The Python package over the real program, with stand-ins for PyTorch and nvidia-smi."""

import html
import os
import re
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
RUNS = SOURCE / "fixtures/runs"
COUNTERS = (SOURCE / "fixtures/counters.csv").read_text()
PATHS = [str(SOURCE / "python"), str(SOURCE / "tests/record/site")]
PROGRAM = os.path.abspath(os.environ.get("GPUMEM_TEST_PROGRAM", "gpumem-analyze"))
os.environ.update(GPUMEM_PROGRAM=PROGRAM, PYTHONPATH=":".join(PATHS), PYTHONDONTWRITEBYTECODE="1",
                  PATH=f"{SOURCE}/tests/record/bin:{os.environ['PATH']}")
os.environ.pop("GPUMEM_DB", None)
sys.path[:0] = PATHS

import gpumem_analyze as gpumem  # noqa: E402
import nbclient  # noqa: E402
import nbformat  # noqa: E402
import torch  # noqa: E402

STAND_IN_JOB = """
import torch
def train(steps, batch):
    for _ in range(steps):
        torch.free_all()
        for _ in range(batch):
            torch.allocate()
"""


def requested_peak(name):
    header, *rows = (line.split(",") for line in COUNTERS.splitlines())
    return next(int(row[header.index("peak_requested")]) for row in rows
                if re.search(f"(^|/){name}(/|$)", row[0]))


class InScratch(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        self.addCleanup(torch.free_all)
        os.chdir(scratch.name)


class Asking(InScratch):
    def test_every_command_is_a_method(self):
        listed = subprocess.run([PROGRAM, "--help"], capture_output=True, text=True).stdout
        commands = set(re.findall(r"^  ([a-z]+)  ", listed, re.M))
        self.assertIn("summary", commands)
        self.assertEqual(commands - {*dir(gpumem.Run), *dir(gpumem.Store), *dir(gpumem)}, set())

    def test_tables_are_lists_of_dicts_and_frames(self):
        run = gpumem.Run(RUNS / "gpt2")
        self.assertEqual(run.summary()["ledger"][0]["item"], "gpu_used")
        frame = run.table(RUNS / "linear").to_pandas()
        self.assertEqual(list(frame["total_bytes"]), [*map(requested_peak, ("gpt2", "linear"))])
        self.assertEqual(str(frame["peak_gpu_used_bytes"].dtype), "Int64")  # one is missing

    def test_keywords_become_options(self):
        run = gpumem.Run(RUNS / "gpt2")
        row = run.table(at="each", columns=["parameters", "gradients"], per_rank=False)["table"][0]
        self.assertEqual(row["total_bytes"], row["parameters_bytes"] + row["gradients_bytes"])
        confs = ["", "expandable_segments:True"]
        rows = run.whatif(conf=confs, gpu_memory="24GiB")["scenarios"]
        self.assertEqual([row["conf"] for row in rows[-2:]], confs)
        changes = ["checkpoint,optimizer=sgd", "accumulate=2"]
        self.assertEqual(run.plan(with_=changes)["plans"][-1]["changes"], changes[-1])

    def test_a_rows_name_may_hold_commas(self):
        run = gpumem.Run(RUNS / "linear")
        self.assertEqual(run.table(row_names=["a, b"])["table"][0]["run"], "a, b")
        rows = run.table(RUNS / "mlp", row_names=["a, b", "c"])["table"]
        self.assertEqual([row["run"] for row in rows], ["a, b", "c"])
        self.assertRaises(gpumem.UsageError, run.table, row_names=["a; b"])

    def test_an_output_is_written_and_the_tables_still_come(self):
        run = gpumem.Run(RUNS / "linear")
        self.assertTrue(run.summary(output=Path("summary.html"))["ledger"])
        self.assertIn("<html", Path("summary.html").read_text())
        run.table(output="table.txt", format="csv")
        self.assertRegex(Path("table.txt").read_text(), "^run,")
        self.assertRaises(gpumem.UsageError, run.ingest, output="sources.csv")

    def test_errors_carry_the_programs_message(self):
        with self.assertRaisesRegex(gpumem.Error, "^cannot read 'nowhere/'") as caught:
            gpumem.Run("nowhere/").summary()
        self.assertNotIsInstance(caught.exception, gpumem.UsageError)
        with self.assertRaisesRegex(gpumem.UsageError, "^--rank takes .*'first'$"):
            gpumem.Run(RUNS / "linear").summary(rank="first")

    def test_a_failed_check_is_a_false_result(self):
        run = gpumem.Run(RUNS / "gpt2")
        self.assertTrue(run.check(max="8GiB"))
        failed = run.check(max="1GiB")
        self.assertEqual((bool(failed), failed.passed), (False, False))
        self.assertIn(False, [row["passed"] for row in failed["checks"]])

    def test_a_result_is_printed_drawn_and_saved_from_any_folder(self):
        os.symlink(RUNS / "linear", "-<b>run")
        result = gpumem.Run("-<b>run/").table()
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        self.assertIn("-<b>run", repr(result))
        self.assertIn(r"\begin{tabular}", result.render("latex"))
        page = re.fullmatch('<iframe sandbox="allow-scripts" [^<>]*srcdoc="([^"<]*)"></iframe>',
                            result._repr_html_())[1]
        self.assertRegex(html.unescape(page), "-&[^;]+;b[^r]+run")
        self.assertNotIn("<b>run", html.unescape(page))
        result.save("table.xlsx")
        self.assertEqual(Path("table.xlsx").read_bytes()[:2], b"PK")

    def test_a_store_keeps_runs_and_is_not_changed_by_printing(self):
        store = gpumem.Store("runs.db")
        stored = store.ingest(RUNS / "linear", tag={"commit": "a=1"})
        store.ingest(RUNS / "mlp")
        self.assertEqual(store.query("SELECT value FROM tags")["rows"], [{"value": "a=1"}])
        self.assertEqual([row["run"] for row in store.trend()["trend"]], ["linear", "mlp"])
        self.assertTrue(store.run("linear").diff(store.run("mlp"))["totals"])
        repr(store.remove("linear")), repr(stored)
        self.assertEqual([row["run"] for row in store.runs()["runs"]], ["mlp"])

    def test_sql_works_on_a_folder(self):
        answer = gpumem.Run(RUNS / "linear").query("SELECT count(*) AS n FROM allocations")
        self.assertEqual((answer["rows"], os.listdir()), ([{"n": 14}], []))

    def test_warnings_are_pythons(self):
        gpumem.Store().ingest(RUNS / "linear")
        os.mkdir("linear")
        with self.assertWarnsRegex(gpumem.RecordingWarning, "linear") as caught:
            gpumem.Run("linear").table()
        self.assertEqual(caught.filename, __file__)


class Recording(InScratch):
    def test_blocks_are_recorded_one_after_another(self):
        for count in (2, 5):
            with warnings.catch_warnings(), gpumem.record(f"run{count}") as run:
                warnings.simplefilter("error")
                for _ in range(count):
                    torch.allocate()
                torch.free_all()
            summary = run.summary()
            self.assertEqual(summary["allocators"][0]["peak_allocated_bytes"], count << 21)
            self.assertEqual(summary["gpus"][0]["peak_used_bytes"], 700 << 20)
            self.assertFalse(torch.history)

    def test_a_block_is_checked_by_its_own_peak_unless_its_trace_wrapped(self):
        for _ in range(9):
            torch.allocate()
        torch.free_all()
        torch.allocate()
        runs = []
        for entries in (1000, 3):
            with gpumem.record(f"run{entries}", max_entries=entries) as run:
                torch.allocate(), torch.allocate()
            runs.append(run)
        self.assertTrue(runs[0].check(max="6MiB"))
        kinds = [{row["kind"] for row in run.summary()["findings"]} for run in runs]
        self.assertEqual(["partial_history" in each for each in kinds], [False, True])
        self.assertRaisesRegex(gpumem.Error, "cannot decide", runs[1].check, max="1GiB")

    def test_an_oom_is_dumped_and_raised(self):
        with self.assertRaises(torch.cuda.OutOfMemoryError), gpumem.record("run") as run:
            torch.allocate()
            torch.run_out()
        self.assertEqual([row["fatal"] for row in run.summary()["ooms"]], [True])

    def test_a_block_that_raises_or_is_interrupted_has_died(self):
        endings = [ValueError(), KeyboardInterrupt(), SystemExit(2), SystemExit("no"), SystemExit()]
        verdicts = []
        for number, ending in enumerate(endings):
            with self.assertRaises(type(ending)), gpumem.record(f"run{number}") as run:
                torch.allocate()
                raise ending
            verdicts.append(run.check(max="1GiB").passed)
        self.assertEqual(verdicts, [False, False, False, False, True])

    def test_a_used_folder_or_a_wrong_option_is_refused_before_the_block(self):
        with gpumem.record("run"):
            torch.allocate()
            with self.assertRaisesRegex(gpumem.Error, "already"), gpumem.record("inner"):
                self.fail()
        with self.assertRaisesRegex(gpumem.Error, "earlier job"), gpumem.record("run"):
            self.fail()
        with self.assertRaisesRegex(gpumem.UsageError, "--steps"), gpumem.record("x", steps="few"):
            self.fail()


class Notebook(InScratch):
    def run_cells(self, notebook, **options):
        for cell in notebook.cells:
            if "job" in cell.metadata.get("tags", ()):
                cell.source = STAND_IN_JOB
        os.environ["IPYTHONDIR"] = os.environ["JUPYTER_RUNTIME_DIR"] = os.getcwd()
        nbclient.NotebookClient(notebook, timeout=300, **options).execute()
        return [out for cell in notebook.cells for out in cell.get("outputs", ())]

    def test_the_example_runs_in_a_kernel(self):
        outputs = self.run_cells(nbformat.read(SOURCE / "examples/notebook.ipynb", as_version=4))
        drawn = [out.data for out in outputs if "<iframe" in str(out.get("data"))]
        self.assertEqual(len(drawn), 4)
        self.assertIn("32.00 MiB", drawn[0]["text/plain"])
        self.assertIn("64.00 MiB", drawn[2]["text/plain"])

    def test_a_cell_that_runs_out_of_memory_is_drawn_and_fails(self):
        cells = ["import gpumem_analyze, torch", "%%gpumem\ntorch.allocate()\ntorch.run_out()"]
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        *_, drawn, error = self.run_cells(notebook, allow_errors=True)
        self.assertRegex(drawn.data["text/plain"], "(?i)out of memory")
        self.assertEqual(error.ename, "OutOfMemoryError")


unittest.main()
