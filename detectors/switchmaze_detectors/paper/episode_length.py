"""Method 0 of Yamamoto et al. (section 3.2): the baseline that watches episode lengths."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import Detector
from switchmaze_detectors.paper.band import MAX_WINDOW, Band


@rule
class EpisodeLengthState(NamedTuple):
    recent: PerLane  # a ring of lengths
    recent_total: PerLane
    episodes: PerLane
    earlier: Band  # the lengths that have left `recent`

    def update(self, steps: Steps) -> None:
        window = self.recent.shape[1]
        for index in range(steps.ended_count[0]):
            lane = steps.ended[index]
            slot = self.episodes[lane] % window
            if self.episodes[lane] >= window:
                self.earlier.add(lane, self.recent[lane, slot])
            self.recent_total[lane] += steps.episode_length(lane) - self.recent[lane, slot]
            self.recent[lane, slot] = steps.episode_length(lane)
            self.episodes[lane] += 1
            if self.earlier.excludes(steps, lane, self.recent_total[lane] / window, 0.0):
                steps.raise_alarm(lane, steps.episode_length(lane))


@dataclass(eq=False, kw_only=True)
class EpisodeLength(Detector):
    """After each episode, compares the last `window` lengths with the `window` before them.

    Parameters
    ----------
    window
        Episodes in each of the two groups.
    level
        It alarms if the later mean is outside the earlier mean ± z·s, z being this level's normal
        quantile.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector = EpisodeLength(window=2)
    >>> for length in (10, 12, 10, 12, 40):
    ...     for step in range(1, length + 1):
    ...         alarm = detector.update(Transition(0, 0, 0.0, 0, step == length, False))
    >>> alarm
    True

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning", section 3.2: method 0.
    """

    name = "episode-length"

    window: int = 10
    level: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        self.window = checks.whole("window", self.window, 2, MAX_WINDOW)
        self.level = checks.real("level", self.level, 0, 1, ends=False)

    def allocate(self, lanes: int, weight_count: int) -> EpisodeLengthState:
        return EpisodeLengthState(
            recent=np.zeros((lanes, self.window), np.int64),
            recent_total=np.zeros(lanes, np.int64),
            episodes=np.zeros(lanes, np.int64),
            earlier=Band.allocate(lanes, self.window, -NormalDist().inv_cdf((1 - self.level) / 2)),
        )

    def test_steps(self, episode_ends: Array, steps: int) -> Array:
        return episode_ends[2 * self.window - 1 :]
