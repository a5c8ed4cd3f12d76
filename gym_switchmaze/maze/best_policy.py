"""The expected steps and return of the best policy, which knows the map and its own position."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gym_switchmaze.maze.geometry import ALL_MOVES, BLOCKING_BIT, MOVES
from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.rules import Array

#: Policy iteration stops when it gains less than this for each cell: 0.1 steps at 1024x1024.
TOLERANCE = 1e-7


def best_return(
    layout: Layout,
    slip: float,
    moves: tuple[int, ...],
    goal_reward: float,
    step_reward: float,
    bump_reward: float,
) -> float:
    """NaN where it may pay to stay away from the goal, so that the time limit decides."""
    if goal_reward < 0 or step_reward > 0 or bump_reward > -step_reward:
        return math.nan
    if slip and bump_reward:
        return goal_reward - _least_cost(layout, slip, moves, -step_reward, -bump_reward)
    return goal_reward + (step_reward and step_reward * expected_steps(layout, slip, moves))


def expected_steps(layout: Layout, slip: float, moves: tuple[int, ...] = ALL_MOVES) -> float:
    """From start to goal, when a uniformly random move replaces each action with chance `slip`.

    The policy chooses among `moves`.

    >>> round(expected_steps(Layout([[0, 0]], (0, 0), (0, 1)), slip=0.4), 3)  # 1 / (0.6 + 0.1)
    1.429
    """
    if not slip and len({*moves}) == len(MOVES):
        return float(layout.shortest_path)
    return _least_cost(layout, slip, tuple(sorted({*moves})), 1.0, 0.0)


@lru_cache(maxsize=1024)
def _least_cost(
    layout: Layout, slip: float, moves: tuple[int, ...], step_cost: float, bump_cost: float
) -> float:
    from scipy.sparse import csc_array, csgraph, eye_array
    from scipy.sparse.linalg import splu

    distances, views = layout.distances.ravel(), layout.views.ravel()
    cells = np.flatnonzero(distances > 0)
    count = len(cells)
    numbers = np.full(distances.size, count)  # the goal is the last
    numbers[cells] = range(count)
    strides = np.array(MOVES) @ (layout.shape[1], 1)
    free = ~views[cells, None] >> np.array(BLOCKING_BIT) & 1
    successors = numbers[cells[:, None] + free * strides]
    start = numbers[layout.start[0] * layout.shape[1] + layout.start[1]]

    rows, chosen = np.arange(count).repeat(len(MOVES)), np.array(moves)

    def matrix(chances: Array) -> Any:
        return csc_array((chances.ravel(), (rows, successors.ravel())), (count + 1, count + 1))

    if not slip:
        links = matrix(np.tile(np.isin(ALL_MOVES, moves), count)).tocsr()
        links.eliminate_zeros()
        return step_cost * csgraph.dijkstra(links, indices=start, unweighted=True)[count]
    costs, unit = step_cost + bump_cost * (1 - free), step_cost + abs(bump_cost)
    values, best = unit * np.append(distances[cells], 0.0), np.inf
    while True:
        chances = np.full(successors.shape, slip / len(MOVES))
        greedy = chosen[(costs + values[successors])[:, chosen].argmin(axis=1)]
        chances[range(count), greedy] += 1 - slip
        system = eye_array(count, format="csc") - matrix(chances)[:count, :count]
        # Its diagonal dominates, so it needs no pivoting, which would fill the factors.
        factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        values[:count] = factors.solve((chances * costs).sum(axis=1))
        if values[start] > best - TOLERANCE * unit * count:
            return float(values[start])
        best = values[start]
