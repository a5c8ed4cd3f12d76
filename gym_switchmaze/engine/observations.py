"""The three kinds of observation, decoded from the step rule's symbols."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_switchmaze.maze.geometry import VIEWS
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
    grids = np.zeros((len(symbols), 3, height, width), np.float32)
    grids[np.arange(len(symbols)), AGENT_PLANE, cells // width, cells % width] = 1
    for slot in set(slots.tolist()):
        layout, chosen = settings.layouts[slot], slots == slot
        grids[chosen, WALL_PLANE] = layout.walls
        grids[chosen, GOAL_PLANE, *layout.goal] = 1
    if settings.is_noisy:
        for grid, state, chance in zip(grids, streams, chances, strict=True):
            flips = np.random.default_rng(state).random((height, width)) < chance
            grid[WALL_PLANE] = grid[WALL_PLANE] != flips
    return grids
