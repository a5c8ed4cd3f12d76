"""Takes off what surrounds a maze in a text: titles, blank margins, and row and column labels.

Something is left out only if it cannot be cells. Where there is doubt, an error says so.
"""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from gym_switchmaze.formats.legend import FREE, START, WALL, Legend

Rows = list[Sequence[str]]

_WORD = re.compile(r"[^\W\d_]{2,}")
_LABEL = re.compile(r"\D*(\d{1,7})(\.0*)?")


def is_title(text: str, cells: Sequence[str], width: int, legend: Legend) -> bool:
    """Whether a line has words, and is too unlike a row to be a mistyped one."""
    if (len(cells) == width and " " not in cells) or legend.knows(cells):
        return False
    if not any(len(set(word) - legend.letters.keys()) > 1 for word in _WORD.findall(text)):
        return False
    known = [letter in legend.letters for letter in text if letter not in '\t;, "']
    remark_after_row = len(known) > width and all(known[:width])
    return not remark_after_row and 2 * sum(known) < max(width, len(known))


def filled_width(cells: Sequence[str]) -> int:
    """The cells up to the last one that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def edge(rows: Rows, at: int, outward: int, legend: Legend) -> int:
    """The last row that way. Where blanks are cells, whole blank rows beside an open one count."""
    width = filled_width(rows[at])
    codes = {*map(legend.code_of, rows[at][len(rows[at]) - filled_width(rows[at][::-1]) : width])}
    while legend.knows(" ") and (FREE in codes or WALL not in codes):
        beyond = rows[at + outward] if 0 <= at + outward < len(rows) else ""
        if len(beyond) < width or filled_width(beyond):
            break
        at += outward
    return at


def without_blank_columns(rows: Rows, legend: Legend) -> Rows:
    """Drop blank columns at the edges, unless blanks are cells and no wall closes them off."""
    left = min(len(row) - filled_width(row[::-1]) for row in rows if filled_width(row))
    right = max(map(filled_width, rows))
    if legend.knows(" "):
        is_rectangle = len(set(map(len, rows))) == 1
        is_drawn = isinstance(rows[0], str)
        rows = [[*row, *" " * (right - len(row))] for row in rows]  # editors trim trailing spaces
        is_open = [FREE in (legend.code_of(row[at]) for row in rows) for at in (left, right - 1)]
        if left and is_open[0] and is_drawn:
            raise ValueError(
                "every row starts with a blank, which could be an indent or a cell; remove the "
                "indent, or write the first column's free cells with a letter"
            )
        left = 0 if is_open[0] else left
        right = len(rows[0]) if is_rectangle and is_open[1] else right
    return [row[left:right] for row in rows]


def without_labels(rows: Rows, legend: Legend, start_given: bool) -> Rows:
    """Drop the header row and index column that table writers add."""
    if len(rows) < 2:
        return rows
    head, *body = rows
    has_corner = len(head) == len(body[0]) and not (head[0].strip() and legend.knows(head[:1]))
    names = head[has_corner:]
    if (
        len(names) == len(body[0]) - 1
        and _counts_up(names)
        and _counts_up([row[0] for row in body])
    ):
        return [row[1:] for row in body]

    def are_labels(kind: str, edge: Sequence[str], rest: Rows) -> bool:
        if len(edge) < 2 or not _counts_up(edge) or not all(rest):
            return False
        others = {cell.strip() for cell in set().union(*rest)}
        if not legend.knows(edge):
            return True
        only_here = {*map(legend.code_of, edge)} - {*map(legend.code_of, others)}
        if START in only_here and not start_given:
            return False
        if "." in others:
            return True  # the maze is written in letters
        raise ValueError(
            f"the first {kind}, {' '.join(edge)}, could be labels or cells. If labels, remove them "
            "(in pandas: header=False, index=False); if cells, write them with . # S G"
        )

    rows = body if len(head) == len(body[0]) and are_labels("row", head, body) else rows
    rest = [row[1:] for row in rows]
    return rest if are_labels("column", [row[0] for row in rows], rest) else rows


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether cells read 0 1 2, 1 2 3, c0 c1 c2, A B C or the like."""
    labels = [cell.strip().upper() for cell in cells]
    if labels == list(ascii_uppercase[: len(labels)]):
        return True
    numbers = [int(match[1]) if (match := _LABEL.fullmatch(label)) else -1 for label in labels]
    return any(numbers == list(range(first, first + len(labels))) for first in (0, 1))
