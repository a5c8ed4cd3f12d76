"""`auto`: the recommended detector, `surprise` with `overdue` as a backstop."""

from typing import Any, NamedTuple

from gym_switchmaze.rules import rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.overdue import OverdueState
from switchmaze_detectors.surprise import Surprise, SurpriseState

#: The share of the false-alarm budget that goes to `overdue`. `surprise` leaves that much unused.
OVERDUE_SHARE = 0.02


@rule
class AutoState(NamedTuple):
    surprise: SurpriseState
    overdue: OverdueState

    def update(self, steps: Steps) -> None:
        self.surprise.update(steps)
        for lane in range(steps.active[0] if steps.alarm_count[0] else 0):
            if steps.alarm[lane]:  # the long episodes to come are already explained
                self.overdue.relearn(steps, lane)
        self.overdue.update(steps)


class Auto(Surprise):
    """`Surprise`, which also alarms when an episode is far overdue. One change gives one alarm.

    This is the detector to start with. It needs discrete observations and actions.

    Parameters
    ----------
    false_alarms_per_10k
        The alarms that you accept in 10,000 steps of a world that does not change, from 1e-6 to
        100. A larger budget gives earlier alarms.
    capacity
        The transitions that it keeps, at about 48 bytes each. Past that it forgets the rarest.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import SGA, train
    >>> env = gym.make("SwitchMaze-v0", switch_at=[1500])
    >>> agent = SGA(env.observation_space, env.action_space, seed=0)
    >>> history = train(env, agent, [Auto()], episodes=1520, seed=0)
    >>> alarms, switch = history.alarms["auto"].steps, history.switches[0].step
    >>> int(alarms[alarms > switch][0] - switch)  # the delay, in steps
    3

    References
    ----------
    Ours; docs/detectors.md gives the method, and where it fails.
    """

    name = "auto"

    def allocate(self, lanes: int, weight_count: int) -> Any:
        surprise = super().allocate(lanes, weight_count)
        rarity = self.steps_per_false_alarm / OVERDUE_SHARE
        return AutoState(surprise, OverdueState.allocate(lanes, rarity, surprise.siren))
