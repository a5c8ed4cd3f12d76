"""Layouts from the forms that users have: rows, text, arrays and files."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.formats.cells import (
    as_text,
    check_rectangle,
    codes_from_array,
    codes_from_rows,
    layout_from_codes,
)
from gym_switchmaze.formats.files import blaming, read_lines
from gym_switchmaze.formats.legend import GOAL, START, Legend
from gym_switchmaze.formats.movingai import layout_from_map, layouts_from_scen
from gym_switchmaze.formats.pictures import walls_from_png
from gym_switchmaze.formats.textgrid import codes_from_text
from gym_switchmaze.maze.layout import Cell, Layout
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

_ONE_LAYOUT = "layouts must be a list of layouts, but this is one layout; write layouts=[layout]"


def read_layouts(
    sources: Iterable[Any],
    start: Cell | None = None,
    goal: Cell | None = None,
    legend: Mapping[Any, str] | None = None,
    cell_size: int = 1,
) -> list[Layout]:
    """Read the env's `layouts` keyword: a list of anything that `read_layout` takes."""
    reader = _Reader(start, goal, Legend(legend), cell_size)
    if isinstance(sources, str | bytes | os.PathLike | Layout) or _dimensions(sources) == 2:
        raise ValueError(_ONE_LAYOUT)
    if not np.iterable(sources) or isinstance(sources, Mapping | Set):
        raise ValueError(f"layouts must be a list of layouts, got {type(sources).__name__}")
    sources = list(sources)
    mere_rows = (_is_mere_row(source, reader.legend) for source in sources)
    if len(sources) > 1 and all(map(_could_be_row, sources)) and any(mere_rows):
        raise ValueError(_ONE_LAYOUT)
    return [reader.read(f"layout {index}", source) for index, source in enumerate(sources)]


def read_layout(
    source: Any,
    start: Cell | None = None,
    goal: Cell | None = None,
    *,
    legend: Mapping[Any, str] | None = None,
    cell_size: int = 1,
) -> Layout:
    """Read a `Layout`, a list of rows, a multi-line string, an array or the path of a file.

    `start` and `goal`, as (row, column), apply where the source marks none. `legend` says which
    letters mean "wall", "free", "start" or "goal", beside the usual ones. In a PNG file a cell is a
    square of `cell_size` pixels, and dark is wall.

    >>> read_layout(["P %", "% ."], legend={"%": "wall", " ": "free", "P": "start", ".": "goal"})
    <Layout 2x3 from (0, 0) to (1, 2)>
    """
    return _Reader(start, goal, Legend(legend), cell_size).read("layout", source)


class _Reader(NamedTuple):
    start: Cell | None
    goal: Cell | None
    legend: Legend
    cell_size: int

    def read(self, name: str, source: Any) -> Layout:
        if isinstance(source, Layout):
            return source
        if not is_path(source, self.legend):
            with blaming(name):
                return self.from_memory(source)
        with blaming(f"{name} ({os.fsdecode(source)[:300]})"):
            path = Path(os.path.expanduser(source))
            match path.suffix.lower():
                case ".scen":
                    return layouts_from_scen(path, 1, self.legend.own)[0]
                case ".map":
                    return layout_from_map(read_lines(path), self.start, self.goal, self.legend.own)
                case ".npy":
                    return self.from_memory(_open_array(path))
                case ".png":
                    cell_size = checks.whole("cell_size", self.cell_size, 1)
                    return self.from_codes(walls_from_png(path, cell_size))
                case _:
                    return self.from_lines(read_lines(path))

    def from_memory(self, source: Any) -> Layout:
        if isinstance(source, str | bytes):
            return self.from_lines(iter(as_text(source).removeprefix("\ufeff").splitlines()))
        if _dimensions(source):
            array = np.asarray(source)
            if array.ndim != 1 or array.dtype.kind not in "SUO":
                return self.from_codes(codes_from_array(array, self.legend))
            source = array.tolist()
        if isinstance(source, list | tuple):
            if all(isinstance(row, str | bytes) for row in source):
                return self.from_lines(map(as_text, source))
            if all(isinstance(row, list | tuple) or _dimensions(row) == 1 for row in source):
                check_rectangle([len(row) for row in source])
                rows = [list(map(as_text, row)) for row in source]
                return self.from_codes(codes_from_rows(rows, self.legend))
        raise ValueError(
            "expected a list of rows, a multi-line string, a 2-D array or a path, "
            f"got {reprlib.repr(source)}"
        )

    def from_lines(self, lines: Iterator[str]) -> Layout:
        head = list(islice(lines, 10))
        lines = chain(head, lines)
        if any(line.strip().lower() == "type octile" for line in head):
            return layout_from_map(lines, self.start, self.goal, self.legend.own)
        return self.from_codes(codes_from_text(lines, self.legend, self.start is not None))

    def from_codes(self, codes: Array) -> Layout:
        return layout_from_codes(codes, self.start, self.goal)


def _open_array(path: Path) -> Array:
    """Map the file into memory, so that its shape is checked before its cells are read."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(f"not a whole .npy file of numbers or letters ({error})") from None


def _dimensions(source: Any) -> int:
    """Of an array, tensor or data frame; 0 for anything else, such as a list that may be ragged."""
    return np.ndim(source) if hasattr(source, "__array__") else 0


def is_path(source: Any, legend: Legend) -> bool:
    """A string of one line is a path, unless it is a row of cells and names no file."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    if len(source.splitlines()) > 1:
        return False
    return os.path.isfile(source) or not set(source) <= {*legend.letters, *" ,;\t\r\n"}


def _could_be_row(source: Any) -> bool:
    if isinstance(source, str):
        return len(source.splitlines()) <= 1 and not os.path.isfile(source)
    if isinstance(source, list | tuple) or _dimensions(source) == 1:
        return all(isinstance(cell, Real | np.bool) or _is_letter(cell) for cell in source)
    return isinstance(source, bytes)


def _is_letter(cell: Any) -> bool:
    return isinstance(cell, str | bytes) and len(cell) == 1


def _is_mere_row(source: Any, legend: Legend) -> bool:
    """Whether this, which could be a row, is neither a path nor a maze of one row."""
    if isinstance(source, str) and is_path(source, legend):
        return False
    letters = as_text(source) if isinstance(source, str | bytes) else ""
    return not {START, GOAL} <= set(map(legend.code_of, letters))
