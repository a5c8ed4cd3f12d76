"""Splits lines of text into the cells of a maze. No blank cell is dropped unseen."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from gym_switchmaze.formats import margins
from gym_switchmaze.formats.cells import codes_from_rows
from gym_switchmaze.formats.legend import FREE, Legend
from gym_switchmaze.maze.layout import MAX_CELLS
from gym_switchmaze.rules import Array

_SEPARATORS = "\t", ";", ",", " ", ""
_DECIMAL = re.compile(r"\d\.\d+(e[+-]?\d+)?", re.IGNORECASE)
_SIZE = re.compile(r"\s*\d+[ ,x]+\d+\s*")
_COMMENT = re.compile(r"\s*(//|```)")
_SAMPLE_LINES = 100
_ROOM_FOR_LABELS = 2**18


def codes_from_text(text: Iterable[str], legend: Legend, start_given: bool) -> Array:
    numbered = (each for each in enumerate(text, 1) if not _COMMENT.match(each[1]))
    sample = list(islice(numbered, _SAMPLE_LINES))
    separator = max(
        (mark for mark in _SEPARATORS if mark not in legend.letters),
        key=lambda mark: sum(_share_known(line, mark, legend) for _, line in sample),
    )
    lines, count = [], 0
    for number, line in chain(sample, numbered):
        if not (line.strip() or legend.knows(" ") or (separator == "\t" and "\t" in line)):
            continue
        lines.append((number, line, _split(line, separator, legend)))
        if (count := count + len(lines[-1][2])) > MAX_CELLS + _ROOM_FOR_LABELS:
            raise ValueError(f"by line {number} it passes the limit of {MAX_CELLS:,} cells")
    lines = _without_titles(lines, legend)
    rows = margins.without_blank_columns([cells for *_, cells in lines], legend)
    rows = margins.without_labels(rows, legend, start_given) if separator else rows
    lines = lines[-len(rows) :]
    if separator == " " and _spaces_could_be_cells([line for _, line, _ in lines], rows, legend):
        rows = [line.strip() for _, line, _ in lines]

    def note(row: int) -> str:
        at_edge = row in (0, len(rows) - 1)
        hint = "; if that is a title or a header, start it with //" if at_edge else ""
        return f" (line {lines[row][0]}{hint})"

    return codes_from_rows(rows, legend, note)


def _split(line: str, separator: str, legend: Legend) -> Sequence[str]:
    if not separator:
        padding = "".join({*' \t,;"'} - legend.letters.keys())
        line = line.strip(padding)
        return [line] if _DECIMAL.fullmatch(line) else line
    line = " ".join(line.split()) if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return list(map(sys.intern, cells))  # each distinct word is stored once, however large the maze


def _share_known(line: str, separator: str, legend: Legend) -> float:
    line = line[:1000]
    if separator not in (" ".join(line.split()) if separator == " " else line):
        return 0
    cells = Counter(_split(line, separator, legend))
    counts = {cell: n for cell, n in cells.items() if cell.strip() or not separator}
    total = sum(counts.values())
    known = sum(count for cell, count in counts.items() if legend.knows([cell]))
    return known / total if total > 1 else 0


def _without_titles(lines: list[tuple[int, str, Sequence[str]]], legend: Legend) -> list:
    """Drop comments, and the titles and empty rows above and below."""
    trimmed = [cells[: margins.filled_width(cells)] for *_, cells in lines]
    widths = Counter(len(cells) for cells in trimmed if cells and legend.knows(cells[-1:]))
    width = max(widths, key=widths.__getitem__, default=len(max(trimmed, key=len, default="")))
    titles = [margins.is_title(lines[at][1], row, width, legend) for at, row in enumerate(trimmed)]
    if lines and _SIZE.fullmatch(lines[0][1]) and len(trimmed[0]) != width:
        titles[0] = not any(re.search(r"\d", line) for _, line, _ in lines[1:])
    rows = [at for at, cells in enumerate(trimmed) if cells and not titles[at]]
    if not rows:
        raise ValueError("there are no rows of cells")
    cells = [each[2] for each in lines]
    first, last = margins.edge(cells, rows[0], -1, legend), margins.edge(cells, rows[-1], 1, legend)
    inside = range(first, last + 1)
    return [lines[at] for at in inside if not (titles[at] and lines[at][1].lstrip()[0] == "#")]


def _spaces_could_be_cells(lines: list[str], rows: margins.Rows, legend: Legend) -> bool:
    """So they could if no letter stands for a free cell, or a gap has just the room for a cell."""
    cells = set().union(*rows)
    if any(len(cell) > 1 for cell in cells):
        return False
    count = len(rows[0]) - 1  # any gap before these follows a label
    gaps = {len(gap) for line in lines for gap in re.findall(r"(?<=\S) +(?=\S)", line)[-count:]}
    if not any(map(str.isdigit, cells)) and FREE not in map(legend.code_of, cells):
        return bool(gaps)
    return any(gap > min(gaps) and (gap + 1) % (min(gaps) + 1) == 0 for gap in gaps)
