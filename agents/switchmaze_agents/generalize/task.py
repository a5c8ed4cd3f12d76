"""The task that all planners share: its rewards, its limits, and what the step rule makes of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gym_switchmaze import Layout, Settings
from gym_switchmaze.engine.building import build_world
from gym_switchmaze.engine.world import World
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import jit

GOAL_REWARD, STEP_REWARD = 1.0, -0.04
MAX_STEPS = 500
MAX_SIDE = 1024
MAX_CELLS = MAX_SIDE**2
_BATCH_CELLS = 2**17


class Route(NamedTuple):
    """A walk from the start.

    Attributes
    ----------
    cells, actions
        `actions[i]` leads from `cells[i]` to `cells[i + 1]`.
    solved
        Whether it ends at the goal.

    Examples
    --------
    >>> Route(cells=[(0, 0), (0, 1)], actions=[3], solved=True).steps
    1

    References
    ----------
    docs/generalization.md.
    """

    cells: list[Cell]
    actions: list[int]
    solved: bool

    @property
    def steps(self) -> int:
        return len(self.actions)


def maze_of(layout: Layout) -> Settings:
    return Settings.of(
        layouts=[layout], observation="position", goal_reward=GOAL_REWARD, step_reward=STEP_REWARD
    )


def discount(cells: int) -> float:
    """0.99, or more where a long path would otherwise fade below the precision of a float."""
    return 1 - 10 / max(cells, 1000)


def check_size(layout: Layout) -> Layout:
    if layout.walls.size > MAX_CELLS:
        raise ValueError(
            f"planners take maps of up to {MAX_CELLS:,} cells ({MAX_SIDE}x{MAX_SIDE}), "
            f"got {layout.shape[0]}x{layout.shape[1]}"
        )
    return layout


def batches(layouts: Sequence[Layout]) -> Iterator[tuple[list[int], list[Layout]]]:
    """Groups of one shape that are small enough to plan at once: their indices, and the layouts."""
    alike: dict[tuple[int, int], list[int]] = {}
    for index, layout in enumerate(layouts):
        alike.setdefault(layout.shape, []).append(index)
    for (height, width), indices in alike.items():
        size = max(_BATCH_CELLS // (height * width), 2)
        for first in range(0, len(indices), size):
            batch = indices[first : first + size]
            yield batch, [layouts[index] for index in batch]


def walk(layout: Layout, policy: Array, max_steps: int | None) -> Route:
    """Follow `policy[cell]` in the true maze. A revisit ends the walk, which could only loop."""
    world = build_world(maze_of(layout), 1)
    sites, actions = [int(world.starts[0])], list[int]()
    seen: set[int] = set()
    solved = False
    while not solved and sites[-1] not in seen and len(actions) != max_steps:
        seen.add(sites[-1])
        actions.append(int(policy[sites[-1]]))
        site, _, solved = world.move(sites[-1], actions[-1], world.goals[0], world.odds)
        sites.append(int(site))
    return Route([divmod(site, layout.shape[1]) for site in sites], actions, bool(solved))


def outcomes(layouts: Sequence[Layout]) -> tuple[Array, Array]:
    """The true next cell and reward, each `[layout, cell, action]`, for layouts of one shape."""
    shape = len(layouts), layouts[0].walls.size, 4
    next_cells, rewards = np.empty(shape, np.int32), np.empty(shape)
    jit(_try_every_move)(build_world(maze_of(layouts[0]), 1, layouts=layouts), next_cells, rewards)
    return next_cells, rewards


@rule
def _try_every_move(world: World, next_cells: Array, rewards: Array) -> None:
    for slot in range(len(next_cells)):
        first = slot * world.cells
        for cell in range(world.cells):
            for action in range(4):
                site, reward, _ = world.move(first + cell, action, world.goals[slot], world.odds)
                next_cells[slot, cell, action] = site - first
                rewards[slot, cell, action] = reward
