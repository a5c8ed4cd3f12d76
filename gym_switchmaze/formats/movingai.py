"""Moving AI's pathfinding benchmarks: maps (.map) and the problems set on them (.scen)."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gym_switchmaze.formats.cells import FREE, WALL, codes_from_rows, most_layouts
from gym_switchmaze.formats.files import blaming, read_lines
from gym_switchmaze.maze.layout import Cell, Layout, check_size
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

# S is swamp and G ground, not a start and a goal. Water cannot be entered from land.
_TERRAIN = {**dict.fromkeys(".GS", FREE), **dict.fromkeys("@OTW", WALL)}
_LEGEND = "a Moving AI map has . G S for free cells and @ O T W for blocked ones"
_PROBLEM = re.compile(r"\d+\s+(\S.{0,255}?)" + r"\s+(\d{1,9})" * 6 + r"\s+\S+")


class _Problem(NamedTuple):
    line: int
    map_name: str
    shape: tuple[int, int]
    start: Cell
    goal: Cell


def layouts_from_scen(path: Path, count: int | None) -> list[Layout]:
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
    def walls_of(name: str) -> Array:
        return codes_from_map(read_lines(path.parent / name)) == WALL

    layouts = []
    for problem in problems:
        with blaming(f"line {problem.line}, map {path.parent / problem.map_name}"):
            walls = walls_of(problem.map_name)
            if walls.shape != problem.shape:
                raise ValueError(f"the map has shape {walls.shape}, not {problem.shape}")
            layouts.append(Layout(walls, problem.start, problem.goal))
    return layouts


def codes_from_map(text: Iterable[str]) -> Array:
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
    return codes_from_rows(rows, lambda row: f" (line {numbers[row]})", _TERRAIN.get, _LEGEND)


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
