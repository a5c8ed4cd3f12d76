"""Seeded changes to a maze, by kind. Each keeps the shape and the start, and stays solvable."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gym_switchmaze.formats.cells import most_layouts
from gym_switchmaze.formats.readers import read_layout
from gym_switchmaze.generate import (
    OBSTACLES,
    Seed,
    generator,
    if_solvable,
    moves_between,
    pick,
    random_layout,
)
from gym_switchmaze.maze.layout import Cell, Layout
from gym_switchmaze.maze.routes import Routes, shortest_route
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

_TRIES = 200


def change_layout(layout: Any, kind: str, seed: Seed = None) -> Layout:
    """Return `layout` after a random change of a kind in `CHANGES`.

    Raises ValueError if this layout allows no such change.
    """
    return CHANGES[checks.one_of("kind", kind, CHANGES)](read_layout(layout), generator(seed))


def drift_layouts(layout: Any, count: int, seed: Seed = None) -> list[Layout]:
    """`count` layouts: `layout` first, then each one cell different from the one before."""
    layouts, rng = [read_layout(layout)], generator(seed)
    most = most_layouts(layouts[0].walls.size)
    for _ in range(checks.whole("count", count, 1, most) - 1):
        layouts.append(_drift(layouts[-1], rng))
    return layouts


def _block(layout: Layout, rng: np.random.Generator) -> Layout:
    """New walls close every shortest route, so the shortest path grows."""
    routes = Routes(layout)
    stages = np.flatnonzero(routes.bypassed())
    if len(stages):
        stage = _weighted(stages, 1 / routes.widths[stages], rng)
        return _flipped(layout, routes.stages == stage)
    if routes.widths.max() > 1:
        for _ in range(_TRIES):
            if blocked := _force_zigzag(layout, routes, rng):
                return blocked
    raise ValueError(
        "cannot block this layout: found no walls that close every shortest route and leave a "
        "longer one"
    )


def _force_zigzag(layout: Layout, routes: Routes, rng: np.random.Generator) -> Layout | None:
    """Where no way leads round the routes, as in an empty room, try to bend them with walls."""
    middle = rng.choice([0, layout.shortest_path, int(rng.integers(layout.shortest_path))])
    nearby = (routes.stages >= 0) & (np.abs(routes.stages - middle) < 16) & _changeable(layout)
    nearby &= routes.widths[routes.stages] > 1
    added = nearby & (rng.random(layout.shape) < 0.3)

    def longer() -> Layout | None:
        blocked = if_solvable(layout.walls | added, layout.start, layout.goal)
        return blocked if blocked and blocked.shortest_path > layout.shortest_path else None

    if longer() is None:
        return None
    for cell in rng.permutation(np.flatnonzero(added)):  # keep only the walls that are needed
        added.flat[cell] = False
        added.flat[cell] = longer() is None
    return longer()


def _shortcut(layout: Layout, rng: np.random.Generator) -> Layout:
    """Walls open, so the shortest path shrinks."""
    if layout.shortest_path == moves_between(layout.start, layout.goal):
        raise ValueError(
            f"cannot open a shortcut: the shortest path, {layout.shortest_path} moves, is already "
            "as short as with no walls"
        )
    saved = layout.shortest_path - Routes(layout).length_through()
    doors = np.flatnonzero(layout.walls & (saved > 0))
    if len(doors):
        return _flipped(layout, divmod(_weighted(doors, saved.flat[doors], rng), layout.shape[1]))
    # The walls are thick. A route that is not direct has a U-turn: dig straight across one.
    route = shortest_route(layout)
    turns = []
    for moves in np.diff(route, axis=0).T:
        along = np.flatnonzero(moves)
        turns += [(along[at], along[at + 1] + 1) for at in np.flatnonzero(np.diff(moves[along]))]
    (top, left), (bottom, right) = np.sort(route[list(turns[rng.integers(len(turns))])], axis=0)
    walls = layout.walls.copy()
    walls[top : bottom + 1, left : right + 1] = False
    return Layout(walls, layout.start, layout.goal)


def _move_goal(layout: Layout, rng: np.random.Generator) -> Layout:
    """The goal moves to another cell that the agent can reach. No wall changes."""
    allowed = (layout.distances >= 0) & _changeable(layout)
    if not allowed.any():
        raise ValueError("cannot move the goal: no other free cell can be reached from the start")
    return Layout(layout.walls, layout.start, pick(allowed, rng))


def _harmless(layout: Layout, rng: np.random.Generator) -> Layout:
    """One cell off every shortest route flips. The shortest routes stay the same."""
    allowed = Routes(layout).length_through() > layout.shortest_path
    if not allowed.any():
        raise ValueError("cannot make a harmless change: every cell affects the shortest routes")
    return _flipped(layout, pick(allowed, rng))


def _drift(layout: Layout, rng: np.random.Generator) -> Layout:
    """One cell flips."""
    routes = Routes(layout)
    vital = (routes.stages >= 0) & ((routes.widths == 1) & ~routes.bypassed())[routes.stages]
    # Opening and closing are equally likely, or a long drift would end up half wall.
    choices = [cells for cells in (layout.walls, ~layout.walls & ~vital) if cells.any()]
    if not choices:
        raise ValueError("cannot drift: there is no wall to open, and the route needs every cell")
    return _flipped(layout, pick(choices[rng.integers(len(choices))], rng))


def _new(layout: Layout, rng: np.random.Generator) -> Layout:
    """A wholly new random maze with the same start, goal and number of walls."""
    spare = layout.walls.size - moves_between(layout.start, layout.goal) - 1
    count = layout.walls.sum() or min(np.ceil(OBSTACLES * layout.walls.size), spare)
    share = count / layout.walls.size
    for _ in range(_TRIES if count else 0):
        new = random_layout(
            layout.shape, obstacles=share, start=layout.start, goal=layout.goal, seed=rng
        )
        if new != layout:
            return new
    raise ValueError("cannot make a new maze: found no other with this start, goal and wall count")


def _changeable(layout: Layout) -> Array:
    allowed = np.ones(layout.shape, bool)
    allowed[layout.start] = allowed[layout.goal] = False
    return allowed


def _flipped(layout: Layout, cells: Cell | Array) -> Layout:
    walls = layout.walls.copy()
    walls[cells] ^= True
    return Layout(walls, layout.start, layout.goal)


def _weighted(choices: Array, weights: Array, rng: np.random.Generator) -> int:
    return int(rng.choice(choices, p=weights / weights.sum()))


CHANGES: dict[str, Callable[[Layout, np.random.Generator], Layout]] = {
    "block": _block,
    "shortcut": _shortcut,
    "move-goal": _move_goal,
    "harmless": _harmless,
    "drift": _drift,
    "new": _new,
}
