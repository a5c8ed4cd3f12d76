"""How a rule is written once and then runs interpreted, compiled, alone or in a block of runs.

A rule's state is a NamedTuple of arrays and numbers, and its methods are plain Python within
numba's subset. Each run in a block has a *lane*. A field's annotation says where its lane index
goes, so that code which knows nothing of the rule can move a run between lanes or save it.

Built-in rules allocate nothing, raise nothing and check no bounds: their callers validate. Users'
rules are checked; see `gym_switchmaze.runtime.linking`. This module does not import numba.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: An array that all runs share, and that rules only read.
Array: TypeAlias = NDArray[Any]
#: `field[lane, ...]`: the usual layout.
PerLane: TypeAlias = Annotated[Array, "PerLane"]
#: `field[..., lane]`: for arithmetic that the compiler vectorises across lanes.
LanesLast: TypeAlias = Annotated[Array, "LanesLast"]
#: Working space, which holds nothing from one call of a rule to the next.
Scratch: TypeAlias = Annotated[Array, "Scratch"]

LANE_AXES = {"PerLane": 0, "LanesLast": -1}
NUMBERS = int, float, np.integer, np.floating, np.bool

Marked = TypeVar("Marked", bound=Callable[..., Any])

MARKED: list[Callable[..., Any]] = []


def rule(marked: Marked) -> Marked:
    """Let compiled code call this function, or the methods of this NamedTuple.

    A field is an `int`, a `float`, a `bool`, another rule state, or an array annotated `PerLane`,
    `LanesLast`, `Scratch` or, if all runs only read it, `Array`. Any other raises a TypeError.

    >>> from typing import NamedTuple
    >>> @rule
    ... class Totals(NamedTuple):
    ...     total: PerLane
    ...
    ...     def add(self, lane, reward):
    ...         self.total[lane] += reward
    >>> totals = Totals(np.zeros(2))
    >>> totals.add(1, 0.5)
    >>> totals.total.tolist()
    [0.0, 0.5]
    """
    if _is_state_class(marked):
        # Postponed annotations are text, whose names mean what they do where the class stands.
        frame = sys._getframe(1)
        _read_fields(marked, {**frame.f_globals, **frame.f_locals})
    elif not inspect.isfunction(marked):
        raise TypeError(f"@rule marks a NamedTuple class or a function, and {marked!r} is neither")
    marked._is_rule = True  # type: ignore[attr-defined]
    MARKED.append(marked)
    return marked


def read_in_place(state_class: Marked) -> Marked:
    """Have a large state's fields read where they are used, instead of all copied at each call.

    Its loops then vectorise only over arrays that are held in local names.
    """
    state_class._in_place = True  # type: ignore[attr-defined]
    return state_class


def is_rule(value: object) -> bool:
    return (inspect.isclass(value) or inspect.isfunction(value)) and hasattr(value, "_is_rule")


def is_state(value: object) -> bool:
    return _is_state_class(type(value))


def field_kinds(state_class: Any) -> dict[str, str]:
    """For each field: "number", "state", "Any", or the name of its array's annotation."""
    if not hasattr(state_class, "_kinds"):
        _read_fields(state_class, {})
    return state_class._kinds


def leaves(state: Any, prefix: str = "") -> Iterator[tuple[str, str, Any]]:
    """Yield the dotted name, kind and value of each field, through any nested states."""
    for name, kind in field_kinds(type(state)).items():
        value = getattr(state, name)
        if is_state(value):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, kind, value


def lane_arrays(state: Any) -> Iterator[tuple[str, Array]]:
    """Yield each per-run array of a state by name, as a view with the lane index first."""
    for name, kind, value in leaves(state):
        if kind not in LANE_AXES:
            continue
        if value.dtype.names is None or kind == "PerLane":
            yield name, np.moveaxis(value, LANE_AXES[kind], 0)
        else:  # one record, each of whose fields has the lanes last
            for field in value.dtype.names:
                yield f"{name}.{field}", np.moveaxis(value[field][0], -1, 0)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


def _is_state_class(kind: object) -> bool:
    return inspect.isclass(kind) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def _read_fields(state_class: Any, names: Mapping[str, Any]) -> None:
    owner = state_class.__name__
    try:
        hints = get_type_hints(state_class, localns=names, include_extras=True)
    except NameError as error:
        raise TypeError(
            f"the rule {owner} has an annotation that cannot be read ({error}); "
            "import that name before the class, and not only for type checking"
        ) from None
    kinds = {}
    for field in state_class._fields:
        hint = hints.get(field)
        kinds[field] = kind = _kind_of(hint)
        if not kind:
            found = f"is annotated {inspect.formatannotation(hint)}" if hint else "has no type"
            raise TypeError(
                f"the field {owner}.{field} {found}, but a rule's field is an int, a float, a "
                "bool, another rule state, or an array: PerLane, LanesLast, Scratch or Array"
            )
        if kind == "state" and not hasattr(hint, "_kinds"):
            _read_fields(hint, names)
    state_class._kinds = kinds


def _kind_of(hint: Any) -> str:
    if get_origin(hint) is Annotated:
        inner, *marks = get_args(hint)
        return next((mark for mark in marks if mark in (*LANE_AXES, "Scratch")), _kind_of(inner))
    origin = get_origin(hint) or hint
    if hasattr(origin, "__value__"):  # an alias made by a `type` statement, as NumPy's may be
        return _kind_of(origin.__value__)
    if origin is Any:
        return "Any"
    if origin is np.ndarray:
        return "Array"
    if _is_state_class(origin):
        return "state"
    return "number" if inspect.isclass(origin) and issubclass(origin, NUMBERS) else ""
