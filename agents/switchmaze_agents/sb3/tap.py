"""Reads a VecEnv's transitions before VecNormalize or VecFrameStack alters them.

A callback is shown only the altered terminal observation, and clipping makes normalisation
irreversible. One more wrapper would break `sync_envs_normalization`, which needs the training and
evaluation envs wrapped alike. So the tap stands in for three methods of the env beneath them.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
)

from gym_switchmaze import SwitchMazeEnv
from gym_switchmaze.engine.copies import QUIET
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.symbols import owned
from gym_switchmaze.scenario.settings import DEFAULTS, cannot_set
from switchmaze_agents.sb3.vec_env import SwitchMazeVecEnv
from switchmaze_detectors.watching.feeds import Ending, VectorStep
from switchmaze_detectors.watching.truth import Source


class Tap:
    step: VectorStep

    def __init__(self, env: VecEnv, obs: Any) -> None:
        self.env, self._core = env, env.unwrapped
        #: How many steps and resets it has seen, which shows whether any came between two visits.
        self.calls = 0
        self._obs = owned(obs)
        #: Our own copies of the maze, if nothing stands between them and the tap.
        self.copies = env.copies if isinstance(env, SwitchMazeVecEnv) else None
        self._status: Any = self.copies and self.copies.batch.status.data
        for each in env.unwrapped.envs if isinstance(env.unwrapped, DummyVecEnv) else ():
            vars(each).update(step=partial(_step_owning_the_last_obs, each.step))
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

    def sources(self) -> list[Source]:
        """Where each copy's truth comes from, as of now."""
        core = self._core
        if isinstance(core, DummyVecEnv):
            return [Source.of(each) for each in core.envs]

        @cache
        def column(name: str) -> list[Any]:
            # Asking a SubprocVecEnv for an attribute that it lacks would kill its worker.
            return core.get_attr(name) if core.has_attr(name) else [None] * core.num_envs

        def read(lane: int, name: str) -> Any:
            return column(name)[lane]

        return [Source(partial(read, lane)) for lane in range(core.num_envs)]

    def check_no_setting_was_lost(self) -> None:
        """SB3's `set_attr` assigns to the outermost wrapper, where the maze never sees it."""
        for each in self._core.envs if isinstance(self._core, DummyVecEnv) else ():
            if isinstance(each.unwrapped, SwitchMazeEnv) and type(each) in (Monitor, TimeLimit):
                for name in vars(each).keys() & DEFAULTS.keys():
                    raise AttributeError(cannot_set(name))

    def _reset(self) -> Any:
        obs = type(self.env).reset(self.env)
        self._obs = owned(obs)
        self.calls += 1
        return obs

    def _step_async(self, actions: Array) -> None:
        self._actions = actions
        type(self.env).step_async(self.env, actions)

    def _step_wait(self) -> Any:
        result = obs, rewards, dones, infos = type(self.env).step_wait(self.env)
        endings = {}
        for lane in dones.nonzero()[0].tolist():
            last_obs = owned(infos[lane]["terminal_observation"])
            truncated = bool(infos[lane].get("TimeLimit.truncated"))
            reset_info = self._core.reset_infos[lane]
            endings[lane] = Ending(last_obs, not truncated, truncated, reset_info)
        before, self._obs = self._obs, obs if self._status else owned(obs)
        quiet = bool(self._status) and self._status[0] == QUIET
        self.step = VectorStep(
            before, self._actions, rewards.tolist(), self._obs, infos, endings, quiet
        )
        self.calls += 1
        return result


def _step_owning_the_last_obs(step: Any, action: Any) -> Any:
    """DummyVecEnv resets before it copies, which overwrites an observation kept in one buffer."""
    obs, reward, terminated, truncated, info = step(action)
    return owned(obs) if terminated or truncated else obs, reward, terminated, truncated, info


def _newest_frame(stack: Any) -> Any:
    if hasattr(stack, "sub_stacked_observations"):
        return {key: _newest_frame(part) for key, part in stack.sub_stacked_observations.items()}
    return np.split(stack.stacked_obs, stack.n_stack, stack.stack_dimension)[-1].copy()
