"""Layouts from the forms that users have."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gym_switchmaze.layout import Cell, Layout


def read_layouts(
    sources: Iterable[Any], start: Cell | None = None, goal: Cell | None = None
) -> list[Layout]:
    """Read the env's `layouts` keyword."""
    return [read_layout(source, start, goal) for source in sources]


def read_layout(source: Any, start: Cell | None = None, goal: Cell | None = None) -> Layout:
    if isinstance(source, Layout):
        return source
    rows = source.split() if isinstance(source, str) else source
    letters = np.array([list(row) for row in rows])
    start, goal = (tuple(np.argwhere(letters == mark)[0]) for mark in "SG")
    return Layout(letters == "#", start, goal)
