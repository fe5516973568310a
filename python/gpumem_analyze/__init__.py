"""Where did my GPU memory go? Records a job and asks the `gpumem-analyze` program about it.

    with gpumem_analyze.record("run/") as run:
        train(steps=3)
    run.summary()
    gpumem_analyze.Run("run/").table(at="each").to_pandas()

All analysis is the program's. Each of its commands is a method of `Run` or `Store`, and each of its
options a keyword.
"""

from .commands import Run, Store
from .notebook import load_ipython_extension, load_if_in_ipython
from .program import Error, RecordingWarning, UsageError
from .recording import record
from .result import Result

__all__ = [
    "Error",
    "RecordingWarning",
    "Result",
    "Run",
    "Store",
    "UsageError",
    "load_ipython_extension",
    "record",
]

load_if_in_ipython()
