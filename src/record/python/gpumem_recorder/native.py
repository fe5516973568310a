"""The recorder's two C libraries, which lie beside this package."""

from __future__ import annotations

import _thread
import ctypes
import os
import signal
from contextlib import contextmanager
from typing import Callable, Iterable, Iterator

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
NATIVE_LIBRARY = os.path.join(FOLDER, "libgpumem-native.so")
CUPTI_LIBRARY = os.path.join(FOLDER, "libgpumem-cupti.so")
TOOL_VARIABLES = ("NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR")
REQUEST, URGENT_REQUEST, FATAL = range(3)  # what gpumem_signals_wait returns


def has_cupti() -> bool:
    return os.environ.get("CUDA_INJECTION64_PATH") == CUPTI_LIBRARY


def has_other_cuda_tool() -> bool:
    """Nsight and debuggers come in the same way as our library, or name themselves."""
    is_taken = os.environ.get("CUDA_INJECTION64_PATH", "") not in ("", CUPTI_LIBRARY)
    return is_taken or any(name in os.environ for name in TOOL_VARIABLES)


def stop_cupti(reason: str) -> bool:
    """Completes the CUPTI dump, or keeps it from starting. True the first time."""
    return has_cupti() and bool(ctypes.CDLL(CUPTI_LIBRARY).gpumem_cupti_stop(reason.encode()))


@contextmanager
def cupti_lent() -> Iterator[None]:
    """PyTorch's profiler takes CUPTI's records over as it prepares, even to watch only the CPU."""
    library = ctypes.CDLL(CUPTI_LIBRARY) if has_cupti() else None
    is_lent = library and library.gpumem_cupti_lend()
    try:
        yield
    finally:
        if library and is_lent:
            library.gpumem_cupti_take_back()


def mask_secrets(lines: Iterable[str]) -> Iterator[str]:
    """By src/base/secrets.c."""
    mask = ctypes.PyDLL(NATIVE_LIBRARY).secrets_mask_source
    for line in lines:
        text = line.encode(errors="replace")
        masked = ctypes.create_string_buffer(3 * len(text) + 1)
        mask(text, masked)
        yield masked.value.decode(errors="replace")


class Signals:
    """Catches signals in C, where a main thread that is stuck in native code cannot delay them."""

    def __init__(self) -> None:
        self.library: ctypes.PyDLL | None = None  # its calls keep the interpreter's lock
        self.urgent_signal: int | None = None

    def start(
        self,
        dump_signal: int,
        on_request: Callable[[], None],
        on_urgent_request: Callable[[], None],
        on_fatal: Callable[[], None],
    ) -> bool:
        """False if there is no dump signal, or the job has its own use for it."""
        library = ctypes.PyDLL(NATIVE_LIBRARY)
        wait = ctypes.CDLL(NATIVE_LIBRARY).gpumem_signals_wait

        def serve() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            while (arrival := wait()) != FATAL:
                (on_request if arrival == REQUEST else on_urgent_request)()
            on_fatal()

        # Not through `threading`, where the job would see it.
        _thread.start_new_thread(serve, ())
        self.library = library
        takes_requests = bool(library.gpumem_signals_start(dump_signal))
        self.urgent_signal = library.gpumem_signals_take_urgent() or None
        return takes_requests

    def set_dumping(self, dumping: bool) -> None:
        if self.library:
            self.library.gpumem_signals_set_dumping(dumping)

    def stop(self) -> None:
        """Does not return if a fatal signal was being held back."""
        if self.library:
            self.library.gpumem_signals_stop()
