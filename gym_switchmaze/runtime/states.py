"""Holds a state that a user's `allocate` made against its annotations."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gym_switchmaze.rules import LANE_AXES, NUMBERS, field_kinds, is_rule, is_state, leaves

_SHARED = ("Array", "Any")


def classes_in(state: Any) -> Iterator[type]:
    yield type(state)
    for value in filter(is_state, state):
        yield from classes_in(value)


def check_state(state: Any, lanes: int, allocate: Callable[[int], Any]) -> None:
    """Check `allocate(lanes)`. Another number of lanes shows which arrays are per run."""
    owner = type(state).__name__
    if not is_rule(type(state)):
        raise TypeError(f"allocate must return a NamedTuple marked @rule, and {owner} is not one")
    other_lanes = 2 if lanes == 1 else 1
    other = allocate(other_lanes)
    for (name, kind, value), (_, _, twin) in zip(leaves(state), leaves(other), strict=True):
        field = f"the field {owner}.{name}"
        if kind == "Any":
            kind = "Array" if isinstance(value, np.ndarray) else "number"
        _check_value(field, kind, value)
        if kind in LANE_AXES:
            for array, count in ((value, lanes), (twin, other_lanes)):
                if wrong := [shape for shape in _shapes(kind, array) if shape[:1] != (count,)]:
                    axis = "first" if kind == "PerLane" else "last"
                    raise ValueError(
                        f"{field} is {kind}, so its {axis} axis must have an entry for each lane; "
                        f"with lanes={count} it has {wrong[0][0] if wrong[0] else 'no axes'}"
                    )
        elif kind == "Array" and value.shape != twin.shape:
            raise TypeError(
                f"{field} has an entry for each run, so annotate it PerLane (or LanesLast); "
                "otherwise one run's state would leak into the next"
            )


def shared_fields(state: Any) -> list[str]:
    return [name for name, kind, value in leaves(state) if _is_shared(kind, value)]


def with_shared_read_only(state: Any) -> Any:
    """The same state, in which a rule cannot write to the arrays that all runs share."""

    def guarded(kind: str, value: Any) -> Any:
        if is_state(value):
            return with_shared_read_only(value)
        return read_only(value) if _is_shared(kind, value) else value

    return state._make(map(guarded, field_kinds(type(state)).values(), state))


def read_only(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def _is_shared(kind: str, value: Any) -> bool:
    return kind in _SHARED and isinstance(value, np.ndarray)


def _check_value(field: str, kind: str, value: Any) -> None:
    if kind == "state":
        wanted = "a rule state"  # or `leaves` would have gone into it
    elif kind == "number":
        if isinstance(value, NUMBERS) and np.asarray(value).dtype != object:
            return
        wanted = "a number of at most 64 bits"
    else:
        if isinstance(value, np.ndarray) and _holds_numbers(value.dtype):
            return
        wanted = "a NumPy array of numbers"
    found = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"{value!r:.40}"
    raise TypeError(f"{field} must be {wanted}, but allocate gave it {found}")


def _holds_numbers(dtype: np.dtype) -> bool:
    if dtype.names:
        return all(_holds_numbers(dtype[name].base) for name in dtype.names)
    return dtype.kind in "biufc"


def _shapes(kind: str, array: Any) -> list[tuple[int, ...]]:
    """The shapes of a per-run array, or of its record's fields, lane axis first."""
    if kind == "PerLane":
        return [array.shape]
    parts = [array[name][0] for name in array.dtype.names or ()] or [array]
    return [part.shape[::-1] for part in parts]
