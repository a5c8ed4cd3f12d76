"""Does one task, on any worker, and returns its rows as JSON values."""

import random
import threading
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze import Settings
from gym_switchmaze.runtime import checks
from switchmaze_agents import train, train_many
from switchmaze_bench.results.rows import (
    COLUMNS,
    Tables,
    control_rows,
    curve_rows,
    scored_rows,
    timeline_rows,
)
from switchmaze_bench.running.tasks import Arm, Task
from switchmaze_bench.spec.parts import SB3_AGENTS
from switchmaze_bench.spec.worlds import spaces_of
from switchmaze_detectors import History

#: A task's tables, each as its columns in the order of `COLUMNS[table]`.
Outcome = dict[str, list[list[Any]]]

# Plain runs use global random generators, which a Dask worker's threads would share.
_ONE_PLAIN_RUN = threading.Lock()


def work(task: Task, stop: threading.Event | None = None) -> Outcome:
    """A run that raises becomes a row of `failures`, and the others go on."""
    try:
        with nullcontext() if task.arm.compiled else _ONE_PLAIN_RUN:
            return _outcome(task, stop)
    except (Exception, SystemExit) as error:
        if len(task.seeds) == 1 or (stop and stop.is_set()):
            return failure(task, f"{type(error).__name__}: {error}", traceback.format_exc())
    singles = (slice(run, run + 1) for run in range(len(task.seeds)))
    alone = [
        work(Task(task.arm, task.seeds[one], task.worlds[one], task.world_numbers[one]), stop)
        for one in singles
    ]
    return {table: joined(alone, table) for table in set().union(*alone)}


def failure(task: Task, cause: str, details: str) -> Outcome:
    arm = task.arm
    detectors = " + ".join(choice.label for choice in arm.detectors)
    labels = arm.scenario, arm.agent.label, detectors, arm.reaction.label
    rows = [(*labels, seed, cause, details) for seed in task.seeds]
    return {"failures": [list(column) for column in zip(*rows, strict=True)]}


def joined(outcomes: Sequence[Outcome], table: str) -> list[list[Any]]:
    """One table's columns, through all the outcomes."""
    parts = [outcome[table] for outcome in outcomes if table in outcome]
    return [
        list(chain.from_iterable(part[index] for part in parts))
        for index in range(len(COLUMNS[table]))
    ]


def _outcome(task: Task, stop: threading.Event | None) -> Outcome:
    arm = task.arm
    lengths = [arm.lengths.steps] * len(task.seeds)
    histories = _train(arm, task.worlds, task.seeds, arm.lengths.episodes, lengths, stop)
    controls: Sequence[History | None] = [None] * len(histories)
    if arm.control:
        # The same seeds for the same number of steps, in a world that never switches.
        still = [
            world.held_in(run.first_layout)
            for world, run in zip(task.worlds, histories, strict=True)
        ]
        lengths = [history.steps for history in histories]
        controls = _train(arm, still, task.seeds, None, lengths, stop)
    shared = {"scenario": arm.scenario, "agent": arm.agent.label, "reaction": arm.reaction.label}
    collected: Tables = defaultdict(list)

    def add(tables: Tables, **labels: Any) -> None:
        for table, rows in tables.items():
            name = f"calibration_{table}" if arm.calibration else table
            collected[name] += [row | shared | labels for row in rows]

    for history, control, number in zip(histories, controls, task.world_numbers, strict=True):
        add(scored_rows(history, arm.lengths), maze=number)
        if control is not None:
            add(control_rows(control, history, arm.lengths), maze=number)
        if not arm.calibration:
            add(timeline_rows(history, arm.first_seed, arm.lengths.horizon))
    if not arm.calibration:
        add(curve_rows(histories))
    return {
        table: [[row.get(column) for row in rows] for column in COLUMNS[table]]
        for table, rows in collected.items()
    }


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
        # Users' parts that draw from the global generators repeat too.
        random.seed(seed)
        np.random.seed(seed % 2**32)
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
