"""Copies of any changing env for Stable-Baselines3, on one clock."""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from gym_switchmaze import Switching
from gym_switchmaze.switching.wrapper import share_clock


def copies_of(make: Callable[[], gym.Env], count: int, shared_clock: bool = True) -> DummyVecEnv:
    envs = [make() for _ in range(count)]
    if shared_clock and count > 1:
        share_clock([env for env in envs if isinstance(env, Switching)])
    return DummyVecEnv([partial(_monitored, env) for env in envs])


def _monitored(env: gym.Env) -> gym.Env:
    """SB3's policies take neither tuples nor nested dicts."""
    space = env.observation_space
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    nested = any(isinstance(part, spaces.Tuple | spaces.Dict) for part in parts)
    return Monitor(gym.wrappers.FlattenObservation(env) if nested else env)
