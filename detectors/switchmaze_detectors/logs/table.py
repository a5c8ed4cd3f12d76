"""Streams the rows of a CSV log."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.symbols import MOST_KNOWN, owned

Step = tuple[Transition, bool | None]
FLAGS = "terminated", "truncated", "switched"
#: The header may follow this many lines of titles.
MOST_TITLES = 20
_TRUTH = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}
_TRUTH |= {"no": False, "yes": True}
_COLUMN = re.compile(rf"({'|'.join((*Transition._fields, 'switched'))})(?:_(\d+))?")
_MISSING = "", "nan", "na", "n/a", "#n/a", "null", "none", "-"


def csv_steps(path: Path) -> Iterator[Step]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = [*islice(file, MOST_TITLES + 1)]
            start, separator, names = _header(path, head)
            with checks.at(f"{path}, line {start + 1}"):
                columns = _columns(names)
            rows = csv.reader(chain(head[start + 1 :], file), delimiter=separator, strict=True)
            parser = _Parser(names, columns)
            try:
                yield from (parser.step(row) for row in rows if any(map(str.strip, row)))
            except (ValueError, csv.Error) as error:
                if isinstance(error, UnicodeError):
                    raise
                raise ValueError(f"{path}, line {start + 1 + rows.line_num}: {error}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None


def _header(path: Path, head: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(head):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if "reward" in names and len(names) > 1:
                return number, separator, names
    raise ValueError(f"{path} has no header with the columns {', '.join(Transition._fields)}")


def _columns(names: list[str]) -> dict[str, int | list[int]]:
    """Each field's column, or its components' columns in order."""
    found: dict[str, dict[int, int]] = {}
    for column, name in enumerate(names):
        if match := _COLUMN.fullmatch(name):
            parts = found.setdefault(match[1], {})
            if parts.setdefault(-1 if match[2] is None else int(match[2]), column) != column:
                raise ValueError(f"the column {name} is there twice")
    columns: dict[str, int | list[int]] = {}
    for field in Transition._fields:
        if field not in found:
            raise ValueError(
                f"there is no column {field}; a log has {', '.join(Transition._fields)}"
            )
    for field, parts in found.items():
        order = sorted(parts)
        if order == [-1]:
            columns[field] = parts[-1]
        elif field in ("obs", "action", "next_obs") and order == [*range(len(order))]:
            columns[field] = [parts[at] for at in order]
        else:
            raise ValueError(
                f"{field} needs one column, or for a vector {field}_0, {field}_1 and on"
            )
    if np.shape(columns["obs"]) != np.shape(columns["next_obs"]):
        raise ValueError("obs and next_obs have different numbers of columns")
    return columns


class _Parser:
    def __init__(self, names: list[str], columns: dict[str, Any]) -> None:
        self._names = names
        self._needed = 1 + int(max(np.max(each) for each in columns.values()))
        self._first: dict[int, Any] = {}
        self._numeric: set[int] = set()  # the first columns of vectors that are all numbers
        places = [columns[name] for name in Transition._fields[:4]]
        flags = [columns[name] for name in FLAGS if name in columns]
        self._fields = [_field(partial(self._value, where), where) for where in places]
        self._fields.append(_field(partial(self._flags, flags), flags))

    def step(self, row: list[str]) -> Step:
        if len(row) < self._needed or any(map(str.strip, row[len(self._names) :])):
            raise ValueError(f"it has {len(row)} cells, but the header has {len(self._names)}")
        obs, action, reward, next_obs, flags = [read(cut(row)) for cut, read in self._fields]
        if isinstance(reward, str):
            raise ValueError(f"reward is {reward!r}, which is not a number")
        terminated, truncated, switched = flags
        step = Transition(
            owned(obs), owned(action), float(reward), owned(next_obs), terminated, truncated
        )
        return step, switched

    def _value(self, where: int | list[int], texts: Any) -> Any:
        if isinstance(where, int):
            return self._cell(texts, where)
        texts = [texts] if len(where) == 1 else texts
        if "." in "".join(texts) and where[0] in self._numeric:
            with suppress(ValueError):  # `_cell` has the errors, but is slow on fractions
                if math.isfinite(sum(numbers := [*map(float, texts)])):
                    return np.array(numbers)
        cells = [*map(self._cell, texts, where)]
        if any(isinstance(cell, str) for cell in cells):
            return tuple(cells)
        self._numeric.add(where[0])
        return np.array(cells)

    def _cell(self, text: str, column: int) -> Any:
        text, name = text.strip(), self._names[column]
        value: Any = text.removeprefix("'")
        for kind in (int, float):
            try:
                value = kind(text)
                break
            except ValueError:
                continue
        is_text = isinstance(value, str)
        if text.lower() in _MISSING if is_text else not math.isfinite(value):
            raise ValueError(f"{name} is {text!r}, where a finite value belongs")
        if is_text and re.fullmatch(
            r"[-+\u2212]?[\d.,\s]*\d([eE][-+]?\d+)?%?|[\[(].*\d.*", text, re.S
        ):
            raise ValueError(
                f"{name} is {text!r}; write plain numbers with decimal points, and a vector as "
                f"the columns {name}_0, {name}_1 and on"
            )
        if isinstance(first := self._first.setdefault(column, value), str) != is_text:
            raise ValueError(
                f"{name} mixes numbers and text: {first!r} in the first row, and {value!r}"
            )
        return value

    def _flags(self, columns: list[int], texts: tuple[str, ...]) -> list[bool | None]:
        """`switched` is None if it has no column."""
        flags = [_TRUTH.get(text.strip().lower()) for text in texts]
        if None in flags:
            name, text = self._names[columns[flags.index(None)]], texts[flags.index(None)].strip()
            raise ValueError(f"{name} is {text!r}; write true or false, or 1 or 0")
        return [*flags, None][: len(FLAGS)]


def _field(read: Callable[[Any], Any], where: int | list[int]) -> tuple[Any, Any]:
    """What cuts a field's text from a row, and what reads it. Most logs repeat a few values."""
    columns = np.ravel(where).tolist()
    return itemgetter(*columns), lru_cache(MOST_KNOWN * 8 // max(len(columns), 8))(read)
