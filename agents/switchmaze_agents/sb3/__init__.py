"""Stable-Baselines3 on the maze, and our detectors on any Stable-Baselines3 run."""

from gym_switchmaze.runtime import checks

checks.import_extra("stable_baselines3", "sb3")

from switchmaze_agents.sb3.callback import DetectorCallback  # noqa: E402
from switchmaze_agents.sb3.evaluation import make_eval_env  # noqa: E402
from switchmaze_agents.sb3.training import check_hyperparameters, train_sb3  # noqa: E402
from switchmaze_agents.sb3.vec_env import SwitchMazeVecEnv, make_vec_env  # noqa: E402

__all__ = [
    "DetectorCallback",
    "SwitchMazeVecEnv",
    "check_hyperparameters",
    "make_eval_env",
    "make_vec_env",
    "train_sb3",
]
