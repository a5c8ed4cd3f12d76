"""Parameter grids, and the names that their points get in tables."""

import math
import re
from collections.abc import Collection
from itertools import product
from typing import Any

MAX_GRID = 1000
MAX_NAME = 200
#: A spreadsheet runs text that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def grid(values: dict[str, Any], axes: Collection[str]) -> list[dict[str, Any]]:
    """Every combination of the lists under the keys `axes`."""
    for key in axes:
        if not values[key]:
            raise ValueError(f"{key} is an empty list")
    size = math.prod(len(values[key]) for key in axes)
    if size > MAX_GRID:
        raise ValueError(
            f"the grid over {', '.join(axes)} has {size:,} points; at most {MAX_GRID:,}"
        )
    points = product(*(values[key] for key in axes))
    return [values | dict(zip(axes, point, strict=True)) for point in points]


def labelled(name: str, values: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}={value}" for key, value in values.items())
    return f"{name}({listed})" if listed else name


def checked_name(key: str, name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name.strip()) <= MAX_NAME or _CONTROL.search(name):
        raise ValueError(f"{key} must be one line of at most {MAX_NAME} characters, got {name!r}")
    if name.strip().startswith(FORMULA_STARTS):
        raise ValueError(f"the {key} {name!r} would run as a formula in a spreadsheet; rename it")
    return name.strip()


def check_distinct(key: str, labels: list[str]) -> None:
    seen = set()
    for label in labels:
        if label in seen:
            raise ValueError(f"{key} lists {label!r} twice")
        seen.add(label)
