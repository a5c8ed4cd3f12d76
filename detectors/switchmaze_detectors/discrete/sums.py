"""A running product for each bet, and the limit at which it alarms."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, Scratch, aligned_zeros, rule
from switchmaze_detectors.budget import SURE_STEPS

#: A bet's usual winnings are its mean over about this many ticks, each capped at MOST_WINNINGS.
USUAL_TICKS, MOST_WINNINGS = 2000, 3.0
#: The share of its usual winnings that a bet pays back, since a learner's choices can bias it.
TOLL = 2 / 3
#: A sum's highest level fades over this many ticks.
RECORD_TICKS = 32_000
_BLOCK_TICKS = USUAL_TICKS // 4
#: A lane's figures lie in one record, and idle bets fill up its vectors, so that `add` vectorises.
_WIDTH = 16
_SHAPES = {"level": (), "onset": (), "usual": (), "peaks": (2,), "bar": (), "bets": (), "tolls": ()}
_ROW = np.dtype((np.record, [(name, float, (*shape, _WIDTH)) for name, shape in _SHAPES.items()]))


@rule
class Sums(NamedTuple):
    rarity: float  # steps for each false alarm
    width: int  # as a constant, it would have the loop unrolled instead
    weights: Array  # by bet: what its sum is multiplied by
    margins: Array  # how many times its record its limit must be, in logarithms
    level: PerLane  # [lane, bet]
    onset: PerLane  # the latest time that found the level at 1 or less
    usual: PerLane
    peaks: PerLane  # [lane, 0 or 1, bet]: in this block and the one before
    record: PerLane  # the logarithm of the highest level, over that of the ticks that it took
    bar: PerLane  # the level at which it alarms
    rows: Scratch  # by lane: a record over the same memory, with the bets and their tolls

    @classmethod
    def allocate(
        cls, lanes: int, rarity: float, weights: Array, tolls: Array, margins: Array
    ) -> "Sums":
        rows, count = aligned_zeros((lanes,), _ROW), len(weights)
        rows["bets"], rows["bar"] = 1.0, np.inf
        rows["bar"][:, :count], rows["tolls"][:, :count] = rarity / weights, tolls
        views = {name: rows[name][..., :count] for name in _SHAPES if name in cls._fields}
        record = np.zeros((lanes, count))
        return cls(rarity, _WIDTH, weights, margins, record=record, rows=rows, **views)

    def add(self, lane: int, time: int, fading: float) -> bool:
        """Take the `bets` in a lane's row. Returns whether any sum is at its bar."""
        row, reached = self.rows[lane], False
        for bet in range(self.width):
            won, level, usual = row.bets[bet], row.level[bet], row.usual[bet]
            usual = row.usual[bet] = usual + fading * (min(won, MOST_WINNINGS) - 1 - usual)
            row.onset[bet] = time if level <= 1 else row.onset[bet]
            gain = won / (1 + row.tolls[bet] * max(usual, 0.0))
            level = row.level[bet] = max(level, 1.0) * gain
            row.peaks[0, bet] = max(row.peaks[0, bet], level)
            reached |= level >= row.bar[bet]
        return reached

    def renew_bars(self, lane: int, age: int, ticks: int) -> None:
        """At the end of a block. The latest one is left out, as a change may have begun in it."""
        for bet in range(len(self.weights) if age % _BLOCK_TICKS == 0 else 0):
            self.record[lane, bet] *= 1 - _BLOCK_TICKS / RECORD_TICKS
            self.note_record(lane, bet, self.peaks[lane, 1, bet], ticks)
            self.peaks[lane, 1, bet], self.peaks[lane, 0, bet] = self.peaks[lane, 0, bet], 0.0
            self.bar[lane, bet] = self.bar_for(lane, bet, self.rarity)

    def note_record(self, lane: int, bet: int, level: float, ticks: int) -> None:
        scale = math.log(level + 1) / math.log(min(ticks, RECORD_TICKS) + USUAL_TICKS)
        self.record[lane, bet] = max(self.record[lane, bet], scale)

    def bar_for(self, lane: int, bet: int, rarity: float) -> float:
        power = max(self.margins[bet] * self.record[lane, bet], 1.0)
        return math.exp(min(power * math.log(rarity), 600.0)) / self.weights[bet]

    def is_sure(self, lane: int, bet: int) -> bool:
        bar = self.bar[lane, bet]
        return self.level[lane, bet] >= max(bar, self.bar_for(lane, bet, SURE_STEPS))

    def clear(self, lane: int) -> None:
        for bet in range(len(self.weights)):
            self.level[lane, bet] = self.peaks[lane, 0, bet] = self.peaks[lane, 1, bet] = 0.0
