"""A running product for each bet, and the limit at which it alarms."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from switchmaze_detectors.budget import SURE_STEPS

#: A bet's usual winnings are its mean over about this many ticks, each capped at MOST_WINNINGS.
USUAL_TICKS, MOST_WINNINGS = 2000, 3.0
#: The share of its usual winnings that a bet pays back, since a learner's choices can bias it.
TOLL = 2 / 3
#: A sum's highest level fades over this many ticks.
RECORD_TICKS = 32_000
_BLOCK_TICKS = USUAL_TICKS // 4


@rule
class Sums(NamedTuple):
    rarity: float  # steps for each false alarm
    weights: Array  # by bet: what its sum is multiplied by
    tolls: Array
    margins: Array  # how many times its record its limit must be, in logarithms
    level: PerLane  # [lane, bet]
    onset: PerLane  # the latest time that found the level at 1 or less
    usual: PerLane
    peaks: PerLane  # [lane, 0 or 1, bet]: in this block and the one before
    record: PerLane  # the logarithm of the highest level, over that of the ticks that it took
    bar: PerLane  # the level at which it alarms

    @classmethod
    def allocate(
        cls, lanes: int, rarity: float, weights: Array, tolls: Array, margins: Array
    ) -> "Sums":
        level, onset, usual, record = np.zeros((4, lanes, len(weights)))
        peaks, bar = np.zeros((lanes, 2, len(weights))), np.tile(rarity / weights, (lanes, 1))
        return cls(rarity, weights, tolls, margins, level, onset, usual, peaks, record, bar)

    def add(self, lane: int, bets: Array, time: int, fading: float) -> bool:
        """Returns whether any sum is at its bar."""
        level, onset, usual, bar = (
            self.level[lane],
            self.onset[lane],
            self.usual[lane],
            self.bar[lane],
        )
        peaks, reached = self.peaks[lane, 0], False
        for bet in range(len(bets)):
            usual[bet] += fading * (min(bets[bet], MOST_WINNINGS) - 1 - usual[bet])
            onset[bet] = time if level[bet] <= 1 else onset[bet]
            gain = bets[bet] / (1 + self.tolls[bet] * max(usual[bet], 0.0))
            level[bet] = max(level[bet], 1.0) * gain
            peaks[bet] = max(peaks[bet], level[bet])
            reached |= level[bet] >= bar[bet]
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
