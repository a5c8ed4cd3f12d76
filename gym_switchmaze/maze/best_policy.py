"""The expected steps of the best policy, which knows the map and its own position."""

from functools import lru_cache

import numpy as np

from gym_switchmaze.maze.geometry import BLOCKING_BIT, MOVES
from gym_switchmaze.maze.layout import Layout

#: Policy iteration stops when it gains less than this for each cell: 0.1 steps at 1024x1024.
TOLERANCE = 1e-7


@lru_cache(maxsize=1024)
def expected_steps(layout: Layout, slip: float) -> float:
    """From start to goal, when a uniformly random move replaces each action with chance `slip`.

    >>> round(expected_steps(Layout([[0, 0]], (0, 0), (0, 1)), slip=0.4), 3)  # 1 / (0.6 + 0.1)
    1.429
    """
    if not slip:
        return float(layout.shortest_path)
    from scipy.sparse import csc_array, eye_array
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

    values, best = np.append(distances[cells], 0.0), np.inf
    rows = np.arange(count).repeat(len(MOVES))
    while True:
        chances = np.full(successors.shape, slip / len(MOVES))
        chances[range(count), values[successors].argmin(axis=1)] += 1 - slip
        moves = csc_array((chances.ravel(), (rows, successors.ravel())), (count, count + 1))
        system = eye_array(count, format="csc") - moves[:, :count]
        # Its diagonal dominates, so it needs no pivoting, which would fill the factors.
        factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        values[:count] = factors.solve(np.ones(count))
        if values[start] > best - TOLERANCE * count:
            return float(values[start])
        best = values[start]
