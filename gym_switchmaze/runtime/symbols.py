"""A discrete observation as one integer, which is how compiled rules see it."""

import hashlib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array

SYMBOL_BITS = 62
_LOWEST, _LIMIT = -(2**SYMBOL_BITS), 2**SYMBOL_BITS
_ARRAY = np.ndarray  # NumPy is slow to look in, as it has a `__getattr__`
#: The symbols of arrays met lately, by axes, dtype and bytes: so many, of at most this size.
_known: dict[int, dict[np.dtype, dict[bytes, int]]] = {}
MOST_KNOWN, _MOST_BYTES = 4096, 2048


class Fractional(ValueError):
    def __str__(self) -> str:
        return f"this needs discrete or binary observations and actions, got {self.args[0]!r}"


def owned(value: Any) -> Any:
    """An observation or action that stays as it is, even if its maker refills one buffer."""
    if type(value) is np.ndarray:
        return value.copy()
    return value if isinstance(value, int | float | str | np.generic) else deepcopy(value)


def exact_symbol_of(obs: Any) -> int:
    """As `symbol_of`, but fractions are hashed too."""
    try:
        return symbol_of(obs)
    except Fractional:
        if isinstance(obs, Mapping):
            obs = tuple(obs[key] for key in sorted(obs))
        if isinstance(obs, tuple):
            return symbol_of(tuple(map(exact_symbol_of, obs)))
        return _hashed((np.asarray(obs, np.float64) + 0.0).tobytes())


def symbol_of(obs: Any) -> int:
    """An integer is its own symbol, and element i of a short 0/1 array is bit i.

    Any other whole numbers or strings, in arrays, tuples or dicts, are hashed.
    """
    kind = type(obs)
    if kind is int and _LOWEST <= obs < _LIMIT:
        return obs
    if kind is _ARRAY:
        try:
            return _known[obs.ndim][obs.dtype][obs.tobytes()]
        except KeyError:
            pass
        return _remembered(obs)
    if isinstance(obs, int | np.integer):
        return int(obs) if _LOWEST <= obs < _LIMIT else _hashed(str(obs).encode())
    if isinstance(obs, Mapping):
        obs = tuple(obs[key] for key in sorted(obs))
    if isinstance(obs, tuple):
        return _hashed(repr([symbol_of(part) for part in obs]).encode())
    if isinstance(obs, str | bytes):
        return _hashed(obs.encode() if isinstance(obs, str) else obs)
    return _array_symbol(np.asarray(obs))


def are_symbols(values: Any) -> bool:
    """Whether it is an array of integers, each of which is its own symbol."""
    integers = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iu"
    return integers and int(values.min()) >= _LOWEST and int(values.max()) < _LIMIT


def has_short_bytes(values: Array) -> bool:
    """Whether its bytes can stand for it, as a key to remember it by."""
    return values.nbytes <= _MOST_BYTES and not values.dtype.hasobject


def _remembered(values: Array) -> int:
    symbol = _array_symbol(values)
    if has_short_bytes(values):
        known = _known.setdefault(values.ndim, {}).setdefault(values.dtype, {})
        if len(known) >= MOST_KNOWN:
            known.clear()
        known[values.tobytes()] = symbol
    return symbol


def _array_symbol(values: Array) -> int:
    if values.dtype.kind in "SUT" or (values.dtype.hasobject and values.ndim):
        return symbol_of(tuple(values.ravel().tolist()))
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError(f"an observation must hold finite numbers, got {values!r}")
    whole = values.astype(np.int64)
    if (whole != values).any():
        raise Fractional(values)
    if whole.ndim == 0:
        return int(whole)
    if whole.size <= SYMBOL_BITS and not (whole >> 1).any():
        return int(whole.ravel() @ (1 << np.arange(whole.size)))
    return _hashed(whole.tobytes())


def _hashed(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> (64 - SYMBOL_BITS)
