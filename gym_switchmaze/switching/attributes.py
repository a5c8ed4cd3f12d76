"""An env's attributes by dotted path, such as `model.opt.gravity` or `model.body_mass[1]`."""

import difflib
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze.scenario.phases import is_numeric, resolved

#: How many objects deep `settable` looks, which reaches MuJoCo's `model.opt.gravity`.
DEPTH = 3
#: What belongs to Gymnasium or to the run, and not to the world.
NOT_SETTINGS = ("spec", "metadata", "render_mode", "np_random", "_np_random", "_np_random_seed")
_DATA = bool, int, float, str, bytes, list, tuple, dict, set, np.ndarray, np.generic, type(None)


def read(core: Any, path: str) -> Any:
    """Raises a LookupError, which suggests near names, if there is no such thing."""
    for name in _names(path):
        core = _child(core, name)
    return core


def write(core: Any, path: str, value: Any) -> None:
    *way, last = _names(path)
    for name in way:
        parent, core = core, _child(core, name)
        # Its class, or another env, may hold the same container.
        if isinstance(core, list | dict) or (isinstance(core, np.ndarray) and core.base is None):
            _assign(parent, name, core := copy(core))
    _assign(core, last, copy(value) if isinstance(value, list | np.ndarray) else value)


def fitted(path: str, value: Any, made: Any) -> Any:
    """A phase's value, held to the type and shape of the value as `made`."""
    value = resolved(path, value, made)
    if isinstance(made, bool | np.bool):
        if not isinstance(value, bool | np.bool):
            raise ValueError(f"{path} is true or false, got {value!r}")
    elif isinstance(made, str) and not isinstance(value, str):
        raise ValueError(f"{path} is text, such as {made!r}; got {value!r}")
    elif is_numeric(made):
        shape = np.shape(made)
        if not is_numeric(value) or np.shape(value) != shape or np.isnan(value).any():
            wanted = f"numbers of the shape {shape}" if shape else "a number"
            raise ValueError(f"{path} takes {wanted}, got {value!r:.80}")
        values = np.asarray(value)
        with np.errstate(invalid="ignore"):
            alike = values.astype(np.asarray(made).dtype)
        if alike.dtype.kind == "f" or (alike == values).all():
            values = alike
        if isinstance(made, np.ndarray):
            return values
        return tuple(values.tolist()) if isinstance(made, tuple) else values.tolist()
    return deepcopy(value)


def settable(thing: Any, prefix: str = "", depth: int = DEPTH) -> Iterator[tuple[str, Any]]:
    """Each attribute that can be assigned, through nested objects, by its path."""
    for name in dir(thing):
        if name.startswith("__") or name in NOT_SETTINGS:
            continue
        declared = inspect.getattr_static(type(thing), name, None)
        if isinstance(declared, property) and declared.fset is None:
            continue
        with suppress(Exception):  # a property may need a running episode
            value = getattr(thing, name)
            if inspect.isroutine(value) and name not in getattr(thing, "__dict__", ()):
                continue
            yield prefix + name, value
            if depth > 1 and not (
                is_data(value) or callable(value) or isinstance(value, gym.Space)
            ):
                yield from settable(value, f"{prefix}{name}.", depth - 1)


def is_data(value: Any) -> bool:
    return isinstance(value, _DATA)


def kept(value: Any) -> Any:
    """Data as a copy, and any other object as itself."""
    return deepcopy(value) if is_data(value) else value


def same(first: Any, second: Any) -> bool:
    """Equal data, or one and the same object."""
    if first is second or not (is_data(first) and is_data(second)):
        return first is second
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=is_numeric(first) and is_numeric(second))
    with suppress(ValueError):  # it holds arrays
        return bool(first == second) or (first != first and second != second)
    if isinstance(first, dict) and isinstance(second, dict):
        first, second = [*first.items()], [*second.items()]
    return len(first) == len(second) and all(map(same, first, second))


def near_names(name: str, known: Any) -> str:
    near = difflib.get_close_matches(name, [*map(str, known)], 3)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def _names(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path) or [path]


def _index(parent: Any, name: str) -> Any:
    """The key, if `parent` is a container."""
    number = int(name) if re.fullmatch(r"-?\d+", name) else None
    if isinstance(parent, Mapping):
        return name if number is None or name in parent else number
    return number if isinstance(parent, list | tuple | np.ndarray) else None


def _child(parent: Any, name: str) -> Any:
    index = _index(parent, name)
    try:
        if index is not None:
            return parent[index]
        # MuJoCo finds a body or geom by name, as in `model.body("torso")`.
        return (
            parent(name) if is_mujoco(getattr(parent, "__self__", None)) else getattr(parent, name)
        )
    except (AttributeError, LookupError):
        hint = near_names(name, parent if isinstance(parent, Mapping) else dir(parent))
        raise LookupError(f"{type(parent).__name__} has no {name!r}.{hint}") from None


def _assign(parent: Any, name: str, value: Any) -> None:
    if (index := _index(parent, name)) is None:
        setattr(parent, name, value)
    else:
        parent[index] = value


def is_mujoco(value: Any) -> bool:
    return type(value).__name__ == "MjModel"
