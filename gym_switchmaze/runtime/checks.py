"""Checks on parameters. Each returns the value as a plain Python type or names what is allowed."""

import importlib
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from types import ModuleType

# Counters are int64 in compiled code, and need room to be added to.
LARGEST = 2**60


def whole(name: str, value: object, low: int = 0, high: int = LARGEST) -> int:
    """Accept an integer from `low` to `high`, also when written as a float such as 1e5."""
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(number, Integral) and not isinstance(number, bool):
        if low <= int(number) <= high:
            return int(number)
        if int(number) > high:
            raise ValueError(f"{name} must be a whole number from {low} to {high:,}, got {value!r}")
    raise ValueError(f"{name} must be a whole number of at least {low}, got {value!r}")


def real(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, ends: bool = True
) -> float:
    """Accept a finite number from `low` to `high`; `ends=False` excludes the bounds."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (low <= number <= high if ends else low < number < high):
            return number
    if math.isfinite(high):
        allowed = f" from {low:g} to {high:g}" if ends else f" above {low:g} and below {high:g}"
    elif math.isfinite(low):
        allowed = f" of at least {low:g}" if ends else f" above {low:g}"
    else:
        allowed = ""
    raise ValueError(f"{name} must be a finite number{allowed}, got {value!r}")


def seed(value: object) -> int:
    return whole("seed", value, 0, 2**128)


def one_of(name: str, value: object, allowed: Collection[str]) -> str:
    if isinstance(value, str) and value in allowed:
        return value
    raise ValueError(f"{name} must be one of {', '.join(allowed)}; got {value!r}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature needs {module}, from the extra `{extra}` (gym-switchmaze[{extra}]). "
            f'In your SwitchMaze checkout, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in a larger input an error came from."""
    try:
        yield
    except (ValueError, TypeError, ImportError, OSError) as error:
        raise ValueError(f"{place}: {error}") from error
