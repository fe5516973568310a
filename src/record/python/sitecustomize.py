"""Python imports this at start-up, because `gpumem-analyze record` puts it first in PYTHONPATH.

Every interpreter that the job starts reads it, so its syntax suits even Python 2.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))

if sys.version_info >= (3, 8) and "GPUMEM_RECORD_MANIFEST" in os.environ:
    import gpumem_recorder

    gpumem_recorder.install()

# Step aside for the module that this one hides. If there is none, Python ignores the ImportError.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_still_running = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
