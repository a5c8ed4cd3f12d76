"""One step of experience: all that agents and detectors learn from."""

from typing import Any, NamedTuple


class Transition(NamedTuple):
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool
