"""The statistic of methods 2 and 3: how sharply the weights' paths turn between two spans of time.

Over a span, a weight moves along the vector (1, Δw). The angle between two such vectors is the
difference of their headings, arctan(Δw).
"""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, Scratch, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import copy_weights
from switchmaze_detectors.paper.band import ROUNDING

TAN_PI_8 = math.tan(math.pi / 8)
TAN_3_PI_8 = math.tan(3 * math.pi / 8)


@rule
def arctan(slope: float) -> float:
    """`math.atan` within 1e-11, in arithmetic that vectorises."""
    size = abs(slope)
    steep, middling = size > TAN_3_PI_8, size > TAN_PI_8
    # Rotate by a multiple of 45 degrees, to where the Taylor series converges quickly.
    rotation = math.pi / 2 if steep else math.pi / 4 if middling else 0.0
    rise = -1.0 if steep else size - 1.0 if middling else size
    run = size if steep else size + 1.0 if middling else 1.0
    rest = rise / run
    series = 0.0
    for power in range(25, 0, -2):
        series = 1.0 / power - rest * rest * series
    return math.copysign(rotation + rest * series, slope)


@rule
class Turning(NamedTuple):
    """Samples the weights; a span is as many samples as its rings have slots."""

    snapshots: PerLane  # [lane, ring slot, weight]
    headings: PerLane  # over the span that ended at each snapshot
    samples: PerLane
    latest: Scratch  # by weight
    turns: Scratch

    @classmethod
    def allocate(cls, lanes: int, span: int, weight_count: int) -> "Turning":
        snapshots, headings = np.zeros((2, lanes, span, weight_count))
        return cls(snapshots, headings, np.zeros(lanes, np.int64), *np.zeros((2, weight_count)))

    def sample(self, steps: Steps, lane: int) -> tuple[bool, float]:
        """Returns whether two spans have passed, and the mean angle between the last two."""
        _, span, count = self.snapshots.shape
        slot = self.samples[lane] % span
        snapshot, headings = self.snapshots[lane, slot], self.headings[lane, slot]
        copy_weights(steps, lane, self.latest)
        for weight in range(count):
            value = self.latest[weight]
            heading = arctan(value - snapshot[weight])
            turn = abs(heading - headings[weight])
            self.turns[weight] = turn if turn > ROUNDING * abs(value) else 0.0
            snapshot[weight], headings[weight] = value, heading
        total = 0.0
        for weight in range(count):
            total += self.turns[weight]
        self.samples[lane] += 1
        return self.samples[lane] > 2 * span, total / count
