"""Layouts from the forms that users have: rows, text, arrays and files."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from gym_switchmaze.formats.cells import (
    GOAL,
    LETTERS,
    START,
    as_text,
    check_rectangle,
    codes_from_array,
    codes_from_rows,
    layout_from_codes,
)
from gym_switchmaze.formats.files import blaming, read_lines
from gym_switchmaze.formats.movingai import codes_from_map, layouts_from_scen
from gym_switchmaze.formats.textgrid import codes_from_text
from gym_switchmaze.maze.layout import Cell, Layout
from gym_switchmaze.rules import Array

_ONE_LAYOUT = "layouts must be a list of layouts, but this is one layout; write layouts=[layout]"


def read_layouts(
    sources: Iterable[Any], start: Cell | None = None, goal: Cell | None = None
) -> list[Layout]:
    """Read the env's `layouts` keyword: a list of anything that `read_layout` takes."""
    if isinstance(sources, str | bytes | os.PathLike | Layout) or _dimensions(sources) == 2:
        raise ValueError(_ONE_LAYOUT)
    if not np.iterable(sources) or isinstance(sources, Mapping | Set):
        raise ValueError(f"layouts must be a list of layouts, got {type(sources).__name__}")
    sources = list(sources)
    if len(sources) > 1 and all(map(_could_be_row, sources)) and any(map(_is_mere_row, sources)):
        raise ValueError(_ONE_LAYOUT)
    return [_read(f"layout {index}", source, start, goal) for index, source in enumerate(sources)]


def read_layout(source: Any, start: Cell | None = None, goal: Cell | None = None) -> Layout:
    """Read a `Layout`, a list of rows, a multi-line string, an array or the path of a file.

    `start` and `goal`, as (row, column), apply where the source marks none.
    """
    return _read("layout", source, start, goal)


def _read(name: str, source: Any, start: Cell | None, goal: Cell | None) -> Layout:
    if isinstance(source, Layout):
        return source
    if not _is_path(source):
        with blaming(name):
            return layout_from_codes(_codes(source, start is not None), start, goal)
    with blaming(f"{name} ({os.fsdecode(source)[:300]})"):
        path = Path(os.path.expanduser(source))
        match path.suffix.lower():
            case ".scen":
                return layouts_from_scen(path, 1)[0]
            case ".map":
                codes = codes_from_map(read_lines(path))
            case ".npy":
                codes = _codes(_open_array(path), start is not None)
            case _:
                codes = _codes_from_lines(read_lines(path), start is not None)
        return layout_from_codes(codes, start, goal)


def _codes(source: Any, start_given: bool) -> Array:
    if isinstance(source, str | bytes):
        text = as_text(source).removeprefix("\ufeff")
        return _codes_from_lines(iter(text.splitlines()), start_given)
    if _dimensions(source):
        array = np.asarray(source)
        if array.ndim != 1 or array.dtype.kind not in "SUO":
            return codes_from_array(array)
        source = array.tolist()
    if isinstance(source, list | tuple):
        if all(isinstance(row, str | bytes) for row in source):
            return _codes_from_lines(map(as_text, source), start_given)
        if all(isinstance(row, list | tuple) or _dimensions(row) == 1 for row in source):
            check_rectangle([len(row) for row in source])
            return codes_from_rows([list(map(as_text, row)) for row in source])
    raise ValueError(
        "expected a list of rows, a multi-line string, a 2-D array or a path, "
        f"got {reprlib.repr(source)}"
    )


def _codes_from_lines(lines: Iterator[str], start_given: bool) -> Array:
    head = list(islice(lines, 10))
    if any(line.strip().lower() == "type octile" for line in head):
        return codes_from_map(chain(head, lines))
    return codes_from_text(chain(head, lines), start_given)


def _open_array(path: Path) -> Array:
    """Map the file into memory, so that its shape is checked before its cells are read."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(f"not a whole .npy file of numbers or letters ({error})") from None


def _dimensions(source: Any) -> int:
    """Of an array, tensor or data frame; 0 for anything else, such as a list that may be ragged."""
    return np.ndim(source) if hasattr(source, "__array__") else 0


def _is_path(source: Any) -> bool:
    """A string of one line is a path, unless it is a row of cells and names no file."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    if len(source.splitlines()) > 1:
        return False
    return os.path.isfile(source) or not set(source) <= {*LETTERS, *" ,;\t\r\n"}


def _could_be_row(source: Any) -> bool:
    if isinstance(source, str):
        return len(source.splitlines()) <= 1 and not os.path.isfile(source)
    if isinstance(source, list | tuple) or _dimensions(source) == 1:
        return all(isinstance(cell, Real | np.bool) or _is_letter(cell) for cell in source)
    return isinstance(source, bytes)


def _is_letter(cell: Any) -> bool:
    return isinstance(cell, str | bytes) and len(cell) == 1


def _is_mere_row(source: Any) -> bool:
    """Whether this, which could be a row, is neither a path nor a maze of one row."""
    if isinstance(source, str) and _is_path(source):
        return False
    letters = as_text(source) if isinstance(source, str | bytes) else ""
    return not {START, GOAL} <= {LETTERS.get(letter) for letter in letters}
