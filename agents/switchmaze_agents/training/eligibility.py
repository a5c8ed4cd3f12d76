"""Which envs and parts compiled code runs just as their Python methods would."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

from gym_switchmaze import Settings, SwitchMazeEnv
from gym_switchmaze.engine.observations import observation_space
from gym_switchmaze.runtime.compiler import is_ours
from switchmaze_agents.agent import Agent
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_detectors import Detector

#: Python's methods refuse weights that overflow, which takes a number larger than this.
_TAME = 1e50
# The methods that a sprint goes around, as they were before anyone could patch them.
_BYPASSED = {
    kind: {name: getattr(kind, name) for name in names}
    for kind, names in (
        (TimeLimit, ("step", "reset")),
        (SwitchMazeEnv, ("step", "reset")),
        (Agent, ("act", "learn")),
        (Detector, ("update",)),
        (Reaction, ("update",)),
    )
}
# What a part has once it does some of each step in Python, after another world or an old file.
_PYTHON_HELPERS = "_dynamics", "_continuous", "_inherited"


def why_not_compiled(
    maze: Settings, agent: object, detectors: Sequence[object], reaction: object
) -> str | None:
    """None if the compiled loop gives the same results as `train` for these parts."""
    methods = [(agent, Agent, "act"), (agent, Agent, "learn")]
    methods += [(detector, Detector, "update") for detector in detectors]  # type: ignore[misc]
    methods += [(reaction, Reaction, "update")] if reaction else []  # type: ignore[list-item]
    for part, base, method in methods:
        if getattr(type(part), method, None) is not getattr(base, method):
            return f"{type(part).__name__}.{method} is not a compiled rule"
    assert isinstance(agent, Agent)
    if maze.observation not in agent.compiled_observations:
        return f"{agent.name} is not compiled for the {maze.observation} observation"
    spaces = observation_space(maze), gym.spaces.Discrete(4)
    if (agent.observation_space, agent.action_space) != spaces:
        return "the agent was made for other observations or actions than the maze's"
    return None


def can_sprint(env: Any, parts: Sequence[Any]) -> bool:
    """Whether this is a `gym.make` maze with built-in parts, and nothing in them is overridden."""
    maze = env.env if type(env) is TimeLimit else env
    if type(maze) is not SwitchMazeEnv or maze.render_mode == "human":
        return False
    if not all(is_ours(type(part)) for part in parts):
        return False
    if not all(map(_is_unaltered, (env, maze, *parts))):
        return False
    if any(getattr(part, name, None) for part in parts for name in _PYTHON_HELPERS):
        return False
    numbers = [value for part in parts for value in part.settings.values()]
    numbers += [value for phase in maze.settings.phase_values for value in phase]
    numbers.append(float(np.abs(parts[0]._steps.weights).max()))
    return all(abs(value) < _TAME for value in numbers if isinstance(value, float))


def _is_unaltered(layer: Any) -> bool:
    kind = type(layer)
    methods = next((_BYPASSED[base] for base in kind.__mro__ if base in _BYPASSED), None)
    return (
        methods is not None
        and all(getattr(kind, name) is method for name, method in methods.items())
        and not any(callable(getattr(kind, name, None)) for name in vars(layer))
    )
