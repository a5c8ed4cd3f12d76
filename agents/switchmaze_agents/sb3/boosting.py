"""Raises a model's learning and exploration for a while, leaving no trace in what it saves."""

import math
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.noise import ActionNoise

from gym_switchmaze.runtime import checks

#: A boost takes no learning rate past this. Adam's steps are in the weights' own units.
MOST_LEARNING_RATE = 3e-3


class Booster:
    """Changes settings only between rollouts, when no callback can save the model."""

    def __init__(self, model: Any) -> None:
        self._model, self._usual = model, dict[str, Any]()
        self._learning, self._exploration = 1.0, 0.0

    def set(self, learning: float, exploration: float) -> None:
        self._learning = checks.real("learning", learning, 0)
        self._exploration = checks.real("exploration", exploration, 0, 1)
        # DQN reads this one on every step, and builds it anew on loading.
        if (schedule := getattr(self._model, "exploration_schedule", None)) is not None:
            usual = schedule.usual if isinstance(schedule, _Raised) else schedule
            self._model.exploration_schedule = _Raised(usual, exploration) if exploration else usual

    def before_update(self) -> None:
        model, learning, exploration = self._model, self._learning, self._exploration
        boosted: dict[str, Any] = {}
        if learning != 1:
            boosted["lr_schedule"] = partial(_boosted_rate, model.lr_schedule, learning)
            if hasattr(model, "n_epochs"):
                boosted["n_epochs"] = max(round(model.n_epochs * math.sqrt(learning)), 1)
        if exploration and hasattr(model, "replay_buffer"):
            if isinstance(model.action_space, spaces.Box):  # the next rollout is handed this noise
                shape = model.n_envs, *model.action_space.shape
                boosted["action_noise"] = _Noisier(model.action_noise, exploration, shape)
        elif exploration:
            boosted["ent_coef"] = model.ent_coef + exploration
        self._usual = {name: getattr(model, name) for name in boosted}
        vars(self._model).update(boosted)

    def after_update(self) -> None:
        vars(self._model).update(self._usual)
        self._usual = {}


def _boosted_rate(usual: Any, learning: float, progress_remaining: float) -> float:
    rate = usual(progress_remaining)
    return min(learning * rate, max(rate, MOST_LEARNING_RATE))


class _Raised:
    def __init__(self, usual: Any, exploration: float) -> None:
        self.usual, self.exploration = usual, exploration

    def __call__(self, progress_remaining: float) -> float:
        epsilon = self.usual(progress_remaining)
        return epsilon + (1 - epsilon) * self.exploration


class _Noisier(ActionNoise):
    def __init__(self, usual: Any, deviation: float, shape: tuple[int, ...]) -> None:
        self._usual, self._deviation, self._shape = usual, deviation, shape

    def __call__(self) -> np.ndarray:
        # SB3's own noise draws from the global generator too, which it seeds.
        noise = np.random.normal(0, self._deviation, self._shape).astype(np.float32)
        return noise if self._usual is None else noise + self._usual()

    def reset(self, **copies: Any) -> None:
        if self._usual is not None:
            self._usual.reset(**copies)
