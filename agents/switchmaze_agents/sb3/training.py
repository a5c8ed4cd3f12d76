"""Stable-Baselines3's algorithms as agents of an experiment: settings in, one history out."""

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise

from gym_switchmaze import MAX_EPISODE_STEPS, Settings
from gym_switchmaze.runtime import checks
from gym_switchmaze.switching.recipe import EnvRecipe
from switchmaze_agents.reactions.reaction import AnyReaction
from switchmaze_agents.sb3.callback import DetectorCallback
from switchmaze_agents.sb3.other_envs import copies_of
from switchmaze_agents.sb3.vec_env import SwitchMazeVecEnv
from switchmaze_agents.training.plain_loop import run_limits
from switchmaze_detectors import AnyDetector, History

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "dqn": DQN, "sac": SAC, "td3": TD3}
#: Where these are silent, SB3's own defaults hold. Its TD3 would explore with no noise at all.
HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "dqn": {"exploration_steps": 10_000},
    "td3": {"action_noise": 0.1},
}
ON_THE_MAZE: dict[str, dict[str, Any]] = {
    "ppo": {"n_envs": 16, "n_steps": 128, "batch_size": 512, "n_epochs": 4},
    "a2c": {"n_envs": 16},
    "dqn": {
        "n_envs": 16,
        "learning_rate": 1e-3,
        "gamma": 0.9,
        "train_freq": 1,
        "batch_size": 128,
        "buffer_size": 50_000,
        "target_update_interval": 1000,
        "exploration_steps": 50_000,
        "exploration_final_eps": 0.1,
    },
}
# Set here, or made meaningless by the silent logger or by a run of unknown length.
_RESERVED = ("policy", "env", "seed", "verbose", "tensorboard_log", "exploration_fraction")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")


def train_sb3(
    algorithm_name: str,
    settings: Settings | EnvRecipe,
    detectors: Sequence[AnyDetector] = (),
    *,
    seed: int,
    episodes: int | None = None,
    steps: int | None = None,
    reaction: AnyReaction | None = None,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    stop_at: int | None = None,
    **hyperparameters: Any,
) -> History:
    """Train on `n_envs` copies with one clock, until they have done that many episodes or steps.

    The last step is taken by every copy, so a count can be passed by less than `n_envs`. SB3 seeds
    the global generators: a run is repeatable only while it has its process to itself. `stop_at`
    ends it after that many steps while schedules still go by `steps`, as a control's must.
    """
    _check_names(algorithm_name, hyperparameters, timed=steps is not None)
    seed = checks.seed(seed)
    episodes, last_step = run_limits(episodes, stop_at or steps)
    steps = run_limits(episodes, steps)[1]
    callback = DetectorCallback(detectors, reaction=reaction)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        model = _build(algorithm_name, hyperparameters, settings, max_episode_steps, seed, steps)
        model.learn(steps, [callback, _Stop(callback, episodes, last_step)])
        model.env.close()  # type: ignore[union-attr]
    finally:
        torch.set_num_threads(threads)
    history = callback.history
    assert isinstance(history, History)  # the clock is shared
    history.seed = seed
    if isinstance(settings, Settings):
        history.maze = settings
    return history


def check_hyperparameters(
    algorithm_name: str,
    hyperparameters: Mapping[str, Any],
    timed: bool = True,
    settings: Settings | EnvRecipe | None = None,
) -> None:
    """Raise a ValueError for an unknown algorithm or hyperparameter, or a value SB3 refuses.

    `timed` says whether the run's length in steps is known, which a schedule needs. `settings` is
    the env, by default the maze.
    """
    _check_names(algorithm_name, hyperparameters, timed)
    _build(algorithm_name, hyperparameters, settings or Settings.of(), None, None, checks.LARGEST)


def _check_names(algorithm_name: str, hyperparameters: Mapping[str, Any], timed: bool) -> None:
    algorithm = ALGORITHMS[checks.one_of("the algorithm", algorithm_name, ALGORITHMS)]
    ours = "n_envs", *HYPERPARAMETERS.get(algorithm_name, ())
    names = {*ours, *inspect.signature(algorithm).parameters}
    allowed = sorted(name for name in names if name not in _RESERVED and name[0] != "_")
    for name in hyperparameters:
        checks.one_of(f"a hyperparameter of {algorithm_name}", name, allowed)
        if not timed and name in _SCHEDULES and callable(hyperparameters[name]):
            raise ValueError(
                f"{name} is a schedule, which goes by the share of the steps that is left, so give "
                "the run's length in `steps` and not only in `episodes`"
            )


def _build(
    name: str,
    hyperparameters: Mapping[str, Any],
    settings: Settings | EnvRecipe,
    max_episode_steps: int | None,
    seed: int | None,
    steps: int,
) -> BaseAlgorithm:
    defaults = (ON_THE_MAZE if isinstance(settings, Settings) else HYPERPARAMETERS).get(name, {})
    # SB3 writes into the `policy_kwargs` that it is given.
    values = {"device": "cpu", "n_envs": 1, **defaults, **deepcopy(dict(hyperparameters))}
    if isinstance(values.get("train_freq"), list):  # TOML has no tuples
        values["train_freq"] = tuple(values["train_freq"])
    count = checks.whole("n_envs", values.pop("n_envs"), 1)
    env: Any
    if isinstance(settings, Settings):
        env = SwitchMazeVecEnv(count, **settings.keywords(), max_episode_steps=max_episode_steps)
    elif count > 1 and not settings.phases:
        raise ValueError("copies of an env without phases share no clock, so n_envs must be 1")
    else:
        env = copies_of(settings.make, count)
    if "exploration_steps" in values:
        exploring = checks.whole("exploration_steps", values.pop("exploration_steps"), 1)
        values["exploration_fraction"] = exploring / steps
    if isinstance(values.get("action_noise"), int | float):
        zeros = np.zeros(env.action_space.shape)
        values["action_noise"] = NormalActionNoise(zeros, zeros + values["action_noise"])
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    try:
        # NumPy's global generator takes only 32 bits.
        model = ALGORITHMS[name](policy, env, seed=seed and seed % 2**32, **values)
    except (AssertionError, NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(
            f"{name} refuses {dict(hyperparameters) or 'this env'}: {error}"
        ) from error
    model.set_logger(Logger(None, []))  # the default makes a temporary folder for each run
    if seed is not None:
        env.seed(seed)
    return model


class _Stop(BaseCallback):
    def __init__(self, counter: DetectorCallback, episodes: int, steps: int) -> None:
        super().__init__()
        self._counter, self._episodes, self._steps = counter, episodes, steps

    def _on_step(self) -> bool:
        return self._counter.episodes < self._episodes and self.num_timesteps < self._steps
