"""Method 2 of Yamamoto et al. (section 3.1.2): how the weights turn, measured in episodes."""

from dataclasses import dataclass
from typing import NamedTuple

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.paper.band import MAX_WINDOW, Band, BandDetector
from switchmaze_detectors.paper.turning import Turning


@rule
class EpisodeAngleState(NamedTuple):
    turning: Turning
    band: Band

    def update(self, steps: Steps) -> None:
        for index in range(steps.ended_count[0]):
            lane = steps.ended[index]
            ready, angle = self.turning.sample(steps, lane)
            if ready and self.band.test(steps, lane, angle, 0.0):
                steps.raise_alarm(lane, steps.episode_length(lane))


@dataclass(eq=False, kw_only=True)
class EpisodeAngle(BandDetector):
    """After each episode, tests the angle between the last `window` episodes and those before.

    Over a span, each weight moves along the vector (1, Δw). The angles are averaged.

    Parameters
    ----------
    window
        Episodes in a span.
    band, level
        It alarms outside the prediction interval, at `level`, of the last `band` values.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector, last_step = EpisodeAngle(window=1, band=2), Transition(0, 0, 1.0, 0, True, False)
    >>> [detector.update(last_step, [weight]) for weight in (0, 1, 2, 3, 4, 0)]  # it turns back
    [False, False, False, False, False, True]

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning", section 3.1.2: method 2.
    """

    name = "episode-angle"

    window: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.window = checks.whole("window", self.window, 1, MAX_WINDOW)

    def allocate(self, lanes: int, weight_count: int) -> EpisodeAngleState:
        turning = Turning.allocate(lanes, self.window, weight_count)
        return EpisodeAngleState(turning, self._allocate_band(lanes))

    def test_steps(self, episode_ends: Array, steps: int) -> Array:
        return episode_ends[2 * self.window + self.band :]
