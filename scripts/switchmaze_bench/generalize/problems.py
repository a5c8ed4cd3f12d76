"""The maps to solve: random ones, or those in a user's files."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from gym_switchmaze import Layout, read_layout
from gym_switchmaze.formats.files import blaming
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.movingai import read_problems
from switchmaze_agents.generalize.task import check_size

MAX_PROBLEMS = 100_000
MAX_TOTAL_CELLS = 2**26


def most_problems(cells: int) -> int:
    return min(MAX_TOTAL_CELLS // cells, MAX_PROBLEMS)


def read_files(
    paths: Sequence[Path], per_file: int | None, start: Cell | None, goal: Cell | None
) -> list[tuple[str, Layout]]:
    """Each problem with its file's name. A .scen file gives all of its own, or the first few."""
    problems = []
    cells = 0
    for path in paths:
        layouts = [read_layout(path, start, goal)]
        if path.suffix.lower() == ".scen":
            one_too_many = most_problems(layouts[0].walls.size) + 1
            layouts = read_problems(path, min(per_file or one_too_many, one_too_many))
        with blaming(str(path)):
            problems += [(path.name, check_size(layout)) for layout in layouts]
        cells += sum(layout.walls.size for layout in layouts)
        if cells > MAX_TOTAL_CELLS or len(problems) > MAX_PROBLEMS:
            raise ValueError(
                f"{path} passes the limit of {MAX_PROBLEMS:,} problems and {MAX_TOTAL_CELLS:,} "
                "cells in all; give fewer files, or take the first of each .scen file with --maps"
            )
    return problems


def digest(layouts: Sequence[Layout]) -> str:
    """Identifies the problems, so that a folder refuses files that were edited since."""
    hashed = hashlib.sha256()
    for layout in layouts:
        hashed.update(f"{layout}\n\n".encode())
    return hashed.hexdigest()[:16]
