"""What a phase of the maze may set, beside its layout."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.maze.geometry import ALL_MOVES
from gym_switchmaze.runtime import checks

MAX_PHASES = 10_000
CHANCES = "slip", "sensor_noise"
NUMBERS = *CHANCES, "goal_reward", "step_reward", "bump_reward"


class Phase(NamedTuple):
    slip: float
    sensor_noise: float
    goal_reward: float
    step_reward: float
    bump_reward: float
    action_map: tuple[int, ...] = ALL_MOVES

    def changed(self, changes: Any) -> "Phase":
        if not isinstance(changes, Mapping):
            raise ValueError(
                f"a phase of the maze is a dict, such as {{'slip': 0.3}}; got {changes!r}"
            )
        values: dict[str, Any] = {}
        for key, value in changes.items():
            if checks.one_of("a key of the maze's phases", key, self._fields) == "action_map":
                values[key] = checked_action_map(value, range(len(ALL_MOVES)))
            else:
                value = resolved(key, value, getattr(self, key))
                values[key] = checks.real(key, value, *((0, 1) if key in CHANCES else ()))
        return self._replace(**values)


def listed_phases(phases: Any) -> list[Any]:
    if not isinstance(phases, list | tuple) or not 0 < len(phases) <= MAX_PHASES:
        raise ValueError(
            f"phases must list 1 to {MAX_PHASES:,} phases, such as [{{}}, {{'slip': 0.3}}]; "
            f"got {phases!r:.80}"
        )
    return list(phases)


def checked_action_map(value: Any, actions: range) -> tuple[int, ...]:
    if not isinstance(value, Sequence | np.ndarray) or len(value) != len(actions):
        raise ValueError(f"action_map must list {len(actions)} numbers, got {value!r}")
    return tuple(checks.whole("each of action_map", to, actions[0], actions[-1]) for to in value)


def resolved(key: str, value: Any, made: Any) -> Any:
    """A phase's value, in which `{"times": x}` is relative to the value as `made`."""
    if not isinstance(value, Mapping) or (value.keys() != {"times"} and not is_numeric(made)):
        return value
    if value.keys() != {"times"} or not is_numeric(value["times"]):
        raise ValueError(f"{key} takes a value, or {{'times': a number}}; got {value!r}")
    if not is_numeric(made):
        raise ValueError(f"{key} is {made!r:.40}, which cannot be multiplied")
    if np.shape(value["times"]) not in ((), np.shape(made)):
        raise ValueError(f"{key} has the shape {np.shape(made)}, but is multiplied by {value!r}")
    return np.multiply(made, value["times"]).tolist()


def is_numeric(value: Any) -> bool:
    """Whether it is a number, or a regular array of them."""
    if not isinstance(value, int | float | list | tuple | np.ndarray | np.generic):
        return False
    try:
        return np.asarray(value).dtype.kind in "iuf"
    except ValueError:
        return False
