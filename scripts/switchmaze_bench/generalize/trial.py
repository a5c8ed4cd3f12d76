"""One seed of the comparison: train each entry, solve every problem, and time both."""

from collections.abc import Callable, Hashable, Sequence
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

from gym_switchmaze import Layout
from gym_switchmaze.maze.geometry import flood
from gym_switchmaze.runtime.compiler import jit
from switchmaze_agents.generalize import Planner, Route, TrainingSets
from switchmaze_agents.generalize.task import batches, walk
from switchmaze_bench.generalize.entries import Entry

REFERENCE = "breadth-first"
_TINY = Layout([[False, False]], (0, 0), (0, 1))


def warm_up(entries: Sequence[Entry]) -> None:
    """Load torch and compile the rules, so that no method is charged for that."""
    search_seconds(_TINY)
    for entry in entries:
        entry.planner(0).train(TrainingSets([_TINY], [_TINY]), updates=1).solve(_TINY)


def search_seconds(layout: Layout) -> float:
    """The time of a compiled breadth-first search of the true map."""
    (row, column), width, cells = layout.goal, layout.shape[1], layout.walls.size
    arrays = layout.views.flatten(), np.full(cells, -1, np.int32), np.empty(cells, np.int32)
    return _timed(jit(flood), row * width + column, width, *arrays)[1]


class Trial:
    """Times are CPU seconds over all threads. They cover planning, and not the walk."""

    def __init__(self, seed: int, max_steps: int | None) -> None:
        self.seed, self.max_steps = seed, max_steps
        self.planners: dict[Entry, Planner] = {}
        self.offline_seconds: dict[Entry, float] = {}

    def train(self, entry: Entry, sets: TrainingSets) -> None:
        planner = self.planners[entry] = entry.planner(self.seed)
        self.offline_seconds[entry] = 0.0
        if planner.has_second_net:
            self.offline_seconds[entry] = _timed(planner.train, entry.share_of(sets))[1]

    def solve(
        self, problems: Sequence[Layout], advance: Callable[[int], None]
    ) -> dict[Entry, pd.DataFrame]:
        """For each entry, a row a problem. `advance` is told how many rows were just made."""
        rows: dict[Entry, list[dict[str, Any]]] = {entry: [] for entry in self.planners}
        for indices, batch in batches(problems):
            known: dict[Hashable, tuple[Any, float]] = {}
            for entry in self.planners:
                routes, seconds = self.plan(entry, batch, known)
                rows[entry] += (
                    {
                        "seed": self.seed,
                        "problem": index,
                        "shortest_path": layout.shortest_path,
                        "solved": route.solved,
                        "optimal": route.solved and route.steps == layout.shortest_path,
                        "steps": route.steps if route.solved else np.nan,
                        "seconds": seconds / len(batch),
                    }
                    for index, layout, route in zip(indices, batch, routes, strict=True)
                )
                advance(len(batch))
        return {entry: pd.DataFrame(own).sort_values("problem") for entry, own in rows.items()}

    def plan(
        self, entry: Entry, batch: list[Layout], known: dict[Hashable, tuple[Any, float]]
    ) -> tuple[list[Route], float]:
        """The routes and their time. Entries that share action values are each charged in full."""
        planner = self.planners[entry]
        if planner.values_key not in known:
            known[planner.values_key] = _timed(planner.action_values, batch)
        q, learning = known[planner.values_key]
        policies, choosing = _timed(planner.choose, q)
        routes = [walk(*pair, self.max_steps) for pair in zip(batch, policies, strict=True)]
        return routes, learning + choosing


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = process_time()
    return function(*arguments), process_time() - began
