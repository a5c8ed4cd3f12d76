"""Time and memory when one thing about a job is ten times larger, and the rest stays."""

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from feature_rows import Feature
from gym_switchmaze import Settings, Switching, Transition
from switchmaze_agents import SGA, QLearning, RandomAgent, Recall, train, train_many
from switchmaze_bench import report, run
from switchmaze_detectors import Auto, EpisodeLength, VectorDetectorWrapper, replay, score
from timing import best_seconds, stepping_many

PERIOD = 500  # steps between switches
CART_PHASES = [{}, {"length": 1.0}]


def experiment(**keys: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run({"detectors": ["auto", "step-angle"], **keys}, folder, jobs=1)
        report(folder)


def runs(count: int) -> None:
    experiment(runs=count, steps=6000, scenarios="blocking")


def maze_copies(count: int) -> None:
    envs = gym.make_vec("SwitchMaze-v0", count, clock="steps", switch_at=[300])
    watched(envs, count, 4)


def cart_copies(count: int) -> None:
    def cart() -> gym.Env:
        return Switching(gym.make("CartPole-v1"), CART_PHASES, clock="steps", switch_at=[300])

    watched(gym.vector.SyncVectorEnv([cart] * count), count, 2)


def watched(envs: Any, copies: int, actions: int) -> None:
    envs = VectorDetectorWrapper(envs, [Auto(), EpisodeLength()])
    stepping_many(envs, copies, 600, actions)()
    score(envs.history)


def maze_switches(count: int) -> None:
    env = gym.make("SwitchMaze-v0", observation="position", clock="steps", switch_every=PERIOD)
    agent = QLearning(env.observation_space, env.action_space, seed=0)
    score(train(env, agent, [Auto()], steps=count * PERIOD, seed=0, reaction=Recall()))


def compiled_switches(count: int) -> None:
    maze, env = Settings.of(switch_every=2, slip=0.1), gym.make("SwitchMaze-v0")
    agent = SGA(env.observation_space, env.action_space)
    score(train_many(maze, agent, [Auto()], seeds=range(8), episodes=2 * count, jobs=1))


def cart_switches(count: int) -> None:
    env = Switching(gym.make("CartPole-v1"), CART_PHASES, clock="steps", switch_every=20, ramp=5)
    agent = RandomAgent(env.observation_space, env.action_space, seed=0)
    score(train(env, agent, [EpisodeLength()], steps=20 * count, seed=0))


def reported_switches(count: int) -> None:
    scenario = {"name": "blocking", "switch_every": PERIOD}
    experiment(runs=8, steps=count * PERIOD, scenarios=scenario, reactions=["none", "recall"])


def csv_log(steps: int) -> None:
    env = gym.make("SwitchMaze-v0", clock="steps", switch_every=10 * PERIOD)
    agent = RandomAgent(env.observation_space, env.action_space, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        train(env, agent, steps=steps, seed=0, log=Path(folder, "log.csv"))
        score(replay([Auto()], Path(folder, "log.csv"), trace=True))


def npz_log(steps: int) -> None:
    replay([Auto()], Path(folder_with_npz(steps).name, "log.npz"))


@cache
def folder_with_npz(steps: int) -> Any:
    folder, zeros = tempfile.TemporaryDirectory(), np.zeros(steps, np.int8)
    np.savez(Path(folder.name, "log.npz"), **dict.fromkeys(Transition._fields, zeros))
    return folder


JOBS: list[tuple[str, str, int, Callable[[int], None]]] = [
    ("`run` and `report`", "runs", 300, runs),
    ("`VectorDetectorWrapper` on the maze", "copies", 100, maze_copies),
    ("The same on CartPole", "copies", 8, cart_copies),
    ("`train` with `recall`, and `score`", "switches", 1000, maze_switches),
    ("`train_many` and `score`", "switches", 1000, compiled_switches),
    ("`Switching` and `score`", "switches", 500, cart_switches),
    ("`run` and `report`", "switches", 100, reported_switches),
    ("A CSV log, written and replayed", "steps", 20_000, csv_log),
    ("A .npz log, replayed", "steps", 2_000_000, npz_log),
]


def rows() -> Iterator[Feature]:
    for what, unit, size, job in JOBS:
        sizes = size, 10 * size
        seconds = best_seconds(*(partial(job, each) for each in sizes), repeats=1)
        usual, large = (
            f"{taken:.2f} s, {peak_megabytes(job, each):.1f} MB"
            for taken, each in zip(seconds, sizes, strict=True)
        )
        yield what, f"{size:,}, {10 * size:,} {unit}", usual, large


def peak_megabytes(job: Callable[[int], None], size: int) -> float:
    """What it allocates, beyond the imports."""
    tracemalloc.start()
    job(size)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6
