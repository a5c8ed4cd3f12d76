"""The scenarios of an experiment: a `[[scenarios]]` table, resolved to worlds and run lengths."""

import difflib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gym_switchmaze import MAX_EPISODE_STEPS, SCENARIOS, Settings
from gym_switchmaze.engine.copies import step_limit
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.settings import DEFAULTS
from switchmaze_bench.spec.grids import checked_name, grid, labelled
from switchmaze_bench.spec.schema import ExperimentFile, Lengths, validated
from switchmaze_bench.spec.worlds import (
    ENV_KEYS,
    World,
    as_maze_table,
    described,
    spaces_of,
    world_of,
)
from switchmaze_bench.suites import NEWEST, SUITES, Cases, suite

_SUITE_KEYS = ("suite", "split", "change")
_ALLOWED = ("name", *ENV_KEYS, *DEFAULTS, "max_episode_steps", *Lengths.model_fields, *_SUITE_KEYS)
_NEVER_GRIDS = ("name", "layouts", "start", "goal", "switch_at", "phases")


@dataclass(frozen=True)
class Scenario:
    name: str
    #: The name that it shares with the other points of its grid.
    family: str
    #: Run i takes world `i % len(worlds)`. Calibration takes a suite's development worlds.
    worlds: list[World]
    calibration_worlds: list[World]
    lengths: Lengths
    max_episode_steps: int
    #: Whether SGA is its usual agent.
    for_sga: bool

    def description(self) -> dict[str, Any]:
        """All that decides its results, as JSON values."""
        first, *others = worlds = [*map(described, self.worlds)]
        shared = {key: first[key] for key in first if all(first[key] == w.get(key) for w in others)}
        own = [{key: each[key] for key in each if key not in shared} for each in worlds]
        mazes = [each for each in self.worlds if isinstance(each, Settings)]
        return {
            "name": self.name,
            "family": self.family,
            **shared,
            **({"max_episode_steps": self.max_episode_steps} if mazes else {}),
            **json.loads(self.lengths.model_dump_json()),
            "mazes": [[" ".join(each.rows()) for each in maze.layouts] for maze in mazes],
            **({"worlds": own} if any(own) else {}),
        }


def scenarios_of(table: dict[str, Any], file: ExperimentFile, folder: Path) -> list[Scenario]:
    """One scenario for each point of the table's grid."""
    unnamed = table.get("env")
    table = as_maze_table(table)
    for key in table.keys() - {*_ALLOWED}:
        if key in ExperimentFile.model_fields:
            raise ValueError(f"{key} belongs at the top of the file, above the first [[scenarios]]")
        raise ValueError(f"unknown key {key!r}; allowed: {', '.join(_ALLOWED)}")
    name = checked_name(
        "name", table.get("name", table.get("suite", unnamed or table.get("scenario")))
    )
    table = table | _source(name, table)
    if isinstance(table.get("suite"), str) and isinstance(cases := suite(table["suite"]), Cases):
        table = {"change": cases.changes} | table  # each kind of change is a scenario of its own
    axes = [key for key in table if key not in _NEVER_GRIDS and isinstance(table[key], list)]
    return [_resolve(name, axes, point, file, folder) for point in grid(table, axes)]


def _source(name: str, table: dict[str, Any]) -> dict[str, str]:
    """What the name says of the mazes, when no other key does."""
    if table.keys() & {"layouts", "scenario", "suite", "env"}:
        return {}
    if name in SCENARIOS:
        return {"scenario": name}
    if name in NEWEST or name in SUITES:
        if table.keys() & DEFAULTS.keys() and not table.keys() & {*_SUITE_KEYS}:
            raise ValueError(
                f'{name!r} is also a suite: add suite = "{name}" to mean that, '
                'or scenario = "paper-1" to use it as a plain name'
            )
        return {"suite": name}
    known = [*SCENARIOS, *NEWEST, *SUITES]
    if difflib.get_close_matches(name, known, cutoff=0.85) or not table.keys() & DEFAULTS.keys():
        raise ValueError(
            f"the name {name!r} is none of {', '.join(known)}; to define a scenario of your own, "
            "add layouts, scenario, suite or env"
        )
    return {}


def _resolve(
    family: str, axes: list[str], table: dict[str, Any], file: ExperimentFile, folder: Path
) -> Scenario:
    name = labelled(family, {key: table[key] for key in axes})
    keywords = {key: value for key, value in table.items() if key in DEFAULTS}
    own = {key: table[key] for key in Lengths.model_fields if key in table}
    lengths = file.model_dump(include={*Lengths.model_fields}, exclude_none=True)
    if own.keys() & {"episodes", "steps"}:
        lengths |= {"episodes": None, "steps": None}
    lengths |= own
    timed = lengths.get("episodes") is not None or lengths.get("steps") is not None
    chosen = suite(table["suite"]) if "suite" in table else None
    if chosen is not None:
        for key in table.keys() & {"layouts", "scenario", "start", "goal", "legend", *ENV_KEYS}:
            raise ValueError(f"a suite has its own mazes or envs, so it takes no {key}")
        keywords |= {key: table[key] for key in table.keys() & {"max_episode_steps"}}
        worlds, spare = (
            [world_of(each, folder) for each in chosen.tables(split, table.get("change"), keywords)]
            if wanted
            else []
            for split, wanted in (
                (table.get("split", "test"), True),
                ("dev", file.false_alarm_budget),
            )
        )
        lengths = chosen.terms | lengths | ({} if timed else chosen.length)
    else:
        for key in table.keys() & {*_SUITE_KEYS}:
            raise ValueError(f"{key} applies only to a suite")
        if not timed:
            raise ValueError("say how long a run is, with the key episodes or steps")
        worlds = spare = [world_of(table, folder)]
    for world in worlds:
        spaces_of(world)  # making the env checks its phases
    validated(Lengths, lengths).terms()
    limit = table.get("max_episode_steps", MAX_EPISODE_STEPS)

    def named(world: World) -> World:
        return replace(world, name=name) if isinstance(world, Settings) else world

    return Scenario(
        name,
        family,
        [*map(named, worlds)],
        [*map(named, spare)],
        validated(Lengths, lengths),
        min(step_limit(limit), checks.LARGEST),
        isinstance(worlds[0], Settings) and not isinstance(chosen, Cases),
    )
