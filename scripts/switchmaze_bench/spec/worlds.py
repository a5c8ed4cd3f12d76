"""A scenario's world: the maze's settings, or the recipe of another env."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze import Settings
from gym_switchmaze.engine.observations import observation_space
from gym_switchmaze.formats.legend import Legend
from gym_switchmaze.formats.readers import is_path
from gym_switchmaze.scenario.phases import listed_phases
from gym_switchmaze.scenario.schedule import SCHEDULE_KEYS, TIMING, Schedule
from gym_switchmaze.scenario.settings import DEFAULTS
from gym_switchmaze.switching.recipe import EnvRecipe
from switchmaze_bench.spec.parts import Spaces, import_beside

World = Settings | EnvRecipe
ENV_KEYS = "env", "env_keywords"
_MAZE_IDS = "SwitchMaze-v0", "gym_switchmaze:SwitchMaze-v0"


def as_maze_table(table: dict[str, Any]) -> dict[str, Any]:
    """A table that names the maze by its id, in the maze's own terms."""
    if table.get("env") not in _MAZE_IDS:
        return table
    own = {key: value for key, value in table.items() if key not in ENV_KEYS}
    return {"scenario": DEFAULTS["scenario"], **table.get("env_keywords", {}), **own}


def world_of(table: dict[str, Any], folder: Path) -> World:
    """From a table's keys. Paths and modules are relative to the `folder`."""
    keywords = {key: value for key, value in table.items() if key in DEFAULTS}
    if "env" in table:
        return _recipe(table, keywords, folder)
    if "env_keywords" in table:
        raise ValueError("env_keywords needs `env`; the maze's keywords stand in the table itself")
    if isinstance(keywords.get("layouts"), list):
        legend = Legend(keywords.get("legend"))
        keywords["layouts"] = [_beside(folder, each, legend) for each in keywords["layouts"]]
    return Settings.of(**keywords)


def spaces_of(world: World) -> Spaces:
    if isinstance(world, Settings):
        return observation_space(world), gym.spaces.Discrete(4)
    with world.make() as env:
        spaces = env.observation_space, env.action_space
    return spaces


def has_control(world: World) -> bool:
    """An env that changes on its own cannot be told not to."""
    return isinstance(world, Settings) or bool(world.phases)


def described(world: World) -> dict[str, Any]:
    """As JSON values, without the layouts."""
    if isinstance(world, Settings):
        keywords = {key: value for key, value in world.keywords().items() if key != "layouts"}
    else:
        keywords = {"env": getattr(world.env, "id", world.env), "env_keywords": world.env_keywords}
        keywords |= {"phases": world.phases, **world.schedule.keywords()}
    return json.loads(json.dumps(keywords, default=_as_json))


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return getattr(value, "__qualname__", None) or repr(value)


def _recipe(table: dict[str, Any], keywords: dict[str, Any], folder: Path) -> EnvRecipe:
    name, own = table["env"], table.get("env_keywords", {})
    if not isinstance(name, str) or not isinstance(own, dict):
        raise ValueError("env is an id, such as CartPole-v1, and env_keywords a table")
    for key in keywords.keys() - {"phases", *SCHEDULE_KEYS}:
        raise ValueError(f"{key} is a keyword of the maze; for {name}, use env_keywords or phases")
    phases = listed_phases(keywords.pop("phases")) if "phases" in keywords else []
    if keywords and not phases:
        raise ValueError(f"{next(iter(keywords))} needs phases to move through")
    if len(phases) > 1 and not keywords.keys() & TIMING:
        raise ValueError(f"say when the phases change, with one of {', '.join(TIMING)}")
    if "max_episode_steps" in table:
        own = own | {"max_episode_steps": table["max_episode_steps"]}
    module, _, plain = name.rpartition(":")
    return EnvRecipe(
        plain if module else gym.registry.get(plain, plain),  # a worker may not have registered it
        own,
        phases,
        Schedule.checked(**keywords),
        partial(import_beside, module, folder) if module else None,
    )


def _beside(folder: Path, source: Any, legend: Legend) -> Any:
    """A layout's path is relative to the experiment file. Drawn layouts pass through."""
    if isinstance(source, str) and is_path(source, legend):
        return folder / Path(source).expanduser()
    return source
