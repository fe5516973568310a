"""A command's answer: its tables as lists of dicts, and its text, page and files on request."""

from __future__ import annotations

import html
import json
import os
from typing import Any, Dict, Iterator, List, Mapping

from . import program

Rows = List[Dict[str, Any]]


class Result(Mapping[str, Rows]):
    """The tables of the command's JSON, by name. Sizes are bytes, and no data is None.

    It is false, like `passed`, if a check or a threshold failed. The tables are fetched at once.
    Printing, drawing or saving asks the program again, so it needs the recording to be still there.
    """

    def __init__(self, command: str, options: list[str], operands: list[str]) -> None:
        self._command, self._options, self._operands = command, options, operands
        self._folder = os.getcwd()
        done = program.call(self._words("--format=json"), self._folder)
        program.warn(done.stderr, stacklevel=4)
        self.passed: bool = done.returncode == 0
        self._tables: dict[str, Rows] = {
            name: rows for name, rows in json.loads(done.stdout).items() if isinstance(rows, list)
        }

    def _words(self, *output: str) -> list[str]:
        return [self._command, *self._options, *output, "--", *self._operands]

    def __getitem__(self, table: str) -> Rows:
        return self._tables[table]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __bool__(self) -> bool:
        return self.passed

    def to_pandas(self, table: str | None = None) -> Any:
        """The first table, or the one named, as a DataFrame. Sizes stay whole beside gaps."""
        import pandas

        return pandas.DataFrame(self[table or next(iter(self))], dtype=object).convert_dtypes()

    def render(self, format: str = "text", **options: object) -> str:
        """As `--format` writes it: text, markdown, latex, csv or html."""
        words = self._words(*program.spell({"format": format, "output": "-", **options}))
        return program.call(words, self._folder).stdout

    def save(self, path: str | os.PathLike[str], **options: object) -> None:
        """Writes a file, whose ending picks the format."""
        output = program.spell({"output": os.path.abspath(path), **options})
        program.call(self._words(*output), self._folder)

    def __repr__(self) -> str:
        return self.render().rstrip("\n")

    def _repr_html_(self) -> str:
        """In a frame of its own, where neither the page nor the notebook can touch the other."""
        return (
            f'<iframe sandbox="allow-scripts" title="gpumem-analyze {self._command}" '
            'style="width:100%;height:36em;border:0;resize:vertical" '
            f'srcdoc="{html.escape(self.render("html"))}"></iframe>'
        )


class Receipt(Result):
    """The answer of a command that must not run twice, as it changes the store or its input is
    gone. It has the tables alone."""

    def _words(self, *output: str) -> list[str]:
        if hasattr(self, "_tables"):
            raise program.UsageError(f"the result of '{self._command}' has only its tables")
        return super()._words(*output)

    def __repr__(self) -> str:
        return repr(self._tables)

    _repr_html_ = None  # type: ignore[assignment]
