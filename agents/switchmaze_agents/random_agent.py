"""The agent that learns nothing."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.rng import uniform
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.agent import Agent


@rule
class RandomState(NamedTuple):
    actions: int
    stream: PerLane

    def act(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            steps.action[lane] = int(uniform(self.stream, lane) * self.actions)

    def learn(self, steps: Steps) -> None:
        pass

    def forget(self, steps: Steps) -> None:
        pass


class RandomAgent(Agent):
    """Takes uniformly random actions, whatever it observes.

    Parameters
    ----------
    observation_space, action_space
        The env's. Actions must be Discrete.
    seed
        Of its own random stream.

    Examples
    --------
    >>> from gymnasium.spaces import Box, Discrete
    >>> agent = RandomAgent(Box(-1, 1), Discrete(3), seed=0)
    >>> {agent.act([0.5]) for _ in range(50)}
    {0, 1, 2}

    References
    ----------
    docs/agents.md.
    """

    name = "random"
    uses_symbols = False

    def allocate(self, lanes: int) -> tuple[RandomState, Array]:
        return RandomState(self.action_count, np.zeros(lanes, np.int64)), np.zeros((1, lanes))
