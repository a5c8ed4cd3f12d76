"""SwitchMaze beside its peers, in steps a second."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze import Settings, Switching, Transition
from gym_switchmaze.maze.geometry import BLOCKING_BIT, VIEWS
from switchmaze_agents import SGA, QLearning, Sarsa, train_many
from switchmaze_detectors import Auto, EpisodeAngle, EpisodeLength, StepAngle, WeightVariance
from timing import Comparison, best_seconds, feed, stepping, stepping_many

RUNS, STEPS = 100, 80_000  # about the paper's experiment
VIEW_SPACES = gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4)


def jax_rate(python: str, *arguments: Any) -> float:
    script = Path(__file__).with_name("jax_peers.py")
    return float(subprocess.check_output([python, script, *map(str, arguments)]))


def single_envs() -> Iterator[Comparison]:
    peers = {"FrozenLake8x8-v1": (50_000, 4), "minigrid:MiniGrid-FourRooms-v0": (3000, 3)}
    for name, (steps, choices) in peers.items():
        runs = stepping(gym.make("SwitchMaze-v0"), 50_000), stepping(gym.make(name), steps, choices)
        ours, peer = best_seconds(*runs)
        yield "`gym.make`", 50_000 / ours, name.split(":")[-1], steps / peer


def switching() -> Iterator[Comparison]:
    from ns_gym.schedulers import DiscreteScheduler
    from ns_gym.update_functions import IncrementUpdate
    from ns_gym.wrappers import NSClassicControlWrapper

    steps, cart = 20_000, partial(gym.make, "CartPole-v1")
    envs = (
        Switching(cart(), [{}, {"masscart": 2}], clock="steps", switch_every=5000),
        cart(),
        NSClassicControlWrapper(cart(), {"masscart": IncrementUpdate(DiscreteScheduler({5}), 1)}),
    )
    ours, plain, peer = best_seconds(*(stepping(env, steps, 2) for env in envs), repeats=15)
    yield "`Switching` on CartPole", steps / ours, "CartPole alone", steps / plain
    yield "`Switching` on CartPole", steps / ours, "NS-Gym's wrapper", steps / peer


def vector_envs(jax_python: str) -> Iterator[Comparison]:
    import envpool

    for copies in (64, 1024, 16_384):
        rounds = min(2000, 2_000_000 // copies)
        lake = envpool.make("FrozenLake8x8-v1", env_type="gymnasium", num_envs=copies)
        ours, cartpole, pool = best_seconds(
            stepping_many(gym.make_vec("SwitchMaze-v0", copies), copies, rounds),
            stepping_many(gym.make_vec("CartPole-v1", copies), copies, rounds, 2),
            stepping_many(lake, copies, rounds // 10),
        )
        what, steps = f"`make_vec`, {copies:,} copies", copies * rounds
        yield what, steps / ours, "Gymnasium's native CartPole", steps / cartpole
        yield what, steps / ours, "envpool FrozenLake8x8", copies * (rounds // 10) / pool
        yield what, steps / ours, "gymnax FourRooms", jax_rate(jax_python, "gymnax", copies)


def compiled_sga(jax_python: str) -> Iterator[Comparison]:
    maze = Settings.of()
    paper = [EpisodeLength(), WeightVariance(), EpisodeAngle(), StepAngle()]
    alone, with_paper, with_auto = compiled_rates(maze, SGA(*VIEW_SPACES), [], paper, [Auto()])
    yield "`train_many`, SGA", alone, "JAX jit + scan + vmap", jax_sga_rate(jax_python)
    yield "`train_many`, SGA with methods 0-3", with_paper, "SGA alone", alone
    yield "`train_many`, SGA with `auto`", with_auto, "SGA alone", alone


def jax_sga_rate(jax_python: str) -> float:
    views = np.array([VIEWS[layout.views.ravel()] for layout in Settings.of().layouts])
    free = 1 - views[..., BLOCKING_BIT].astype(np.int32)
    moves = np.arange(64, dtype=np.int32)[:, None] + free * np.array([-8, 8, -1, 1], np.int32)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(tables := Path(folder, "tables.npz"), views=views, moves=moves, start=0, goal=63)
        return jax_rate(jax_python, "sga", tables, RUNS, STEPS)


def compiled_rates(maze: Settings, agent: Any, *groups: list[Any]) -> list[float]:
    """Steps a CPU second, on one core, with each group of detectors."""
    train = partial(train_many, maze, agent, seeds=range(RUNS), steps=STEPS, jobs=1)
    seconds = best_seconds(*(partial(train, group) for group in groups), clock=time.process_time)
    return [RUNS * STEPS / each for each in seconds]


def compiled_tabular() -> Iterator[Comparison]:
    for kind in (QLearning, Sarsa):
        agent = kind(gym.spaces.Discrete(64), gym.spaces.Discrete(4))
        (ours,) = compiled_rates(Settings.of(observation="position"), agent, [])
        (peer,) = best_seconds(partial(numpy_loop, 20_000, on_policy=kind is Sarsa))
        yield f"`train_many`, {kind.name}", ours, "a NumPy loop over FrozenLake8x8", 20_000 / peer


def numpy_loop(steps: int, on_policy: bool) -> None:
    """The textbook loop, with ties broken at random as ours are."""
    env, values, rng = gym.make("FrozenLake8x8-v1"), np.zeros((64, 4)), np.random.default_rng(0)

    def choose(state: int) -> int:
        if rng.random() < 0.1:
            return int(rng.integers(4))
        best = np.flatnonzero(values[state] == values[state].max())
        return int(best[rng.integers(len(best))])

    state, _ = env.reset(seed=0)
    action = choose(state)
    for _ in range(steps):
        after, reward, terminated, truncated, _ = env.step(action)
        following = choose(after)
        future = values[after, following] if on_policy else values[after].max()
        values[state, action] += 0.1 * (
            reward + 0.95 * future * (not terminated) - values[state, action]
        )
        state, action = after, following
        if terminated or truncated:
            state, _ = env.reset()
            action = choose(state)


def lone_detectors(transitions: list[tuple[Transition, Any]]) -> Iterator[Comparison]:
    from river import drift

    def theirs(kind: Any) -> None:
        detector = kind()
        for transition, _ in transitions:
            detector.update(transition.reward)
            detector.drift_detected  # noqa: B018  (a user must ask)

    kinds = drift.ADWIN, drift.PageHinkley
    own, *peers = best_seconds(
        partial(feed, Auto, transitions), *(partial(theirs, kind) for kind in kinds)
    )
    for kind, peer in zip(kinds, peers, strict=True):
        count = len(transitions)
        yield "`Auto().update`", count / own, f"river {kind.__name__} on the reward", count / peer
