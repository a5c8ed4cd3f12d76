"""The changes that fit any env, since they act outside it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.phases import checked_action_map, is_numeric, resolved


class Disturbance(NamedTuple):
    action_map: tuple[int, ...] | None = None
    slip: float = 0.0
    sensor_noise: Any = 0.0
    reward_scale: float = 1.0

    @classmethod
    def checked(cls, changes: Mapping[str, Any], env: gym.Env) -> "Disturbance":
        asked = cls(**{key: resolved(key, changes[key], getattr(cls(), key)) for key in changes})
        return cls(
            None if asked.action_map is None else _action_map(asked.action_map, env.action_space),
            checks.real("slip", asked.slip, 0, 1),
            _deviations(asked.sensor_noise, env.observation_space),
            checks.real("reward_scale", asked.reward_scale),
        )

    def toward(self, later: "Disturbance", share: float) -> "Disturbance":
        numbers = zip(self[1:], later[1:], strict=True)
        return Disturbance(later.action_map, *(old + share * (new - old) for old, new in numbers))

    def mapped(self, action: Any, space: gym.Space) -> Any:
        """Action a becomes `action_map[a]`; in an array, component i goes to `action_map[i]`."""
        assert self.action_map is not None
        if not isinstance(space, spaces.Discrete):
            return np.asarray(action)[np.argsort(self.action_map)]
        if not space.contains(action):
            raise ValueError(f"the action {action!r} is not in {space}")
        return self.action_map[action - space.start]

    def blurred(self, obs: Any, space: Any, rng: np.random.Generator) -> Any:
        noisy = obs + self.sensor_noise * rng.standard_normal(space.shape)
        noisy = noisy if space.dtype.kind == "f" else noisy.round()
        return np.minimum(np.maximum(noisy, space.low), space.high).astype(space.dtype)


def _action_map(value: Any, space: Any) -> tuple[int, ...]:
    if isinstance(space, spaces.Discrete):
        return checked_action_map(value, range(space.start, space.start + space.n))
    if len(space.shape or ()) != 1:
        raise ValueError(f"action_map needs Discrete actions or a flat array of them, not {space}")
    places = checked_action_map(value, range(space.shape[0]))
    bounds = [getattr(space, name) for name in ("low", "high", "nvec") if hasattr(space, name)]
    if len({*places}) < len(places) or any((each[[*places]] != each).any() for each in bounds):
        raise ValueError(f"on {space}, action_map must swap components that have equal bounds")
    return places


def _deviations(value: Any, space: gym.Space) -> Any:
    if not is_numeric(value) or not (np.isfinite(value) & np.greater_equal(value, 0)).all():
        raise ValueError(f"sensor_noise takes standard deviations of at least 0, got {value!r}")
    if not np.any(value):
        return 0.0
    if not isinstance(space, spaces.Box):
        raise ValueError(f"sensor_noise needs Box observations, and the env has {space}")
    if np.shape(value) not in ((), space.shape):
        raise ValueError(
            f"sensor_noise takes one number, or the shape {space.shape}; got {value!r}"
        )
    return np.asarray(value, np.float64)
