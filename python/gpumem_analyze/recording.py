"""Records a block of code in a process that is already running.

`gpumem-analyze record` does all that it does for a job: it claims the folder, checks the options
and runs nvidia-smi. But its job is a child that only tells us the environment that it was given,
and waits. With that, this process starts the recorder in itself. The child then ends as the block
did, so the manifest says whether the work died.
"""

from __future__ import annotations

import importlib
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from typing import Any, Iterator

from . import program
from .commands import Run

# It exits with the status that it is sent, and with 1 if this process is killed.
WAIT = "import json, os; print(json.dumps(dict(os.environ)), flush=True); os._exit(int(input()))"
INTERRUPTED = 128 + signal.SIGINT  # as a shell reports it
ONLY_FOR_COMMANDS = ("dump_signal",)


def start_recorder(torch: Any, environment: dict[str, str]) -> Any:
    """It lies in the folder that `record` put first in its job's PYTHONPATH."""
    folder = environment["PYTHONPATH"].partition(os.pathsep)[0]
    sys.path.insert(0, folder)
    try:
        recorder = importlib.import_module("gpumem_recorder")
        session = importlib.import_module("gpumem_recorder.session")
    finally:
        sys.path.remove(folder)
    return session.start(torch, recorder.settings_in(environment))


def exit_status(error: BaseException) -> int:
    """Of a script that ends with this exception."""
    if isinstance(error, SystemExit) and isinstance(error.code, (int, type(None))):
        return (error.code or 0) % 256
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


@contextmanager
def supervised(folder: str, options: dict[str, object]) -> Iterator[dict[str, str]]:
    """Keeps `record` running during the block, and gives its job's environment."""
    words = ["record", *program.spell({**options, "output": folder}), "--"]
    # In a session of its own, it outlives a Ctrl-C that the block may catch.
    supervisor = subprocess.Popen(
        [program.locate(), *words, sys.executable, "-I", "-S", "-c", WAIT],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    assert supervisor.stdout
    status = 0
    try:
        if told := supervisor.stdout.readline():
            yield json.loads(told)
    except BaseException as error:
        status = exit_status(error)
        raise
    finally:
        said = supervisor.communicate(f"{status}\n")[1]
    if not told:
        raise program.failure(supervisor.returncode, said)
    # Its last line counts the files, and CUPTI cannot join a process that has already started.
    lines = [line for line in said.splitlines() if "CUPTI" not in line]
    program.warn("\n".join(lines), stacklevel=5)


@contextmanager
def record(folder: str | os.PathLike[str], **options: object) -> Iterator[Run]:
    """Records the block into a new or empty folder, and gives the `Run` to ask once it has ended.

    The snapshot is written however the block ends, an OOM included, and a block that raises is a
    job that died. Keywords are the options of `gpumem-analyze record`, such as `steps=3`.
    """
    import torch

    for name in set(options).intersection(ONLY_FOR_COMMANDS):
        raise program.UsageError(f"'{name}' is only for a job that `gpumem-analyze record` starts")
    path = os.path.abspath(folder)
    with supervised(path, options) as environment:
        try:
            session = start_recorder(torch, environment)
        except RuntimeError as error:
            raise program.Error(str(error)) from None
        try:
            yield Run(path)
        except BaseException as error:
            session.stop(error)
            raise
        session.stop()
