"""How a rule is written once and then runs interpreted, compiled, alone or in a block of runs.

A rule's state is a NamedTuple of arrays, and its methods are plain Python within numba's subset.
Each run in a block has a *lane*. A field's annotation says where its lane index goes, so that
code which knows nothing of the rule can move a run between lanes or save it.

Rules allocate nothing, raise nothing and check no bounds: callers validate. This module does not
import numba; `gym_switchmaze.runtime.compiler` does.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
#: `field[lane, ...]`: the usual layout.
PerLane: TypeAlias = Annotated[Array, 0]
#: `field[..., lane]`: for arithmetic that the compiler vectorises across lanes.
LanesLast: TypeAlias = Annotated[Array, -1]

Marked = TypeVar("Marked", bound=Callable[..., Any])

MARKED: list[Callable[..., Any]] = []


def rule(marked: Marked) -> Marked:
    """Let compiled code call this function, or the methods of this NamedTuple."""
    MARKED.append(marked)
    return marked


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


def lane_arrays(state: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Yield each per-run array of a state by name, as a view with the lane index first."""
    for name, annotation in type(state).__annotations__.items():
        value = getattr(state, name)
        if hasattr(value, "_fields"):
            yield from lane_arrays(value, f"{prefix}{name}.")
        elif annotation in (PerLane, LanesLast):
            axis = get_args(annotation)[1]
            if value.dtype.names is None:
                yield prefix + name, np.moveaxis(value, axis, 0)
            for field in value.dtype.names or ():
                yield f"{prefix}{name}.{field}", np.moveaxis(value[field][0], axis, 0)
