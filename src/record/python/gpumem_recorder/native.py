"""The recorder's two C libraries, which lie beside this package."""

from __future__ import annotations

import _thread
import ctypes
import os
import signal
from typing import Callable, Iterable, Iterator

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
NATIVE_LIBRARY = os.path.join(FOLDER, "libgpumem-native.so")
CUPTI_LIBRARY = os.path.join(FOLDER, "libgpumem-cupti.so")


def stop_cupti(reason: str) -> bool:
    """Completes the CUPTI dump, or keeps it from starting. True the first time."""
    if os.environ.get("CUDA_INJECTION64_PATH") != CUPTI_LIBRARY:
        return False
    return bool(ctypes.CDLL(CUPTI_LIBRARY).gpumem_cupti_stop(reason.encode()))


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

    def start(
        self, dump_signal: int, on_request: Callable[[], None], on_fatal: Callable[[], None]
    ) -> bool:
        """False if there is no dump signal, or the job has its own use for it."""
        library = ctypes.PyDLL(NATIVE_LIBRARY)
        wait = ctypes.CDLL(NATIVE_LIBRARY).gpumem_signals_wait

        def serve() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            while not wait():
                on_request()
            on_fatal()

        # Not through `threading`, where the job would see it.
        _thread.start_new_thread(serve, ())
        self.library = library
        return bool(library.gpumem_signals_start(dump_signal))

    def set_dumping(self, dumping: bool) -> None:
        if self.library:
            self.library.gpumem_signals_set_dumping(dumping)

    def stop(self) -> None:
        """Does not return if a fatal signal was being held back."""
        if self.library:
            self.library.gpumem_signals_stop()
