"""The four methods of the comparison. They differ in where their action values come from."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from gym_switchmaze import Layout
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from switchmaze_agents.generalize.planner import Planner
from switchmaze_agents.generalize.task import discount, maze_of
from switchmaze_agents.generalize.value_iteration import value_iteration
from switchmaze_agents.tabular import QLearning, Sarsa, TabularAgent
from switchmaze_agents.training.compiled_loop import train_many

REWARD_HEADS = ("classes", "regression")
#: SARSA's step size falls from the first to the second over a map's episodes.
SARSA_ALPHAS = (0.5, 0.02)


@dataclass(eq=False, kw_only=True)
class Iima(Planner):
    """Iima and Onishi: a CNN's model of the map, value iteration on it, and the second net.

    Parameters
    ----------
    seed
        Of its training and its exploration.
    reward_head
        Whether the CNN predicts rewards as "classes" or by "regression".

    Examples
    --------
    >>> Iima().train().solve(["S#G", "..."]).steps
    4

    References
    ----------
    As in Yamane and Yamauchi, 深層学習と強化学習の融合における汎化学習;
    docs/generalization.md.
    """

    name = "iima"
    has_second_net = True

    reward_head: str = "classes"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of("reward_head", self.reward_head, REWARD_HEADS)

    def action_values(self, layouts: Sequence[Layout]) -> Array:
        height, width = layouts[0].shape
        gamma = discount(height * width)
        tables = []
        for layout, next_cells, rewards in zip(layouts, *self._model.predict(layouts), strict=True):
            goal = layout.goal[0] * width + layout.goal[1]
            tables.append(value_iteration(next_cells, rewards, goal, width, gamma))
        return np.stack(tables)

    def _fit_model(self, set_a: list[Layout], updates: int, device: str) -> None:
        if len({layout.shape for layout in set_a}) != 1:
            raise ValueError("set A needs at least one map, and its maps must share a shape")
        model = self._new_model()
        model.fit(set_a, updates, self.seed, device)
        self._model = model

    def _new_model(self) -> Any:
        from switchmaze_agents.generalize.nets import ModelNet

        return ModelNet(self.reward_head == "regression", self.seed)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield from super()._arrays()
        if self._choices is not None:
            yield from self._model.arrays()

    def _resume(self, description: dict[str, Any]) -> None:
        super()._resume(description)
        self._model = self._new_model()


@dataclass(eq=False, kw_only=True)
class _TablePlanner(Planner):
    """Learns a fresh table on each map, for a time that depends on the map's size alone."""

    epsilon: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.epsilon = checks.real("epsilon", self.epsilon, 0, 1)

    def action_values(self, layouts: Sequence[Layout]) -> Array:
        cells = layouts[0].walls.size
        episodes = min(8 * max(cells, 64), 100_000)
        histories = train_many(
            [maze_of(layout) for layout in layouts],
            self._learner(cells, episodes),
            seeds=[self.seed] * len(layouts),
            episodes=episodes,
            steps=min(2000 * max(cells, 64), 50_000_000),
            max_episode_steps=-1,
            keep_weights=True,
        )
        return np.array([history.weights for history in histories])

    def _learner(self, cells: int, episodes: int) -> TabularAgent:
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class QLearningPlanner(_TablePlanner):
    """Q-learning, then the greedy path. The maze has no noise, so the step size is 1.

    Parameters
    ----------
    seed
        Of its training and its exploration.
    epsilon
        The chance of a random move while it learns a map.

    Examples
    --------
    >>> QLearningPlanner().solve(["S#G", "..."]).steps
    4

    References
    ----------
    Yamane and Yamauchi, 深層学習と強化学習の融合における汎化学習; docs/generalization.md.
    """

    name = "q-learning"

    epsilon: float = 0.1

    def _learner(self, cells: int, episodes: int) -> TabularAgent:
        return QLearning(
            Discrete(cells), Discrete(4), alpha=1, gamma=discount(cells), epsilon=self.epsilon
        )


class SarsaPlanner(_TablePlanner):
    """SARSA with a large ε, then the greedy path.

    Parameters
    ----------
    seed
        Of its training and its exploration.
    epsilon
        The chance of a random move while it learns a map.

    Examples
    --------
    >>> SarsaPlanner().solve(["S#G", "..."]).steps
    4

    References
    ----------
    Yamane and Yamauchi, 深層学習と強化学習の融合における汎化学習; docs/generalization.md.
    """

    name = "sarsa"

    @property
    def values_key(self) -> Hashable:
        return SarsaPlanner, self.epsilon, self.seed

    def _learner(self, cells: int, episodes: int) -> TabularAgent:
        first, last = SARSA_ALPHAS
        return Sarsa(
            Discrete(cells),
            Discrete(4),
            alpha=first,
            alpha_decay=(last / first) ** (1 / episodes),
            gamma=discount(cells),
            epsilon=self.epsilon,
        )


class Yamane(SarsaPlanner):
    """Yamane and Yamauchi: SARSA with a large ε, then the second net.

    Parameters
    ----------
    seed
        Of its training and its exploration.
    epsilon
        The chance of a random move while it learns a map.

    Examples
    --------
    >>> Yamane().train().solve(["S#G", "..."]).steps
    4

    References
    ----------
    Yamane and Yamauchi, 深層学習と強化学習の融合における汎化学習; docs/generalization.md.
    """

    name = "yamane"
    has_second_net = True
