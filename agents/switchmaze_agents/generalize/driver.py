"""A planner as an agent in the env."""

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.engine.observations import AGENT_PLANE, GOAL_PLANE, WALL_PLANE
from gym_switchmaze.generate import Seed, generator, if_solvable
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.rules import Array
from switchmaze_agents.generalize.planner import Planner


class PlannerAgent:
    """Follows a planner's route. It sees the whole map, so the env needs `observation="grid"`.

    It plans again when the map changes, or when it is in a cell that no route of its has passed.

    Parameters
    ----------
    planner
        A planner that is ready to solve.
    seed
        Of its random moves, for when sensor noise hides every way to the goal.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> from switchmaze_agents.generalize import QLearningPlanner
    >>> env = gym.make("SwitchMaze-v0", observation="grid")
    >>> train(env, PlannerAgent(QLearningPlanner()), episodes=1).steps
    14

    References
    ----------
    docs/generalization.md.
    """

    def __init__(self, planner: Planner, seed: Seed = 0) -> None:
        self.planner = planner
        self.label = f"{planner.label} (sees the whole map)"
        #: How many times it has planned.
        self.plans = 0
        self._rng = generator(seed)
        self._map: object = None
        self._actions: dict[Cell, int] = {}

    def act(self, obs: Array) -> int:
        if np.ndim(obs) != 3 or len(obs) != 3:
            raise ValueError('a planner sees the whole map: make the env with observation="grid"')
        cell, goal = _marked(obs[AGENT_PLANE]), _marked(obs[GOAL_PLANE])
        walls = obs[WALL_PLANE] != 0
        walls[cell] = walls[goal] = False
        if (seen := (walls.shape, walls.tobytes(), goal)) != self._map:
            self._map, self._actions = seen, {}
        if cell not in self._actions:
            if (layout := if_solvable(walls, cell, goal)) is None:
                return int(self._rng.integers(4))
            route = self.planner.solve(layout, max_steps=None)
            self._actions.update(zip(route.cells[:-1], route.actions, strict=True))
            self.plans += 1
        return self._actions[cell]

    def learn(self, transition: Transition) -> None:
        """It learns nothing from the env."""


def _marked(plane: Array) -> Cell:
    return divmod(int(plane.argmax()), plane.shape[1])
