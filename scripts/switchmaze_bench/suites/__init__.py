"""Benchmark suites: frozen sets of changing worlds, split into development and test worlds.

A suite's file never changes once released; a new selection gets a new version. The seeded
programs that made the files are `search` and `draw`, beside this one.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

from gym_switchmaze import Settings
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.schedule import TIMING

SPLITS = ("dev", "test")
Table = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    """Mazes whose walls move."""

    description: str
    maze_file: str
    keywords: Table
    episodes: int

    terms: ClassVar[Table] = {"horizon": 5000}

    @property
    def length(self) -> Table:
        return {"episodes": self.episodes}

    def tables(self, split: str, change: str | None, overrides: Table) -> list[Table]:
        """Each world of a split, or of one kind of `change`, as the keys of a scenario."""
        keywords = _overridden(self.keywords, overrides)
        return [keywords | {"layouts": each} for each in self.entries(split, change)]

    def mazes(self, split: str, change: str | None = None, **overrides: Any) -> list[Settings]:
        return [Settings.of(**each) for each in self.tables(split, change, overrides)]

    def entries(self, split: str, change: str | None = None) -> list[list[list[str]]]:
        """Each maze's layouts, as rows."""
        chosen = _entries(self.maze_file, split, change)
        return [[layout.split() for layout in entry["layouts"]] for entry in chosen]


@dataclass(frozen=True)
class Cases:
    """Worlds of several kinds, each with its own phases and schedule."""

    description: str
    file: str
    steps: int

    terms: ClassVar[Table] = {"horizon": 2000, "warm_up": 0}

    @property
    def length(self) -> Table:
        return {"steps": self.steps}

    @property
    def changes(self) -> list[str]:
        return [*dict.fromkeys(entry["change"] for entry in _entries(self.file, "dev", None))]

    def tables(self, split: str, change: str | None, overrides: Table) -> list[Table]:
        return [_overridden(entry, overrides) for entry in _entries(self.file, split, change)]


SUITES: dict[str, Suite | Cases] = {
    "abrupt-v1": Suite(
        "SGA learns the first layout, and the switch at least triples its episodes",
        "abrupt-v1.json",
        {"switch_at": [1500]},
        episodes=1550,
    ),
    "noisy-v1": Suite(
        "The abrupt mazes with slip 0.1 and sensor noise 0.02",
        "abrupt-v1.json",
        {"switch_at": [1500], "slip": 0.1, "sensor_noise": 0.02},
        episodes=1550,
    ),
    "recurring-v1": Suite(
        "20 switches among two or three learnable layouts that share no shortest route",
        "recurring-v1.json",
        {"switch_every": 500},
        episodes=10_500,
    ),
    "recurring-mild-v1": Suite(
        "The same schedule on abrupt mazes, where one route often serves every layout",
        "recurring-mild-v1.json",
        {"switch_every": 500},
        episodes=10_500,
    ),
    "subtle-v1": Suite(
        "A shortcut opens, one cell drifts, or a cell off the route changes",
        "subtle-v1.json",
        {"switch_at": [1500]},
        episodes=1900,
    ),
    "odds-v1": Cases(
        "Odds, rewards and controls change, early or late, in mazes, toy text and bandits",
        "odds-v1.json",
        steps=25_000,
    ),
    "physics-v1": Cases(
        "Small and large changes in classic control, with and without sensor noise",
        "physics-v1.json",
        steps=15_000,
    ),
    "robots-v1": Cases(
        "Mass, friction, gravity or motors change by about 30% in MuJoCo",
        "robots-v1.json",
        steps=24_000,
    ),
}
#: A name without a version means the newest.
NEWEST = {name.rpartition("-v")[0]: name for name in SUITES}


def suite(name: str) -> Suite | Cases:
    checks.one_of("suite", name, [*NEWEST, *SUITES])
    return SUITES[NEWEST.get(name, name)]


def _entries(file: str, split: str, change: str | None) -> list[Table]:
    entries = _read(file)[checks.one_of("split", split, SPLITS)]
    if change is not None:
        checks.one_of("change", change, sorted({entry["change"] for entry in entries}))
    return [entry for entry in entries if change in (None, entry["change"])]


def _overridden(keywords: Table, overrides: Table) -> Table:
    replaced = TIMING if overrides.keys() & TIMING else ()
    return {key: value for key, value in keywords.items() if key not in replaced} | overrides


@cache
def _read(maze_file: str) -> dict[str, list[dict[str, Any]]]:
    return json.loads(files(__name__).joinpath(maze_file).read_text("utf-8"))
