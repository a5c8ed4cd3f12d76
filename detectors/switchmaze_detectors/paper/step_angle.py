"""Method 3 of Yamamoto et al. (section 3.1.3): how the weights turn, measured in steps."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.paper.band import Band, BandDetector
from switchmaze_detectors.paper.turning import Turning

SMALLEST_ANGLE = 1e-12  # keeps the logarithm of still weights finite


@rule
class StepAngleState(NamedTuple):
    interval: int
    logarithmic: int
    due: PerLane  # the time of the next sample
    turning: Turning
    band: Band

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.time[lane] >= self.due[lane]:
                self.due[lane] = steps.time[lane] + self.interval
                ready, angle = self.turning.sample(steps, lane)
                value = math.log(max(angle, SMALLEST_ANGLE)) if self.logarithmic else angle
                if ready and self.band.test(steps, lane, value, 0.0):
                    steps.raise_alarm(lane, self.interval)


@dataclass(eq=False, kw_only=True)
class StepAngle(BandDetector):
    """Every `interval` steps, tests the logarithm of the angle between the last two intervals.

    The logarithm is our addition: when rewards stop the angle shrinks toward zero, which a linear
    band rarely excludes.

    Parameters
    ----------
    interval
        Steps between tests.
    band, level
        It alarms outside the prediction interval, at `level`, of the last `band` values.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector, step = StepAngle(interval=1, band=2), Transition(0, 0, 0.0, 0, False, False)
    >>> [detector.update(step, [weight]) for weight in (0, 1, 0, 1, 0, -1)]  # it stops zigzagging
    [False, False, False, False, False, True]

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning", section 3.1.3: method 3.
    """

    name = "step-angle"
    logarithmic: ClassVar[bool] = True

    interval: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        self.interval = checks.whole("interval", self.interval, 1)

    def allocate(self, lanes: int, weight_count: int) -> StepAngleState:
        return StepAngleState(
            interval=self.interval,
            logarithmic=int(self.logarithmic),
            due=np.full(lanes, self.interval),
            turning=Turning.allocate(lanes, 1, weight_count),
            band=self._allocate_band(lanes),
        )

    def test_steps(self, episode_ends: Array, steps: int) -> Array:
        return np.arange((self.band + 3) * self.interval, steps + 1, self.interval)


class StepAngleLinear(StepAngle):
    """Method 3 as the paper words it: the band is on the angle itself.

    Parameters
    ----------
    interval
        Steps between tests.
    band, level
        It alarms outside the prediction interval, at `level`, of the last `band` values.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector, step = StepAngleLinear(interval=2), Transition(0, 0, 0.0, 0, False, False)
    >>> [time for time in range(1, 61) if detector.update(step, [min(time, 40)])]
    [42]

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning", section 3.1.3.
    """

    name = "step-angle-linear"
    logarithmic = False
