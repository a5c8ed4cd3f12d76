"""The reference arm: a detector that is told of the true switches."""

from typing import NamedTuple

from gym_switchmaze.rules import rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import Detector


@rule
class OracleState(NamedTuple):
    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.switched[lane]:
                steps.raise_alarm(lane, 1)


class Oracle(Detector):
    """SEES THE GROUND TRUTH. Told of each switch, it alarms on the first step after.

    It has no settings, and is the reference for reactions.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import SGA, train
    >>> env = gym.make("SwitchMaze-v0", switch_at=[1500])
    >>> agent = SGA(env.observation_space, env.action_space, seed=0)
    >>> history = train(env, agent, [Oracle()], episodes=1520, seed=0)
    >>> alarms, switch = history.alarms["oracle"].steps, history.switches[0].step
    >>> int(alarms[alarms > switch][0] - switch)  # the delay, in steps
    1

    References
    ----------
    docs/detectors.md.
    """

    name = "oracle"
    sees_switches = True

    def allocate(self, lanes: int, weight_count: int) -> OracleState:
        return OracleState()
