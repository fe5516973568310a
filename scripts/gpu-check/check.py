#!/usr/bin/env python3
"""Tries `record` on a real GPU: check.py PROGRAM FOLDER [CHECK...]

It needs an idle GPU of 80 GB, nvcc, PyTorch, torchvision and transformers, and takes about
ten minutes. The recordings and the jobs' output stay in FOLDER.
"""

from __future__ import annotations

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Sequence

import score

HERE = Path(__file__).resolve().parent
PATIENCE_S = 120
OVERHEAD_ROUNDS = 5
NAMED_JOBS = (
    "loop varied trainer lightning recomputed reentrant ddp fsdp1 fsdp2 flat generation compiled "
    "compiled_step older"
).split()
# The least shares of the bytes at a peak, and the most that names may add to a later step.
RIGHT_CATEGORY, RIGHT_MODULE, NAMES_COST = 0.99, 0.95, 0.025
# Some kernels add in an order of their own, so two runs without the recorder differ by this much.
LOSS_TOLERANCE = 1e-3
LEDGER_ITEMS = (
    "gpu_used process reserved allocated pending_free cached outside_allocator foreign context "
    "other_processes unlisted"
).split()


class Failure(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failure(f"{what}: {found}, not {wanted}")


def python_job(name: str, *launcher: str) -> list[str]:
    return [sys.executable, *launcher, str(HERE / "jobs.py"), name]


@dataclass
class Job:
    """One run of a command, with its output in files beside the folder of its recording."""

    folder: Path
    process: subprocess.Popen[bytes]

    def output(self, stream: str) -> str:
        return self.folder.with_suffix(f".{stream}").read_text()

    def reports(self, key: str) -> list[Any]:
        lines = (line for line in self.output("out").splitlines() if line.startswith("{"))
        return [facts[key] for facts in map(json.loads, lines) if key in facts]

    def said(self) -> list[str]:
        """What the job printed beside its reports, without times and process ids."""
        lines = (self.output("out") + self.output("err")).splitlines()
        own = (line for line in lines if not line.startswith(("{", "gpumem-analyze: ")))
        return [re.sub(r"\d+", "0", line) for line in own]

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise Failure("the job never got that far")
            time.sleep(0.05)

    def ends(self, status: int = 0, snapshots: int = 1, dumps: int = 1) -> Job:
        expect("status", self.process.wait(PATIENCE_S), status)
        kinds = [path.name.partition("-")[0] for path in self.folder.iterdir()]
        kinds = [kind for kind in kinds if kind != "steps"]  # a job without steps has no log
        wanted = ["apps", "gpu", "manifest"] + ["snapshot"] * snapshots + ["cupti"] * dumps
        expect("files", sorted(kinds), sorted(wanted))
        return self


class Checks:
    def __init__(self, program: str, root: Path) -> None:
        self.program = program
        self.root = root
        self.started: list[Job] = []

    def start(self, name: str, command: Sequence[str]) -> Job:
        folder = self.root / name
        with open(f"{folder}.out", "wb") as out, open(f"{folder}.err", "wb") as err:
            self.started.append(Job(folder, subprocess.Popen(command, stdout=out, stderr=err)))
        return self.started[-1]

    def record(self, name: str, *options: str, command: Sequence[str] = ()) -> Job:
        words = [self.program, "record", "-o", str(self.root / name), *options, "--"]
        return self.start(name, [*words, *(command or python_job(name))])

    def bare(self, name: str) -> Job:
        job = self.start(f"{name}-bare", python_job(name))
        expect("status without the recorder", job.process.wait(PATIENCE_S), 0)
        return job

    def summary(self, job: Job) -> Any:
        words = [self.program, "summary", str(job.folder), "--format=json"]
        return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)

    def exact(self, job: Job) -> str:
        """The peaks are PyTorch's own, and the ledger has every row."""
        summary = self.summary(job)
        peaks = []
        for measure in ("allocated", "reserved"):
            found = sorted(row[f"peak_{measure}_bytes"] for row in summary["allocators"])
            expect(f"peak {measure}", found, sorted(job.reports(measure)))
            peaks.append(f"{measure} {found}")
        filled = {row["item"] for row in summary["ledger"] if row["bytes"] is not None}
        expect("missing rows", [item for item in LEDGER_ITEMS if item not in filled], [])
        return f"full ledger; peaks equal: {', '.join(peaks)}"

    def check_plain(self) -> str:
        job = self.record("plain").ends()
        bare = self.bare("plain")
        expect("output", (job.output("out"), job.said()), (bare.output("out"), bare.said()))
        # The profiler that finds the operators must leave CUPTI's records to us.
        peak = max(row["peak_cuda_bytes"] or 0 for row in self.summary(job)["processes"])
        expect("CUPTI saw every segment", peak >= job.reports("reserved")[0], True)
        return self.exact(job)

    def check_checkpointed(self) -> str:
        return self.exact(self.record("checkpointed").ends())

    def check_two_ranks(self) -> str:
        launcher = "-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1".split()
        job = self.record("two_ranks", command=python_job("two_ranks", *launcher)).ends(0, 2, 2)
        expect("ranks", sorted(row["rank"] for row in self.summary(job)["allocators"]), [0, 1])
        return self.exact(job)

    def check_oom(self) -> str:
        job = self.record("oom").ends(1)
        expect("fatal OOMs", sum(bool(row["fatal"]) for row in self.summary(job)["ooms"]), 1)
        return self.exact(job)

    def check_blocked(self) -> str:
        job = self.record("blocked")
        job.wait_until(lambda: job.reports("ready"))
        time.sleep(0.5)
        began = time.monotonic()
        job.process.terminate()
        job.ends(-signal.SIGTERM)
        waited = time.monotonic() - began
        expect("went on", job.reports("woke"), [])
        return f"died of SIGTERM after {waited:.1f} s; {self.exact(job)}"

    def check_killed(self) -> str:
        job = self.record("killed").ends(-signal.SIGKILL, snapshots=0)
        peak = max(row["peak_cuda_bytes"] or 0 for row in self.summary(job)["processes"])
        expect("CUPTI saw every segment", peak >= job.reports("reserved")[0], True)
        return f"no snapshot; the CUPTI dump has {peak} bytes"

    def check_server(self) -> str:
        job = self.record("server").ends()
        peaks = [row["peak_allocated_bytes"] for row in self.summary(job)["allocators"]]
        expect("the killed worker's peak", peaks, job.reports("allocated"))
        limited = self.record("server-steps", "--steps=5", command=python_job("server")).ends()
        expect("calls", next(limited.folder.glob("steps-*")).read_text().count("\ncall "), 5)
        return "the killed worker left its snapshot; --steps=5 ended after five calls"

    def check_spiked(self) -> str:
        job = self.record("spiked", "--max-entries=3000").ends(snapshots=2)
        words = [self.program, "allocations", str(job.folder), "--at=peak", "--format=json"]
        blocks = json.loads(subprocess.check_output(words))["allocations"]
        expect("the largest block at the peak", blocks[0]["shape"], "[131072, 1024]")
        return self.exact(job)

    def check_profiled(self) -> str:
        job = self.record("profiled").ends()
        expect("the profiler's view", job.output("out"), self.bare("profiled").output("out"))
        expect("warned", "torch.profiler needs CUPTI" in job.output("err"), True)
        return f"the profiler has its {job.reports('kernels')[0]} GPU events; {self.exact(job)}"

    def check_no_pytorch(self) -> str:
        program = str(self.root / "allocate")
        subprocess.run(["nvcc", "-o", program, str(HERE / "allocate.cu")], check=True)
        job = self.record("no_pytorch", command=[program]).ends(snapshots=0)
        peak = max(row["peak_cuda_bytes"] or 0 for row in self.summary(job)["processes"])
        expect("peak in MiB", peak >> 20, 320)
        return "the CUPTI dump has the 320 MiB"

    def check_steps(self) -> str:
        job = self.record("loader", "--steps=3").ends()
        expect("steps", [row["steps"] for row in self.summary(job)["allocators"]], [3])
        return "3 steps, and no file from the loader's workers"

    def check_no_context(self) -> str:
        job = self.record("no_context").ends(0, 0, 0)
        expect("has a context", job.reports("has_context"), [False])
        return "no context"

    def check_own_history(self) -> str:
        job = self.record("own_history").ends()
        expect("output", job.output("out"), self.bare("own_history").output("out"))
        return "the job's own snapshot is unchanged"

    def check_compiled(self) -> str:
        return self.exact(self.record("compiled").ends())

    def check_full_ring(self) -> str:
        job = self.record("endless", "--dump-signal=USR1")
        job.wait_until(lambda: job.reports("ready"))
        began = time.monotonic()
        job.process.send_signal(signal.SIGUSR1)
        job.wait_until(lambda: "runs on" in job.output("err"))
        waited = time.monotonic() - began
        job.process.send_signal(signal.SIGINT)
        bare = self.start("endless-bare", python_job("endless"))
        bare.wait_until(lambda: bare.reports("ready"))
        bare.process.send_signal(signal.SIGINT)
        job.ends(bare.process.wait(PATIENCE_S), snapshots=3)  # with the highest step's
        size = max(path.stat().st_size for path in job.folder.iterdir())
        expect("allocators", len(self.summary(job)["allocators"]), 1)
        return f"a dump on request took {waited:.1f} s and {size / 1e6:.0f} MB; Ctrl-C dumped too"

    def start_named(self, name: str, is_recorded: bool) -> Job:
        folder = self.root / (f"names-{name}" if is_recorded else f"names-{name}-bare")
        command = ["env", "OMP_NUM_THREADS=1", "TORCHINDUCTOR_COMPILE_THREADS=1"]
        command += [f"TORCHINDUCTOR_CACHE_DIR={folder}.cache"]
        command += [f"GPU_CHECK_TRUTH={folder}.truth"] * (is_recorded and name != "compiled_step")
        command += [sys.executable, str(HERE / "named_jobs.py"), name]
        if not is_recorded:
            return self.start(folder.name, command)
        options = ["--interval=1s"] + ["--steps=4"] * (name == "compiled_step")
        return self.record(folder.name, *options, command=command)

    def table(self, job: Job, command: str, *options: str) -> Any:
        snapshot = next(job.folder.glob("snapshot-*"))
        words = [self.program, command, str(snapshot), "--format=json", *options]
        return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)

    def unchanged(self, job: Job, bare: Job) -> None:
        for key in ("requested", "allocated", "reserved", "compilations"):
            expect(key, job.reports(key), bare.reports(key))
        expect("what it printed", job.said(), bare.said())
        expect("the recorder's failures", re.findall(r".*Error: .*", job.output("err")), [])
        pairs = zip(job.reports("losses")[0], bare.reports("losses")[0])
        expect("losses", [(a, b) for a, b in pairs if abs(a - b) > LOSS_TOLERANCE * abs(b)], [])

    def scored(self, name: str, job: Job) -> str:
        """At the peak, and at that of the last sixth, where names are mostly carried over."""
        if name == "compiled_step":
            steps = [row["steps"] for row in self.table(job, "summary")["allocators"]]
            expect("steps", steps, [4])
            return "4 steps"
        blocks = score.true_blocks(job.folder)
        rows = self.table(job, "allocations")["allocations"]
        figures = []
        for first_event in (0, blocks[len(blocks) * 5 // 6].born):
            category, module, wrong = score.shares(blocks, rows, score.peak_of(blocks, first_event))
            has_modules = name not in ("compiled", "older")
            figures.append(f"category {category:.2%}, module {module:.2%}")
            if category < RIGHT_CATEGORY or (has_modules and module < RIGHT_MODULE):
                raise Failure(f"{figures}: {wrong.most_common(6)}")
        return "; late: ".join(figures)

    def check_names(self) -> str:
        sides = (True, False)
        pairs = {name: [self.start_named(name, side) for side in sides] for name in NAMED_JOBS}
        lines, has_failed = [], False
        for name, (job, bare) in pairs.items():
            try:
                statuses = [side.process.wait(2 * PATIENCE_S) for side in (job, bare)]
                expect("status", statuses, [0, 0])
                self.unchanged(job, bare)
                lines.append(f"\n  {name}: {self.scored(name, job)}")
            except (Failure, subprocess.SubprocessError) as failure:
                lines.append(f"\n  {name}: FAILED: {failure}")
                has_failed = True
        if has_failed:
            raise Failure("".join(lines))
        return "".join(lines)

    def check_names_cost(self) -> str:
        """The job imports the recorder from the folder that `record` puts first in its path."""
        words = [sys.executable, "-S", "-c", "import os; print(os.environ['PYTHONPATH'])"]
        finder = self.record("names-path", command=words)
        finder.process.wait(PATIENCE_S)
        folder = finder.output("out").strip().split(os.pathsep)[0]
        command = [sys.executable, str(HERE / "named_jobs.py"), "cost", folder]
        job = self.start("names-cost", command)
        expect("status", job.process.wait(3 * PATIENCE_S), 0)
        costs = job.reports("cost")
        lines = "".join(
            f"\n  {cost['job']}: {cost['step_ms']:.2f} ms; the first steps "
            f"{', '.join(f'{share + 1:.1f}' for share in cost['first_steps'])} times as long, "
            f"later ones {cost['later_steps']:+.1%}"
            for cost in costs
        )
        if max(cost["later_steps"] for cost in costs) > NAMES_COST:
            raise Failure(lines)
        return lines

    def check_overhead(self) -> str:
        bare, recorded = [], []
        for turn in range(OVERHEAD_ROUNDS):
            bare += self.bare("timed").reports("figures")
            job = self.record(f"timed{turn}", command=python_job("timed"))
            recorded += job.ends().reports("figures")
        lines = []
        for key in bare[0]:
            sides = [[run[key] for run in runs] for runs in (bare, recorded)]
            before, after = (float(statistics.median(side)) for side in sides)
            runs = [[round(figure, 2) for figure in side] for side in sides]
            lines.append(f"\n  {key}: {before:.2f} -> {after:.2f} ({after / before - 1:+.1%})")
            lines.append(f" of {runs}")
        return "".join(lines)


def main(program: str, folder: str, *names: str) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # `&` would make the jobs ignore it
    Path(folder).mkdir(parents=True, exist_ok=True)
    checks = Checks(program, Path(folder).resolve())
    failures = 0
    for name in names or [name[6:] for name in vars(Checks) if name.startswith("check_")]:
        try:
            print(f"ok   {name}: {getattr(checks, f'check_{name}')()}", flush=True)
        except (Failure, subprocess.SubprocessError) as failure:
            print(f"FAIL {name}: {failure}", flush=True)
            failures += 1
        finally:
            for job in checks.started:
                job.process.kill()
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
