"""The three kinds of observation, decoded from the step rule's symbols."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_switchmaze.maze.geometry import VIEWS
from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.rules import Array
from gym_switchmaze.scenario.settings import Settings

WALL_PLANE, AGENT_PLANE, GOAL_PLANE = range(3)


def observation_space(settings: Settings) -> spaces.Space:
    height, width = settings.shape
    if settings.observation == "position":
        return spaces.Discrete(height * width)
    shape = (8,) if settings.observation == "local" else (3, height, width)
    return spaces.Box(0, 1, shape, np.float32)


def decode(settings: Settings, symbols: Array, streams: Any, chances: Any) -> Array:
    """Fresh observations for a batch. `streams` and `chances` are its sensor noise at the time."""
    if settings.observation == "local":
        return VIEWS.take(symbols, axis=0)
    if settings.observation == "position":
        return symbols.copy()
    height, width = settings.shape
    slots, cells = np.divmod(symbols, height * width)
    grids = np.empty((len(symbols), 3, height, width), np.float32)
    for slot in set(slots.tolist()):
        grids[slots == slot] = _without_agent(settings.layouts[slot])
    grids[np.arange(len(symbols)), AGENT_PLANE, cells // width, cells % width] = 1
    if settings.is_noisy:
        for grid, state, chance in zip(grids, streams, chances, strict=True):
            flip_walls(grid, state, chance)
    return grids


class Grids:
    """Decodes one grid at a time, by copying the planes of the latest layout."""

    def __init__(self, settings: Settings) -> None:
        self._layouts, self._width = settings.layouts, settings.shape[1]
        self._cells = settings.shape[0] * self._width
        self._slot, self._planes = -1, np.zeros(0)

    def decode(self, symbol: int) -> Array:
        slot, cell = symbol // self._cells, symbol % self._cells
        if slot != self._slot:
            self._planes, self._slot = _without_agent(self._layouts[slot]), slot
        grid = self._planes.copy()
        grid[AGENT_PLANE, cell // self._width, cell % self._width] = 1.0
        return grid


def flip_walls(grid: Array, stream: int, chance: float) -> None:
    flips = np.random.default_rng(stream).random(grid.shape[1:]) < chance
    grid[WALL_PLANE] = grid[WALL_PLANE] != flips


def _without_agent(layout: Layout) -> Array:
    grid = np.zeros((3, *layout.walls.shape), np.float32)
    grid[WALL_PLANE] = layout.walls
    grid[GOAL_PLANE, *layout.goal] = 1
    return grid
