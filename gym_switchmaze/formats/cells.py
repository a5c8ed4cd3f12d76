"""What the letters and numbers in a user's maze mean, and the layout that they spell."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from gym_switchmaze.maze.layout import Cell, Layout, check_size, describe
from gym_switchmaze.rules import Array

FREE, WALL, START, GOAL = range(4)
#: F and H are FrozenLake's ice and holes.
LETTERS = {
    **dict.fromkeys(".0F", FREE),
    **dict.fromkeys("#1H", WALL),
    **dict.fromkeys("Ss2", START),
    **dict.fromkeys("Gg3", GOAL),
}
_TRUTHS = {"false": FREE, "true": WALL}
_LEGEND = "use . or 0 for free, # or 1 for wall, S or 2 for the start, G or 3 for the goal"


def code_of(cell: str) -> int | None:
    """The meaning of a letter, or of a number however it is written; None if it has none."""
    cell = bare(cell)
    if cell in LETTERS:
        return LETTERS[cell]
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return _TRUTHS.get(cell.lower())
    # 01 is two cells run together, not a wall.
    return int(number) if number in (FREE, WALL, START, GOAL) and not cell.isdigit() else None


def bare(cell: str) -> str:
    return cell.strip().strip("\"'")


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
    rows: Sequence[Sequence[str]],
    note: Callable[[int], str] = lambda row: "",
    meaning: Callable[[str], int | None] = code_of,
    legend: str = _LEGEND,
) -> Array:
    """The grid that rows of letters or words spell. `note(row)` ends an error about that row."""
    codes: dict[str, int | None] = {}
    for row, cells in enumerate(rows):
        new = {cell: meaning(cell) for cell in set(cells).difference(codes)}
        codes |= new
        if None in new.values():
            column = [codes[cell] for cell in cells].index(None)
            raise ValueError(_unknown(cells[column], (row, column), legend) + note(row))
    check_rectangle([len(cells) for cells in rows], note)
    flat = np.fromiter(map(codes.__getitem__, chain.from_iterable(rows)), np.uint8)
    return flat.reshape(len(rows), -1)


def codes_from_array(array: Array) -> Array:
    if array.ndim != 2:
        raise ValueError(f"a layout has rows and columns, got an array of shape {array.shape}")
    check_size(*array.shape)
    if array.dtype.kind in "SUO":
        return codes_from_rows([list(map(as_text, row)) for row in array.tolist()])
    if array.dtype.kind not in "biuf":
        raise ValueError(f"a layout holds numbers or letters, got an array of {array.dtype}")
    unknown = ~np.isin(array, (FREE, WALL, START, GOAL))
    if unknown.any():
        cell = _first(unknown)
        raise ValueError(_unknown(str(array[cell]), cell, _LEGEND))
    return array.astype(np.uint8)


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
        raise ValueError(f"no {name} is marked: mark one cell, or pass {name}=(row, column)")
    return given


def _first(where: Array) -> Cell:
    return divmod(int(where.argmax()), where.shape[1])


def _unknown(value: str, cell: Cell, legend: str) -> str:
    what = f"unknown cell {value[:30]!r}" if value.strip() else "blank cell"
    return f"{what} at {describe(cell)}; {legend}"


def most_layouts(cells: int) -> int:
    """How many layouts of this many cells one list may hold: under 2 GB of them."""
    return 2**28 // max(cells, 512)
