"""Writes transitions as a CSV log."""

import csv
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from gym_switchmaze import Transition

#: Text that a spreadsheet would run gets a leading apostrophe, which the reader takes off.
GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")


class LogWriter:
    """Dicts, tuples and arrays are flattened into numbered columns."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self._file = open(path, "x", encoding="utf-8", newline="")  # noqa: SIM115
        except FileExistsError:
            raise FileExistsError(f"the log {path} exists; name a new file, or delete it") from None
        self._rows, self._started = csv.writer(self._file, lineterminator="\n"), False

    def write(self, transition: Transition, switched: bool) -> None:
        obs, action, reward, next_obs, terminated, truncated = transition
        parts = _cells(obs), _cells(action), [reward], _cells(next_obs)
        if not self._started:
            self._started, names = True, []
            for name, value, cells in zip(transition._fields, transition, parts, strict=False):
                scalar = not isinstance(value, Mapping | tuple) and not np.ndim(value)
                names += [name] if scalar else [f"{name}_{at}" for at in range(len(cells))]
            self._rows.writerow([*names, "terminated", "truncated", "switched"])
        flags = int(terminated), int(truncated), int(switched)
        self._rows.writerow([*parts[0], *parts[1], reward, *parts[3], *flags])

    def close(self) -> None:
        self._file.close()


def _cells(value: Any) -> list[Any]:
    if type(value) is int:
        return [value]
    if type(value) is not np.ndarray:
        if isinstance(value, Mapping):
            value = tuple(value[key] for key in sorted(value))
        if isinstance(value, tuple):
            return [cell for part in value for cell in _cells(part)]
    values = np.asarray(value).ravel()
    if (kind := values.dtype.kind) in "biuf":
        return (values + 0 if kind == "b" else values).tolist()
    return [f"'{text}" if text.startswith(GUARDED) else text for text in map(str, values.tolist())]
