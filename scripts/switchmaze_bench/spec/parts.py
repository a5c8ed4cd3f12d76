"""From the names in an experiment file to agents, detectors and reactions."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_switchmaze.runtime import checks
from switchmaze_agents import AGENTS, REACTIONS, PolicySearch, QLearning
from switchmaze_agents.reactions.reaction import checked_reaction
from switchmaze_agents.spaces import is_binary, state_count
from switchmaze_detectors import DETECTORS
from switchmaze_detectors.river_adapter import River, river_class

SB3_AGENTS = ("ppo", "a2c", "dqn", "sac", "td3")
#: Stands for whichever of the simple learners takes the env's spaces.
LEARNER = "learner"
NO_REACTION = "none"
RIVER = "river:"
Spaces = tuple[gym.Space, gym.Space]


@dataclass(frozen=True)
class Choice:
    """One agent, detector or reaction with one set of parameters."""

    label: str
    #: The label that it shares with the other points of its parameter grid.
    family: str
    #: A built-in name, `river:Class`, `module:Class`, or from Python a class.
    name: Any
    parameters: dict[str, Any]
    #: Where the experiment file is, and so where its modules are.
    folder: Path
    #: For an agent: the observation kind that it takes in place of the scenario's.
    observation: str | None = None

    def agent(self, spaces: Spaces, seed: int) -> Any:
        observations, actions = spaces
        countable = state_count(observations) or is_binary(observations)
        tabular = countable and isinstance(actions, gym.spaces.Discrete)
        plain = {PolicySearch.name: PolicySearch, LEARNER: QLearning if tabular else PolicySearch}
        return self._build(self._class("agent", AGENTS | plain, *SB3_AGENTS), seed, *spaces)

    def detector(self, seed: int) -> Any:
        if not str(self.name).startswith(RIVER):
            return self._build(self._class("detector", DETECTORS, f"{RIVER}Class"), seed)
        kind = river_class(self.name.removeprefix(RIVER))
        ours = inspect.signature(River).parameters
        return River(
            _construct(kind, (), {k: v for k, v in self.parameters.items() if k not in ours}, seed),
            **{key: value for key, value in self.parameters.items() if key in ours},
        )

    def reaction(self, seed: int) -> Any:
        if self.name != NO_REACTION:
            kind = self._class("reaction", REACTIONS, NO_REACTION)
            return checked_reaction(self._build(kind, seed))
        for key in self.parameters:
            raise ValueError(f"unknown parameter {key!r}; {NO_REACTION} takes none")
        return None

    def _build(self, kind: type, seed: int, *arguments: Any) -> Any:
        return _construct(kind, arguments, self.parameters, seed)

    def _class(self, role: str, built_in: dict[str, Any], *others: str) -> type:
        if isinstance(self.name, type):
            return self.name
        module_name, colon, class_name = self.name.partition(":")
        if not colon:
            allowed = [*built_in, *others, "module:Class"]
            return built_in[checks.one_of(f"the {role}'s name", self.name, allowed)]
        module = import_beside(module_name, self.folder)
        if not hasattr(module, class_name):
            raise ValueError(f"the module {module_name} has no class {class_name!r}")
        return getattr(module, class_name)


def _construct(
    kind: type, arguments: tuple[Any, ...], parameters: dict[str, Any], seed: int
) -> Any:
    """Call a class, with the run's seed if it takes one."""
    signature = inspect.signature(kind).parameters
    named = [name for name, each in signature.items() if each.kind != each.VAR_KEYWORD]
    takes_anything = len(named) < len(signature)
    allowed = [name for name in named[len(arguments) :] if name != "seed"]
    for key in parameters:
        if key == "seed":
            raise ValueError("seed is set for each run, from the experiment's own `seed`")
        if key not in allowed and not takes_anything:
            raise ValueError(f"unknown parameter {key!r}; it takes {', '.join(allowed) or 'none'}")
    # Each run gets its own copy, since a part may write to a setting that is a dict or an array.
    return kind(
        *arguments, **deepcopy(parameters), **({"seed": seed} if "seed" in signature else {})
    )


def import_beside(name: str, folder: Path) -> Any:
    """A module beside the experiment file, or else an installed one."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    path = folder / f"{name}.py"
    if not path.is_file():
        return importlib.import_module(name)
    # Workers outlive an experiment: name the module by its place and text, so none goes stale.
    unique = f"{name}_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]}"
    if unique not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(unique, path)
        sys.modules[unique] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[unique])
        except BaseException:
            del sys.modules[unique]
            raise
    return sys.modules[unique]
