"""Running estimates of how often a move slips and how often a viewed cell flips."""

import math
from typing import NamedTuple, Self

import numpy as np

from gym_switchmaze.geometry import BLOCKING_BIT, MOVES, NEIGHBOURS
from gym_switchmaze.rules import Array, PerLane, rule
from switchmaze_agents.mapper.chart import NAT

#: The outcome of a step that went nowhere; the others are numbered as the actions.
STAYED = 4
# Both estimates start low and light. Until noise shows, dead reckoning is the best guess.
PRIOR_TRIALS = 20
PRIOR_SLIP = 0.003
PRIOR_FLIP = 0.001


@rule
class Noise(NamedTuple):
    earlier_bit: Array  # [outcome, bit]: where the view before the step had that cell, or -1
    moves: PerLane  # toward a cell that looked free
    strays: PerLane  # those that ended elsewhere
    pairs: PerLane  # of looks at one cell on consecutive steps
    conflicts: PerLane  # those that disagreed

    @classmethod
    def allocate(cls, lanes: int) -> Self:
        bits = {offset: bit for bit, offset in enumerate(NEIGHBOURS)}
        earlier_bit = [
            [bits.get((row + down, column + right), -1) for row, column in NEIGHBOURS]
            for down, right in (*MOVES, (0, 0))
        ]
        return cls(np.array(earlier_bit), *(np.zeros(lanes, np.int64) for _ in range(4)))

    def slip_rate(self, lane: int) -> float:
        # One slip in four goes the intended way.
        strays = self.strays[lane] * 4 / 3
        return min((strays + PRIOR_SLIP * PRIOR_TRIALS) / (self.moves[lane] + PRIOR_TRIALS), 0.5)

    def flip_rate(self, lane: int) -> float:
        # Either look of a pair can be the wrong one.
        flips = self.conflicts[lane] / 2
        return min((flips + PRIOR_FLIP * PRIOR_TRIALS) / (self.pairs[lane] + PRIOR_TRIALS), 0.25)

    def view_weight(self, lane: int) -> int:
        """The evidence in one look at a cell."""
        return int(NAT * math.log(1 / self.flip_rate(lane) - 1))

    def count_step(self, lane: int, before: int, action: int, outcome: int, after: int) -> None:
        """Learn from two consecutive views. The map plays no part, so a stale one does no harm."""
        if not before >> BLOCKING_BIT[action] & 1:
            self.moves[lane] += 1
            self.strays[lane] += outcome != action
        for bit in range(8):
            earlier = self.earlier_bit[outcome, bit]
            if earlier >= 0:
                self.pairs[lane] += 1
                self.conflicts[lane] += (before >> earlier ^ after >> bit) & 1
