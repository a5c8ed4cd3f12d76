"""`boost`: raise the learning rate and exploration, and let them decay."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.part import label_of
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.reactions.remedy import Remedy, is_boostable, remedy_for

#: A boost ends once this share of it is left.
FAINT = 0.01


@rule
class Fading(NamedTuple):
    remedy: Array
    level: PerLane  # set it to 1 to start a boost

    @classmethod
    def allocate(cls, lanes: int) -> "Fading":
        return cls(Remedy().record(), np.zeros(lanes))

    def step(self, steps: Steps, lane: int) -> None:
        if self.level[lane] > FAINT:
            remedy = self.remedy[0]
            steps.extra_learning[lane] = self.level[lane] * (remedy.learning - 1)
            steps.extra_exploration[lane] = self.level[lane] * remedy.exploration
            self.level[lane] *= 1 - math.log(2) / remedy.half_life
        elif self.level[lane]:
            self.end(steps, lane)

    def end(self, steps: Steps, lane: int) -> None:
        self.level[lane] = steps.extra_learning[lane] = steps.extra_exploration[lane] = 0.0


@rule
class BoostState(NamedTuple):
    origin: Array
    fading: Fading

    def watch(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.alarm[lane]:
                self.fading.level[lane] = 1.0
            self.fading.step(steps, lane)

    def replace(self, steps: Steps) -> None:
        pass


@dataclass(eq=False, kw_only=True)
class Boost(Reaction):
    """On an alarm, raises the learning rate and exploration, and lets them decay.

    It leaves the weights alone. An agent of your own needs `boost(learning, exploration)`.

    Parameters
    ----------
    learning
        The factor on the learning rate, at first.
    exploration
        From 0 to 1: the share of the way to acting at random, at first.
    half_life
        The steps in which both halve. By default 2,000, or 30,000 for Stable-Baselines3.

    Examples
    --------
    >>> from gymnasium.spaces import Discrete
    >>> from gym_switchmaze import Transition
    >>> from switchmaze_agents import QLearning
    >>> agent, step = QLearning(Discrete(1), Discrete(1), alpha=0.1), Transition(0, 0, 1, 0, 1, 0)
    >>> _ = Boost(learning=5).update(step, change_age=1, agent=agent)
    >>> agent.learn(step)
    >>> agent.weights.tolist()
    [[0.5]]

    References
    ----------
    docs/reactions.md.
    """

    name = "boost"
    pools_copies = True

    learning: float = 10.0
    exploration: float = 0.3
    half_life: float | None = None

    def __post_init__(self) -> None:
        self.learning = checks.real("learning", self.learning, 1)
        self.exploration = checks.real("exploration", self.exploration, 0, 1)
        if self.half_life is not None:
            self.half_life = checks.real("half_life", self.half_life, 1)

    def allocate(self, lanes: int, weight_count: int) -> BoostState:
        return BoostState(np.zeros(weight_count), Fading.allocate(lanes))

    def adapt(self, state: BoostState, agent: Any) -> None:
        if not is_boostable(agent):
            raise ValueError(
                f"{self.label} cannot boost {label_of(agent)}: an agent needs the method "
                "boost(learning, exploration), or as a rule `boostable = True`"
            )
        half_life = self.half_life or remedy_for(agent).half_life
        remedy = Remedy(learning=self.learning, exploration=self.exploration, half_life=half_life)
        state.fading.remedy[:] = remedy.record()

    def _weight_count(self, agent: Any) -> int:
        return 0
