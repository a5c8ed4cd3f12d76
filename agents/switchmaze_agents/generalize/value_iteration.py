"""Value iteration (the paper's equation 1) on a model of the maze that may be wrong."""

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import jit

TOLERANCE = 1e-9
#: A model in which some loop pays better than the goal converges slowly on a large map.
MAX_BACKUPS = 2**28


def value_iteration(
    next_cells: Array, rewards: Array, goal: int, width: int, gamma: float
) -> Array:
    """Q[cell, action] from the model's `[cell, action]` tables. Moves lead to adjacent cells.

    Values start at their lower bound and only rise, and a cell is backed up again only when a
    cell that it leads to has changed. That converges in about one pass where whole sweeps would
    need one for each step of the longest path. Cells with no way to the goal keep the bound.
    """
    cells = len(next_cells)
    values = np.full(cells, min(rewards.min(), 0) / (1 - gamma))
    values[goal] = 0
    queue, queued = np.empty(cells, np.int64), np.zeros(cells, bool)
    jit(_converge)(next_cells, rewards, goal, width, gamma, values, queue, queued)
    return rewards + gamma * values[next_cells]


@rule
def _converge(
    next_cells: Array,
    rewards: Array,
    goal: int,
    width: int,
    gamma: float,
    values: Array,
    queue: Array,  # a ring of the cells whose value has changed
    queued: Array,
) -> None:
    cells = len(values)
    queue[0] = goal
    head, tail, backups = 0, 1, 0
    while head < tail and backups < MAX_BACKUPS:
        changed = queue[head % cells]
        queued[changed] = False
        head += 1
        for cell in (changed - width, changed + width, changed - 1, changed + 1, changed):
            if cell == goal or not 0 <= cell < cells:
                continue
            backups += 1
            for action in range(4):
                if next_cells[cell, action] == changed:
                    q = rewards[cell, action] + gamma * values[changed]
                    if q > values[cell] + TOLERANCE:
                        values[cell] = q
                        if not queued[cell]:
                            queued[cell] = True
                            queue[tail % cells] = cell
                            tail += 1
