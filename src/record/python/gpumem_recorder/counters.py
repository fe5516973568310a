"""The allocator's counters since the recording began, whatever the job resets."""

from __future__ import annotations

from typing import Any, NamedTuple

from .patches import Patches

# torch.cuda's reset_peak_memory_stats, reset_max_memory_allocated and reset_max_memory_cached end
# in the first, and torch.accelerator's in the second.
PEAK_RESETS = ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats")
SUM_RESETS = ("_cuda_resetAccumulatedMemoryStats", "_accelerator_resetAccumulatedStats")


class Reading(NamedTuple):
    allocated_bytes: int = 0
    reserved_bytes: int = 0
    peak_allocated_bytes: int = 0
    peak_reserved_bytes: int = 0
    allocations: int = 0
    frees: int = 0
    ooms: int = 0

    @property
    def events(self) -> int:
        """Those about blocks that the history has had: a free is requested, and then completed."""
        return self.allocations + 2 * self.frees


NOTHING = Reading()


class Counters:
    """Reads PyTorch's just before the job resets them, and leaves them as the job has them."""

    def __init__(self, torch: Any, patches: Patches) -> None:
        self.torch = torch
        # Each by device.
        self.before_peak_reset: dict[int, Reading] = {}
        self.before_sum_reset: dict[int, Reading] = {}
        self.before_recording: dict[int, Reading] = {}
        for name in PEAK_RESETS:
            patches.precede(torch._C, name, self.keep_peaks)
        for name in SUM_RESETS:
            patches.precede(torch._C, name, self.keep_sums)

    def read(self, device: int) -> Reading:
        stats = self.torch._C._cuda_memoryStats(device)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        counts = stats["allocation"]["all"]
        peaks = self.before_peak_reset.get(device, NOTHING)
        sums = self.before_sum_reset.get(device, NOTHING)
        return Reading(
            allocated["current"],
            reserved["current"],
            max(allocated["peak"], peaks.peak_allocated_bytes),
            max(reserved["peak"], peaks.peak_reserved_bytes),
            counts["allocated"] + sums.allocations,
            counts["freed"] + sums.frees,
            stats["num_ooms"] + sums.ooms,
        )

    def read_all(self) -> list[Reading]:
        cuda = self.torch.cuda
        return [*map(self.read, range(cuda.device_count()))] if cuda.is_initialized() else []

    def note_earlier_work(self) -> None:
        self.before_recording = dict(enumerate(self.read_all()))

    def own_peaks(self, device: int, reading: Reading) -> dict[str, int]:
        """A peak that was reached before the recording began is none of its own."""
        earlier = self.before_recording.get(device, NOTHING)
        return {
            peak: getattr(reading, peak)
            for peak in ("peak_allocated_bytes", "peak_reserved_bytes")
            if getattr(reading, peak) > getattr(earlier, peak)
        }

    def keep_peaks(self, device: int) -> None:
        if self.torch.cuda.is_initialized():
            reading = self.read(device)
            if reading.allocations == self.before_recording.get(device, NOTHING).allocations:
                self.before_recording.pop(device, None)  # from now on the peaks are our own
            else:
                self.before_peak_reset[device] = reading

    def keep_sums(self, device: int) -> None:
        if self.torch.cuda.is_initialized():
            self.before_sum_reset[device] = self.read(device)
