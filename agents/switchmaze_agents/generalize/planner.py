"""What the planners share: action values for a map, a choice among them, and the walk."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from gym_switchmaze import Layout, read_layout
from gym_switchmaze.formats.readers import read_layouts
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.part import Part
from switchmaze_agents.generalize.maps import TrainingSets, training_sets
from switchmaze_agents.generalize.ranks import RANKS, rank_codes
from switchmaze_agents.generalize.task import MAX_STEPS, Route, batches, check_size, outcomes, walk

UPDATES = 600


@dataclass(eq=False, kw_only=True)
class Planner(Part):
    """Finds a path on a map that it has not met before. It sees the whole map.

    This is the base of the four planners. `Planner.load` opens any of them.

    Parameters
    ----------
    seed
        Of its training and its exploration.

    Examples
    --------
    >>> from switchmaze_agents.generalize import QLearningPlanner
    >>> [route.steps for route in QLearningPlanner().solve_many([["S.G"], ["S#G", "..."]])]
    [2, 4]

    References
    ----------
    Yamane and Yamauchi, 深層学習と強化学習の融合における汎化学習; docs/generalization.md.
    """

    #: The second net's action for each rank code, once trained.
    _choices: ClassVar[Any] = None
    has_second_net: ClassVar[bool] = False

    seed: int = field(default=0, repr=False)

    def __post_init__(self) -> None:
        self.seed = checks.seed(self.seed)

    def train(
        self, sets: TrainingSets | None = None, *, updates: int = UPDATES, device: str = "cpu"
    ) -> Self:
        """Train afresh any nets that this method has, by default on random 8x8 maps."""
        if self.has_second_net:
            from switchmaze_agents.generalize.nets import fit_second_net

            updates = checks.whole("updates", updates, 0, 10**6)
            set_a, set_b = sets or training_sets(seed=self.seed)
            if not (set_b := _read(set_b)):
                raise ValueError("set B is empty; the second net needs at least one map")
            self._fit_model(_read(set_a), updates, device)
            choices = fit_second_net(*self._examples(set_b), updates, self.seed, device)
            vars(self).update(_choices=choices)
        return self

    def solve(self, layout: Any, max_steps: int | None = MAX_STEPS) -> Route:
        """Plan on anything that `read_layout` takes, then walk. None lifts the cap on steps."""
        return self.solve_many([read_layout(layout)], max_steps)[0]

    def solve_many(self, layouts: Iterable[Any], max_steps: int | None = MAX_STEPS) -> list[Route]:
        """The same routes as `solve` gives one by one, but sooner."""
        if max_steps is not None:
            max_steps = checks.whole("max_steps", max_steps, 1)
        if self.has_second_net and self._choices is None:
            raise ValueError(f"{self.name} has untrained nets: call train() first")
        routes: dict[int, Route] = {}
        for indices, batch in batches(_read(layouts)):
            policies = self.choose(self.action_values(batch))
            for index, layout, policy in zip(indices, batch, policies, strict=True):
                routes[index] = walk(layout, policy, max_steps)
        return [routes[index] for index in range(len(routes))]

    def action_values(self, layouts: Sequence[Layout]) -> Array:
        """Q[layout, cell, action], for layouts of one shape."""
        raise NotImplementedError

    @property
    def values_key(self) -> Hashable:
        """Planners with equal keys have equal action values, so a comparison finds them once."""
        return self

    def choose(self, q: Array) -> Array:
        """The action in each cell: the second net's, or else the best by value."""
        return self._choices[rank_codes(q)] if self.has_second_net else q.argmax(axis=-1)

    def _fit_model(self, set_a: list[Layout], updates: int, device: str) -> None:
        """Learn whatever `action_values` needs."""

    def _examples(self, set_b: list[Layout]) -> tuple[Array, Array]:
        """The rank code and the optimal actions of each cell that has a way to the goal."""
        codes, optimal = [], []
        for _, batch in batches(set_b):
            for layout, q, next_cells in zip(
                batch, self.action_values(batch), outcomes(batch)[0], strict=True
            ):
                distances = layout.distances.ravel()
                usable = distances > 0
                codes.append(rank_codes(q[usable]))
                optimal.append(distances[next_cells[usable]] < distances[usable, None])
        return np.concatenate(codes), np.concatenate(optimal)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        if self._choices is not None:
            yield "choices", self._choices

    def _description(self) -> dict[str, Any]:
        return {"settings": self.settings, "trained": self._choices is not None}

    def _resume(self, description: dict[str, Any]) -> None:
        if description["trained"]:
            vars(self).update(_choices=np.zeros(len(RANKS), np.int64))


def _read(layouts: Iterable[Any]) -> list[Layout]:
    return [check_size(layout) for layout in read_layouts(layouts)]
