"""The paper's test: is a value outside the prediction interval of the values before it?"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gym_switchmaze.rules import PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import Detector

MAX_WINDOW = 100_000
#: Differences below this fraction of a number's size are rounding, not change.
ROUNDING = 2.0**-46


@rule
class Band(NamedTuple):
    half_width: float  # in standard deviations
    values: PerLane  # a ring
    seen: PerLane

    @classmethod
    def allocate(cls, lanes: int, size: int, half_width: float) -> "Band":
        return cls(half_width, np.zeros((lanes, size)), np.zeros(lanes, np.int64))

    def excludes(self, steps: Steps, lane: int, value: float, slack: float) -> bool:
        """Whether the ring is full and `value` lies more than `slack` outside its band."""
        size = self.values.shape[1]
        if self.seen[lane] < size:
            return False
        total = squares = 0.0
        for slot in range(size):
            total += self.values[lane, slot]
        mean = total / size
        for slot in range(size):
            squares += (self.values[lane, slot] - mean) ** 2
        reach = self.half_width * math.sqrt(squares / (size - 1))
        return steps.passes(lane, abs(value - mean), reach + slack + ROUNDING * abs(mean))

    def add(self, lane: int, value: float) -> None:
        self.values[lane, self.seen[lane] % self.values.shape[1]] = value
        self.seen[lane] += 1

    def test(self, steps: Steps, lane: int, value: float, slack: float) -> bool:
        outside = self.excludes(steps, lane, value, slack)
        self.add(lane, value)
        return outside


@dataclass(eq=False, kw_only=True)
class BandDetector(Detector):
    """Watches the weights, and tests a statistic of them against its last `band` values."""

    uses_weights = True

    band: int = 10
    level: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        self.band = checks.whole("band", self.band, 2, MAX_WINDOW)
        self.level = checks.real("level", self.level, 0, 1, ends=False)

    def _allocate_band(self, lanes: int) -> Band:
        quantile = float(stdtrit(self.band - 1, (1 + self.level) / 2))
        return Band.allocate(lanes, self.band, quantile * math.sqrt(1 + 1 / self.band))
