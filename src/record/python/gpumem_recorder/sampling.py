"""Which of the job's passes get names.

Naming a pass can take as long as its own Python does, so most go without, and the analyzer
carries names over to them. Passes are named or left in whole turns: a turn runs from a model's call
through the backward pass and the optimizer's step, until something in it comes again.
"""

from __future__ import annotations

import time
from typing import Hashable

# Each kind of pass is named once before an optimizer's first step, and once after, which is when
# most jobs peak. So is the next turn, which differs by what is made once or accumulates, unless
# names took more than this share of the last. It always is after a prompt, which leaves a cache,
# and after a backward pass without a step.
CHEAP = 0.25
MOST_FREE_TURNS = 2
# Of the time from then on. With the first turns, that aims at 2% of a hundred steps.
SHARE = 0.005
# A cell of a recurrent net is called this often for one backward pass; so is a model without any.
MOST_REPEATS = 16
# A call with a larger input than any before may be the job's peak, so it is named. Each such call
# raises by this much the margin that the next must exceed, or a growing input would have them all.
MARGIN_STEP = 0.01


class Sampling:
    def __init__(self) -> None:
        self.is_naming = False
        self.is_news = False  # whether the turn is named for what it is, and not as a sample
        self.has_stepped = False
        self.turns: dict[Hashable, int] = {}  # by kind of pass
        self.routine: set[Hashable] = set()  # the kinds that have had their free turns
        self.calls: dict[Hashable, int] = {}  # likewise, in this turn
        self.has_gone_backward = False  # in this turn
        self.has_cache = self.has_updated = False  # likewise
        self.began = self.rest_until = 0.0  # the first turn begins with its first pass
        self.free_turns = 1
        self.largest: dict[Hashable, float] = {}  # by kind, the input to exceed, in elements
        self.margin = 1.0

    def ends_turn(self, kind: Hashable, awaits_backward: bool) -> bool:
        calls = self.calls.get(kind, 0)
        return calls >= (MOST_REPEATS if awaits_backward and not self.has_gone_backward else 1)

    def skips(self, kind: Hashable, awaits_backward: bool, elements: int = 0) -> bool:
        """Counts a pass that is sure to get no names, in a turn without. False if it may."""
        now = time.monotonic()
        if self.is_naming or now >= self.rest_until or kind not in self.routine:
            return False
        if elements > self.largest[kind]:
            return False
        if kind not in self.calls:
            self.calls[kind] = 1
        elif self.has_gone_backward or not awaits_backward or self.ends_turn(kind, True):
            self.began, self.calls, self.has_gone_backward = now, {kind: 1}, False
        else:
            self.calls[kind] += 1
        return True

    def note_step(self) -> None:
        self.has_updated = True
        if not self.has_stepped:
            self.has_stepped, self.routine = True, set()

    def next_turn(self, cost_s: float) -> None:
        """`cost_s` is what names have cost since the last call."""
        now = time.monotonic()
        if self.is_naming:
            self.rest_until = max(self.rest_until, now) + cost_s / SHARE
            is_cheap = cost_s < CHEAP * (now - self.began)
            accumulates = "backward" in self.calls and not self.has_updated
            self.free_turns = MOST_FREE_TURNS if is_cheap or self.has_cache or accumulates else 1
        self.began = now
        self.is_naming = now >= self.rest_until
        self.calls = {}
        self.has_gone_backward = self.has_cache = self.has_updated = self.is_news = False

    def count(self, kind: Hashable, elements: int) -> None:
        """A pass of a new kind is named even in a turn that began without."""
        if kind not in self.calls:
            self.began = self.began or time.monotonic()
            key = kind, self.has_stepped
            self.turns[key] = self.turns.get(key, 0) + 1
            self.is_news |= self.turns[key] <= self.free_turns
            if self.turns[key] >= MOST_FREE_TURNS:
                self.routine.add(kind)
        if elements > self.largest.setdefault(kind, elements):
            self.is_news, self.margin = True, self.margin + MARGIN_STEP
            self.largest[kind] = elements * self.margin
        self.is_naming |= self.is_news
        self.calls[kind] = self.calls.get(kind, 0) + 1
