"""Finds the maze in lines of text: splits cells, and leaves out titles and row and column labels.

A line is left out only if it cannot be a mistyped row. Where there is doubt, an error says so.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from gym_switchmaze.formats.cells import LETTERS, START, bare, code_of, codes_from_rows
from gym_switchmaze.maze.layout import MAX_CELLS
from gym_switchmaze.rules import Array

# Commas come last, because they can be decimal points between the others.
_SEPARATORS = "\t;,"
_DECIMAL = re.compile(r"\d\.\d+(e[+-]?\d+)?", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{2,}")
_LABEL = re.compile(r"\D*(\d{1,7})(\.0*)?")
_ROOM_FOR_LABELS = 2**18


class _Line(NamedTuple):
    number: int
    text: str
    separator: str
    cells: Sequence[str]


def codes_from_text(text: Iterable[str], start_given: bool) -> Array:
    lines = _without_titles(_split_lines(text))
    if not lines:
        raise ValueError("there are no rows of cells")
    rows = [line.cells for line in lines]
    if lines[0].separator:
        rows = _without_labels(rows, start_given)
        lines = lines[-len(rows) :]

    def note(row: int) -> str:
        at_edge = row in (0, len(rows) - 1)
        hint = "; if that is a title or a header, start it with //" if at_edge else ""
        return f" (line {lines[row].number}{hint})"

    return codes_from_rows(rows, note)


def _split_lines(text: Iterable[str]) -> list[_Line]:
    lines, count = [], 0
    for number, raw in enumerate(text, 1):
        line = raw.rstrip().rstrip(_SEPARATORS + " ").lstrip(" ")  # a leading tab may end a cell
        if not line.strip(_SEPARATORS + ' "') or line.lstrip().startswith(("//", "```")):
            continue
        inner = line.lstrip()
        separator = next((mark for mark in _SEPARATORS if mark in inner), None)
        if separator is None:
            separator = " " if len(inner.split(maxsplit=1)) > 1 else ""
        lines.append(_split(number, line, separator))
        count += len(lines[-1].cells)
        if count > MAX_CELLS + _ROOM_FOR_LABELS:
            raise ValueError(f"by line {number} it passes the limit of {MAX_CELLS:,} cells")
    return lines


def _split(number: int, text: str, separator: str) -> _Line:
    cells: Sequence[str]
    if separator:
        # Interning stores each distinct word once, however large the maze.
        cells = list(map(sys.intern, text.split(None if separator == " " else separator)))
    else:
        cells = [bare(text)] if _DECIMAL.fullmatch(bare(text)) else bare(text)
    return _Line(number, text, separator, cells)


def _without_titles(lines: list[_Line]) -> list[_Line]:
    """Split all lines as most rows are split, then drop comments, and titles above and below."""
    # The first cell may be a row's label.
    models = [line for line in lines if _are_cells(line.cells[len(line.cells) > 1 :])] or lines
    if not models:
        return []
    (separator, width), _ = Counter((m.separator, len(m.cells)) for m in models).most_common(1)[0]
    lines = [
        line if line.separator == separator else _split(line.number, line.text, separator)
        for line in lines
    ]
    titles = [_is_title(line, width) for line in lines]
    rows = [at for at, title in enumerate(titles) if not title] or [0]
    return [
        lines[at]
        for at in range(rows[0], rows[-1] + 1)
        if not (titles[at] and lines[at].text.startswith("#"))
    ]


def _is_title(line: _Line, width: int) -> bool:
    """Whether a line has words, and is too unlike a row to be a mistyped one."""
    if _are_cells(line.cells):
        return False
    if not any(len(set(word) - set(LETTERS)) > 1 for word in _WORD.findall(line.text)):
        return False
    if len(line.cells) == width and (line.separator or " " not in line.text):
        return False
    known = [letter in LETTERS for letter in line.text if letter not in _SEPARATORS + ' "']
    remark_after_row = len(known) > width and all(known[:width])
    return not remark_after_row and 2 * sum(known) < max(width, len(known))


def _are_cells(cells: Sequence[str]) -> bool:
    return all(code_of(cell) is not None for cell in set(cells))


def _without_labels(rows: list[Sequence[str]], start_given: bool) -> list[Sequence[str]]:
    """Drop the empty margin, header row and index column that table writers add."""
    margin = min(next((at for at, cell in enumerate(row) if bare(cell)), 0) for row in rows)
    rows = [row[margin:] for row in rows] if margin else rows
    if len(rows) < 2 or not all(rows):
        return rows
    head, *body = rows
    beside_corner = head[1:] if code_of(head[0]) is None and len(head) == len(body[0]) else head
    if (
        len(beside_corner) == len(body[0]) - 1
        and _counts_up(beside_corner)
        and _counts_up([row[0] for row in body])
    ):
        return [row[1:] for row in body]
    if len(head) == len(body[0]) and _are_labels("row", head, body, start_given):
        rows = body
    rest = [row[1:] for row in rows]
    return rest if _are_labels("column", [row[0] for row in rows], rest, start_given) else rows


def _are_labels(
    kind: str, edge: Sequence[str], rest: list[Sequence[str]], start_given: bool
) -> bool:
    """Whether the first row or column numbers the others. Up to 3, such numbers are also cells."""
    if len(edge) < 2 or not _counts_up(edge) or not all(rest):
        return False
    others = {bare(cell) for cell in set().union(*rest)}
    if not _are_cells(edge):
        return True
    if START in map(code_of, edge) and START not in map(code_of, others) and not start_given:
        return False  # it holds the only start
    if "." in others:
        return True  # the maze is written in letters
    raise ValueError(
        f"the first {kind}, {' '.join(edge)}, could be labels or cells. If labels, remove them "
        "(in pandas: header=False, index=False); if cells, write them with . # S G"
    )


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether cells read 0 1 2, 1 2 3, c0 c1 c2, A B C or the like."""
    labels = [bare(cell).upper() for cell in cells]
    if labels == list(ascii_uppercase[: len(labels)]):
        return True
    numbers = [int(match[1]) if (match := _LABEL.fullmatch(label)) else -1 for label in labels]
    return any(numbers == list(range(first, first + len(labels))) for first in (0, 1))
