"""The reference arm: a detector that is told of the true switches."""

from typing import NamedTuple

from gym_switchmaze.rules import rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import Detector


@rule
class OracleState(NamedTuple):
    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.passes(lane, 1.0 * steps.switched[lane], 0.5):
                steps.raise_alarm(lane, 1)


class Oracle(Detector):
    """SEES THE GROUND TRUTH. Told of each switch, it alarms on the first step after.

    It has no settings, and is the reference for reactions.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_detectors import DetectorWrapper
    >>> env = DetectorWrapper(gym.make("SwitchMaze-v0", clock="steps", switch_every=2), [Oracle()])
    >>> obs, info = env.reset()
    >>> [env.step(0)[4]["alarm"] for _ in range(5)]
    [False, False, True, False, True]

    References
    ----------
    docs/detectors.md.
    """

    name = "oracle"
    sees_switches = True

    def allocate(self, lanes: int, weight_count: int) -> OracleState:
        return OracleState()
