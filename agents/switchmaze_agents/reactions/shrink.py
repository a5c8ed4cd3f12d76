"""`shrink` and `reset`: move the weights back toward those of an untrained agent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.reactions.reaction import Reaction


@rule
def shrink_weights(steps: Steps, lane: int, origin: Array, keep: float) -> None:
    for weight in range(len(origin)):
        learned = steps.weights[weight, lane] - origin[weight]
        steps.weights[weight, lane] = origin[weight] + keep * learned


@rule
class ShrinkState(NamedTuple):
    keep: float
    origin: Array

    def watch(self, steps: Steps) -> None:
        if steps.alarm_count[0]:
            for lane in range(steps.active[0]):
                if steps.alarm[lane]:
                    steps.ask_to_rewrite(lane)

    def replace(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.rewrite[lane]:
                shrink_weights(steps, lane, self.origin, self.keep)


@dataclass(eq=False, kw_only=True)
class Shrink(Reaction):
    """On an alarm, keeps the fraction `keep` of what the weights have learned.

    Parameters
    ----------
    keep
        From 0, which resets them, to 1.

    Examples
    --------
    >>> from gymnasium.spaces import Discrete
    >>> from gym_switchmaze import Transition
    >>> from switchmaze_agents import QLearning
    >>> agent = QLearning(Discrete(1), Discrete(2))
    >>> agent.weights = [[1.0, 4.0]]
    >>> Shrink(keep=0.5).update(Transition(0, 0, 0.0, 0, False, False), change_age=1, agent=agent)
    True
    >>> agent.weights.tolist()
    [[0.5, 2.0]]

    References
    ----------
    docs/reactions.md.
    """

    name = "shrink"

    keep: float = 0.3

    def __post_init__(self) -> None:
        self.keep = checks.real("keep", self.keep, 0, 1)

    def allocate(self, lanes: int, weight_count: int) -> ShrinkState:
        return ShrinkState(self.keep, np.zeros(weight_count))


class Reset(Reaction):
    """On an alarm, starts learning again from untrained weights.

    Examples
    --------
    >>> from gymnasium.spaces import Discrete
    >>> from gym_switchmaze import Transition
    >>> from switchmaze_agents import QLearning
    >>> agent = QLearning(Discrete(1), Discrete(2))
    >>> agent.weights = [[1.0, 4.0]]
    >>> Reset().update(Transition(0, 0, 0.0, 0, False, False), change_age=1, agent=agent)
    True
    >>> agent.weights.tolist()
    [[0.0, 0.0]]

    References
    ----------
    docs/reactions.md.
    """

    name = "reset"

    def allocate(self, lanes: int, weight_count: int) -> ShrinkState:
        return ShrinkState(0.0, np.zeros(weight_count))
