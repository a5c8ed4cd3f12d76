"""The symbols of many steps at once. Each distinct value is encoded once, by `symbol_of`."""

from typing import Any

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import jit
from gym_switchmaze.runtime.rng import INCREMENT, MASK, scramble
from gym_switchmaze.runtime.symbols import are_symbols, symbol_of
from switchmaze_detectors.logs.stretch import at, parts_of

_WORD = np.dtype(np.int64)
_FREE = -1


def encode(field: Any) -> tuple[Array, dict[int, int]] | None:
    """Each step's symbol, and the first step of each symbol, unless the values are their own.

    None unless the field is arrays of numbers or text, and every step of it has a symbol.
    """
    parts = parts_of(field)
    if not parts or not all(
        type(part) is np.ndarray and part.dtype.kind in "biufSU" for part in parts
    ):
        return None
    if are_symbols(field):
        return field, {}
    rows = _words(parts)
    kinds, firsts = np.empty((2, len(rows)), np.int64)
    table = np.full(2 << len(rows).bit_length(), _FREE, np.int32)
    steps = firsts[: jit(group_rows)(rows, table, kinds, firsts)].tolist()
    try:
        symbols = [symbol_of(at(field, step)) for step in steps]
    except ValueError:
        return None
    return np.array(symbols).take(kinds), dict(zip(symbols[::-1], steps[::-1], strict=True))


def _words(parts: list[Array]) -> Array:
    """A row for each step, with all its bytes."""
    count = len(parts[0])
    columns = [np.ascontiguousarray(part).reshape(count, -1).view(np.uint8) for part in parts]
    if spare := -sum(each.shape[1] for each in columns) % _WORD.itemsize:
        columns.append(np.zeros((count, spare), np.uint8))
    rows = columns[0] if len(columns) == 1 else np.hstack(columns)
    return np.require(rows.view(_WORD), requirements=["C", "A", "W"])


@rule
def group_rows(rows: Array, table: Array, kinds: Array, firsts: Array) -> int:
    """Number the distinct rows, note where each first comes, and count them."""
    count, last_slot = 0, len(table) - 1
    for row in range(len(rows)):
        key = 0
        for word in range(rows.shape[1]):
            key = (key ^ rows[row, word] ^ rows[row, word] >> 32) * INCREMENT
        slot = scramble(key & MASK) & last_slot
        while table[slot] != _FREE and rows_differ(rows, row, firsts[table[slot]]):
            slot = (slot + 1) & last_slot
        if table[slot] == _FREE:
            table[slot], firsts[count] = count, row
            count += 1
        kinds[row] = table[slot]
    return count


@rule
def rows_differ(rows: Array, one: int, other: int) -> bool:
    for word in range(rows.shape[1]):  # noqa: SIM110  (a rule has no generators)
        if rows[one, word] != rows[other, word]:
            return True
    return False
