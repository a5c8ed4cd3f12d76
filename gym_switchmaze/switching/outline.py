"""What scoring needs to know of a `Switching` env, as `Settings` tells it of a maze."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from gym_switchmaze.scenario.schedule import Schedule

_KEEPING_RETURNS = (
    "Autoreset",
    "DetectorWrapper",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "TimeLimit",
)


@dataclass(frozen=True)
class Outline:
    name: str
    #: For each phase: text that tells it from other worlds, and the best expected return or None.
    worlds: tuple[str, ...]
    best_returns: tuple[float | None, ...]
    schedule: Schedule
    reward_threshold: float | None

    def has_floor(self, before: int, after: int) -> bool:
        return False

    def shortest_path(self, phase: int) -> int:
        return 0


def layers_of(env: gym.Env) -> Iterator[Any]:
    """An env's wrappers from the outside in, and then the env itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def keeps_returns(env: gym.Env, inner: gym.Env) -> bool:
    """Whether the wrappers from `env` down to `inner` are known to leave returns as they are."""
    while env is not inner:
        if type(env).__name__ not in _KEEPING_RETURNS and not isinstance(
            env, gym.ObservationWrapper
        ):
            return False
        env = env.env  # type: ignore[attr-defined]
    return True
