"""Does one task, on any worker, and returns its rows as JSON values."""

import random
import threading
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze import Settings
from gym_switchmaze.runtime import checks
from switchmaze_agents import train, train_many
from switchmaze_bench.results.curves import curve_rows
from switchmaze_bench.results.rows import (
    COLUMNS,
    Tables,
    control_rows,
    scored_rows,
    timeline_rows,
)
from switchmaze_bench.running.tasks import Arm, Task
from switchmaze_bench.spec.parts import SB3_AGENTS
from switchmaze_bench.spec.worlds import spaces_of
from switchmaze_detectors import History
from switchmaze_detectors.scoring.summary import KEYS

Columns = dict[str, list[Any]]
#: Either `failures`, or the results of a range of `seeds`: each detector's `rows` by table, the
#: tables that the detectors have `shared`, and whether the run `drew` from a global generator.
Piece = dict[str, Any]
Outcome = list[Piece]

# Plain runs use global random generators, which a Dask worker's threads would share.
_ONE_PLAIN_RUN = threading.Lock()


def work(task: Task, stop: threading.Event | None = None) -> Outcome:
    """A run that raises becomes a row of `failures`, and the others go on."""
    try:
        with nullcontext() if task.arm.compiled else _ONE_PLAIN_RUN:
            return [_piece(task, stop)]
    except (Exception, SystemExit) as error:
        if len(task.seeds) == 1 or (stop and stop.is_set()):
            return failure(task, f"{type(error).__name__}: {error}", traceback.format_exc())
    return [
        piece for run in range(len(task.seeds)) for piece in work(task.part(run, run + 1), stop)
    ]


def failure(task: Task, cause: str, details: str) -> Outcome:
    arm = task.arm
    detectors = " + ".join(choice.label for choice in arm.detectors)
    labels = arm.scenario, arm.agent.label, detectors, arm.reaction.label
    rows = [(*labels, seed, cause, details) for seed in task.seeds]
    return [{"failures": dict(zip(COLUMNS["failures"], zip(*rows, strict=True), strict=True))}]


def _piece(task: Task, stop: threading.Event | None) -> Piece:
    arm = task.arm
    lengths = [arm.lengths.steps] * len(task.seeds)
    histories = _train(arm, task.worlds, task.seeds, arm.lengths.episodes, lengths, stop)
    drew = _has_drawn(task)
    controls: Sequence[History | None] = [None] * len(histories)
    if arm.control:
        # The same seeds for the same number of steps, in a world that never switches.
        still = [
            world.held_in(run.first_layout)
            for world, run in zip(task.worlds, histories, strict=True)
        ]
        lengths = [history.steps for history in histories]
        controls = _train(arm, still, task.seeds, None, lengths, stop)
        drew |= _has_drawn(task)
    collected: dict[str, Tables] = {label: defaultdict(list) for label in arm.watchers}

    def add(tables: Tables, **labels: Any) -> None:
        for table, rows in tables.items():
            name = f"calibration_{table}" if arm.calibration else table
            for row in rows:
                collected[row["detector"]][name].append(row | labels)

    terms = arm.lengths.terms()
    for history, control, number in zip(histories, controls, task.world_numbers, strict=True):
        add(scored_rows(history, terms), maze=number)
        if control is not None:
            add(control_rows(control, history, terms), maze=number)
        if not arm.calibration:
            add(timeline_rows(history, arm.first_seed, arm.lengths.horizon))
    return {
        "seeds": [task.seeds.start, task.seeds.stop],
        "rows": {label: _as_columns(tables) for label, tables in collected.items()},
        "shared": {} if arm.calibration else _as_columns(curve_rows(histories)),
        "drew": drew,
    }


def _as_columns(tables: Tables) -> dict[str, Columns]:
    """Without the labels, which may change as the experiment grows."""
    return {
        table: {
            name: [row.get(name) for row in rows] for name in COLUMNS[table] if name not in KEYS
        }
        for table, rows in tables.items()
    }


def _seed_globals(seed: int) -> None:
    """Users' parts that draw from the global generators repeat too."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


def _has_drawn(task: Task) -> bool:
    """Whether the global generators have moved since they were seeded."""
    if task.arm.compiled:
        return False
    upcoming = random.random(), np.random.random()
    _seed_globals(task.seeds[0])
    return upcoming != (random.random(), np.random.random())


def _train(
    arm: Arm,
    worlds: list[Any],
    seeds: range,
    episodes: int | None,
    steps: list[Any],
    stop: threading.Event | None,
) -> list[History]:
    seed, world = seeds[0], worlds[0]
    if not arm.compiled:
        _seed_globals(seed)
    detectors = [choice.detector(seed) for choice in arm.detectors]
    common: dict[str, Any] = {"episodes": episodes, "reaction": arm.reaction.reaction(seed)}
    limit: dict[str, Any] = {"max_episode_steps": arm.max_episode_steps}
    if arm.compiled:
        agent = arm.agent.agent(spaces_of(world), seed)
        histories = train_many(
            worlds, agent, detectors, seeds=seeds, steps=steps, jobs=1, stop=stop, **common, **limit
        )
    elif arm.agent.name in SB3_AGENTS:
        from switchmaze_agents.sb3 import train_sb3

        common |= limit | arm.agent.parameters
        # A control stops where its run did, but its schedules go by the same length.
        common |= {"episodes": episodes or checks.LARGEST, "steps": arm.lengths.steps}
        histories = [
            train_sb3(arm.agent.name, world, detectors, seed=seed, stop_at=steps[0], **common)
        ]
    else:
        is_maze = isinstance(world, Settings)
        with (
            gym.make("SwitchMaze-v0", **world.keywords(), **limit)
            if is_maze
            else world.make() as env
        ):
            env.action_space.seed(seed)
            agent = arm.agent.agent((env.observation_space, env.action_space), seed)
            histories = [train(env, agent, detectors, seed=seed, steps=steps[0], **common)]
    labels = [choice.label for choice in arm.detectors]
    for history in histories:
        history.alarms = dict(zip(labels, history.alarms.values(), strict=True))
    return histories
