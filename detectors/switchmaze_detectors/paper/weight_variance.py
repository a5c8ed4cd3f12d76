"""Method 1 of Yamamoto et al. (section 3.1.1): the variance of the weights over episodes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, Scratch, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import copy_weights
from switchmaze_detectors.paper.band import MAX_WINDOW, ROUNDING, Band, BandDetector


@rule
class WeightVarianceState(NamedTuple):
    snapshots: PerLane  # [lane, ring slot, weight], at episode ends
    episodes: PerLane
    band: Band
    sums: Scratch  # by weight
    squares: Scratch

    def update(self, steps: Steps) -> None:
        window = self.snapshots.shape[1]
        for index in range(steps.ended_count[0]):
            lane = steps.ended[index]
            latest = self.snapshots[lane, self.episodes[lane] % window]
            copy_weights(steps, lane, latest)
            self.episodes[lane] += 1
            if self.episodes[lane] >= window:
                variance, largest = self.mean_variance(lane, latest)
                if self.band.test(steps, lane, variance, ROUNDING * largest * math.sqrt(variance)):
                    steps.raise_alarm(lane, steps.episode_length(lane))

    def mean_variance(self, lane: int, latest: Array) -> tuple[float, float]:
        """Each weight's sample variance, averaged; and the size of the largest weight."""
        _, window, count = self.snapshots.shape
        for weight in range(count):
            self.sums[weight] = self.squares[weight] = 0.0
        for slot in range(window):
            for weight in range(count):
                # Measuring from the latest value keeps large weights from cancelling.
                offset = self.snapshots[lane, slot, weight] - latest[weight]
                self.sums[weight] += offset
                self.squares[weight] += offset * offset
        total = largest = 0.0
        for weight in range(count):
            total += window * self.squares[weight] - self.sums[weight] * self.sums[weight]
            largest = max(largest, abs(latest[weight]))
        return max(total, 0.0) / (window * (window - 1) * count), largest


@dataclass(eq=False, kw_only=True)
class WeightVariance(BandDetector):
    """After each episode, tests the weights' mean variance over the last `window` episode ends.

    Parameters
    ----------
    window
        Episodes over which each weight's variance is taken.
    band, level
        It alarms outside the prediction interval, at `level`, of the last `band` values.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector, ending = WeightVariance(window=2, band=2), Transition(0, 0, 1.0, 0, True, False)
    >>> [detector.update(ending, [weight]) for weight in (0, 1, 2, 3, 9)]
    [False, False, False, False, True]

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning", section 3.1.1: method 1.
    """

    name = "weight-variance"

    window: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.window = checks.whole("window", self.window, 2, MAX_WINDOW)

    def allocate(self, lanes: int, weight_count: int) -> WeightVarianceState:
        return WeightVarianceState(
            snapshots=np.zeros((lanes, self.window, weight_count)),
            episodes=np.zeros(lanes, np.int64),
            band=self._allocate_band(lanes),
            sums=np.zeros(weight_count),
            squares=np.zeros(weight_count),
        )

    def test_steps(self, episode_ends: Array, steps: int) -> Array:
        return episode_ends[self.window + self.band - 1 :]
