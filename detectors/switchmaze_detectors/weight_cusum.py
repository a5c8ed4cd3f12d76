"""`weight-cusum`: from the weights alone, alarms when they move much less or more than usual."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from switchmaze_detectors.band import ROUNDING
from switchmaze_detectors.budget import BudgetDetector, Siren
from switchmaze_detectors.cusum import Cusum
from switchmaze_detectors.peaks import Peaks
from switchmaze_detectors.steps import Steps

INTERVAL = 10  # steps between samples of the weights
BLOCK_STEPS = 250
MEMORY = 200  # samples, at most, in the usual movement
SLACK = 0.1
TAIL = 1.3
CAUTION = 8.0
MARGIN = 1.0
CERTAINTY = 1.5


@rule
class Side(NamedTuple):
    """Watches for a lasting rise in a value between 0 and 1."""

    cusum: Cusum
    peaks: Peaks

    @classmethod
    def allocate(cls, lanes: int, steps_per_alarm: float) -> "Side":
        peaks = Peaks.allocate(
            lanes, steps_per_alarm, margin=MARGIN, tail=TAIL, caution=CAUTION, certainty=CERTAINTY
        )
        return cls(Cusum.allocate(lanes, SLACK, toll=1.0), peaks)

    def rises(self, steps: Steps, lane: int, sample: int, value: float, siren: Siren) -> bool:
        """Alarm if the rise is enough. Returns whether it is enough to relearn as well."""
        level = self.cusum.add(lane, sample, value)
        rising = self.cusum.ticks_rising(lane)
        if rising == 1 and sample * INTERVAL - self.peaks.opened[lane] >= BLOCK_STEPS:
            self.peaks.close_block(lane, sample * INTERVAL)
        self.peaks.note(lane, level)
        if level > self.peaks.limit[lane]:
            siren.sound(steps, lane, rising * INTERVAL)
        return level > self.peaks.sure[lane]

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
        # Free of the weights' scale, and bounded, so that no single jump decides.
        share = movement / (movement + self.usual[lane]) if movement else 0.0
        stalled = self.stall.rises(steps, lane, sample, 1 - share, self.siren)
        if self.surge.rises(steps, lane, sample, share, self.siren) or stalled:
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
    """Sums up how far the weights' movement stays below, or above, its usual size."""

    name = "weight-cusum"
    uses_weights = True

    def allocate(self, lanes: int, weight_count: int) -> WeightCusumState:
        rarity = 2 * self.steps_per_false_alarm  # each side has half of the budget
        return WeightCusumState(
            due=np.zeros(lanes, np.int64),
            snapshot=np.zeros((lanes, weight_count)),
            samples=np.zeros(lanes, np.int64),
            usual=np.zeros(lanes),
            stall=Side.allocate(lanes, rarity),
            surge=Side.allocate(lanes, rarity),
            siren=Siren.allocate(lanes),
        )
