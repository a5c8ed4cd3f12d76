"""The ways in that most users take, each beside what they would otherwise use."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from feature_rows import NOISE, Feature, make, recording, tape_of
from gym_switchmaze import Switching, Transition
from peer_rows import STEPS as RUN_STEPS
from peer_rows import jax_sga_rate, lone_detectors
from switchmaze_agents import SGA, RandomAgent
from switchmaze_detectors import Auto, replay
from switchmaze_detectors.rivals import GaussianEnsemble
from timing import Comparison, best_seconds, feed, stepping

ENV_STEPS, LOG_STEPS, MINARI_STEPS, CART_STEPS = 20_000, 200_000, 50_000, 10_000
COMMAND_RUNS, COMMAND_REPEATS = 2000, 3


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def rows(jax_python: str) -> Iterator[Comparison]:
    yield from envs()
    yield from replays()
    yield from lone_detectors(recording(8))
    yield cart_pole()
    yield (
        "SGA through `switchmaze run`",
        run_rate(),
        "JAX jit + scan + vmap",
        jax_sga_rate(jax_python),
    )


def envs() -> Iterator[Comparison]:
    grid = {"observation": "grid"}
    cases = {"noisy": make(8, **NOISE), "grid": make(8, **grid), "26x26 grid": make(26, **grid)}
    cases["noisy grid"] = make(8, **grid, **NOISE)
    every = gym.make("FrozenLake8x8-v1"), *cases.values()
    peer, *own = best_seconds(*(stepping(env, ENV_STEPS) for env in every))
    for name, seconds in zip(cases, own, strict=True):
        yield f"`env.step`, {name}", ENV_STEPS / seconds, "FrozenLake8x8-v1", ENV_STEPS / peer


def replays() -> Iterator[Comparison]:
    """Each side reads what it needs from the same source."""
    for name, env in {"8x8": make(8), "noisy 26x26": make(26, **NOISE)}.items():
        steps = [transition for transition, _ in tape_of(env, SGA, LOG_STEPS)]
        log = Transition(*map(np.array, zip(*steps, strict=True)))
        yield beside_adwin(f"{name} arrays", log, partial(getattr, log, "reward"))
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "log.npz"), **log._asdict())
            yield beside_adwin(f"{name} .npz", path, partial(npz_rewards, path))
            dataset = minari_dataset(env, log, folder)
            yield beside_adwin(f"{name} Minari", dataset, partial(minari_rewards, dataset))


def beside_adwin(name: str, source: Any, rewards: Callable[[], Any]) -> Comparison:
    from river.drift import ADWIN

    def theirs() -> None:
        detector = ADWIN()
        for reward in rewards().tolist():
            detector.update(reward)
            detector.drift_detected  # noqa: B018  (a user must ask)

    own, peer = best_seconds(lambda: replay([Auto()], source), theirs, repeats=3)
    steps = len(rewards())
    return f"`replay` of `auto`, {name}", steps / own, "river ADWIN on the rewards", steps / peer


def npz_rewards(path: Path) -> Any:
    with np.load(path) as file:
        return file["reward"]


def minari_rewards(dataset: Any) -> Any:
    return np.concatenate([episode.rewards for episode in dataset.iterate_episodes()])


def minari_dataset(env: gym.Env, log: Transition, folder: str) -> Any:
    """The log's first episodes."""
    import minari
    from minari.data_collector import EpisodeBuffer

    ends = np.flatnonzero(np.logical_or(log.terminated, log.truncated)[:MINARI_STEPS]) + 1
    episodes = []
    for start, stop in pairwise([0, *ends]):
        obs, actions, rewards, after, *flags = (column[start:stop] for column in log)
        seen = np.vstack([obs, after[-1:]])
        episodes.append(EpisodeBuffer(None, None, None, seen, actions, rewards, *flags, {}))
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    os.environ["MINARI_DATASETS_PATH"] = folder
    with warnings.catch_warnings(action="ignore"):  # of authors and links left out
        return minari.create_dataset_from_buffers("maze-v0", episodes, **spaces)


def cart_pole() -> Comparison:
    phases = [{}, {"length": 1.0}]
    env = Switching(gym.make("CartPole-v1"), phases, clock="steps", switch_at=[CART_STEPS // 2])
    tape = tape_of(env, RandomAgent, CART_STEPS)
    runs = (partial(feed, kind, tape) for kind in (Auto, GaussianEnsemble))
    own, peer = best_seconds(*runs, repeats=2)
    return "`auto` on CartPole", CART_STEPS / own, "the MBCD-style rival", CART_STEPS / peer


def run_rate() -> float:
    """Steps a CPU second, less the time of the same command with a single run."""
    with tempfile.TemporaryDirectory() as folder:
        numbers = count()

        def cpu_seconds(runs: int) -> float:
            file, out = Path(folder, "sga.toml"), Path(folder, str(next(numbers)))
            file.write_text(f"runs = {runs}\nsteps = {RUN_STEPS}\ncontrol = false\ndetectors = []")
            return cost_of("run", file, "--out", out, "--jobs", 1).cpu_seconds

        turns = [[*map(cpu_seconds, (1, 1 + COMMAND_RUNS))] for _ in range(COMMAND_REPEATS)]
    start_up, whole = np.min(turns, axis=0)
    return COMMAND_RUNS * RUN_STEPS / (whole - start_up)


def first_reproduce() -> Iterator[Feature]:
    def turn() -> list[Cost]:
        with tempfile.TemporaryDirectory() as folder:
            outs = Path(folder, "cold"), Path(folder, "warm")
            return [cost_of("reproduce", "--out", out, NUMBA_CACHE_DIR=folder) for out in outs]

    colds, warms = zip(*(turn() for _ in range(COMMAND_REPEATS)), strict=True)
    cold, warm = min(colds), min(warms)
    usual, first = (f"{each.seconds:.1f} s, {each.megabytes:.0f} MB" for each in (warm, cold))
    first += f", {cold.seconds / warm.seconds:.2f}x as long"
    yield "`switchmaze reproduce`", "A warm compile cache, a cold one", usual, first


#: A process inherits its parent's peak memory, so a small one stands in between.
_METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
units = 2**20 if sys.platform == "darwin" else 2**10
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / units)
"""


def cost_of(*arguments: Any, **variables: str) -> Cost:
    """Of a `switchmaze` command."""
    command = [sys.executable, "-m", "switchmaze_bench", *map(str, arguments)]
    printed = subprocess.check_output(
        [sys.executable, "-c", _METER, *command], env=os.environ | variables
    )
    return Cost(*map(float, printed.split()))
