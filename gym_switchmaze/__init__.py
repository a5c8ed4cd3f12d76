"""SwitchMaze's world. Importing this package registers its envs with Gymnasium."""

from gymnasium import register

from gym_switchmaze.changes import change_layout, drift_layouts
from gym_switchmaze.engine.events import Switch
from gym_switchmaze.env import SwitchMazeEnv
from gym_switchmaze.formats.readers import read_layout
from gym_switchmaze.generate import corridor_layout, random_layout
from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.movingai import read_problems
from gym_switchmaze.runtime.transition import Transition
from gym_switchmaze.scenario.named import SCENARIOS
from gym_switchmaze.scenario.settings import MAX_EPISODE_STEPS, Settings
from gym_switchmaze.switching import Switching

__all__ = [
    "MAX_EPISODE_STEPS",
    "SCENARIOS",
    "Layout",
    "Settings",
    "Switch",
    "SwitchMazeEnv",
    "Switching",
    "Transition",
    "change_layout",
    "corridor_layout",
    "drift_layouts",
    "random_layout",
    "read_layout",
    "read_problems",
]

register(
    "SwitchMaze-v0",
    entry_point="gym_switchmaze.env:SwitchMazeEnv",
    vector_entry_point="gym_switchmaze.vector:SwitchMazeVectorEnv",
    max_episode_steps=MAX_EPISODE_STEPS,
    # The env checks its own actions and call order, so these wrappers would only cost time.
    order_enforce=False,
    disable_env_checker=True,
)
register("SwitchBandit-v0", entry_point="gym_switchmaze.bandit:BanditEnv")
