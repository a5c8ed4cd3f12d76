"""An experiment, read and checked whole before any work starts."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gym_switchmaze import Settings, Transition
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.checks import at
from gym_switchmaze.scenario.settings import OBSERVATIONS
from switchmaze_agents import Reaction
from switchmaze_bench.spec.grids import check_distinct, checked_name, grid, labelled
from switchmaze_bench.spec.parts import LEARNER, NO_REACTION, SB3_AGENTS, Choice
from switchmaze_bench.spec.scenario_tables import Scenario, scenarios_of
from switchmaze_bench.spec.schema import ExperimentFile, read_toml, validated
from switchmaze_bench.spec.worlds import World, spaces_of
from switchmaze_detectors import DETECTORS, Detector
from switchmaze_detectors.watching.ownership import checked_detectors

#: Rows of runs.csv, which are held in memory.
MAX_ROWS = 5_000_000
#: Under a false-alarm budget, a built-in detector that leaves its threshold open tries these.
SWEEPS: dict[str, list[float]] = {
    "level": [
        0.9,
        0.97,
        0.98,
        0.99,
        0.995,
        0.998,
        0.999,
        0.9997,
        0.9999,
        0.99999,
        0.999999,
        0.99999999,
    ],
    "false_alarms_per_10k": [0.03, 0.06, 0.1, 0.2, 0.5, 1, 2, 3, 5, 7, 10, 14, 20, 30],
}


@dataclass(frozen=True)
class Experiment:
    runs: int
    seed: int
    control: bool
    budgets: list[float]
    scenarios: list[Scenario]
    agents: list[Choice]
    detectors: list[Choice]
    reactions: list[Choice]

    @classmethod
    def read(cls, source: str | os.PathLike[str] | Mapping[str, Any]) -> "Experiment":
        """From a TOML file, or a dict of the same shape whose paths are relative to here."""
        if isinstance(source, Mapping):
            return cls._checked(dict(source), Path.cwd())
        with at(os.fspath(source)):
            return cls._checked(read_toml(Path(source)), Path(source).absolute().parent)

    def description(self) -> dict[str, Any]:
        """All that decides the results, as JSON values."""

        def described(choice: Choice) -> dict[str, Any]:
            name = choice.name if isinstance(choice.name, str) else choice.name.__qualname__
            parameters = {key: repr(value) for key, value in choice.parameters.items()}
            return {
                "label": choice.label,
                "family": choice.family,
                "name": name,
                "parameters": parameters,
                "observation": choice.observation,
            }

        return {
            "runs": self.runs,
            "seed": self.seed,
            "control": self.control,
            "false_alarm_budget": self.budgets,
            "agents": [described(choice) for choice in self.agents],
            "detectors": [described(choice) for choice in self.detectors],
            "reactions": [described(choice) for choice in self.reactions],
            "scenarios": [scenario.description() for scenario in self.scenarios],
        }

    @classmethod
    def _checked(cls, values: dict[str, Any], folder: Path) -> "Experiment":
        file: ExperimentFile = validated(ExperimentFile, values)
        scenarios: list[Scenario] = []
        for index, table in enumerate(file.scenarios):
            with at(f"scenarios[{index}]"):
                scenarios += scenarios_of(table, file, folder)
        check_distinct("scenarios", [scenario.name for scenario in scenarios])

        def choices(key: str, tables: list[Any], check: Callable[[Choice], Any]) -> list[Choice]:
            found: list[Choice] = []
            for index, table in enumerate(tables):
                with at(f"{key}[{index}]"):
                    for choice in _choices(table, folder, is_agent=key == "agents"):
                        check(choice)
                        found.append(choice)
            check_distinct(key, [choice.label for choice in found])
            return found

        detectors = map(_swept, file.detectors) if file.false_alarm_budget else file.detectors
        usual = "sga" if all(scenario.for_sga for scenario in scenarios) else LEARNER
        agents = file.agents or [{"name": usual}]
        experiment = cls(
            file.runs,
            file.seed,
            file.control and bool(file.detectors),
            file.false_alarm_budget if file.detectors else [],
            scenarios,
            choices("agents", agents, lambda choice: _check_agent(choice, scenarios)),
            [*map(_owned_up, choices("detectors", [*detectors], _check_detector))],
            choices("reactions", file.reactions, lambda choice: choice.reaction(0)),
        )
        if not file.detectors and any(one.name != NO_REACTION for one in experiment.reactions):
            raise ValueError("reactions: a reaction needs a detector, and detectors is empty")
        for scenario in scenarios:
            with at(f"the scenario {scenario.name!r}"):
                _check_listeners(experiment, scenario.worlds[0])
        rows = file.runs * len(scenarios) * len(experiment.agents) * len(experiment.reactions)
        if (rows := rows * max(len(experiment.detectors), 1)) > MAX_ROWS:
            raise ValueError(f"this experiment has {rows:,} rows of results; at most {MAX_ROWS:,}")
        return experiment


def seen_by(agent: Choice, world: World) -> World:
    if agent.observation is None:
        return world
    if not isinstance(world, Settings):
        raise ValueError("observation chooses what an agent sees of the maze, and of no other env")
    return replace(world, observation=agent.observation)


def _choices(table: dict[str, Any], folder: Path, is_agent: bool) -> list[Choice]:
    values = dict(table)
    name, label = values.pop("name", None), values.pop("label", None)
    plain = checked_name("name", name.__name__ if isinstance(name, type) else name)
    axes = [key for key, value in values.items() if isinstance(value, list)]
    fixed = {key: value for key, value in values.items() if key not in axes}
    family = labelled(plain, fixed) if label is None else checked_name("label", label)
    found = []
    for point in grid(values, axes):
        swept = {key: point[key] for key in axes}
        own = labelled(plain, point) if label is None else labelled(family, swept)
        observation = point.pop("observation", None) if is_agent else None
        if observation is not None:
            checks.one_of("observation", observation, OBSERVATIONS)
        found.append(Choice(own, family, name, point, folder, observation))
    return found


def _swept(table: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(table.get("name"), str) or table["name"] not in DETECTORS:
        return table
    takes = inspect.signature(DETECTORS[table["name"]]).parameters
    return table | {key: sweep for key, sweep in SWEEPS.items() if key in takes.keys() - table}


def _check_detector(choice: Choice) -> None:
    checked_detectors([choice.detector(0)])


def _owned_up(choice: Choice) -> Choice:
    """Any detector but `oracle` that is handed the truth says so in every table."""
    if choice.name != "oracle" and getattr(choice.detector(0), "sees_switches", False):
        return replace(choice, label=f"{choice.label} (sees the switches)")
    return choice


def _check_agent(choice: Choice, scenarios: list[Scenario]) -> None:
    checked = set()
    for scenario in scenarios:
        world, timed = seen_by(choice, scenario.worlds[0]), bool(scenario.lengths.steps)
        spaces = spaces_of(world)
        if (kind := (repr(spaces), timed, type(world), bool(world.phases))) in checked:
            continue
        checked.add(kind)
        with at(f"in the scenario {scenario.name!r}") if len(scenarios) > 1 else nullcontext():
            if choice.name in SB3_AGENTS:
                from switchmaze_agents.sb3 import check_hyperparameters

                check_hyperparameters(choice.name, choice.parameters, timed, world)
            elif not {"act", "learn"} <= {*dir(choice.agent(spaces, 0))}:
                raise ValueError(f"{choice.label} needs the methods act(obs) and learn(transition)")


def _check_listeners(experiment: Experiment, world: World) -> None:
    """Show one step to the built-in parts, which refuse what they cannot read."""
    if isinstance(world, Settings):
        return
    with world.make() as env:
        obs, _ = env.reset(seed=0)
        action = env.action_space.sample()
        step = Transition(obs, action, 0.0, env.step(action)[0], False, False)
    for choice in experiment.detectors:
        if isinstance(detector := choice.detector(0), Detector) and not detector.uses_weights:
            with at(choice.label):
                detector.update(step)
    for choice in experiment.reactions:
        if isinstance(reaction := choice.reaction(0), Reaction):
            with at(choice.label):
                reaction.update(step, 0, SimpleNamespace(weights=[0.0], boost=lambda *_: None))
