"""PPO, A2C and DQN as agents of an experiment: settings in, one history out."""

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from gym_switchmaze import MAX_EPISODE_STEPS, Settings
from gym_switchmaze.runtime import checks
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.sb3.callback import DetectorCallback
from switchmaze_agents.sb3.vec_env import SwitchMazeVecEnv
from switchmaze_agents.training.plain_loop import run_limits
from switchmaze_detectors import AnyDetector, History

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "dqn": DQN}
#: Where these are silent, SB3's own defaults hold.
HYPERPARAMETERS: dict[str, dict[str, Any]] = {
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
    settings: Settings,
    detectors: Sequence[AnyDetector] = (),
    *,
    seed: int,
    episodes: int | None = None,
    steps: int | None = None,
    reaction: Reaction | None = None,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    stop_at: int | None = None,
    **hyperparameters: Any,
) -> History:
    """Train on `n_envs` copies with one clock, until they have done that many episodes or steps.

    The last step is taken by every copy, so a count can be passed by less than `n_envs`. SB3 seeds
    the global generators: a run is repeatable only while it has its process to itself. `stop_at`
    ends it after that many steps while schedules still go by `steps`, as a control's must.
    """
    check_hyperparameters(algorithm_name, hyperparameters, timed=steps is not None)
    seed = checks.seed(seed)
    episodes, last_step = run_limits(episodes, stop_at or steps)
    steps = run_limits(episodes, steps)[1]
    callback = DetectorCallback(detectors, reaction=reaction)
    keywords = settings.keywords() | {"max_episode_steps": max_episode_steps}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        model = _build(algorithm_name, hyperparameters, keywords, seed, steps)
        model.learn(steps, [callback, _Stop(callback, episodes, last_step)])
    finally:
        torch.set_num_threads(threads)
    history = callback.history
    assert isinstance(history, History)  # the clock is shared
    history.seed = seed
    history.maze = settings
    return history


def check_hyperparameters(
    algorithm_name: str, hyperparameters: Mapping[str, Any], timed: bool = True
) -> None:
    """Raise a ValueError for an unknown algorithm or hyperparameter, or a value SB3 refuses.

    `timed` says whether the run's length in steps is known, which a schedule needs.
    """
    algorithm = ALGORITHMS[checks.one_of("the algorithm", algorithm_name, ALGORITHMS)]
    names = {*HYPERPARAMETERS[algorithm_name], *inspect.signature(algorithm).parameters}
    allowed = sorted(name for name in names if name not in _RESERVED and name[0] != "_")
    for name in hyperparameters:
        checks.one_of(f"a hyperparameter of {algorithm_name}", name, allowed)
        if not timed and name in _SCHEDULES and callable(hyperparameters[name]):
            raise ValueError(
                f"{name} is a schedule, which goes by the share of the steps that is left, so give "
                "the run's length in `steps` and not only in `episodes`"
            )
    try:
        _build(algorithm_name, hyperparameters, {}, None, checks.LARGEST)
    except (AssertionError, TypeError, ValueError) as error:
        raise ValueError(f"{algorithm_name} refuses {dict(hyperparameters)}: {error}") from error


def _build(
    name: str,
    hyperparameters: Mapping[str, Any],
    env_keywords: dict[str, Any],
    seed: int | None,
    steps: int,
) -> BaseAlgorithm:
    # SB3 writes into the `policy_kwargs` that it is given.
    values = {"device": "cpu", **HYPERPARAMETERS[name], **deepcopy(dict(hyperparameters))}
    if isinstance(values.get("train_freq"), list):  # TOML has no tuples
        values["train_freq"] = tuple(values["train_freq"])
    env = SwitchMazeVecEnv(checks.whole("n_envs", values.pop("n_envs"), 1), **env_keywords)
    if "exploration_steps" in values:
        exploring = checks.whole("exploration_steps", values.pop("exploration_steps"), 1)
        values["exploration_fraction"] = exploring / steps
    # NumPy's global generator takes only 32 bits.
    model = ALGORITHMS[name]("MlpPolicy", env, seed=seed and seed % 2**32, **values)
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
