"""The problems of Moving AI's pathfinding benchmarks, as layouts."""

from os import PathLike
from pathlib import Path

from gym_switchmaze.formats.files import blaming
from gym_switchmaze.formats.movingai import layouts_from_scen
from gym_switchmaze.maze.layout import Layout


def read_problems(scen_path: str | PathLike[str], count: int | None = None) -> list[Layout]:
    """The problems of a .scen file, or its first `count`, on the maps in the same folder.

    A problem that starts at its goal is left out.
    """
    with blaming(str(scen_path)):
        return layouts_from_scen(Path(scen_path), count)
