"""The log of every step, and the watch that keeps the highest one's history from being lost.

docs/formats.md gives the log's format. A step of an optimizer has a line, and so has a call of a
model that belongs to no such step.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress
from typing import Sequence

from .counters import Counters, Reading
from .manifest import host_name
from .recorder import Recorder
from .tree import shapes_text

VERSION = 1
FLUSH_PERIOD_S = 1.0
# From then on it has a line a second, and those with a new peak. A line takes about 80 bytes.
MOST_FULL_LINES = 1_000_000
# Reading the counters would be a notable part of a generated token's time. So after the first
# calls, one has a line only if its input is larger than the last one's, or after this time.
FIRST_CALLS, CALL_PERIOD_S = 20, 0.1
# The highest step is written once this share of the ring has followed it with none higher. A job
# that then sets a new peak gets another dump at once only if it is this much higher; otherwise
# when the last one has taken no more than its share of the time.
RING_SHARE, NOTABLE_RISE, TIME_SHARE = 0.25, 1.05, 0.005
Shapes = Sequence[Sequence[int]]


class HighestStep:
    """Of one device. Positions are counted in the allocator's events."""

    def __init__(self) -> None:
        self.peak_bytes = self.saved_bytes = 0
        self.step_starts = (0, 0)  # of the step before the one that is running, and of that one
        self.start = self.end = 0  # of the highest step and the one before it, together
        self.saved_start = 0
        self.longest_step = 0

    def after_step(self, reading: Reading) -> None:
        before, start = self.step_starts
        self.step_starts = start, reading.events
        self.longest_step = max(self.longest_step, reading.events - start) if start else 0
        if reading.peak_allocated_bytes > self.peak_bytes:
            self.peak_bytes = reading.peak_allocated_bytes
            self.start, self.end = before, reading.events

    def is_due(self, ring: int, is_rested: bool) -> bool:
        now = self.step_starts[1]
        if self.peak_bytes <= self.saved_bytes * (1 if is_rested else NOTABLE_RISE):
            return False
        if now - self.end >= ring:
            return False  # it is lost
        is_nearly_lost = now - self.start + 2 * self.longest_step >= ring
        return is_nearly_lost or now - self.end >= RING_SHARE * ring


class Steps:
    def __init__(self, recorder: Recorder, counters: Counters) -> None:
        self.recorder, self.counters = recorder, counters
        self.path = ""
        self.counts: Counter[str] = Counter()  # by kind
        self.highest: dict[int, HighestStep] = {}  # by device, those in use
        self.pending: list[tuple[str, int, int, int, Reading, Shapes]] = []
        self.lines = self.last_elements = 0
        self.next_flush = self.next_call = self.rest_until = 0.0
        recorder.before_dump.append(self.flush)
        recorder.covers_highest_step = self.is_covered

    def add_call(self, shapes: Shapes, elements: int) -> None:
        now, is_larger = time.monotonic(), elements > self.last_elements
        self.last_elements = elements
        if is_larger or now >= self.next_call or self.counts["call"] < FIRST_CALLS:
            self.next_call = now + CALL_PERIOD_S
            self.add("call", shapes)
        else:
            self.counts["call"] += 1

    def add(self, kind: str, shapes: Shapes) -> None:
        self.counts[kind] += 1
        now = time.monotonic()
        is_time = now >= self.next_flush
        if is_time:
            self.next_flush = now + FLUSH_PERIOD_S
            for device, reading in enumerate(self.counters.read_all()):
                if reading.allocations:
                    self.highest.setdefault(device, HighestStep())
        ring, is_due = self.recorder.ring_size(), False
        for device, highest in self.highest.items():
            reading = self.counters.read(device)
            is_higher = reading.peak_allocated_bytes > highest.peak_bytes
            if self.lines < MOST_FULL_LINES or is_time or is_higher:
                time_us = time.time_ns() // 1000
                self.pending.append((kind, self.counts[kind], time_us, device, reading, shapes))
            highest.after_step(reading)
            is_due |= highest.is_due(ring, now >= self.rest_until)
        if is_due:
            self.save_highest_step()
            self.rest_until = now + (time.monotonic() - now) / TIME_SHARE
        elif is_time:
            self.flush()

    def save_highest_step(self) -> None:
        """One file holds all devices, so it begins with the earliest that is in question."""
        kept = {}
        for device, highest in self.highest.items():
            kept[device] = highest.step_starts[1] - highest.start
            highest.saved_bytes, highest.saved_start = highest.peak_bytes, highest.start
        self.recorder.dump("peak", kept)

    def is_covered(self, device: int, events: int) -> bool:
        """Whether the device's last `events` hold what was saved of the highest step."""
        highest = self.highest.get(device)
        return not highest or self.counters.read(device).events - events <= highest.saved_start

    def line(
        self, kind: str, number: int, time_us: int, device: int, reading: Reading, shapes: Shapes
    ) -> str:
        peaks = self.counters.own_peaks(device, reading)
        fields = (
            kind, number, time_us, device, reading.allocated_bytes, reading.reserved_bytes,
            peaks.get("peak_allocated_bytes", "-"), peaks.get("peak_reserved_bytes", "-"),
            shapes_text(shapes) or "-",
        )
        return " ".join(map(str, fields)) + "\n"

    def flush(self) -> None:
        pending, self.pending = self.pending, []
        if not pending:
            return
        lines = [self.line(*step) for step in pending]
        self.lines += len(lines)
        if not self.path:
            name = f"steps-{host_name()}-{os.getpid()}.log"
            self.path = os.path.join(self.recorder.folder, name)
            self.recorder.manifest.add("log", file=name)
            lines.insert(0, f"gpumem-step-log {VERSION}\nprocess {os.getpid()} {host_name()}\n")
        with suppress(OSError), open(self.path, "a", encoding="ascii") as file:  # a full disk
            file.write("".join(lines))
