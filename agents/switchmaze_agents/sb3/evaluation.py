"""An evaluation env that follows the training maze and moves no clock."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from gym_switchmaze import MAX_EPISODE_STEPS
from gym_switchmaze.runtime import checks
from switchmaze_agents.sb3.vec_env import ENV_IDS, SwitchMazeVecEnv


def make_eval_env(
    training_env: VecEnv | gym.Env,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    max_episode_steps: int = MAX_EPISODE_STEPS,
) -> VecEnv:
    """A maze with no schedule, which at every reset takes the phase that `training_env` is in."""
    try:
        keywords = _read(training_env, "settings").keywords()
    except AttributeError as error:
        raise TypeError(f"make_eval_env follows a SwitchMaze env; got {training_env!r}") from error
    keywords |= {"switch_at": (), "switch_every": None, "switch_rate": None, "ramp": 0}
    keywords["max_episode_steps"] = max_episode_steps
    phase = partial(_read, training_env, "phase")
    # EvalCallback warns unless both envs are of one kind.
    if isinstance(training_env.unwrapped, SwitchMazeVecEnv):
        native = SwitchMazeVecEnv(n_envs, seed, **keywords)
        native.phase_to_follow = phase
        return native

    def build() -> gym.Env:
        return Monitor(_Follow(gym.make(ENV_IDS[0], **keywords), phase))

    env = DummyVecEnv([build] * checks.whole("n_envs", n_envs, 1))
    if seed is not None:
        env.seed(seed)
    return env


class _Follow(gym.Wrapper):
    def __init__(self, env: gym.Env, phase: Callable[[], int]) -> None:
        super().__init__(env)
        self._phase = phase

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**keywords)
        maze: Any = self.unwrapped
        maze.switch(self._phase())
        return self.env.reset()


def _read(env: VecEnv | gym.Env, name: str) -> Any:
    core = env.unwrapped
    if isinstance(core, SwitchMazeVecEnv) or not isinstance(core, VecEnv):
        return getattr(core, name)
    # Asking a SubprocVecEnv for an attribute that it lacks would kill its worker.
    if not core.has_attr(name):
        raise AttributeError(name)
    return core.get_attr(name, 0)[0]
