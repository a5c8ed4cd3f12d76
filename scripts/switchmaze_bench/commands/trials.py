"""Runs of the suites with detectors that an experiment file cannot name."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym
from joblib import Parallel, delayed

from gym_switchmaze import Settings
from switchmaze_agents import SGA, train, train_many
from switchmaze_bench.spec.parts import LEARNER, Choice
from switchmaze_bench.spec.worlds import spaces_of, world_of
from switchmaze_bench.suites import Table, suite
from switchmaze_detectors import History

#: Each is scored within this many steps of the switch, with no warm-up.
TERMS: dict[str, Any] = {"horizon": 2000, "warm_up": 0}
_TAIL = 2500
FIRST_SEED = {"dev": 100_000, "test": 0}
#: SGA on the maze suites: the suite, its keywords, and a run's length.
WALLS: dict[str, tuple[str, Table, Table]] = {
    "abrupt": ("abrupt", {}, {"episodes": 1550}),
    "noisy": ("noisy", {}, {"episodes": 1550}),
    "abrupt, at step 2,000": ("abrupt", {"clock": "steps", "switch_at": [2000]}, {"steps": 7000}),
    "noisy, at step 5,000": ("noisy", {"clock": "steps", "switch_at": [5000]}, {"steps": 10_000}),
}


def wall_runs(name: str, split: str, detectors: list[Any], repeats: int) -> list[History]:
    chosen, keywords, length = WALLS[name]
    mazes = [Settings.of(**each) for each in suite(chosen).tables(split, None, keywords)] * repeats
    seeds = range(FIRST_SEED[split], FIRST_SEED[split] + len(mazes))
    return train_many(mazes, SGA(*spaces_of(mazes[0])), detectors, seeds=seeds, **length)


def case_runs(
    tables: Iterable[Table], split: str, detectors: Callable[[], list[Any]]
) -> dict[str, list[History]]:
    """`learner` in each world, until a little after its switch; by kind of change."""
    tables = list(tables)
    jobs = (
        delayed(_run)(table, seed, detectors)
        for seed, table in enumerate(tables, FIRST_SEED[split])
    )
    found: dict[str, list[History]] = {}
    for table, history in zip(tables, Parallel(-1, batch_size=1)(jobs), strict=True):
        found.setdefault(table["change"], []).append(history)
    return found


def _run(table: Table, seed: int, detectors: Callable[[], list[Any]]) -> History:
    world = world_of(table, Path.cwd())
    env = (
        gym.make("SwitchMaze-v0", **world.keywords())
        if isinstance(world, Settings)
        else world.make()
    )
    agent = Choice(LEARNER, LEARNER, LEARNER, {}, Path.cwd()).agent(spaces_of(world), seed)
    history = train(env, agent, detectors(), steps=table["switch_at"][0] + _TAIL, seed=seed)
    # One scenario and no maze, so that the runs of a suite are scored together.
    history.maze = history.outline = None
    return history
