"""Finds the program, spells keywords as its options, and turns its messages into exceptions."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import warnings
from importlib import metadata
from pathlib import Path
from typing import Iterable, Mapping

NAME = "gpumem-analyze"
EXIT_MISUSE, EXIT_CHECK_FAILED = 2, 3
# These may be given several times. Any other list becomes one value, with commas.
REPEATED_OPTIONS = ("conf", "tag", "with")


class Error(Exception):
    """The program failed, with this message: bad input, or an operation that did not succeed."""


class UsageError(Error, ValueError):
    """An argument is wrong, whatever the recording."""


class RecordingWarning(UserWarning):
    """The program answered, but has something to say about the recording."""


@functools.lru_cache(maxsize=None)
def locate() -> str:
    """The copy that came with this package. PATH comes last: a notebook's often lacks it."""
    site = Path(__file__).parents[1]
    places = [str(site / "bin" / NAME)]  # where pip's --target puts it
    for distribution in metadata.distributions(name=NAME, path=[str(site)]):
        places += [str(file.locate()) for file in distribution.files or () if file.name == NAME]
    chosen = os.environ.get("GPUMEM_PROGRAM")
    for place in [chosen] if chosen else [*places, NAME]:
        if found := shutil.which(place):
            return os.path.abspath(found)
    raise Error(f"cannot find the program '{NAME}'; install again, or name it in GPUMEM_PROGRAM")


def join(option: str, items: list[str]) -> str:
    """A row's name may hold commas, so those are ended by semicolons."""
    if option != "row-names":
        return ",".join(items)
    if any(";" in item for item in items):
        raise UsageError("a name in 'row_names' cannot hold a semicolon")
    return "".join(f"{item};" for item in items)


def spell(options: Mapping[str, object]) -> list[str]:
    """`gpu_memory="80GiB"` is `--gpu-memory=80GiB`, and `with_` is `--with`."""
    words = []
    for keyword, value in options.items():
        name = keyword.rstrip("_").replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        if value is True:
            words.append(f"--{name}")
        elif isinstance(value, Iterable) and not isinstance(value, str):
            items = [str(item) for item in value]
            values = items if name in REPEATED_OPTIONS else [join(name, items)]
            words += [f"--{name}={each}" for each in values]
        elif value is not None and value is not False:
            words.append(f"--{name}={value}")
    return words


def messages(stderr: str) -> list[str]:
    """Without the program's name, and without its pointer to --help."""
    return [line[len(NAME) + 2:] for line in stderr.splitlines() if line.startswith(f"{NAME}: ")]


def failure(status: int, stderr: str) -> Error:
    said = messages(stderr) or [stderr.strip() or f"{NAME} ended with status {status}"]
    return (UsageError if status == EXIT_MISUSE else Error)(said[-1])


def warn(stderr: str, stacklevel: int) -> None:
    for message in messages(stderr):
        warnings.warn(message.replace("warning: ", "", 1), RecordingWarning, stacklevel + 1)


def call(words: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    """Runs it in the folder, and raises unless it answered. A failed check is an answer."""
    done = subprocess.run(
        [locate(), *words],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode not in (0, EXIT_CHECK_FAILED):
        raise failure(done.returncode, done.stderr)
    return done
