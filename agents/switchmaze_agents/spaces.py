"""Gymnasium's spaces, as agents count and save them."""

import math
import operator
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_switchmaze.runtime.symbols import symbol_of


def is_binary(space: spaces.Space) -> bool:
    """Whether a space's bounds are those of an array of zeros and ones."""
    if isinstance(space, spaces.Box):
        return bool((space.low == 0).all() and (space.high == 1).all())
    return isinstance(space, spaces.MultiBinary)


def binary_index(obs: Any, bits: int, agent_name: str) -> int:
    """An observation of that many zeros and ones, read as bits, lowest first."""
    values = np.asarray(obs)
    index = symbol_of(values)
    if values.size != bits or not 0 <= index < 1 << bits:
        raise ValueError(f"{agent_name} takes {bits} zeros and ones, got {obs!r}")
    return index


def discrete_index(obs: Any, space: Any) -> int:
    """An observation's position in a Discrete space."""
    try:
        index = operator.index(obs) - int(space.start)
    except TypeError:
        index = -1
    if not 0 <= index < int(space.n):
        raise ValueError(f"the observation {obs!r} is not in {space}")
    return index


def state_count(space: Any) -> int:
    """The size of a Discrete space, or of a product of them; 0 for any other."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    parts = _parts(space)
    return math.prod(map(state_count, parts.values())) if parts else 0


def state_index(obs: Any, space: Any) -> int:
    """An observation's position in such a space."""
    if isinstance(space, spaces.Discrete):
        return discrete_index(obs, space)
    index = 0
    for key, part in _parts(space).items():
        index = index * state_count(part) + state_index(obs[key], part)
    return index


def described(space: Any) -> dict[str, Any]:
    """As JSON values: all that an agent needs of a space."""
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if state_count(space):
        return {"parts": [[key, described(part)] for key, part in _parts(space).items()]}
    return {"shape": list(space.shape or ()), "binary": is_binary(space)}


def from_description(saved: dict[str, Any]) -> spaces.Space:
    if "n" in saved:
        return spaces.Discrete(saved["n"], start=saved["start"])
    if "parts" in saved:
        parts = [(key, from_description(part)) for key, part in saved["parts"]]
        return spaces.Tuple(dict(parts).values()) if parts[0][0] == 0 else spaces.Dict(parts)
    low, high = (0, 1) if saved["binary"] else (-np.inf, np.inf)
    return spaces.Box(low, high, saved["shape"])


def _parts(space: Any) -> dict[Any, Any]:
    if isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1:
        return {index: space[index] for index in range(len(space))}
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return space.spaces if isinstance(space, spaces.Dict) else {}
