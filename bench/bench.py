"""Times gpumem-analyze on large inputs, and prints the figures as Markdown."""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from page import measure_page

MIB = 1 << 20
GROWTH = 10  # the larger input of each pair over the smaller


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_bytes / MIB:.0f} MiB"


@dataclass(frozen=True)
class Input:
    kind: str  # one that inputs.py writes
    size: int

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.size}"

    def __str__(self) -> str:
        unit = {"ranks": "ranks", "hosts": "hosts", "node": "hours", "smi": "lines",
                "cupti": "lines", "experts": "modules"}.get(self.kind, "events")
        return f"{self.size:,} {unit}"


class Bench:
    def __init__(self, program: Path, folder: Path, scale: float, runs: int) -> None:
        self.program, self.folder, self.scale, self.runs = str(program), folder, scale, runs
        self.store = folder / "bench.db"

    def input(self, kind: str, size: int) -> Input:
        return Input(kind, max(1, round(size * self.scale)))

    def path(self, wanted: Input) -> Path:
        """Makes the input unless an earlier run left it."""
        path, draft = self.folder / wanted.name, self.folder / "draft"
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            subprocess.run([sys.executable, Path(__file__).with_name("inputs.py"), wanted.kind,
                            str(wanted.size), draft / wanted.name], check=True)
            (draft / wanted.name).rename(path)
        return path

    def files(self, wanted: Input) -> list[Path]:
        path = self.path(wanted)
        return sorted(path.iterdir()) if path.is_dir() else [path]

    def empty_store(self) -> None:
        for file in self.folder.glob(f"{self.store.name}*"):
            file.unlink()

    def measure(self, command: Sequence[object], fresh_store: bool = False) -> Cost:
        """The median time and the highest memory. A child of Python would inherit Python's peak,
        so GNU time starts the command."""
        seconds, peaks = [], []
        for _ in range(self.runs):
            if fresh_store:
                self.empty_store()
            began = time.perf_counter()
            done = subprocess.run(["time", "--format=%M", *map(str, command)], cwd=self.folder,
                                  env={**os.environ, "GPUMEM_DB": str(self.store)}, text=True,
                                  stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            seconds.append(time.perf_counter() - began)
            if done.returncode:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
            peaks.append(int(done.stderr.split()[-1]) * 1024)
        return Cost(statistics.median(seconds), max(peaks))

    def ingest(self, wanted: Input) -> Cost:
        return self.measure([self.program, "ingest", self.path(wanted)], fresh_store=True)

    def command(self, words: str, kinds: Sequence[Input]) -> Cost:
        """`words` names the stored runs as {0}, {1}..."""
        return self.measure([self.program, *words.format(*(i.name for i in kinds)).split()])

    def keep(self, inputs: Sequence[Input]) -> None:
        self.empty_store()
        subprocess.run([self.program, "ingest", f"--db={self.store}", *map(self.path, inputs)],
                       stdout=subprocess.DEVNULL, check=True)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def beside_python(bench: Bench) -> None:
    heading("A whole ingest beside Python merely loading the file", "Input", "File",
            "Reading the bytes", "Python's `load`", "`ingest`", "Faster", "Smaller")
    for wanted in (bench.input("pickle", 1_000_000), bench.input("json", 200_000)):
        path = bench.path(wanted)
        # os._exit spares Python the time that freeing its objects would take.
        load = (f"import os, sys, {wanted.kind}\n"
                f"kept = {wanted.kind}.load(open(sys.argv[1], 'rb'))\nos._exit(0)")
        reading = bench.measure(["cat", path])
        python, ours = bench.measure([sys.executable, "-c", load, path]), bench.ingest(wanted)
        row(f"{wanted.kind}, {wanted}", f"{path.stat().st_size / MIB:.0f} MiB",
            f"{reading.seconds:.3f} s", python, ours, f"{python.seconds / ours.seconds:.1f}x",
            f"{python.peak_bytes / ours.peak_bytes:.1f}x")


def beside_pandas(bench: Bench) -> None:
    python = next((each for each in (sys.executable, "/usr/bin/python3") if not subprocess.run(
        [each, "-c", "import pandas"], capture_output=True).returncode), None)
    if not python:
        sys.exit("pandas is missing; on Debian: apt-get install python3-pandas")
    wanted = bench.input("node", 7 * 24)
    path = bench.path(wanted)
    heading("A node's log of eight GPUs, beside pandas merely reading it", "Input", "File",
            "`read_csv`", "`ingest`", "Faster", "`summary`")
    read = "import os, sys, pandas\nkept = pandas.read_csv(sys.argv[1])\nos._exit(0)"
    pandas, ours = bench.measure([python, "-c", read, path]), bench.ingest(wanted)
    row(wanted, f"{path.stat().st_size / MIB:.0f} MiB", pandas, ours,
        f"{pandas.seconds / ours.seconds:.1f}x", bench.command("summary {0}", [wanted]))


def plan_search(bench: Bench) -> None:
    heading("The search of `plan` on a stored run, beside the five replays of `whatif`", "Run",
            "Limit", "`whatif`", "`plan`")
    llama = Path(__file__).resolve().parent.parent / "fixtures" / "lomo" / "llama7b-adamw"
    long_run = bench.input("pickle", 1_000_000)
    mixtures = [bench.input("experts", modules) for modules in (2_000, 20_000)]
    for title, path, limits in (
            ("LLaMA-7B", llama, ("80GiB", "24GiB", "8GiB")),
            (str(long_run), bench.path(long_run), ("4GiB", "512MiB")),
            *((str(mix), bench.path(mix), (f"{3 * mix.size}MiB",)) for mix in mixtures)):
        bench.measure([bench.program, "ingest", path], fresh_store=True)
        whatif = bench.command("whatif", [])
        for limit in limits:
            row(title, limit, whatif, bench.command(f"plan --limit={limit} --gpus=8", []))


def ingest_growth(bench: Bench) -> None:
    heading("Ingest at two sizes", "Input", "Smaller", "Cost", "Larger", "Cost", "Bytes", "Time")
    for title, kind, size in (("pickle", "pickle", 10_000_000), ("JSON", "json", 200_000),
                              ("a pickle per rank", "ranks", 256),
                              ("nvidia-smi log", "smi", 2_000_000),
                              ("CUPTI dump", "cupti", 2_000_000)):
        pair = bench.input(kind, round(size / GROWTH)), bench.input(kind, size)
        small, large = map(bench.ingest, pair)
        sizes = [sum(file.stat().st_size for file in bench.files(wanted)) for wanted in pair]
        row(title, pair[0], small, pair[1], large, f"{sizes[1] / sizes[0]:.1f}x",
            f"{large.seconds / small.seconds:.1f}x")


# The kinds of input that the commands name as {0} and {1}, the larger size, and the commands.
COMMANDS = (
    (("pickle",), 1_000_000,
     ("table {0}", "summary {0}", "timeline {0}",
      "allocations {0} --format=csv", "diff {0} --at=step:2,step:-1", "whatif {0}",
      "report {0} -o report.xlsx")),
    (("batch2", "batch4"), 1_000_000, ("fit {0} {1} --sizes=2,4 --predict=8 --limit=11GiB",)),
    (("ranks",), 256, ("table {0}", "summary {0}", "diff {0} --rank=0,1", "allocations {0}",
                       "report {0} -o report.html")),
    (("hosts",), 1280, ("summary {0}",)),
    (("smi",), 2_000_000, ("summary {0}", "timeline {0}")),
    (("cupti",), 2_000_000, ("summary {0}", "timeline {0}")),
)


def command_growth(bench: Bench) -> None:
    heading("Commands on a stored run, at two sizes", "Command", "Smaller", "Cost", "Larger",
            "Cost", "Time")
    for kinds, size, commands in COMMANDS:
        pair = [[bench.input(kind, n) for kind in kinds] for n in (round(size / GROWTH), size)]
        costs = []
        for inputs in pair:
            bench.keep(inputs)
            costs.append([bench.command(words, inputs) for words in commands])
        for words, small, large in zip(commands, *costs):
            row(f"`{words.format(*kinds)}`", pair[0][0], small, pair[1][0], large,
                f"{large.seconds / small.seconds:.1f}x")


def peak_beside_ingest(bench: Bench) -> None:
    heading("Questions about the peak beside the ingest", "Command", "Cost", "Of the ingest")
    runs = [bench.input(kind, 1_000_000) for kind in ("pickle", "batch2")]
    ingest = bench.ingest(runs[0])
    row(f"`ingest pickle`, {runs[0]}", ingest, "")
    bench.keep(runs)
    for words in ("top {0}", "modules {0}", "diff {0} {1}", "top {0} --at=end"):
        cost = bench.command(words, runs)
        row(f"`{words.format(*(run.kind for run in runs))}`", cost,
            f"{cost.seconds / ingest.seconds:.0%}")


def store_growth(bench: Bench) -> None:
    heading("A store at two sizes", "Command", "Smaller", "Cost", "Larger", "Cost")
    join = ("SELECT step, sum(requested_bytes) FROM steps "
            "JOIN allocations USING (run, process, device, step) GROUP BY step")
    cells: list[object] = []
    for wanted in (bench.input("pickle", 100_000), bench.input("pickle", 1_000_000)):
        bench.keep([wanted])
        cells += wanted, bench.measure([bench.program, "query", join])
    row("`steps` joined to `allocations`", *cells)
    files, cells = [bench.path(bench.input("node", 1)), bench.path(bench.input("pickle", 1000))], []
    bench.empty_store()
    for count in range(1, 5 * GROWTH + 1):
        subprocess.run([bench.program, "ingest", f"--db={bench.store}", f"--name={count}", *files],
                       stdout=subprocess.DEVNULL, check=True)
        if count in (5, 5 * GROWTH):
            cells += f"{count} runs", bench.command("table", [])
    row("`table`, each run with an hour's log", *cells)


def page_growth(bench: Bench) -> None:
    heading("The page in Chromium", "Run", "`report`", "Page", "Ready",
            "Usual click", "Slowest click", "Most CPU time of a click")
    page = bench.folder / "report.html"
    for events in (100_000, 1_000_000, 3_000_000):
        wanted = bench.input("pickle", events)
        bench.keep([wanted])
        making, cost = bench.command(f"report -o {page.name}", []), measure_page(page, bench.runs)
        row(wanted, making, f"{page.stat().st_size / 1e6:.1f} MB", f"{cost.ready_s:.2f} s",
            *(f"{1000 * seconds:.0f} ms" for seconds in
              (cost.usual_click_s, cost.slowest_click_s, cost.most_click_cpu_s)))


PARTS = {"python": beside_python, "pandas": beside_pandas,
         "ingest": ingest_growth, "commands": command_growth,
         "plan": plan_search, "peak": peak_beside_ingest, "store": store_growth,
         "page": page_growth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="where the inputs are made and kept (3 GB)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size; "
                        "at 1, making the largest takes about 7 GiB of memory")
    parser.add_argument("--runs", type=int, default=3, help="of each command (default 3)")
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    options = parser.parse_args()
    for tool in ("time", "zstd"):
        if not shutil.which(tool):
            sys.exit(f"'{tool}' is missing; on Debian: apt-get install {tool}")
    options.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.program.resolve(), options.folder.resolve(), options.scale, options.runs)
    print(f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores, Python "
          f"{platform.python_version()}; median wall time of {options.runs} runs, and peak "
          "resident memory.")
    for name in options.only or PARTS:
        PARTS[name](bench)
    bench.empty_store()


if __name__ == "__main__":
    main()
