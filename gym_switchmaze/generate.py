"""Seeded generators of solvable mazes."""

from contextlib import suppress
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np

from gym_switchmaze.maze.layout import Cell, Layout, check_size
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

Seed: TypeAlias = int | np.random.Generator | None
Size: TypeAlias = int | tuple[int, int]

OBSTACLES = 0.25


def random_layout(
    size: Size = 8,
    *,
    obstacles: float | tuple[float, float] = OBSTACLES,
    start: Cell | None = None,
    goal: Cell | None = None,
    seed: Seed = None,
) -> Layout:
    """A solvable maze with walls scattered over the share `obstacles` of its cells.

    A (low, high) pair draws that share uniformly. The start and goal are random unless given.
    Mazes are drawn until one is solvable, so all solvable mazes are equally likely. Where walls
    are too dense for that, a random direct route is kept free and the walls go round it.
    """
    shape = _shape(size)
    cells = shape[0] * shape[1]
    start, goal = _end("start", start, shape), _end("goal", goal, shape)
    if start is not None and start == goal:
        raise ValueError(f"start and goal must differ, got {start} for both")
    low, high = (checks.real("obstacles", end, 0, 1) for end in _pair("obstacles", obstacles))
    if low > high:
        raise ValueError(f"obstacles must be (low, high) with low <= high, got {obstacles!r}")
    needed = 2 if start is None or goal is None else 1 + moves_between(start, goal)
    if round(high * cells) > cells - needed:
        raise ValueError(
            f"obstacles={obstacles!r} leaves no route: at least {needed:,} of the "
            f"{shape[0]}x{shape[1]} cells must be free"
        )
    rng = generator(seed)
    count = round(rng.uniform(low, high) * cells)
    for _ in range(np.clip(2_000_000 // cells, 4, 200)):
        ends = _draw_ends(shape, start, goal, cells, rng)
        if layout := if_solvable(_scatter(shape, count, np.array(ends), rng), *ends):
            return layout
    ends = _draw_ends(shape, start, goal, cells - count - 1, rng)
    return Layout(_scatter(shape, count, _direct_route(*ends, rng), rng), *ends)


def corridor_layout(size: Size, seed: Seed = None) -> Layout:
    """A perfect maze of long corridors, from the top left corner to the bottom right.

    Exactly one route joins any two free cells.
    """
    height, width = _shape(size)
    rng = generator(seed)
    if min(height, width) < 3:  # no room for a wall between two corridors
        walls = np.ones((height, width), bool)
        walls[0] = walls[:, -1] = False
    else:
        walls = _carve((height - 1) | 1, (width - 1) | 1, rng)
        for axis, length in enumerate((height, width)):
            if length % 2 == 0:  # doubling a line of walls and doors adds no loop
                line = 2 * int(rng.integers(length // 2 - 1)) + 1
                walls = np.insert(walls, line, walls.take(line, axis), axis)
    return Layout(walls, (0, 0), (height - 1, width - 1))


def generator(seed: Seed) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(checks.seed(seed))


def if_solvable(walls: Array, start: Cell, goal: Cell) -> Layout | None:
    with suppress(ValueError):
        return Layout(walls, start, goal)
    return None


def moves_between(first: Cell, second: Cell) -> int:
    """The length of the shortest path if there were no walls."""
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list | np.ndarray):
        return value, value
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a number or a pair of numbers, got {value!r}")
    return value[0], value[1]


def _shape(size: Size) -> tuple[int, int]:
    height, width = (checks.whole("size", side, 1) for side in _pair("size", size))
    check_size(height, width)
    return height, width


def _end(name: str, cell: Cell | None, shape: tuple[int, int]) -> Cell | None:
    if cell is None:
        return None
    if np.shape(cell) != (2,):
        raise ValueError(f"{name} must be a (row, column) pair or None, got {cell!r}")
    row, column = (
        checks.whole(name, at, 0, side - 1) for at, side in zip(cell, shape, strict=True)
    )
    return row, column


def _draw_ends(
    shape: tuple[int, int],
    start: Cell | None,
    goal: Cell | None,
    reach: int,
    rng: np.random.Generator,
) -> tuple[Cell, Cell]:
    """Fill in a missing start or goal, at most `reach` moves from the other."""

    def near(other: Cell) -> Cell:
        rows, columns = (
            np.abs(np.arange(side) - at) for side, at in zip(shape, other, strict=True)
        )
        moves = rows[:, None] + columns
        return pick((moves > 0) & (moves <= reach), rng)

    if start is None:
        start = near(goal) if goal else divmod(int(rng.integers(shape[0] * shape[1])), shape[1])
    return start, goal or near(start)


def pick(allowed: Array, rng: np.random.Generator) -> Cell:
    """A random one of the cells where `allowed` is true."""
    cells = np.flatnonzero(allowed)
    return divmod(int(cells[rng.integers(len(cells))]), allowed.shape[1])


def _scatter(shape: tuple[int, int], count: int, spared: Array, rng: np.random.Generator) -> Array:
    """`count` walls, on any cells but the (row, column) pairs in `spared`."""
    allowed = np.ones(shape, bool)
    allowed[spared[:, 0], spared[:, 1]] = False
    walls = np.zeros(shape, bool)
    walls.flat[rng.choice(np.flatnonzero(allowed), count, replace=False, shuffle=False)] = True
    return walls


def _direct_route(start: Cell, goal: Cell, rng: np.random.Generator) -> Array:
    """The cells of a random staircase from `start` to `goal`."""
    offset = np.subtract(goal, start)
    moves = np.repeat(np.diag(np.sign(offset)), np.abs(offset), axis=0)
    return np.cumsum(np.vstack([start, moves[rng.permutation(len(moves))]]), axis=0)


def _carve(height: int, width: int, rng: np.random.Generator) -> Array:
    """Join the rooms (cells with even row and column) by a random depth-first search."""
    stride = width + 4  # a margin of two cells saves checking bounds
    rooms = np.zeros((height + 4, stride), np.uint8)
    rooms[2:-2:2, 2:-2:2] = 1
    unvisited, free = bytearray(rooms.tobytes()), bytearray(rooms.tobytes())
    orders = list(permutations((-stride, stride, -1, 1)))
    order_of = rng.integers(len(orders), size=rooms.size, dtype=np.uint8).tobytes()
    trail = [2 * stride + 2]
    unvisited[trail[0]] = 0
    while trail:
        room = trail[-1]
        for step in orders[order_of[room]]:
            if unvisited[room + 2 * step]:
                unvisited[room + 2 * step], free[room + step] = 0, 1
                trail.append(room + 2 * step)
                break
        else:
            trail.pop()
    return np.frombuffer(free, np.uint8).reshape(rooms.shape)[2:-2, 2:-2] == 0
