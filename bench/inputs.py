"""Makes a large input from the fixtures: inputs.py KIND SIZE TARGET.

A recording is lengthened by playing a part of it again, later.
"""

import datetime
import itertools
import json
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

RUNS = Path(__file__).resolve().parent.parent / "fixtures" / "runs"
SMI_TIME = "%Y/%m/%d %H:%M:%S.%f"

Entry = dict[str, Any]


def unpacked(name: str) -> bytes:
    command = ["zstd", "-dc", str(RUNS / f"{name}.zst")]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def load_snapshot(run: str) -> Entry:
    snapshot: Entry = pickle.loads(unpacked(f"{run}/snapshot.pickle"))
    return snapshot


def live_blocks(trace: list[Entry], before_us: int) -> dict[tuple[int, int], Entry]:
    live = {}
    for event in itertools.takewhile(lambda event: event["time_us"] < before_us, trace):
        if event["action"] == "alloc":
            live[event["addr"], event["size"]] = event
        elif event["action"] == "free_completed":
            del live[event["addr"], event["size"]]
    return live


def rewind(trace: list[Entry], start_us: int, end_us: int) -> list[Entry]:
    """Events at `start_us` that put the few blocks which a step moved, such as the loss, back where
    they lay at its start."""
    start, end = live_blocks(trace, start_us), live_blocks(trace, end_us)
    frees = [{**event, "action": action, "frames": []} for key, event in end.items()
             if key not in start for action in ("free_requested", "free_completed")]
    allocations = [event for key, event in start.items() if key not in end]
    return [{**event, "time_us": start_us} for event in frees + allocations]


def delayed(entries: list[Entry], delay_us: int) -> list[Entry]:
    """Copies that share lists of frames as the originals do, which a pickle's size rests on."""
    copies = [{**entry, "time_us": entry["time_us"] + delay_us} for entry in entries]
    frames: dict[int, list[Entry]] = {}
    for copy in copies:
        if "frames" in copy:
            copy["frames"] = frames.setdefault(id(copy["frames"]), list(copy["frames"]))
    return copies


def lengthened(run: str, events: int) -> Entry:
    """Repeats the last whole step, which in each fixture used here makes no new segment."""
    snapshot = load_snapshot(run)
    trace, notes = snapshot["device_traces"][0], snapshot["external_annotations"]
    start_us, end_us = [note["time_us"] for note in notes
                        if note["stage"] == "END" and "zero_grad" in note["name"]][-2:]

    def within_step(entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if start_us <= entry["time_us"] < end_us]

    step = rewind(trace, start_us, end_us) + within_step(trace)
    repeats = max(0, round((events - len(trace)) / len(step)))
    for entries, repeated in ((trace, step), (notes, within_step(notes))):
        rest = [entry for entry in entries if entry["time_us"] >= end_us]
        del entries[len(entries) - len(rest):]
        for turn in range(1, repeats + 1):
            entries += delayed(repeated, turn * (end_us - start_us))
        entries += delayed(rest, repeats * (end_us - start_us))
    return snapshot


def write_pickle(run: str, events: int, target: Path) -> None:
    with target.open("wb") as file:
        pickle.dump(lengthened(run, events), file, protocol=4)


def write_json(events: int, target: Path) -> None:
    target.write_text(json.dumps(lengthened("gpt2", events)))


def write_ranks(ranks: int, target: Path) -> None:
    snapshot = load_snapshot("resnet50")
    target.mkdir()
    for rank in range(ranks):
        snapshot["device_traces"][0] = delayed(snapshot["device_traces"][0], 1)
        snapshot["external_annotations"] = delayed(snapshot["external_annotations"], 1)
        (target / f"rank{rank}.pickle").write_bytes(pickle.dumps(snapshot, protocol=4))


def write_smi_log(lines: int, target: Path) -> None:
    header, *rows = unpacked("gpt2/gpu.csv").decode().splitlines()
    start = datetime.datetime.strptime(rows[0].partition(",")[0], SMI_TIME)
    with target.open("w") as file:
        print(header, file=file)
        for number, row in zip(range(lines), itertools.cycle(rows)):
            time = start + datetime.timedelta(milliseconds=50 * number)
            print(time.strftime(SMI_TIME)[:-3], row.partition(",")[2], sep=",", file=file)


def write_node_log(hours: int, target: Path) -> None:
    """Eight GPUs, once a second. As in a real log, each row has its own milliseconds and load."""
    start = datetime.datetime(2026, 1, 5)
    with target.open("w") as file:
        print("timestamp, index, uuid, name, utilization.gpu [%], memory.used [MiB], "
              "memory.total [MiB]", file=file)
        for second in range(hours * 3600):
            time = (start + datetime.timedelta(seconds=second)).strftime("%Y/%m/%d %H:%M:%S")
            file.writelines(
                f"{time}.{second % 900 + 3 * gpu:03}, {gpu}, GPU-{gpu:08x}-0000-4000-8000-"
                f"00000000cafe, NVIDIA H200, {(second + gpu) * 37 % 101} %, "
                f"{(second // 60 + 11 * gpu) * 4099 % 140000} MiB, 143771 MiB\n"
                for gpu in range(8))


