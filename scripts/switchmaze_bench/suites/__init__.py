"""Benchmark suites: frozen sets of changing mazes, split into development and test mazes.

A suite's file never changes once released; a new selection gets a new version.
`switchmaze_bench.suites.search` holds the seeded search that made the files.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from gym_switchmaze import Settings
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.settings import TIMING

HORIZON = 5000
SPLITS = ("dev", "test")


@dataclass(frozen=True)
class Suite:
    description: str
    maze_file: str
    keywords: dict[str, Any]
    episodes: int

    def mazes(self, split: str, change: str | None = None, **overrides: Any) -> list[Settings]:
        """The mazes of a split, or only those with one kind of `change`."""
        entries = self.entries(split, change)
        keywords = dict(self.keywords)
        if overrides.keys() & TIMING:
            keywords |= dict.fromkeys(TIMING)
        return [Settings.of(**keywords | overrides, layouts=each) for each in entries]

    def entries(self, split: str, change: str | None = None) -> list[list[list[str]]]:
        """Each maze's layouts, as rows."""
        entries = _read(self.maze_file)[checks.one_of("split", split, SPLITS)]
        if change is not None:
            checks.one_of("change", change, sorted({entry["change"] for entry in entries}))
        chosen = (entry for entry in entries if change in (None, entry["change"]))
        return [[layout.split() for layout in entry["layouts"]] for entry in chosen]


SUITES: dict[str, Suite] = {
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
}
#: A name without a version means the newest.
NEWEST = {name.rpartition("-v")[0]: name for name in SUITES}


def suite(name: str) -> Suite:
    checks.one_of("suite", name, [*NEWEST, *SUITES])
    return SUITES[NEWEST.get(name, name)]


@cache
def _read(maze_file: str) -> dict[str, list[dict[str, Any]]]:
    return json.loads(files(__name__).joinpath(maze_file).read_text("utf-8"))
