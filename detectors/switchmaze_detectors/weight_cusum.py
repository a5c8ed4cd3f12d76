"""`weight-cusum`: from the weights alone, alarms when they move much less or more than usual."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.budget import BudgetDetector, Siren
from switchmaze_detectors.paper.band import ROUNDING
from switchmaze_detectors.stats.cusum import Cusum
from switchmaze_detectors.stats.peaks import Peaks

INTERVAL = 10  # steps between samples of the weights
BLOCK_STEPS = 250
MEMORY = 200  # samples, at most, in the usual movement
#: The most that one sample counts for, in usual movements.
LARGEST_RATIO = 6.0
#: The share of the false-alarm budget for weights that speed up; the rest is for a stall.
SURGE_SHARE = 0.1


@rule
class Side(NamedTuple):
    """Watches for a lasting rise in a value."""

    cusum: Cusum
    peaks: Peaks  # of the sum's logarithm, as its own tail is heavier than Gumbel's

    @classmethod
    def allocate(cls, lanes: int, steps_per_alarm: float, slack: float, margin: float) -> "Side":
        peaks = Peaks.allocate(
            lanes, steps_per_alarm, memory=20, margin=margin, tail=0.9, caution=10.0, certainty=1.2
        )
        return cls(Cusum.allocate(lanes, slack, toll=0.0), peaks)

    def rises(self, steps: Steps, lane: int, sample: int, value: float, siren: Siren) -> bool:
        """Alarm if the rise is enough. Returns whether it is enough to relearn as well."""
        level = self.cusum.add(lane, sample, value) - self.cusum.slack
        rising = self.cusum.ticks_rising(lane, sample)
        if rising == 1 and sample * INTERVAL - self.peaks.opened[lane] >= BLOCK_STEPS:
            self.peaks.close_block(lane, sample * INTERVAL)
        if rising > MEMORY:  # by now this is the usual movement
            self.cusum.level[lane] = 0.0
        size = math.log1p(level) if level > 0 else 0.0
        self.peaks.note(lane, size)
        limit = self.peaks.limit[lane]
        if size - limit >= steps.statistic[lane] - steps.threshold[lane]:  # the nearer side
            steps.passes(lane, size, limit)
        if size > limit:
            siren.sound(steps, lane, rising * INTERVAL)
        return size > self.peaks.sure[lane]

    def restart(self, lane: int) -> None:
        self.cusum.restart(lane)
        self.peaks.restart(lane)


@rule
class WeightCusumState(NamedTuple):
    due: PerLane  # the time of the next sample
    snapshot: PerLane  # [lane, weight]
    samples: PerLane  # since learning began
    usual: PerLane  # movement in an interval
    stall: Side
    surge: Side
    siren: Siren

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.time[lane] >= self.due[lane]:
                movement = moved(steps, lane, self.snapshot[lane])
                if self.due[lane]:  # the first sample is only a starting point
                    self.weigh(steps, lane, movement)
                self.due[lane] = steps.time[lane] + INTERVAL

    def weigh(self, steps: Steps, lane: int, movement: float) -> None:
        sample = self.samples[lane] = self.samples[lane] + 1
        self.usual[lane] += (movement - self.usual[lane]) * max(4 / (sample + 3), 1 / MEMORY)
        ratio = min(movement / self.usual[lane], LARGEST_RATIO) if self.usual[lane] else 1.0
        steps.passes(lane, 0.0, math.inf)
        moving = self.usual[lane] > 0  # weights that have never moved cannot stall
        stalled = moving and self.stall.rises(steps, lane, sample, 1 - ratio, self.siren)
        if self.surge.rises(steps, lane, sample, ratio, self.siren) or stalled:
            self.samples[lane] = 0
            self.stall.restart(lane)
            self.surge.restart(lane)


@rule
def moved(steps: Steps, lane: int, snapshot: Array) -> float:
    """The total distance of a lane's weights from a snapshot, which is then renewed."""
    total = 0.0
    for weight in range(len(snapshot)):
        value = steps.weights[weight, lane]
        distance = abs(value - snapshot[weight])
        total += distance if distance > ROUNDING * abs(value) else 0.0
        snapshot[weight] = value
    return total


class WeightCusum(BudgetDetector):
    """Sums up how far the weights' movement stays below, or above, its usual size.

    Parameters
    ----------
    false_alarms_per_10k
        The alarms that you accept in 10,000 steps of a world that does not change, from 1e-6 to
        100. A larger budget gives earlier alarms.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector, step = WeightCusum(), Transition(0, 0, 0.0, 0, False, False)
    >>> [time for time in range(9000) if detector.update(step, [min(time, 8000)])]  # a stall
    [8010]

    References
    ----------
    Ours, on Page's cumulative sum; docs/detectors.md.
    """

    name = "weight-cusum"
    uses_weights = True

    def allocate(self, lanes: int, weight_count: int) -> WeightCusumState:
        rarity = self.steps_per_false_alarm
        return WeightCusumState(
            due=np.zeros(lanes, np.int64),
            snapshot=np.zeros((lanes, weight_count)),
            samples=np.zeros(lanes, np.int64),
            usual=np.zeros(lanes),
            stall=Side.allocate(lanes, rarity / (1 - SURGE_SHARE), slack=0.27, margin=0.15),
            surge=Side.allocate(lanes, rarity / SURGE_SHARE, slack=3.0, margin=1.5),
            siren=Siren.allocate(lanes),
        )
