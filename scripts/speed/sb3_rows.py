"""The Stable-Baselines3 rows of the speed table."""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from switchmaze_agents.sb3 import DetectorCallback, make_vec_env
from switchmaze_detectors import Auto
from timing import Comparison, best_seconds

REPEATS = 7
ENV_STEPS = 50_000
PPO_STEPS = 40 * 2048  # long enough to learn the maze
CARTPOLE_STEPS = 20 * 2048


def rows() -> list[Comparison]:
    """Each row: what is measured, our steps a second, the peer, and its steps a second."""
    torch.set_num_threads(1)
    return [_vec_env_row(16), _vec_env_row(256), _callback_row(), _cartpole_row()]


def _vec_env_row(count: int) -> Comparison:
    actions = np.random.default_rng(0).integers(4, size=(ENV_STEPS // count, count))

    def run(env: VecEnv) -> None:
        env.reset()
        for batch in actions:
            env.step(batch)

    lakes = DummyVecEnv([partial(gym.make, "FrozenLake-v1")] * count)
    mazes = make_vec_env(count, seed=0)
    lakes.seed(0)
    ours, peer = _best_rates(actions.size, partial(run, mazes), partial(run, lakes))
    return f"SB3 VecEnv, {count} copies", ours, "DummyVecEnv of FrozenLake", peer


def _callback_row() -> Comparison:
    def run(watched: bool) -> None:
        env = make_vec_env(16, clock="steps", switch_at=[PPO_STEPS // 2])
        model = PPO("MlpPolicy", env, n_steps=128, batch_size=512, n_epochs=4, seed=0, device="cpu")
        model.set_logger(Logger(None, []))
        model.learn(PPO_STEPS, DetectorCallback([Auto()]) if watched else None)

    ours, peer = _best_rates(PPO_STEPS, partial(run, True), partial(run, False))
    return "PPO with DetectorCallback([Auto()]), 16 copies", ours, "PPO alone", peer


def _cartpole_row() -> Comparison:
    def run(watched: bool) -> None:
        model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
        model.set_logger(Logger(None, []))
        model.learn(CARTPOLE_STEPS, DetectorCallback([Auto()]) if watched else None)

    seconds = best_seconds(partial(run, True), partial(run, False), repeats=1)
    ours, peer = (CARTPOLE_STEPS / each for each in seconds)
    return "PPO with DetectorCallback([Auto()]), on CartPole", ours, "PPO alone", peer


def _best_rates(steps: int, *runs: Callable[[], None]) -> list[float]:
    return [steps / seconds for seconds in best_seconds(*runs, repeats=REPEATS)]
