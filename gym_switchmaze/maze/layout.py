"""One solvable maze: its walls, start and goal."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gym_switchmaze.maze.geometry import distances_to, view_codes
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

Cell = tuple[int, int]

MAX_CELLS = 2048 * 2048


class Layout:
    """An immutable, solvable maze. Cells are (row, column), counted from 0 at the top left.

    `views` holds each cell's view code, and `distances` the moves from each cell to the goal (-1
    for walls and cells cut off from it). `read_layout` makes one from text, arrays and files.

    Parameters
    ----------
    walls
        Rows of cells, True where blocked.
    start, goal
        Two free cells, with a route between them.

    Examples
    --------
    >>> layout = Layout([[0, 1, 0], [0, 0, 0]], start=(0, 0), goal=(0, 2))
    >>> layout.rows(), layout.shortest_path
    (['S#G', '...'], 4)

    References
    ----------
    docs/mazes.md.
    """

    def __init__(self, walls: ArrayLike, start: Cell, goal: Cell) -> None:
        self.walls: Array = np.array(walls, dtype=bool, order="C")
        if self.walls.ndim != 2:
            raise ValueError(f"a layout has rows and columns, got shape {self.walls.shape}")
        check_size(*self.shape)
        self.start = self._free_cell("start", start)
        self.goal = self._free_cell("goal", goal)
        if self.start == self.goal:
            raise ValueError(f"the start and the goal are both at {describe(self.start)}")
        self.views = view_codes(self.walls)
        self.distances = distances_to(self.goal, self.views)
        self.shortest_path = int(self.distances[self.start])
        if self.shortest_path < 0:
            raise ValueError(
                f"the goal at {describe(self.goal)} is cut off from the start at "
                f"{describe(self.start)}"
            )
        for array in (self.walls, self.views, self.distances):
            array.flags.writeable = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.walls.shape[0], self.walls.shape[1]

    def rows(self) -> list[str]:
        """The layout as text: `#` wall, `.` free, `S` start, `G` goal."""
        letters = np.where(self.walls, np.uint8(ord("#")), np.uint8(ord(".")))
        letters[self.start], letters[self.goal] = ord("S"), ord("G")
        return [row.tobytes().decode() for row in letters]

    def _free_cell(self, name: str, cell: Any) -> Cell:
        if np.shape(cell) != (2,):
            raise ValueError(f"{name} must be a (row, column) pair, got {cell!r}")
        row = checks.whole(f"the {name}'s row", cell[0], 0, self.shape[0] - 1)
        column = checks.whole(f"the {name}'s column", cell[1], 0, self.shape[1] - 1)
        if self.walls[row, column]:
            raise ValueError(f"the {name} at {describe((row, column))} is a wall")
        return row, column

    def _key(self) -> tuple[Any, ...]:
        return self.shape, self.start, self.goal, self.walls.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Layout":
        return self  # immutable, and Gymnasium deep-copies keywords for every env it makes

    def __str__(self) -> str:
        return "\n".join(self.rows())

    def __repr__(self) -> str:
        return f"<Layout {self.shape[0]}x{self.shape[1]} from {self.start} to {self.goal}>"


def check_size(height: int, width: int) -> None:
    if not 2 <= height * width <= MAX_CELLS:
        raise ValueError(
            f"a layout has from 2 to {MAX_CELLS:,} cells (2048x2048), got {height}x{width}"
        )


def describe(cell: Cell) -> str:
    return f"row {cell[0]}, column {cell[1]}"
