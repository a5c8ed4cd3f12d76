"""Where the shortest routes of a layout run, and how they can be left."""

import numpy as np

from gym_switchmaze.maze.geometry import MOVES, distances_to
from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.rules import Array

_FAR = 2**29  # longer than any path, and two of them still fit an int32


class Routes:
    """All the shortest routes from start to goal.

    `stages` holds, for each cell on one of them, its moves from the start, and -1 elsewhere.
    Every shortest route has exactly one cell of each stage. `widths` counts each stage's cells.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._from_start = distances_to(layout.start, layout.views)
        on_route = self._from_start + layout.distances == layout.shortest_path
        self.stages = np.where(on_route, self._from_start, -1)
        self.widths = np.bincount(self.stages[on_route])

    def length_through(self) -> Array:
        """The moves from start to goal by way of each cell, were it free; huge if there is none."""
        legs = []
        for distances in (self._from_start, self._layout.distances):
            moves = np.where(distances < 0, _FAR, distances)
            legs.append(np.minimum(moves, np.minimum.reduce(_adjacent(moves, _FAR)) + 1))
        return np.add(*legs)

    def bypassed(self) -> Array:
        """For each stage, whether the goal can be reached with all of its cells walled."""
        from scipy.ndimage import label

        regions, count = label(~self._layout.walls & (self.stages < 0))
        first, last = np.full(count + 1, _FAR, np.int32), np.full(count + 1, -1, np.int32)
        for stages in _adjacent(self.stages, -1):
            touching = (regions > 0) & (stages >= 0)
            np.minimum.at(first, regions[touching], stages[touching])
            np.maximum.at(last, regions[touching], stages[touching])
        # A region off the routes leads round every stage between the first and last it touches.
        leads = last > first
        opened = np.bincount(first[leads] + 1, minlength=len(self.widths))
        closed = np.bincount(last[leads], minlength=len(self.widths))
        return np.cumsum(opened - closed) > 0


def shortest_route(layout: Layout) -> Array:
    """The (row, column) pairs of one shortest route, from the start to the goal."""
    closer = np.equal(_adjacent(layout.distances, -1), layout.distances - 1)
    actions = closer.argmax(axis=0)
    route = [layout.start]
    for _ in range(layout.shortest_path):
        (row, column), (down, right) = route[-1], MOVES[actions[route[-1]]]
        route.append((row + down, column + right))
    return np.array(route)


def _adjacent(grid: Array, outside: int) -> list[Array]:
    """For each action, the value in the cell that it leads to."""
    height, width = grid.shape
    padded = np.full((height + 2, width + 2), outside, grid.dtype)
    padded[1:-1, 1:-1] = grid
    return [padded[1 + down :, 1 + right :][:height, :width] for down, right in MOVES]