def write_hosts(hosts: int, target: Path) -> None:
    """A snapshot and both logs for each host, in one folder, with nothing to say whose they are."""
    target.mkdir()
    snapshot = unpacked("mlp/snapshot.pickle")
    logs = {name: unpacked(f"mlp/{name}.csv").decode() for name in ("gpu", "apps")}
    for host in range(hosts):
        (target / f"rank{host}.pickle").write_bytes(snapshot)
        for name, text in logs.items():
            (target / f"{name}-{host}.csv").write_text(re.sub(r"GPU-\w+", f"GPU-{host:08x}", text))


def cupti_turns() -> Iterator[str]:
    """The whole dump again and again, as if one job after another had written to the log."""
    pieces = re.split(r"\b(1\d{18})\b", unpacked("gpt2/cupti.log").decode())
    times = [int(piece) for piece in pieces[1::2]]
    for delay_ns in itertools.count(0, max(times) - min(times) + 1):
        pieces[1::2] = [str(time + delay_ns) for time in times]
        yield from "".join(pieces).splitlines(keepends=True)


def write_cupti_log(lines: int, target: Path) -> None:
    with target.open("w") as file:
        for number, line in enumerate(cupti_turns()):
            if number >= lines and not line.startswith(" "):
                break
            file.write(line)


def write_experts(modules: int, target: Path) -> None:
    """Three named steps of a mixture of experts: 20 layers, whose experts are one matrix each."""

    def stack(*frames: tuple[str, str]) -> list[Entry]:
        return [
            {"filename": file, "name": name, "line": 1}
            for file, name in (*frames, ("train.py", "<module>"))
        ]

    call, layers, mib = ("/env/torch/nn/modules/module.py", "_call_impl"), 20, 1 << 20
    moving = stack(("/env/torch/nn/modules/module.py", "_apply"))
    forward = stack(
        ("/env/torch/nn/modules/linear.py", "forward"), call, ("model.py", "forward"), call
    )
    root = stack(
        *(("/env/torch/autograd/__init__.py", name) for name in ("_make_grads", "backward"))
    )
    update = stack(("/env/torch/optim/adam.py", "step"))
    tree: list[list[object]] = [[-1, "", "Model", 0, 1, "", ""]]
    experts = []
    for layer in range(layers):
        parent = len(tree)
        tree.append([0, str(layer), "Layer", 0, 1, "", ""])
        for expert in range(modules // layers):
            experts.append(len(tree))
            tree.append([parent, f"expert{expert}", "Linear", 512 * 512, 1, "", ""])
    names: dict[tuple[object, ...], int] = {}
    trace: list[Entry] = []

    def make(size: int, frames: list[Entry], *name: object) -> Entry:
        trace.append(
            {
                "action": "alloc",
                "addr": (len(trace) + 1) << 24,
                "size": size,
                "stream": 0,
                "frames": frames,
            }
        )
        if name:
            trace[-1]["gpumem_name"] = names.setdefault((*name, "float32"), len(names) + 1)
        return trace[-1]

    def free(block: Entry, frames: list[Entry]) -> None:
        trace.append(
            {
                "action": "free_completed",
                "addr": block["addr"],
                "size": block["size"],
                "stream": 0,
                "frames": frames,
            }
        )

    for module in experts:
        make(mib, moving, module, "parameter", "", "weight", "", "[512, 512]")
    for step in range(3):
        saved = [
            make(2 * mib, forward, module, "saved", "forward", "self", "Mm", "[1024, 512]")
            for module in experts
        ]
        seed, gradients = make(4, root), []
        for module in reversed(experts):
            gradients.append(
                make(mib, [], module, "gradient", "backward", "weight.grad", "", "[512, 512]")
            )
            free(saved.pop(), [])
        free(seed, root)
        for module in experts * 2 if step == 0 else ():
            make(mib, update, module, "state", "", "weight.moment", "", "[512, 512]")
        free(make(mib, update), update)
        for gradient in gradients:
            free(gradient, stack())
    target.write_bytes(
        pickle.dumps(
            {
                "segments": [],
                "device_traces": [trace],
                "gpumem_names": {
                    "version": 1,
                    "modules": tree,
                    "names": [list(name) for name in names],
                    "lines": [],
                },
            }
        )
    )


WRITERS: dict[str, Callable[[int, Path], None]] = {
    "pickle": partial(write_pickle, "gpt2"),
    "batch2": partial(write_pickle, "unet3d-batch2"),
    "batch4": partial(write_pickle, "unet3d-batch4"),
    "experts": write_experts,
    "json": write_json,
    "ranks": write_ranks,
    "smi": write_smi_log,
    "node": write_node_log,
    "hosts": write_hosts,
    "cupti": write_cupti_log,
}

if __name__ == "__main__":
    WRITERS[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
