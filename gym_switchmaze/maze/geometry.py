"""The four moves, the 8-cell view and breadth-first distances. Cells are numbered row by row."""

import numpy as np

from gym_switchmaze.rules import Array, rule

ACTIONS = "0 (up), 1 (down), 2 (left) or 3 (right)"
#: (row, column) offsets of the actions up, down, left and right.
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
ALL_MOVES = tuple(range(len(MOVES)))
#: Offsets of the view's cells NW N NE W E SW S SE. A *view code* has bit i set if cell i blocks.
NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))
#: The bit of a view code that blocks each action.
BLOCKING_BIT = tuple(NEIGHBOURS.index(offset) for offset in MOVES)
#: The observation for each view code.
VIEWS = ((np.arange(256)[:, None] >> np.arange(8)) & 1).astype(np.float32)

# Below this many cells, a search in Python is quicker than importing numba.
_COMPILE_FROM_CELLS = 100_000


def view_codes(walls: Array) -> Array:
    """The view code of every cell. Outside the grid is wall."""
    height, width = walls.shape
    padded = np.ones((height + 2, width + 2), np.uint8)
    padded[1:-1, 1:-1] = walls
    codes = np.zeros((height, width), np.uint8)
    for bit, (down, right) in enumerate(NEIGHBOURS):
        codes |= padded[1 + down : 1 + down + height, 1 + right : 1 + right + width] << bit
    return codes


def distances_to(target: tuple[int, int], codes: Array) -> Array:
    """Moves from each cell to `target`, given `view_codes`; -1 for walls and cells cut off."""
    width = codes.shape[1]
    distances = np.full(codes.size, -1, np.int32)
    arrays = codes.flatten(), distances, np.empty(codes.size, np.int32)
    if codes.size < _COMPILE_FROM_CELLS:
        flood(target[0] * width + target[1], width, *map(memoryview, arrays))  # type: ignore[arg-type]
    else:
        from gym_switchmaze.runtime.compiler import jit

        jit(flood)(target[0] * width + target[1], width, *arrays)
    return distances.reshape(codes.shape)


@rule
def flood(source: int, width: int, codes: Array, distances: Array, queue: Array) -> None:
    """Breadth-first search from `source` over flat arrays; `distances` must start at -1."""
    strides = (-width, width, -1, 1)
    distances[source] = 0
    queue[0] = source
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        for action in range(4):
            neighbour = cell + strides[action]
            if not codes[cell] >> BLOCKING_BIT[action] & 1 and distances[neighbour] < 0:
                distances[neighbour] = distances[cell] + 1
                queue[tail] = neighbour
                tail += 1
