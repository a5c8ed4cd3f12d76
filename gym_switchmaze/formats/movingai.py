"""Moving AI's pathfinding benchmarks: maps (.map) and the problems set on them (.scen)."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.formats.cells import codes_from_rows, layout_from_codes, most_layouts
from gym_switchmaze.formats.files import blaming, read_lines
from gym_switchmaze.formats.legend import FREE, WALL, Legend
from gym_switchmaze.maze.layout import Cell, Layout, check_size, describe
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

_WATER = 4
# S is swamp and G ground, not a start and a goal.
_TERRAIN = {**dict.fromkeys(".GS", FREE), **dict.fromkeys("@OT", WALL), "W": _WATER}
_PROBLEM = re.compile(r"\d+\s+(\S.{0,255}?)" + r"\s+(\d{1,9})" * 6 + r"\s+\S+")


class _Problem(NamedTuple):
    line: int
    map_name: str
    shape: tuple[int, int]
    start: Cell
    goal: Cell


def layouts_from_scen(path: Path, count: int | None, legend: Any = None) -> list[Layout]:
    last = None if count is None else checks.whole("count", count, 1)
    problems = list(islice(_problems(read_lines(path)), last))
    if not problems:
        raise ValueError("there are no problems in it")
    most = most_layouts(max(problem.shape[0] * problem.shape[1] for problem in problems))
    if len(problems) > max(most, 1):
        raise ValueError(
            f"{len(problems):,} problems on maps this large need too much memory; "
            f"read the first ones, with count={most} or less"
        )

    @cache
    def terrain_of(name: str) -> Array:
        return _terrain(read_lines(path.parent / name), legend)

    layouts = []
    for problem in problems:
        with blaming(f"line {problem.line}, map {path.parent / problem.map_name}"):
            terrain = terrain_of(problem.map_name)
            if terrain.shape != problem.shape:
                raise ValueError(f"the map has shape {terrain.shape}, not {problem.shape}")
            layouts.append(_layout(terrain, problem.start, problem.goal))
    return layouts


def layout_from_map(text: Iterable[str], start: Any, goal: Any, legend: Any) -> Layout:
    return _layout(_terrain(text, legend), start, goal)


def _layout(terrain: Array, start: Any, goal: Any) -> Layout:
    """Water is passable only from water, so a problem lies wholly on land or wholly on water."""
    water = np.argwhere(terrain == _WATER)
    afloat = [np.shape(cell) == (2,) and (water == cell).all(1).any() for cell in (start, goal)]
    if afloat[0] != afloat[1] and start is not None and goal is not None:
        wet = describe(start if afloat[0] else goal)
        raise ValueError(f"{wet} is water, and no move leads between water and land")
    codes = np.where(terrain == _WATER, FREE, WALL) if afloat[0] else terrain
    return layout_from_codes(np.where(codes == _WATER, WALL, codes), start, goal)


def _terrain(text: Iterable[str], legend: Any) -> Array:
    lines = ((number, line.strip()) for number, line in enumerate(text, 1) if line.strip())
    header = {}
    for _, line in islice(lines, 20):
        key, *values = line.lower().split()
        if key == "map" and not values:
            header[key] = 0
            break
        if len(values) == 1 and values[0].isdecimal():
            header[key] = int(values[0])
    if missing := [key for key in ("height", "width", "map") if key not in header]:
        raise ValueError(
            "a Moving AI map starts with the lines `type octile`, `height N`, `width N` and "
            f"`map`; found no `{missing[0]}`"
        )
    height, width = header["height"], header["width"]
    check_size(height, width)
    numbers: list[int] = []
    rows: list[str] = []
    for number, line in islice(lines, height + 1):
        if len(line) != width:
            raise ValueError(
                f"row {len(rows)} has {len(line)} cells but the header says width {width} "
                f"(line {number})"
            )
        numbers.append(number)
        rows.append(line)
    if len(rows) != height:
        found = len(rows) if len(rows) < height else "more"
        raise ValueError(f"the header says height {height} but there are {found} rows")
    return codes_from_rows(rows, Legend(legend, _TERRAIN), lambda row: f" (line {numbers[row]})")


def _problems(lines: Iterable[str]) -> Iterator[_Problem]:
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.lower().startswith(("version", "#", "//")):
            continue
        if not (match := _PROBLEM.fullmatch(" ".join(line.split()))):
            raise ValueError(
                f"line {number} must hold bucket, map, width, height, start x, start y, goal x, "
                f"goal y and length, split by tabs or spaces; got {line[:80]!r}"
            )
        width, height, start_x, start_y, goal_x, goal_y = map(int, match.groups()[1:])
        if (start_x, start_y) != (goal_x, goal_y):
            name = PureWindowsPath(match[1]).name  # drops folders written with either slash
            yield _Problem(number, name, (height, width), (start_y, start_x), (goal_y, goal_x))
