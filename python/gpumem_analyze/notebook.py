"""The cell magic `%%gpumem`."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from typing import Any

from .program import UsageError
from .recording import record


def load_ipython_extension(shell: Any) -> None:
    def gpumem(line: str, cell: str) -> None:
        """%%gpumem [FOLDER] [--OPTION=VALUE]...

        Records the cell and draws its summary, also if it fails. The run is left in `gpumem_run`.
        Without a folder it goes to a temporary one. The options are those of `record`.
        """
        from IPython.display import display

        words = shlex.split(line)
        pairs = (word[2:].partition("=") for word in words if word.startswith("--"))
        options = {name.replace("-", "_"): value for name, _, value in pairs}
        folders = [word for word in words if not word.startswith("--")]
        if len(folders) > 1:
            raise UsageError("%%gpumem takes one folder, and options as --name=value")
        folder = folders[0] if folders else os.path.join(tempfile.mkdtemp(prefix="gpumem-"), "cell")
        recorded = False
        try:
            with record(folder, **options) as shell.user_ns["gpumem_run"]:
                recorded = True
                # Through the shell's compiler, so that stacks and tracebacks know the cell's lines.
                code = shell.transform_cell(cell)
                name = shell.compile.cache(code, shell.execution_count)
                exec(shell.compile(code, name, "exec"), shell.user_global_ns, shell.user_ns)
        finally:
            if recorded:
                display(shell.user_ns["gpumem_run"].summary())

    shell.register_magic_function(gpumem, "cell")


def load_if_in_ipython() -> None:
    """So that importing the package is enough, without `%load_ext`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell:
        load_ipython_extension(shell)
