"""The scenarios of an experiment: a `[[scenarios]]` table, resolved to mazes and run lengths."""

import difflib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gym_switchmaze import MAX_EPISODE_STEPS, SCENARIOS, Settings
from gym_switchmaze.engine.copies import step_limit
from gym_switchmaze.formats.legend import Legend
from gym_switchmaze.formats.readers import is_path
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.settings import DEFAULTS
from switchmaze_bench.spec.grids import checked_name, grid, labelled
from switchmaze_bench.spec.schema import ExperimentFile, Lengths, validated
from switchmaze_bench.suites import HORIZON, NEWEST, SUITES, suite

_SUITE_KEYS = ("suite", "split", "change")
_ALLOWED = ("name", *DEFAULTS, "max_episode_steps", *Lengths.model_fields, *_SUITE_KEYS)
_NEVER_GRIDS = ("name", "layouts", "start", "goal", "switch_at")


@dataclass(frozen=True)
class Scenario:
    name: str
    #: Run i takes maze `i % len(mazes)`. Calibration takes a suite's development mazes.
    mazes: list[Settings]
    calibration_mazes: list[Settings]
    lengths: Lengths
    max_episode_steps: int

    def description(self) -> dict[str, Any]:
        """All that decides its results, as JSON values."""
        keywords = self.mazes[0].keywords()
        del keywords["layouts"]
        return {
            "name": self.name,
            **keywords,
            "max_episode_steps": self.max_episode_steps,
            **json.loads(self.lengths.model_dump_json()),
            "mazes": [[" ".join(each.rows()) for each in maze.layouts] for maze in self.mazes],
        }


def scenarios_of(table: dict[str, Any], file: ExperimentFile, folder: Path) -> list[Scenario]:
    """One scenario for each point of the table's grid."""
    for key in table.keys() - {*_ALLOWED}:
        if key in ExperimentFile.model_fields:
            raise ValueError(f"{key} belongs at the top of the file, above the first [[scenarios]]")
        raise ValueError(f"unknown key {key!r}; allowed: {', '.join(_ALLOWED)}")
    name = checked_name("name", table.get("name", table.get("suite", table.get("scenario"))))
    axes = [key for key in table if key not in _NEVER_GRIDS and isinstance(table[key], list)]
    return [
        _resolve(labelled(name, {key: point[key] for key in axes}), point, file, folder)
        for point in grid(table | _source(name, table), axes)
    ]


def _source(name: str, table: dict[str, Any]) -> dict[str, str]:
    """What the name says of the mazes, when no other key does."""
    if table.keys() & {"layouts", "scenario", "suite"}:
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
            "add layouts, scenario or suite"
        )
    return {}


def _resolve(name: str, table: dict[str, Any], file: ExperimentFile, folder: Path) -> Scenario:
    keywords = {key: value for key, value in table.items() if key in DEFAULTS}
    own = {key: table[key] for key in Lengths.model_fields if key in table}
    lengths = file.model_dump(include={*Lengths.model_fields}, exclude_none=True)
    if own.keys() & {"episodes", "steps"}:
        lengths |= {"episodes": None, "steps": None}
    lengths |= own
    timed = lengths.get("episodes") is not None or lengths.get("steps") is not None
    if "suite" in table:
        for key in keywords.keys() & {"layouts", "scenario", "start", "goal", "legend"}:
            raise ValueError(f"a suite has its own mazes, so it takes no {key}")
        chosen, change = suite(table["suite"]), table.get("change")
        mazes = chosen.mazes(table.get("split", "test"), change, **keywords)
        spare = chosen.mazes("dev", change, **keywords) if file.false_alarm_budget else []
        lengths = {"horizon": HORIZON} | lengths | ({} if timed else {"episodes": chosen.episodes})
    else:
        for key in table.keys() & {*_SUITE_KEYS}:
            raise ValueError(f"{key} applies only to a suite")
        if not timed:
            raise ValueError("say how long a run is, with the key episodes or steps")
        if isinstance(keywords.get("layouts"), list):
            legend = Legend(keywords.get("legend"))
            keywords["layouts"] = [_beside(folder, each, legend) for each in keywords["layouts"]]
        mazes = spare = [Settings.of(**keywords)]
    validated(Lengths, lengths).terms()
    limit = table.get("max_episode_steps", MAX_EPISODE_STEPS)
    return Scenario(
        name,
        [replace(maze, name=name) for maze in mazes],
        [replace(maze, name=name) for maze in spare],
        validated(Lengths, lengths),
        min(step_limit(limit), checks.LARGEST),
    )


def _beside(folder: Path, source: Any, legend: Legend) -> Any:
    """A layout's path is relative to the experiment file. Drawn layouts pass through."""
    if isinstance(source, str) and is_path(source, legend):
        return folder / Path(source).expanduser()
    return source
