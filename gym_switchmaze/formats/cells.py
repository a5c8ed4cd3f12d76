"""From a grid of cells to the layout that it spells."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from gym_switchmaze.formats.legend import GOAL, START, WALL, Legend
from gym_switchmaze.maze.layout import Cell, Layout, check_size, describe
from gym_switchmaze.rules import Array

_MOST_NUMBERS = 256


def check_rectangle(widths: Sequence[int], note: Callable[[int], str] = lambda row: "") -> None:
    """Blame the first row that is not as wide as most."""
    usual = Counter(widths).most_common(1)[0][0] if widths else 0
    for row, width in enumerate(widths):
        if width != usual:
            raise ValueError(
                f"row {row} has {width} cells but row {widths.index(usual)} has {usual}, so they "
                f"differ from column {min(width, usual)}{note(row)}"
            )
    check_size(len(widths), usual)


def codes_from_rows(
    rows: Sequence[Sequence[str]], legend: Legend, note: Callable[[int], str] = lambda row: ""
) -> Array:
    """The grid that rows of letters or words spell. `note(row)` ends an error about that row."""
    codes: dict[str, int | None] = {}
    for row, cells in enumerate(rows):
        new = {cell: legend.code_of(cell) for cell in set(cells).difference(codes)}
        codes |= new
        if None in new.values():
            column = [codes[cell] for cell in cells].index(None)
            what = f"unknown cell {cells[column][:30]!r}" if cells[column].strip() else "blank cell"
            advice = legend.advice(chain.from_iterable(rows))
            raise ValueError(f"{what} at {describe((row, column))}{advice}{note(row)}")
    check_rectangle([len(cells) for cells in rows], note)
    if all(type(cells) is str for cells in rows):
        flat = bytearray("".join(rows).translate(str.maketrans(codes)), "ascii")  # type: ignore[arg-type]
    else:
        flat = bytearray(map(codes.__getitem__, chain.from_iterable(rows)))  # type: ignore[arg-type]
    return np.asarray(flat).reshape(len(rows), -1)


def codes_from_array(array: Array, legend: Legend) -> Array:
    if array.ndim != 2:
        raise ValueError(f"a layout has rows and columns, got an array of shape {array.shape}")
    check_size(*array.shape)
    if array.dtype.kind not in "SUObiuf":
        raise ValueError(f"a layout holds numbers or letters, got an array of {array.dtype}")
    if array.dtype.kind in "biuf" and len(values := np.unique(array)) <= _MOST_NUMBERS:
        codes = [legend.code_of(str(value + 0)) for value in values.tolist()]
        if None not in codes:
            return np.array(codes, np.uint8)[values.searchsorted(array)]
    return codes_from_rows([list(map(as_text, row)) for row in array.tolist()], legend)


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def layout_from_codes(codes: Array, start: Cell | None, goal: Cell | None) -> Layout:
    """`start` and `goal` stand in for marks that the grid lacks."""
    return Layout(
        codes == WALL, _end("start", codes == START, start), _end("goal", codes == GOAL, goal)
    )


def _end(name: str, marked: Array, given: Cell | None) -> Cell:
    if marked.any():
        first = _first(marked)
        marked[first] = False
        if marked.any():
            raise ValueError(
                f"there is a {name} at {describe(first)} and another at {describe(_first(marked))}"
            )
        return first
    if given is None:
        letter = "F" if name == "goal" else "P"
        raise ValueError(
            f"no {name} is marked: mark one cell, pass {name}=(row, column), or name its letter, "
            f'as in legend={{"{letter}": "{name}"}}'
        )
    return given


def _first(where: Array) -> Cell:
    return divmod(int(where.argmax()), where.shape[1])


def most_layouts(cells: int) -> int:
    """How many layouts of this many cells one list may hold: under 2 GB of them."""
    return 2**28 // max(cells, 512)
