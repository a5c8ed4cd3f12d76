"""Sets a statistic's limit from its own past, so that a budget holds without tuning.

Time is cut into blocks. The highest value in a block tends to follow Gumbel's distribution, whose
mean and spread give the level that is passed once in any number of steps.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.budget import SURE_STEPS

#: Fewer blocks say too little about the spread.
FEWEST_BLOCKS = 4
GUMBEL_SCALE = math.sqrt(6) / math.pi  # for a standard deviation of 1
EULER = 0.5772156649


@rule
class Peaks(NamedTuple):
    steps_per_alarm: float
    memory: float  # the running averages cover at most about this many blocks
    margin: float  # added to each limit, for statistics that hardly vary
    tail: float  # how much longer than Gumbel's the tail is taken to be
    caution: float  # the spread and the margin are doubled after this many blocks, more before
    certainty: float  # how far `sure` stands above the limit for SURE_STEPS
    highest: PerLane  # in the open block
    mean: PerLane
    variance: PerLane
    span: PerLane  # a block's mean length in steps
    limit: PerLane  # above this, alarm
    sure: PerLane  # above this, relearn
    opened: PerLane  # the step at which the open block began
    blocks: PerLane

    @classmethod
    def allocate(
        cls,
        lanes: int,
        steps_per_alarm: float,
        *,
        memory: float,
        margin: float,
        tail: float,
        caution: float,
        certainty: float,
    ) -> "Peaks":
        return cls(
            steps_per_alarm,
            float(memory),
            margin,
            tail,
            caution,
            certainty,
            *np.zeros((4, lanes)),
            *np.full((2, lanes), math.inf),
            *np.zeros((2, lanes), np.int64),
        )

    def note(self, lane: int, value: float) -> None:
        self.highest[lane] = max(self.highest[lane], value)

    def close_block(self, lane: int, step: int) -> None:
        """End the open block at a step, counted from the last restart, and renew the limits."""
        self.blocks[lane] += 1
        weight = max(2 / (self.blocks[lane] + 1), 1 / self.memory)
        deviation = self.highest[lane] - self.mean[lane]
        self.mean[lane] += weight * deviation
        self.variance[lane] = (1 - weight) * (self.variance[lane] + weight * deviation**2)
        self.span[lane] += weight * (step - self.opened[lane] - self.span[lane])
        self.highest[lane] = 0.0
        self.opened[lane] = step
        if self.blocks[lane] >= FEWEST_BLOCKS:
            self.limit[lane] = self.passed_once_in(lane, self.steps_per_alarm)
            sure = self.passed_once_in(lane, max(self.steps_per_alarm, SURE_STEPS))
            self.sure[lane] = self.certainty * sure

    def passed_once_in(self, lane: int, steps: float) -> float:
        deviations = GUMBEL_SCALE * max(math.log(steps / self.span[lane]) - EULER, 0.0)
        reach = self.margin + self.tail * deviations * math.sqrt(self.variance[lane])
        return self.mean[lane] + reach * (1 + self.caution / self.blocks[lane])

    def restart(self, lane: int) -> None:
        # The first block's weight is 1, which replaces the averages.
        self.highest[lane] = 0.0
        self.limit[lane] = self.sure[lane] = math.inf
        self.opened[lane] = self.blocks[lane] = 0
