"""Running estimates of how often a move slips and how often a viewed cell flips."""

import math
from typing import NamedTuple, Self

import numpy as np

from gym_switchmaze.maze.geometry import BLOCKING_BIT, MOVES, NEIGHBOURS
from gym_switchmaze.rules import Array, PerLane, rule
from switchmaze_agents.mapper.chart import MOST, NAT

#: The outcome of a step that went nowhere; the others are numbered as the actions.
STAYED = 4
#: After this many steps with no sign of noise, the agent takes it that there is none.
WARY_STEPS = 300
# Both estimates start low and light.
PRIOR_TRIALS = 20
PRIOR_SLIP = 0.003
PRIOR_FLIP = 0.001


@rule
class Noise(NamedTuple):
    earlier_bit: Array  # [outcome, bit]: where the view before the step had that cell, or -1
    wary: PerLane  # steps until all is quiet again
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
        return cls(np.array(earlier_bit), *(np.zeros(lanes, np.int64) for _ in range(5)))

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
        if not self.wary[lane]:
            return 2 * MOST
        return int(NAT * math.log(1 / self.flip_rate(lane) - 1))

    def count_step(self, lane: int, before: int, action: int, outcome: int, after: int) -> None:
        """Learn from two consecutive views. The map plays no part, so a stale one does no harm."""
        if not before >> BLOCKING_BIT[action] & 1:
            self.moves[lane] += 1
            self.strays[lane] += outcome != action
        for bit in range(8):
            self.pairs[lane] += self.earlier_bit[outcome, bit] >= 0
        self.conflicts[lane] += self.disagreements(before, outcome, after)

    def disagreements(self, before: int, outcome: int, after: int) -> int:
        """How many of the cells in both views differ, if the step had that outcome."""
        count = 0
        for bit in range(8):
            earlier = self.earlier_bit[outcome, bit]
            if earlier >= 0:
                count += (before >> earlier ^ after >> bit) & 1
        return count

    def reckon(self, lane: int, before: int, action: int, after: int) -> int:
        """A step's outcome if there is no noise. Views that contradict it end the quiet."""
        outcome = STAYED if before >> BLOCKING_BIT[action] & 1 else action
        contradicted = self.disagreements(before, outcome, after)
        self.wary[lane] = WARY_STEPS if contradicted else max(self.wary[lane] - 1, 0)
        return outcome
