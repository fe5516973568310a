"""The program's commands as methods. Keywords are its options, which `man gpumem-analyze` lists."""

from __future__ import annotations

import os
from typing import Iterable, Union

from . import program
from .result import Receipt, Result

Source = Union[str, "os.PathLike[str]", "Run"]


def operand(source: Source) -> str:
    """A path object is never taken for the name of a stored run."""
    if isinstance(source, Run):
        return source.source
    return source if isinstance(source, str) else os.path.abspath(source)


def ask(
    command: str,
    sources: Iterable[Source],
    options: dict[str, object],
    kind: type[Result] = Result,
) -> Result:
    """The tables always come as JSON, so `output` and `format` are left to `save`."""
    options = dict(options)
    output, format = options.pop("output", None), options.pop("format", None)
    if kind is Receipt and (output or format):
        raise program.UsageError(f"the result of '{command}' has only its tables")
    if format and not output:
        raise program.UsageError("'format' needs 'output'; for a text, call the result's render()")
    result = kind(command, program.spell(options), [operand(source) for source in sources])
    if output:
        result.save(str(output), format=format)
    return result


class Run:
    """A recording: a folder or file, or the name of a stored run.

    Keywords given here, such as `db` or `rank`, go to every command.
    """

    def __init__(self, source: Source, **options: object) -> None:
        self.source: str = operand(source)
        self.options = options

    def __repr__(self) -> str:
        return f"Run({self.source!r})"

    def summary(self, **options: object) -> Result:
        """Where did the memory go, and what should I do?"""
        return ask("summary", [self], {**self.options, **options})

    def table(self, *others: Source, **options: object) -> Result:
        """The memory table of a paper: a row per run, a column per category."""
        return ask("table", [self, *others], {**self.options, **options})

    def top(self, **options: object) -> Result:
        """What holds the memory, by category, module, line and more."""
        return ask("top", [self], {**self.options, **options})

    def modules(self, **options: object) -> Result:
        """Which module or layer holds it?"""
        return ask("modules", [self], {**self.options, **options})

    def allocations(self, **options: object) -> Result:
        """Every block, its category and the rule that gave it."""
        return ask("allocations", [self], {**self.options, **options})

    def timeline(self, **options: object) -> Result:
        """All sources on one clock, and each step's peak."""
        return ask("timeline", [self], {**self.options, **options})

    def diff(self, *after: Source, **options: object) -> Result:
        """What changed from this run to another, or between two of its ranks or moments?"""
        return ask("diff", [self, *after], {**self.options, **options})

    def whatif(self, **options: object) -> Result:
        """Would another allocator setting, or a smaller GPU, do?"""
        return ask("whatif", [self], {**self.options, **options})

    def plan(self, **options: object) -> Result:
        """What would make it fit? Python reserves `with`, so that option is `with_`."""
        return ask("plan", [self], {**self.options, **options})

    def fit(self, *others: Source, **options: object) -> Result:
        """How large a batch fits, by this run and others of the same job?"""
        return ask("fit", [self, *others], {**self.options, **options})

    def check(self, **options: object) -> Result:
        """Is it within its budget? The result is false if not."""
        return ask("check", [self], {**self.options, **options})

    def trend(self, *others: Source, **options: object) -> Result:
        """The peaks of this run and later ones."""
        return ask("trend", [self, *others], {**self.options, **options})

    def report(self, *others: Source, **options: object) -> Result:
        """All of it, to draw, or to `save` as .html or .xlsx."""
        return ask("report", [self, *others], {**self.options, **options})

    def ingest(self, **options: object) -> Result:
        """Keeps it in the store."""
        return ask("ingest", [self], {**self.options, **options}, Receipt)

    def query(self, sql: str) -> Result:
        """Read-only SQL over this run alone."""
        return ask("query", [sql, self], self.options)


class Store:
    """The SQLite file that keeps runs: `path`, else $GPUMEM_DB, else gpumem.db."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.options: dict[str, object] = {"db": path and os.path.abspath(path)}

    def run(self, name: str) -> Run:
        return Run(name, **self.options)

    def ingest(self, *paths: Source, **options: object) -> Result:
        """Adds recordings, each as a run named after it."""
        return ask("ingest", paths, {**self.options, **options}, Receipt)

    def remove(self, *names: Source) -> Result:
        """Takes runs out. The files that they were read from stay."""
        return ask("remove", names, self.options, Receipt)

    def runs(self) -> Result:
        return ask("runs", [], self.options)

    def table(self, *names: Source, **options: object) -> Result:
        """The memory table of these runs, or of all."""
        return ask("table", names, {**self.options, **options})

    def trend(self, *names: Source, **options: object) -> Result:
        """The peaks of these runs, or of all, in the order of their ingest."""
        return ask("trend", names, {**self.options, **options})

    def query(self, sql: str) -> Result:
        """Read-only SQL over the store's views."""
        return ask("query", [sql], self.options)
