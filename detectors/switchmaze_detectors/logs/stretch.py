"""Consecutive steps of a log, as arrays."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from switchmaze_detectors.logs.table import Step

#: A longer log is taken in stretches of this many steps, or of about this many bytes.
MOST_STEPS, MOST_BYTES = 2**15, 2**23


class Stretch(NamedTuple):
    """The fields of a `Transition` with time first, and where the world switched, if known."""

    obs: Any
    action: Any
    reward: Array
    next_obs: Any
    terminated: Array
    truncated: Array
    switched: Array | None

    def steps(self, start: int = 0, stop: int | None = None) -> Iterator[Step]:
        span = slice(start, stop)
        columns = (each[span].tolist() for each in (self.reward, self.terminated, self.truncated))
        for step, (reward, *ending) in enumerate(zip(*columns, strict=True), start):
            obs, action, next_obs = self.values_at(step)
            switched = None if self.switched is None else bool(self.switched[step])
            yield Transition(obs, action, reward, next_obs, *ending), switched

    def values_at(self, step: int) -> tuple[Any, Any, Any]:
        return at(self.obs, step), at(self.action, step), at(self.next_obs, step)


def stretches_of(given: Any, switched: Any) -> Iterator[Stretch]:
    """Check the fields of a transition, which have time first, and cut them up."""
    columns, count = (*given, switched), len(given[2])
    for name, value in zip(Stretch._fields, columns, strict=True):
        if value is not None and (lengths := _lengths(value)) != {count}:
            raise ValueError(f"{name} has {max(lengths - {count})} steps, but reward has {count}")
    if np.size(given[2]) != count:
        raise ValueError(f"reward has the shape {np.shape(given[2])}; replay each copy by itself")
    length = _most_steps(columns, count)
    for start in range(0, count, length):
        obs, action, reward, next_obs, *flags = at(columns, slice(start, start + length))
        flags = [None if each is None else np.ravel(each).astype(bool) for each in flags]
        if any(each is not None and len(each) != len(reward) for each in flags):
            raise ValueError("terminated, truncated and switched must each have one flag a step")
        yield Stretch(obs, action, np.ravel(reward), next_obs, *flags)


def joined(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """Short stretches of like arrays, as longer ones."""
    for form, alike in groupby(stretches, _form):
        waiting, count = list[Stretch](), 0
        for stretch in alike:
            length = len(stretch.reward)
            if waiting and (form is None or count + length > _most_steps(stretch, length)):
                yield _concatenated(waiting)
                waiting, count = [], 0
            waiting.append(stretch)
            count += length
        yield _concatenated(waiting)


def at(value: Any, time: Any) -> Any:
    """A field at a step, or over a slice of steps."""
    if type(value) is not np.ndarray:
        if isinstance(value, Mapping):
            return {key: at(part, time) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(at(part, time) for part in value)
        if value is None:
            return None
        if hasattr(value, "to_numpy"):  # pandas would go by its labels
            value = value.to_numpy()
        elif isinstance(value, deque):
            value = list(value)
    found = value[time]
    return found.item() if isinstance(found, np.generic) else found


def parts_of(value: Any) -> list[Any]:
    """What a field holds, through any dicts and tuples."""
    if not isinstance(value, Mapping | tuple):
        return [value]
    members = value.values() if isinstance(value, Mapping) else value
    return [part for member in members for part in parts_of(member)]


def _most_steps(columns: Any, count: int) -> int:
    size = sum(getattr(part, "nbytes", 0) for part in parts_of(columns))
    return min(1 + MOST_BYTES * count // (size + 1), MOST_STEPS)


def _form(stretch: Stretch) -> list[Any] | None:
    """What stretches must share to be joined, or None if this one cannot be."""
    if type(stretch.obs) is type(stretch.action) is type(stretch.next_obs) is np.ndarray:
        return [(each.dtype, each.shape[1:]) for each in stretch if each is not None]
    return None


def _concatenated(stretches: list[Stretch]) -> Stretch:
    if len(stretches) == 1:
        return stretches[0]
    columns = zip(*stretches, strict=True)
    return Stretch._make(None if each[0] is None else np.concatenate(each) for each in columns)


def _lengths(value: Any) -> set[int]:
    return {len(part) if isinstance(part, Sized) else 0 for part in parts_of(value)}
