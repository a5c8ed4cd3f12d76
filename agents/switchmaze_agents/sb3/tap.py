"""Reads a VecEnv's transitions before VecNormalize or VecFrameStack alters them.

A callback is shown only the altered terminal observation, and clipping makes normalisation
irreversible. One more wrapper would break `sync_envs_normalization`, which needs the training and
evaluation envs wrapped alike. So the tap stands in for three methods of the env beneath them.
"""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array


class VectorStep:
    """One step of every copy. Between a policy's calls, lists cost less than small arrays."""

    def __init__(
        self,
        obs: Any,
        actions: Array,
        new_obs: Any,
        rewards: Array,
        dones: Array,
        infos: list[dict[str, Any]],
    ) -> None:
        self.obs, self.actions, self.infos = obs, actions, infos
        #: Where an episode ended, this holds the first observation of the next.
        self.new_obs = new_obs
        self.rewards: list[float] = rewards.tolist()
        #: For each copy whose episode ended: its last observation, and whether it was cut short.
        self.endings: dict[int, tuple[Any, bool]] = {}
        for lane in dones.nonzero()[0].tolist():
            last_obs = infos[lane]["terminal_observation"]
            last_obs = last_obs.copy() if hasattr(last_obs, "copy") else last_obs
            self.endings[lane] = last_obs, bool(infos[lane].get("TimeLimit.truncated"))

    def transition(self, lane: int) -> Transition:
        obs, action, reward = row(self.obs, lane), self.actions[lane], self.rewards[lane]
        if lane not in self.endings:
            return Transition(obs, action, reward, row(self.new_obs, lane), False, False)
        last_obs, truncated = self.endings[lane]
        return Transition(obs, action, reward, last_obs, not truncated, truncated)


class Tap:
    step: VectorStep

    def __init__(self, env: VecEnv, obs: Any) -> None:
        self.env = env
        #: How many steps and resets it has seen, which shows whether any came between two visits.
        self.calls = 0
        self._obs = obs
        vars(env).update(
            _tap=self, reset=self._reset, step_async=self._step_async, step_wait=self._step_wait
        )

    @classmethod
    def on(cls, model: BaseAlgorithm) -> "Tap":
        """The tap on a model's env, made if there is none. The env must have been reset."""
        layer: Any = model.get_env()
        lowest = None
        env = layer
        while isinstance(layer, VecEnvWrapper):
            if isinstance(layer, VecNormalize | VecFrameStack):
                lowest, env = layer, layer.venv
            layer = layer.venv
        if "_tap" in vars(env):
            return env._tap
        if isinstance(lowest, VecNormalize):
            return cls(env, lowest.get_original_obs())
        return cls(env, model._last_obs if lowest is None else _newest_frame(lowest.stacked_obs))

    def _reset(self) -> Any:
        self._obs = type(self.env).reset(self.env)
        self.calls += 1
        return self._obs

    def _step_async(self, actions: Array) -> None:
        self._actions = actions
        type(self.env).step_async(self.env, actions)

    def _step_wait(self) -> Any:
        result = type(self.env).step_wait(self.env)
        self.step = VectorStep(self._obs, self._actions, *result)
        self._obs = result[0]
        self.calls += 1
        return result


def row(batch: Any, lane: int) -> Any:
    """One copy's observation."""
    if isinstance(batch, dict):
        return {key: part[lane] for key, part in batch.items()}
    return batch[lane]


def _newest_frame(stack: Any) -> Any:
    if hasattr(stack, "sub_stacked_observations"):
        return {key: _newest_frame(part) for key, part in stack.sub_stacked_observations.items()}
    return np.split(stack.stacked_obs, stack.n_stack, stack.stack_dimension)[-1].copy()
